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
	pathStart Edge = iota + 1
	viaEdge        // and above: by the edge that is this much less
)

// Paths gives each object that the program holds one chain of edges: the
// shortest from a global object or a module's scope, or failing that, from one
// of V8's roots. It follows only edges for which Graph.Holds is true.
type Paths struct {
	g     *Graph
	via   []Edge
	order []Node
	seen  bitset // what via says too, but this fits the processor's cache
	// wanted, unless nil, are the nodes that are still missing: the search ends with the last.
	wanted map[Node]bool
	// avoided are the nodes that are entered last, and postponed the ways into them that were met.
	avoided   map[Node]bool
	postponed []Edge
	// halfEntries has, for a value in a WeakMap, the first of its two edges that was met.
	halfEntries map[Node]Edge
}

// Paths finds the chains, in time and memory linear in the size of the graph.
func (g *Graph) Paths() *Paths { return g.searchPaths(nil, nil) }

// PathsAvoiding is Paths, but a chain leads through an avoided node only to what nothing else holds.
// The scope of heapspy's own preload is always avoided.
func (g *Graph) PathsAvoiding(avoided map[Node]bool) *Paths { return g.searchPaths(nil, avoided) }

// pathsTo is Paths for a few nodes. They are usually near a root, and quick to find.
func (g *Graph) pathsTo(nodes []Node) *Paths {
	wanted := map[Node]bool{}
	for _, n := range nodes {
		wanted[n] = true
	}
	return g.searchPaths(wanted, nil)
}

func (g *Graph) searchPaths(wanted, avoided map[Node]bool) *Paths {
	anchors := g.sortedAnchors()
	count := g.NodeCount()
	p := &Paths{g: g, via: make([]Edge, count), order: make([]Node, 0, count), seen: newBitset(count), wanted: wanted}
	p.halfEntries = map[Node]Edge{}
	p.avoided = maps.Clone(g.preloadScopes)
	maps.Copy(p.avoided, avoided)
	for _, n := range anchors {
		if !p.avoided[n] {
			p.reach(n, pathStart)
		}
	}
	// What an inline cache or a stack slot holds, something else usually holds
	// too, and explains better. So those wait until all else is searched.
	later := p.search(0, nil, true)
	next := len(p.order)
	p.reach(Root, pathStart)
	later = p.search(next, later, true)
	p.searchThrough(later)

	// The root's shortcuts are no references, but may be all that a realm has.
	p.searchThrough(slices.DeleteFunc(slices.Collect(g.Edges(Root)), func(e Edge) bool { return !g.Holds(e) }))

	next = len(p.order)
	for _, n := range anchors {
		p.reach(n, pathStart)
	}
	p.avoided = nil
	p.search(next, nil, false)
	p.searchThrough(p.postponed)
	return p
}

// sortedAnchors puts the program's own before Node's, so that of two chains as short that one wins.
// Names decide the rest, since the order of the nodes differs between two runs.
func (g *Graph) sortedAnchors() []Node {
	names := g.Anchors()
	isNodes := func(n Node) int { return oneIf(strings.HasPrefix(names[n], "module node:")) }
	return slices.SortedFunc(maps.Keys(names), func(a, b Node) int {
		return cmp.Or(isNodes(a)-isNodes(b), strings.Compare(names[a], names[b]), cmp.Compare(a, b))
	})
}

func (p *Paths) searchThrough(edges []Edge) {
	next := len(p.order)
	for _, e := range edges {
		if p.avoided[p.g.edgeTo[e]] {
			p.postponed = append(p.postponed, e)
		} else {
			p.reach(p.g.edgeTo[e], e+viaEdge)
		}
	}
	p.search(next, nil, false)
}

func (p *Paths) reach(n Node, via Edge) {
	if !p.seen.has(uint32(n)) {
		p.seen.add(uint32(n))
		p.via[n] = via
		p.order = append(p.order, n)
	}
}

// search goes breadth first from order[next:]. If choosy, it appends the edges
// that explain little to later, in place of following them.
func (p *Paths) search(next int, later []Edge, choosy bool) []Edge {
	const checkEvery = 1024
	g := p.g
	if p.foundAll() {
		return nil
	}
	for ; next < len(p.order); next++ {
		if next%checkEvery == 0 && p.foundAll() {
			break
		}
		from := p.order[next]
		for e := range g.Edges(from) {
			to := g.edgeTo[e]
			if p.seen.has(uint32(to)) {
				continue
			}
			via, isComplete := p.completeWeakMapEntry(e)
			isRootsShortcut := from == Root && g.edgeType[e] == ShortcutEdge
			if !isComplete || isRootsShortcut || !g.Holds(via) {
				continue
			}
			switch kind := g.nodeType[to]; {
			case kind == Synthetic && g.Name(to) == "(Debugger)":
			case len(p.avoided) > 0 && p.avoided[to]:
				p.postponed = append(p.postponed, via)
			case choosy && g.explainsLittle(to):
				later = append(later, via)
			default:
				p.reach(to, via+viaEdge)
			}
		}
	}
	return later
}

// completeWeakMapEntry gives the edge from the key, once both a value's key and its WeakMap have been reached.
// A lasting key is no holder if the map itself is what leaks. Any other edge is complete as it is.
func (p *Paths) completeWeakMapEntry(e Edge) (via Edge, isComplete bool) {
	g := p.g
	if !g.isWeakMapEdge(e) {
		return e, true
	}
	first, met := p.halfEntries[g.edgeTo[e]]
	switch {
	case !met:
		p.halfEntries[g.edgeTo[e]] = e
	case g.Holds(e) && !g.Holds(first):
		return e, true
	case g.Holds(first) && !g.Holds(e):
		return first, true
	}
	return e, false
}

func (p *Paths) foundAll() bool {
	maps.DeleteFunc(p.wanted, func(n Node, _ bool) bool { return p.Reached(n) })
	return p.wanted != nil && len(p.wanted) == 0
}

func (g *Graph) explainsLittle(n Node) bool {
	if g.nodeType[n] == Synthetic {
		return isTransientRoot(g.Name(n))
	}
	// A suspended function's variables are stack slots too. Chains through them would change with each request in flight.
	isSuspendedCall := g.nodeType[n] == Object && g.Name(n) == "Generator"
	return isSuspendedCall || g.nodeType[n] == Code
}

func isTransientRoot(name string) bool {
	return name == "(Stack roots)" || name == "(Handle scope)" || name == "C++ native stack roots"
}

// Reached reports whether the program holds n. If not, only weak references or
// the inspector do.
func (p *Paths) Reached(n Node) bool { return p.seen.has(uint32(n)) }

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
