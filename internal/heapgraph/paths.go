package heapgraph

import (
	"maps"
	"math"
	"slices"
	"strings"
)

// Holds reports whether e is a reason for its target to stay alive that the
// program can answer for. A weak edge is none, nor is a handle of the inspector,
// nor the edge from a WeakMap to a value, which lives only as long as its key.
func (g *Graph) Holds(e Edge) bool {
	switch g.edgeType[e] {
	case WeakEdge:
		return false
	case InternalEdge:
		if table, ok := g.weakMapTable(e); ok {
			return g.nodeID[g.From(e)] != table
		}
		return !strings.HasSuffix(g.strings.at(g.edgeName[e]), "DevTools console")
	}
	return true
}

const weakMapMark = ") pair in WeakMap (table @"

// weakMapTable tells whether the internal edge e is one of the two that lead to
// a WeakMap's value, from its key and from the table, and returns the table's id.
func (g *Graph) weakMapTable(e Edge) (id uint32, ok bool) {
	if g.strings.length(g.edgeName[e]) <= len(weakMapMark) {
		return 0, false
	}
	name, ok := strings.CutSuffix(g.strings.at(g.edgeName[e]), ")")
	digits := len(strings.TrimRight(name, "0123456789"))
	if !ok || !strings.HasSuffix(name[:digits], weakMapMark) {
		return 0, false
	}
	for _, digit := range name[digits:] {
		id = id*10 + uint32(digit-'0')
	}
	return id, true
}

const (
	unreached Edge = math.MaxUint32 - iota
	pathStart
)

// Paths gives each object that the program holds one chain of edges: the
// shortest from a global object or a module's scope, or failing that, from one
// of V8's roots. It follows only edges for which Graph.Holds is true.
type Paths struct {
	g     *Graph
	via   []Edge
	order []Node
}

// Paths finds the chains, in time and memory linear in the size of the graph.
func (g *Graph) Paths() *Paths {
	p := &Paths{g: g, via: make([]Edge, g.NodeCount()), order: make([]Node, 0, g.NodeCount())}
	for n := range p.via {
		p.via[n] = unreached
	}
	for _, n := range slices.Sorted(maps.Keys(g.anchors())) {
		p.reach(n, pathStart)
	}
	// What an inline cache or a stack slot holds, something else usually holds
	// too, and explains better. So those wait until all else is searched.
	later := p.search(0, nil, true)
	next := len(p.order)
	p.reach(Root, pathStart)
	later = p.search(next, later, true)
	next = len(p.order)
	for _, e := range later {
		p.reach(g.edgeTo[e], e)
	}
	p.search(next, nil, false)

	// The root's shortcuts are no references, but may be all that a realm has.
	next = len(p.order)
	for e := range g.Edges(Root) {
		if g.Holds(e) {
			p.reach(g.edgeTo[e], e)
		}
	}
	p.search(next, nil, false)
	return p
}

func (p *Paths) reach(n Node, via Edge) {
	if p.via[n] == unreached {
		p.via[n] = via
		p.order = append(p.order, n)
	}
}

// search goes breadth first from order[next:]. If choosy, it appends the edges
// that explain little to later, in place of following them.
func (p *Paths) search(next int, later []Edge, choosy bool) []Edge {
	g := p.g
	for ; next < len(p.order); next++ {
		from := p.order[next]
		for e := range g.Edges(from) {
			to := g.edgeTo[e]
			if p.via[to] != unreached || !g.Holds(e) || from == Root && g.edgeType[e] == ShortcutEdge {
				continue
			}
			switch kind := g.nodeType[to]; {
			case kind == Synthetic && g.Name(to) == "(Debugger)":
			case choosy && (kind == Code || kind == Synthetic && isTransientRoot(g.Name(to))):
				later = append(later, e)
			default:
				p.reach(to, e)
			}
		}
	}
	return later
}

func isTransientRoot(name string) bool {
	return name == "(Stack roots)" || name == "(Handle scope)" || name == "C++ native stack roots"
}

// Reached reports whether the program holds n. If not, only weak references or
// the inspector do.
func (p *Paths) Reached(n Node) bool { return p.via[n] != unreached }

// Order returns the reached nodes, each after its holder. Do not change it.
func (p *Paths) Order() []Node { return p.order }

// Via returns the last edge of n's chain, unless n starts a chain or has none.
func (p *Paths) Via(n Node) (Edge, bool) { return p.via[n], p.via[n] < pathStart }

// Path returns the edges of n's chain, the one that leads to n last.
func (p *Paths) Path(n Node) []Edge {
	var path []Edge
	for e, ok := p.Via(n); ok; e, ok = p.Via(p.g.From(e)) {
		path = append(path, e)
	}
	slices.Reverse(path)
	return path
}

// Words returns n's chain as Graph.Words does, or nil if it has none.
func (p *Paths) Words(n Node) []string {
	if p.via[n] == pathStart {
		return []string{p.g.startWord(n)}
	}
	return p.g.Words(p.Path(n))
}
