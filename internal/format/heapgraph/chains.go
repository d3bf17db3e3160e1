package heapgraph

import (
	"cmp"
	"slices"
)

// A Chain is one way in which objects are held.
type Chain struct {
	// Words is the chain of Example, the nearest of the objects to a root.
	Words   []string
	Links   []Link
	Example Node
	Count   int
	// Retained is the bytes that the objects keep alive.
	Retained uint64
	// Nested is set if others lie further along a list or a tree than Example.
	Nested bool
}

// Chains is the answer to why some objects are alive.
type Chains struct {
	// Commonest has the chains that hold the most objects, and Total says how many there are in all.
	Commonest []Chain
	Total     int
	// Unheld counts the objects that only weak references or the inspector hold.
	Unheld int
}

// Why groups nodes by the chain that holds each, and words up to limit chains.
// Chains that differ only in an index, a dictionary's key or the length of a
// list are one.
func (a *Analysis) Why(nodes []Node, limit int) Chains {
	index := a.Chains()
	groups := index.group(nodes)
	chains := Chains{Total: len(groups), Unheld: len(nodes)}
	retained := make([]uint64, len(groups))
	order := make([]int, len(groups))
	for i, members := range groups {
		chains.Unheld -= len(members)
		retained[i] = a.RetainedByAny(members)
		order[i] = i
	}
	slices.SortStableFunc(order, func(x, y int) int {
		return cmp.Or(cmp.Compare(len(groups[y]), len(groups[x])), cmp.Compare(retained[y], retained[x]))
	})
	for _, i := range order[:min(limit, len(order))] {
		members := groups[i]
		entry := index.entries[index.entryOf[members[0]]]
		chain := Chain{Example: members[0], Count: len(members), Retained: retained[i], Nested: entry.looped && len(members) > 1}
		if slices.Contains(members, entry.example) {
			chain.Example = entry.example
		}
		chain.Links = index.sharedLinks(chain.Example, members)
		chain.Words = wordsOf(chain.Links)
		chains.Commonest = append(chains.Commonest, chain)
	}
	return chains
}

// Chains indexes the chains of the whole graph, the first time that it is called.
func (a *Analysis) Chains() *ChainIndex {
	a.chainsOnce.Do(func() { a.chains = a.g.IndexChains() })
	return a.chains
}

// group sorts the held nodes by their chain.
func (x *ChainIndex) group(nodes []Node) (groups [][]Node) {
	var numbers memo[uint32]
	for _, n := range nodes {
		if at := x.entryOf[n]; at != 0 {
			number, isNew := numbers.number(at, at)
			if isNew {
				groups = append(groups, nil)
			}
			groups[number] = append(groups[number], n)
		}
	}
	return groups
}

// sharedLinks returns example's chain, less the keys that not all members share.
func (p *Paths) sharedLinks(example Node, members []Node) []Link {
	g, path := p.g, p.Path(example)
	if len(path) == 0 {
		return p.links(example)
	}
	const samples, nearest = 32, 64
	nameless := map[Edge]bool{}
	for i := range min(samples, len(members)) {
		n := members[i*len(members)/min(samples, len(members))]
		for _, own := range slices.Backward(path[max(0, len(path)-nearest):]) {
			other, ok := p.Via(n)
			if !ok || other == own {
				break
			}
			if g.isKey(g.From(own), own) && g.EdgeName(own) != g.EdgeName(other) {
				nameless[own] = true
			}
			n = g.From(other)
		}
	}
	return g.links(path, nameless)
}

// An object with more properties than mostFields is likely a dictionary.
const mostFields = 64

// isKey guesses whether e, which leaves from, is named by data and not by code.
func (g *Graph) isKey(from Node, e Edge) bool {
	if g.edgeType[e] != PropertyEdge {
		return false
	}
	if first, end := g.EdgeRange(from); end-first > mostFields {
		_, isGlobal := g.Anchors()[from]
		if !isGlobal {
			return true
		}
	}
	// A field may end in a digit, as in utf8 or v2. More of them make an id.
	name := g.EdgeName(e)
	for i := range len(name) - 1 {
		if isDigit(name[i]) {
			return true
		}
	}
	return false
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }
