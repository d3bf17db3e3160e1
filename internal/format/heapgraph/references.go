package heapgraph

import (
	"iter"
	"math/bits"
	"slices"
	"strconv"
	"strings"
)

// A Reference is an edge as the program sees it: from a Map to its entry, not through V8's table.
type Reference struct {
	From, To Node
	Kind     ReferenceKind
	// edge has the name, and is the one that leads to To unless the value sits in a cell.
	edge Edge
}

// ReferenceKind says how one object refers to another.
type ReferenceKind uint8

// The kinds of reference, from those that explain most.
const (
	Variable ReferenceKind = iota
	Property
	Element
	// Entry is a key or a value of a Map, or a member of a Set.
	Entry
	// Internal is V8's or the embedder's own, and Weak keeps nothing alive.
	Internal
	Weak
)

func (k ReferenceKind) String() string {
	return [...]string{"variable", "property", "element", "entry", "internal", "weak"}[k]
}

func (g *Graph) reference(from Node, e Edge) Reference {
	r := Reference{From: from, To: g.edgeTo[e], Kind: Internal, edge: e}
	switch kind := g.edgeType[e]; {
	case kind == ContextEdge:
		r.Kind = Variable
	case kind == PropertyEdge && g.EdgeName(e) != "__proto__":
		r.Kind = Property
	case kind == ElementEdge && g.nodeType[from] == Object:
		r.Kind = Element
	case !g.Holds(e):
		r.Kind = Weak
	}
	return r
}

// References returns what n refers to.
func (g *Graph) References(n Node) []Reference {
	references := make([]Reference, 0, g.edgeCount(n))
	for e := range g.Edges(n) {
		r := g.reference(n, e)
		if value, ok := g.cellValue(r); ok {
			r.To = value
		}
		references = append(references, r)
	}
	table, isCollection := g.table(n)
	if !isCollection {
		return references
	}
	references = slices.Grow(references, g.edgeCount(table))
	for e := range g.Edges(table) {
		if kind := g.nodeType[g.edgeTo[e]]; kind != Hidden && kind != Shape {
			references = append(references, g.entry(n, e))
		}
	}
	return references
}

func (g *Graph) edgeCount(n Node) int { return int(g.firstEdge[n+1] - g.firstEdge[n]) }

// cellValue looks into the cell in which a variable's value may sit from Node 26 on.
func (g *Graph) cellValue(r Reference) (Node, bool) {
	if r.Kind != Variable || !g.isStore(r.To) || !strings.HasSuffix(g.Name(r.To), "Cell") {
		return 0, false
	}
	for e := range g.Edges(r.To) {
		if !g.isPlumbing(g.edgeTo[e]) {
			return g.edgeTo[e], true
		}
	}
	return 0, false
}

// table returns the store of a Map, a Set or their weak kinds.
func (g *Graph) table(n Node) (Node, bool) {
	if g.nodeType[n] != Object {
		return 0, false
	}
	table, ok := g.Child(n, InternalEdge, "table")
	return table, ok && g.isStore(table)
}

// MapSize counts the entries of a Map, but for those whose key and value are both small numbers, which have no edges.
// Its table has three slots for each entry, so the keys have one place in three, and the values another.
func (g *Graph) MapSize(n Node) int {
	table, ok := g.table(n)
	if !ok {
		return 0
	}
	var inPlace [3]int
	for e := range g.Edges(table) {
		slot, err := strconv.ParseUint(g.EdgeName(e), 10, 32)
		if err == nil && !g.isPlumbing(g.edgeTo[e]) {
			inPlace[slot%3]++
		}
	}
	return slices.Max(inPlace[:])
}

func (g *Graph) entry(collection Node, e Edge) Reference {
	if g.edgeType[e] == WeakEdge || g.tableEdges.has(uint32(e)) {
		return Reference{collection, g.edgeTo[e], Weak, e}
	}
	return Reference{collection, g.edgeTo[e], Entry, e}
}

func (g *Graph) isStore(n Node) bool {
	if g.nodeType[n] == Hidden {
		return !strings.HasPrefix(g.Name(n), nativeContextPrefix)
	}
	return g.nodeType[n] == Array
}

// Retainers returns all that refers to n. It reads every edge, which takes less time than a page takes to
// draw. An index would add a fifth to the memory.
func (x *ChainIndex) Retainers(n Node) (retainers []Reference) {
	g := x.g
	// A prototype has millions, and counting them first is quicker than growing the list.
	count := 0
	for _, to := range g.edgeTo {
		count += oneIf(to == n)
	}
	retainers = make([]Reference, 0, count)
	direct := newBitset(g.NodeCount())
	var stored []Reference
	for from, e := range g.edgesInto([]Node{n}) {
		if r := g.reference(from, e); g.isStore(from) {
			stored = append(stored, r)
		} else {
			direct.add(uint32(from))
			retainers = append(retainers, r)
		}
	}
	for _, r := range stored {
		// V8 lists an array's elements twice: on the array, and on its store.
		r = x.throughStores(r)
		if !direct.has(uint32(r.From)) {
			retainers = append(retainers, r)
		}
	}
	return retainers
}

// throughStores moves the start of a reference from a backing store up to the object that has it.
func (x *ChainIndex) throughStores(r Reference) Reference {
	const mostStores = 4
	g, owner := x.g, r.From
	for range mostStores {
		e, isHeld := x.Via(owner)
		if !isHeld {
			break
		}
		owner = g.From(e)
		if g.isStore(owner) {
			continue
		}
		above := g.reference(owner, e)
		switch {
		case r.Kind == Weak:
			return Reference{owner, r.To, Weak, r.edge}
		case g.EdgeName(e) == "table" && above.Kind == Internal:
			return g.entry(owner, r.edge)
		}
		return Reference{owner, r.To, above.Kind, e}
	}
	return r
}

// edgesInto yields the edges that lead to any of the targets, each with its source.
func (g *Graph) edgesInto(targets []Node) iter.Seq2[Node, Edge] {
	// The filter fits the nearest cache, and the set does not.
	var filter [1 << 14]bool
	wanted := newBitset(g.NodeCount())
	for _, n := range targets {
		filter[int(n)%len(filter)] = true
		wanted.add(uint32(n))
	}
	return func(yield func(Node, Edge) bool) {
		from := Root
		for e := nextFiltered(g.edgeTo, 0, &filter); e < len(g.edgeTo); e = nextFiltered(g.edgeTo, e+1, &filter) {
			if !wanted.has(uint32(g.edgeTo[e])) {
				continue
			}
			from = g.sourceFrom(from, Edge(e))
			if !yield(from, Edge(e)) {
				return
			}
		}
	}
}

func nextFiltered(nodes []Node, start int, filter *[1 << 14]bool) int {
	for i, n := range nodes[start:] {
		if filter[uint(n)%uint(len(filter))] {
			return start + i
		}
	}
	return len(nodes)
}

// sourceFrom is From for a scan in the order of the edges: the source is n or a later node.
func (g *Graph) sourceFrom(n Node, e Edge) Node {
	for g.firstEdge[n+1] <= e {
		n++
	}
	return n
}

// Freed returns the bytes that would be freed if each of the references went, alone. That is all that its
// target retains, or nothing if anything else holds the target too.
func (a *Analysis) Freed(references []Reference) []uint64 {
	holderOf := map[Node]Node{}
	var targets []Node
	for _, r := range references {
		if r.Kind != Weak && r.From != r.To && a.Dominates(r.From, r.To) {
			holderOf[r.To] = r.From
			targets = append(targets, r.To)
		}
	}
	freed := make([]uint64, len(references))
	if len(targets) == 0 {
		return freed
	}
	direct := map[Node]int{}
	stores := map[Node]bool{}
	for _, holder := range holderOf {
		a.g.addStores(stores, holder)
	}
	for from, e := range a.g.edgesInto(targets) {
		to := a.g.edgeTo[e]
		holder, isOpen := holderOf[to]
		switch {
		case !isOpen || stores[from]:
		case a.Dominates(to, from) || !a.g.counts(a.pageOwned, from, e):
		case from == holder && direct[to] == 0:
			direct[to]++
		default:
			delete(holderOf, to)
		}
	}
	for i, r := range references {
		if holder, isSole := holderOf[r.To]; isSole && holder == r.From && r.Kind != Weak {
			freed[i] = a.Retained(r.To)
		}
	}
	return freed
}

// addStores adds the backing stores of n, in which V8 lists its references a second time.
func (g *Graph) addStores(stores map[Node]bool, n Node) {
	for e := range g.Edges(n) {
		if to := g.edgeTo[e]; g.edgeType[e] != ElementEdge && g.isStore(to) {
			stores[to] = true
		}
	}
}

// ShownReference names a reference as the program would write it.
func (g *Graph) ShownReference(r Reference) string {
	switch r.Kind {
	case Element:
		return "[" + g.ShownEdge(r.edge) + "]"
	case Entry:
		return g.entryName(r)
	}
	return g.ShownEdge(r.edge)
}

// entryName tells a Map's keys from its values, by the layout of V8's OrderedHashMap: three words of
// counts, a power of two of buckets, and for each bucket two entries of a key, a value and a link.
func (g *Graph) entryName(r Reference) string {
	const arrayHeader, countWords, entryWords, wordsPerBucket, keyLength = 2, 3, 3, 7, 40
	table := g.From(r.edge)
	index, err := strconv.Atoi(g.EdgeName(r.edge))
	for _, wordBytes := range []int{8, 4} { // Chrome compresses pointers
		words := int(g.SelfSize(table))/wordBytes - arrayHeader - countWords
		buckets := words / wordsPerBucket
		fits := words > 0 && words%wordsPerBucket == 0 && bits.OnesCount(uint(buckets)) == 1
		if err != nil || !fits {
			continue
		}
		if (index-countWords-buckets)%entryWords == 0 {
			return "(key)"
		}
		first, _ := g.EdgeRange(table)
		if key := r.edge - 1; r.edge > first && g.EdgeName(key) == strconv.Itoa(index-1) && g.IsString(g.edgeTo[key]) {
			return "get(" + strconv.Quote(g.ShownText(g.edgeTo[key], keyLength)) + ")"
		}
		return "(value)"
	}
	return "(entry)"
}
