package heapgraph

import (
	"slices"
	"strings"
)

// A ChainTree is a heap folded by the chains that hold its objects. It does not keep its Graph alive.
// Two of them show which holders grew, and need no object ids for that.
type ChainTree struct {
	trie    *trie
	entries []chainEntry // parallel to the trie's: each comes after its parent
}

// A chainEntry is the objects at the end of one chain. Its figures leave out what V8 compiles and keeps
// for itself, which grows in every program.
type chainEntry struct {
	count int
	// bytes has their backing stores too, and total also all that is held through them.
	bytes, total uint64
	// example is the nearest to a root.
	example Node
	// looped is set if some lie further along a list or a tree.
	looped bool
}

// A ChainIndex tells the chain of every object.
type ChainIndex struct {
	*Paths
	*ChainTree
	entryOf []uint32 // by node; 0 if the program does not hold it
}

// labelToken starts those tokens of a chain that are labels. The others are classes.
const labelToken = "."

// IndexChains takes time and memory linear in the size of the graph.
func (g *Graph) IndexChains() *ChainIndex {
	x := &ChainIndex{Paths: g.Paths(), ChainTree: &ChainTree{trie: newTrie(), entries: make([]chainEntry, 1)}}
	x.entryOf = newColumn[uint32](g.NodeCount())
	var recent stepCache
	engines := newBitset(g.NodeCount())
	for _, n := range x.order {
		e, isHeld := x.Via(n)
		if !isHeld {
			x.entryOf[n] = x.extend(0, g.startWord(n))
			x.entries[x.entryOf[n]].add(n, g.SelfSize(n), true)
			continue
		}
		from := g.From(e)
		x.entryOf[n] = x.follow(&recent, from, e)
		if kind := g.nodeType[n]; kind == Code || kind == Shape || engines.has(uint32(from)) {
			engines.add(uint32(n))
		} else {
			x.entries[x.entryOf[n]].add(n, g.SelfSize(n), !g.isPlumbing(n))
		}
	}
	x.order = nil // no question needs it
	for at := len(x.entries) - 1; at > 0; at-- {
		x.entries[at].total += x.entries[at].bytes
		x.entries[x.trie.entries[at].before].total += x.entries[at].total
	}
	return x
}

func (e *chainEntry) add(n Node, bytes uint64, isVisible bool) {
	e.bytes += bytes
	if isVisible && e.count == 0 {
		e.example = n
	}
	e.count += oneIf(isVisible)
}

// A stepCache remembers recent steps by numbers alone: millions of objects take the same few.
type stepCache [4096]struct {
	key stepKey
	end uint32
}

type stepKey struct {
	start, name uint32
	label       string
	kind        NodeType
	detached    bool
}

// follow gives the entry of the target of e.
func (x *ChainIndex) follow(recent *stepCache, from Node, e Edge) uint32 {
	g, to := x.g, x.g.edgeTo[e]
	key := stepKey{start: x.entryOf[from], kind: g.nodeType[to]}
	if !g.isKey(from, e) {
		key.label = g.label(e, !g.isPlumbing(from))
	}
	if !g.IsString(to) {
		key.name = g.nodeName[to]
		key.detached = g.Detached(to)
	}
	cached := &recent[(key.start*31+key.name*7+uint32(len(key.label)))%uint32(len(recent))]
	if cached.key == key {
		return cached.end
	}
	end := key.start
	if key.label != "" {
		end = x.extend(end, labelToken+key.label)
	}
	if !g.isPlumbing(to) {
		end = x.extend(end, g.noun(to, ""))
	}
	cached.key = key
	cached.end = end
	return end
}

func (t *ChainTree) extend(at uint32, token string) uint32 {
	end, looped := t.trie.extend(at, token)
	if int(end) == len(t.entries) {
		t.entries = append(t.entries, chainEntry{})
	}
	t.entries[end].looped = t.entries[end].looped || looped
	return end
}

// nearest returns the held node whose chain is the shortest, if a list counts as one step.
func (x *ChainIndex) nearest(nodes []Node) (best Node, held bool) {
	members := map[Node]bool{}
	for _, n := range nodes {
		members[n] = x.Reached(n)
	}
	for _, n := range nodes {
		e, hasHolder := x.Via(n)
		heldByMember := hasHolder && members[x.g.From(e)]
		isEntry := members[n] && !heldByMember
		if isEntry && (!held || x.entryOf[n] < x.entryOf[best]) {
			best, held = n, true
		}
	}
	return best, held
}

// Links returns n's chain, or nil if it has none. Unlike Words it is quick far down a long list, and does not count the steps there.
func (x *ChainIndex) Links(n Node) []Link {
	const longest = 500
	path, whole := x.pathUpTo(n, longest)
	if whole {
		return x.links(n)
	}
	var start []Link
	if top, whole := x.pathUpTo(x.entries[x.entryOf[n]].example, longest); whole {
		start = x.g.links(top, nil)
	}
	last := x.g.steps(path[len(path)-1:], nil)[0]
	return append(start, Link{"… many more steps", x.g.From(path[len(path)-1])}, Link{last.String(), n})
}

// pathUpTo returns the end of n's path, and whether that is all of it.
func (p *Paths) pathUpTo(n Node, longest int) (path []Edge, whole bool) {
	e, more := p.Via(n)
	for more && len(path) < longest {
		path = append(path, e)
		e, more = p.Via(p.g.From(e))
	}
	slices.Reverse(path)
	return path, !more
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
	if end, ok := t.next[trieEntry{sequence, token}]; ok {
		return end, end <= sequence
	}
	entry := trieEntry{sequence, strings.Clone(token)}
	last := t.entries[sequence].token
	at := sequence
	for steps := 0; at != 0 && steps < lookBack; steps++ {
		earlier := t.entries[at]
		if earlier.token == token && t.entries[earlier.before].token == last {
			t.next[entry] = at
			return at, true
		}
		at = earlier.before
	}
	end = uint32(len(t.entries))
	t.next[entry] = end
	t.entries = append(t.entries, entry)
	return end, false
}
