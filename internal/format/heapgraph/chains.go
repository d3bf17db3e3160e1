package heapgraph

import (
	"cmp"
	"slices"
	"strings"
)

// A Chain is one way in which objects are held.
type Chain struct {
	// Words is the chain of Example, the nearest of the objects to a root.
	Words   []string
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
	paths := a.pathsFor(nodes)
	grouper := chainGrouper{paths: paths, trie: newTrie(), places: map[Node]chainPlace{}}
	type group struct {
		Chain
		members []Node
		depth   uint32
	}
	var chains Chains
	var groups []*group
	byEnd := map[uint32]*group{}
	for _, n := range nodes {
		if !paths.Reached(n) {
			chains.Unheld++
			continue
		}
		place := grouper.place(n)
		found := byEnd[place.end]
		if found == nil {
			found = &group{Chain: Chain{Example: n}, depth: place.depth}
			byEnd[place.end], groups = found, append(groups, found)
		}
		if place.depth < found.depth {
			found.Example, found.depth = n, place.depth
		}
		found.members, found.Nested = append(found.members, n), found.Nested || place.looped
	}

	for _, found := range groups {
		found.Count, found.Retained = len(found.members), a.retainedByAny(found.members)
	}
	slices.SortStableFunc(groups, func(a, b *group) int {
		return cmp.Or(cmp.Compare(b.Count, a.Count), cmp.Compare(b.Retained, a.Retained))
	})
	chains.Total = len(groups)
	for _, found := range groups[:min(limit, len(groups))] {
		found.Words = grouper.words(found.Example, found.members)
		found.Nested = found.Nested && found.Count > 1
		chains.Commonest = append(chains.Commonest, found.Chain)
	}
	return chains
}

// pathsFor searches the whole graph, once, unless a few nodes are all it needs.
func (a *Analysis) pathsFor(nodes []Node) *Paths {
	const few = 500
	if paths := a.paths.Load(); paths != nil {
		return paths
	}
	if len(nodes) <= few {
		return a.g.pathsTo(nodes)
	}
	a.paths.Store(a.g.Paths())
	return a.paths.Load()
}

// chainGrouper gives each chain a place in a trie of its labels and classes.
type chainGrouper struct {
	paths   *Paths
	trie    *trie
	places  map[Node]chainPlace // of the holders that were passed on the way
	pending []Node
}

type chainPlace struct {
	end, depth uint32
	looped     bool
}

func (c *chainGrouper) place(n Node) chainPlace {
	g := c.paths.g
	c.pending = c.pending[:0]
	place, known := c.places[n]
	for !known {
		e, ok := c.paths.Via(n)
		if !ok {
			place.end, _ = c.trie.extend(0, g.startWord(n))
			break
		}
		c.pending, n = append(c.pending, n), g.From(e)
		place, known = c.places[n]
	}
	for i, to := range slices.Backward(c.pending) {
		e, _ := c.paths.Via(to)
		place.depth++
		if label := g.label(e, !g.isPlumbing(n)); label != "" && !g.isKey(n, e) {
			c.advance(&place, "."+label)
		}
		if !g.isPlumbing(to) {
			c.advance(&place, g.noun(to, ""))
		}
		if n = to; i > 0 {
			c.places[to] = place
		}
	}
	return place
}

func (c *chainGrouper) advance(place *chainPlace, token string) {
	end, looped := c.trie.extend(place.end, token)
	place.end, place.looped = end, place.looped || looped
}

// words returns example's chain, less the keys that not all members share.
func (c *chainGrouper) words(example Node, members []Node) []string {
	g, path := c.paths.g, c.paths.Path(example)
	if len(path) == 0 {
		return c.paths.Words(example)
	}
	const samples, nearest = 32, 64
	nameless := map[Edge]bool{}
	for i := range min(samples, len(members)) {
		n := members[i*len(members)/min(samples, len(members))]
		for _, own := range slices.Backward(path[max(0, len(path)-nearest):]) {
			other, ok := c.paths.Via(n)
			if !ok || other == own {
				break
			}
			if g.isKey(g.From(own), own) && g.EdgeName(own) != g.EdgeName(other) {
				nameless[own] = true
			}
			n = g.From(other)
		}
	}
	return g.words(path, nameless)
}

// isKey guesses whether e, which leaves from, is named by data and not by code.
func (g *Graph) isKey(from Node, e Edge) bool {
	const mostFields = 64
	if g.edgeType[e] != PropertyEdge {
		return false
	}
	if first, end := g.EdgeRange(from); end-first > mostFields {
		_, isGlobal := g.anchors()[from]
		if !isGlobal {
			return true
		}
	}
	// A field may end in a digit, as in utf8 or v2. More of them make an id.
	name := g.EdgeName(e)
	return strings.ContainsAny(name[:max(len(name)-1, 0)], "0123456789")
}

// A trie numbers sequences of tokens; 0 is the empty one. It erases loops, so
// that all the items of a list or a tree end at the same few numbers.
type trie struct {
	entries []trieEntry
	next    map[trieEntry]uint32
}

type trieEntry struct {
	before uint32
	token  string
}

func newTrie() *trie { return &trie{entries: make([]trieEntry, 1), next: map[trieEntry]uint32{}} }

// extend appends a token to a sequence. If the last two tokens then came up
// before, not long ago, it returns the sequence as it was at that time.
func (t *trie) extend(sequence uint32, token string) (end uint32, looped bool) {
	const lookBack = 24
	entry := trieEntry{sequence, token}
	if end, ok := t.next[entry]; ok {
		return end, end <= sequence
	}
	last := t.entries[sequence].token
	for at, steps := sequence, 0; at != 0 && steps < lookBack; at, steps = t.entries[at].before, steps+1 {
		if t.entries[at].token == token && t.entries[t.entries[at].before].token == last {
			t.next[entry] = at
			return at, true
		}
	}
	end = uint32(len(t.entries))
	t.next[entry], t.entries = end, append(t.entries, entry)
	return end, false
}
