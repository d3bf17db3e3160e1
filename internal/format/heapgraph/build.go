package heapgraph

import (
	"errors"
	"fmt"
	"hash/maphash"
	"math/bits"
	"slices"
)

// A Text is a name that a Builder has stored. The zero Text is the empty name.
type Text uint32

// A Place is a Location that a Builder has stored. The zero Place is none.
type Place uint32

// A Builder makes a Graph without a file, straight into its columns. Nodes are added in the order of their numbers,
// starting with Root, and each is followed by its edges. The Graph has no stable ids.
type Builder struct {
	g         *Graph
	texts     textIndex
	places    map[Location]Place
	nodePlace []Place
}

// NewBuilder returns a Builder that can store names and places. Call Reserve before adding a node.
func NewBuilder() *Builder {
	b := &Builder{g: &Graph{typeNames: slices.Clone(nodeTypeNames), unstableIDs: true}, places: map[Location]Place{}}
	b.texts = textIndex{table: &b.g.strings, seed: maphash.MakeSeed()}
	b.g.strings.add(nil)
	return b
}

// HasStableIDs reports whether an object has the same ID in every Graph of its isolate. That is so in V8's snapshots, and
// not in a heap that was read from memory, where an ID means nothing outside its own Graph.
func (g *Graph) HasStableIDs() bool { return !g.unstableIDs }

// Reserve makes room for at most so many nodes and edges, and for about so many more texts.
// Room that stays unused costs no memory.
func (b *Builder) Reserve(nodes, edges, texts int) error {
	if nodes > maxCount || edges > maxCount {
		return fmt.Errorf("the heap has %d objects and %d references, and the limit is %d of each", nodes, edges, maxCount)
	}
	g := b.g
	g.nodeType = newColumn[NodeType](nodes)[:0]
	g.nodeName = newColumn[uint32](nodes)
	b.nodePlace = make([]Place, nodes) // often sparse, so on small pages
	g.selfSize = newColumn[uint16](nodes)[:0]
	g.firstEdge = newColumn[Edge](nodes + 1)[:0]
	g.edgeType = newColumn[EdgeType](edges)[:0]
	g.edgeName = newColumn[uint32](edges)[:0]
	g.edgeTo = newColumn[Node](edges)[:0]
	g.strings.refs = append(newColumn[uint64](g.strings.count() + texts)[:0], g.strings.refs...)
	b.texts.resize(g.strings.count() + texts)
	return nil
}

// Text stores a name, once however often it is given.
func (b *Builder) Text(text []byte) Text { return b.texts.add(text[:min(len(text), maxStringKept)]) }

// Spell returns what Text stored.
func (b *Builder) Spell(text Text) string { return b.g.strings.at(uint32(text)) }

// Place stores a location.
func (b *Builder) Place(location Location) Place {
	place, known := b.places[location]
	if !known {
		b.g.locations = append(b.g.locations, location)
		place = Place(len(b.g.locations))
		b.places[location] = place
	}
	return place
}

// AddNode adds the next node.
func (b *Builder) AddNode(kind NodeType, name Text, size uint64, place Place) {
	g, n := b.g, Node(b.g.NodeCount())
	if size >= hugeSize {
		if g.hugeSizes == nil {
			g.hugeSizes = map[Node]uint64{}
		}
		g.hugeSizes[n] = size
	}
	g.nodeType = append(g.nodeType, kind)
	g.selfSize = append(g.selfSize, uint16(min(size, hugeSize)))
	g.firstEdge = append(g.firstEdge, Edge(len(g.edgeTo)))
	if name != 0 {
		g.nodeName[n] = uint32(name)
	}
	if place != 0 {
		b.nodePlace[n] = place
	}
}

// NameIfBlank names a node, added yet or not, unless it has a name of its own.
func (b *Builder) NameIfBlank(n Node, name Text) {
	if b.g.nodeName[n] == 0 {
		b.g.nodeName[n] = uint32(name)
	}
}

