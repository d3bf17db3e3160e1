package heapgraph

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strings"
)

// How a node was reached. Unreached is 0 so that a search which stops early
// never touches most of its memory.
const (
	unreached Edge = iota
	pathStart
	viaEdge // and above: by the edge that is this much less
)

// Paths gives each object that the program holds one chain of edges: the
// shortest from a global object or a module's scope, or failing that, from one
// of V8's roots. It follows only edges for which Graph.Holds is true.
type Paths struct {
	g     *Graph
	via   []Edge
	order []Node
	// wanted, unless nil, are the nodes that are still missing: the search ends with the last.
	wanted map[Node]bool
}

// Paths finds the chains, in time and memory linear in the size of the graph.
func (g *Graph) Paths() *Paths { return g.searchPaths(nil) }

// pathsTo is Paths for a few nodes. They are usually near a root, and quick to find.
func (g *Graph) pathsTo(nodes []Node) *Paths {
	wanted := map[Node]bool{}
	for _, n := range nodes {
		wanted[n] = true
	}
	return g.searchPaths(wanted)
}

func (g *Graph) searchPaths(wanted map[Node]bool) *Paths {
	p := &Paths{g: g, via: make([]Edge, g.NodeCount()), order: make([]Node, 0, g.NodeCount()), wanted: wanted}
	// Of two chains as short, the one from the program's own code wins.
	anchors := g.anchors()
	isNodes := func(n Node) int { return oneIf(strings.HasPrefix(anchors[n], "module node:")) }
	for _, n := range slices.SortedFunc(maps.Keys(anchors), func(a, b Node) int { return cmp.Or(isNodes(a)-isNodes(b), cmp.Compare(a, b)) }) {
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
		p.reach(g.edgeTo[e], e+viaEdge)
	}
	p.search(next, nil, false)

	// The root's shortcuts are no references, but may be all that a realm has.
	next = len(p.order)
	for e := range g.Edges(Root) {
		if g.Holds(e) {
			p.reach(g.edgeTo[e], e+viaEdge)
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
	if p.foundAll() {
		return nil
	}
	for ; next < len(p.order); next++ {
		if next%1024 == 0 && p.foundAll() {
			break
		}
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
				p.reach(to, e+viaEdge)
			}
		}
	}
	return later
}

func (p *Paths) foundAll() bool {
	maps.DeleteFunc(p.wanted, func(n Node, _ bool) bool { return p.Reached(n) })
	return p.wanted != nil && len(p.wanted) == 0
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
func (p *Paths) Via(n Node) (Edge, bool) { return p.via[n] - viaEdge, p.via[n] >= viaEdge }

// Path returns the edges of n's chain, the one that leads to n last.
func (p *Paths) Path(n Node) []Edge {
	path, _ := p.pathUpTo(n, math.MaxInt)
	return path
}

// Words returns n's chain as Graph.Words does, or nil if it has none.
func (p *Paths) Words(n Node) []string { return wordsOf(p.links(n)) }

func (p *Paths) links(n Node) []Link {
	if p.via[n] == pathStart {
		return []Link{{p.g.startWord(n), n}}
	}
	return p.g.links(p.Path(n), nil)
}
