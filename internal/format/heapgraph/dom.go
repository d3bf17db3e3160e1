package heapgraph

import (
	"cmp"
	"slices"
	"strings"
)

// DetachedDOM is the elements that are in no document and still alive.
type DetachedDOM struct {
	Trees, Elements int
	Retained        uint64
	// Largest has the trees by the chain that holds them, the most bytes first.
	Largest []DetachedTrees
}

// DetachedTrees are the trees that one chain holds. It ends at the element by
// which a tree is held, which need not be its top.
type DetachedTrees struct {
	Words           []string
	Example         Node
	Trees, Elements int
	Retained        uint64
}

// DetachedDOM finds the detached trees, and words up to limit chains.
func (a *Analysis) DetachedDOM(limit int) DetachedDOM {
	trees := a.g.detachedTrees()
	if len(trees) == 0 {
		return DetachedDOM{}
	}
	all := slices.Concat(trees...)
	dom := DetachedDOM{Trees: len(trees), Elements: len(all), Retained: a.RetainedByAny(all)}

	treeOf := map[Node][]Node{}
	var entries []Node
	for _, tree := range trees {
		if entry, held := a.Chains().nearest(tree); held {
			treeOf[entry] = tree
			entries = append(entries, entry)
		}
	}
	for _, alike := range a.Chains().group(entries) {
		var elements []Node
		for _, entry := range alike {
			elements = append(elements, treeOf[entry]...)
		}
		example, _ := a.Chains().nearest(alike)
		dom.Largest = append(dom.Largest, DetachedTrees{
			Words: wordsOf(a.Chains().sharedLinks(example, alike)), Example: example,
			Trees: len(alike), Elements: len(elements), Retained: a.RetainedByAny(elements),
		})
	}
	slices.SortStableFunc(dom.Largest, func(a, b DetachedTrees) int { return cmp.Compare(b.Retained, a.Retained) })
	dom.Largest = dom.Largest[:min(limit, len(dom.Largest))]
	return dom
}

// isDetachedElement leaves out what else is marked detached: styles, listeners,
// and in Node 20 and 22 some of Node's own objects.
func (g *Graph) isDetachedElement(n Node) bool {
	name := g.Name(n)
	isHTMLOrSVG := strings.HasPrefix(name, "HTML") || strings.HasPrefix(name, "SVG")
	hasOldName := isHTMLOrSVG && strings.HasSuffix(name, "Element")
	return g.Detached(n) && (strings.HasPrefix(name, "<") || hasOldName)
}

// detachedTrees returns the sets of detached elements that refer to each other.
func (g *Graph) detachedTrees() (trees [][]Node) {
	var elements []Node
	neighbours := map[Node][]Node{}
	for i := range g.detached.all() {
		n := Node(i)
		if !g.isDetachedElement(n) {
			continue
		}
		elements = append(elements, n)
		for e := range g.Edges(n) {
			if to := g.edgeTo[e]; g.edgeType[e] != PropertyEdge && g.edgeType[e] != WeakEdge && g.isDetachedElement(to) {
				neighbours[n] = append(neighbours[n], to)
				neighbours[to] = append(neighbours[to], n)
			}
		}
	}
	seen := newBitset(g.NodeCount())
	for _, first := range elements {
		if seen.has(uint32(first)) {
			continue
		}
		seen.add(uint32(first))
		tree := []Node{first}
		for i := 0; i < len(tree); i++ {
			for _, n := range neighbours[tree[i]] {
				if !seen.has(uint32(n)) {
					seen.add(uint32(n))
					tree = append(tree, n)
				}
			}
		}
		trees = append(trees, tree)
	}
	return trees
}