// AddEdge adds an edge from the newest node. name is an index for an ElementEdge or a HiddenEdge, and else a Text.
func (b *Builder) AddEdge(kind EdgeType, name uint32, to Node) {
	g := b.g
	g.edgeType = append(g.edgeType, kind)
	g.edgeName = append(g.edgeName, name)
	g.edgeTo = append(g.edgeTo, to)
}

// WeakMapText returns the name of the two InternalEdges to a value in a WeakMap: one from its key, and one from the table.
func (b *Builder) WeakMapText(key, value, table Node, keyName, valueName Text) Text {
	return b.Text(fmt.Appendf(nil, "1%s%s @%d) -> value (%s @%d%s%d)", weakMapStart,
		clip(b.Spell(keyName)), builtID(key), clip(b.Spell(valueName)), builtID(value), weakMapEnd, builtID(table)))
}

// builtID is even, which in V8's snapshots too marks an id that does not last.
func builtID(n Node) uint32 { return 2*uint32(n) + 2 }

// Finish returns the Graph. The Builder cannot be used afterwards.
func (b *Builder) Finish() (*Graph, error) {
	g, nodes := b.g, b.g.NodeCount()
	nodePlace := b.nodePlace
	*b = Builder{}
	if nodes == 0 || slices.ContainsFunc(g.edgeTo, func(to Node) bool { return int(to) >= nodes }) {
		return nil, errors.New("the graph lacks a node that it refers to")
	}
	g.firstEdge = append(g.firstEdge, Edge(g.EdgeCount()))
	g.nodeName = g.nodeName[:nodes]
	var placed placedNames
	for n, place := range nodePlace {
		if place != 0 {
			placed.add(g, Node(n), uint32(place))
		}
	}
	placed.finish(g)
	g.nodeID = newColumn[uint32](nodes)
	for n := range g.nodeID {
		g.nodeID[n] = builtID(Node(n))
	}
	g.findWeakMapNames()
	g.findIrregular()
	return g, nil
}

// A textIndex finds a text in a stringTable. A heap has millions, for which a Go map would take five times the memory.
type textIndex struct {
	table *stringTable
	seed  maphash.Seed
	// slots use open addressing. Each has a Text in the bits of textMask, and in the others some bits of its hash, which
	// spare most comparisons. 0 is free, since the empty text is never looked up.
	slots    []uint32
	textMask uint32
}

// resize makes room for count texts, with a third of the slots left free.
func (x *textIndex) resize(count int) {
	x.slots = newColumn[uint32](count*3/2 + 1024)
	x.textMask = 1<<bits.Len(uint(len(x.slots))) - 1
	for i := 1; i < x.table.count(); i++ {
		hash := maphash.String(x.seed, x.table.at(uint32(i)))
		at := x.home(hash)
		for x.slots[at] != 0 {
			at = x.after(at)
		}
		x.slots[at] = uint32(hash)&^x.textMask | uint32(i)
	}
}

func (x *textIndex) home(hash uint64) int { return int(hash >> 32 * uint64(len(x.slots)) >> 32) }

func (x *textIndex) after(at int) int {
	if at+1 == len(x.slots) {
		return 0
	}
	return at + 1
}

func (x *textIndex) add(text []byte) Text {
	if len(text) == 0 {
		return 0
	}
	if x.table.count() >= len(x.slots)*3/4 {
		x.resize(2 * x.table.count())
	}
	hash := maphash.Bytes(x.seed, text)
	at, check := x.home(hash), uint32(hash)&^x.textMask
	for ; x.slots[at] != 0; at = x.after(at) {
		found := x.slots[at] ^ check
		if found <= x.textMask && x.table.at(found) == string(text) {
			return Text(found)
		}
	}
	added := uint32(x.table.count())
	x.slots[at] = check | added
	x.table.add(text)
	return Text(added)
}
