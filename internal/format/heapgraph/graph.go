// Package heapgraph reads V8's heap snapshots and answers who holds what.
//
// Read gives a Graph: integer handles into packed columns, because a heap has
// millions of objects. Everything else is computed on request, so a caller pays
// only for what it asks: Paths for retainer chains, Analyze for DevTools' sizes
// and classes. Nothing recurses, since real heaps hold lists a million deep.
package heapgraph

import (
	"bytes"
	"iter"
	"math"
	"sort"
	"strconv"
	"sync"
	"unsafe"
)

// A Node is one object of a Graph, numbered from 0 in the file's order.
type Node uint32

// Root is the node from which everything alive is reached.
const Root Node = 0

// An Edge is one reference of a Graph.
type Edge uint32

// NodeType is V8's coarse kind of an object.
type NodeType uint8

// The node types, whatever numbers a file gives them. A type that is not
// listed here gets a higher number.
const (
	Hidden NodeType = iota
	Array           // a backing store; a JavaScript array is an Object
	String
	Object
	Code
	Closure
	RegExp
	Number
	Native
	Synthetic
	ConsString
	SlicedString
	Symbol
	BigInt
	Shape
)

var nodeTypeNames = []string{
	"hidden", "array", "string", "object", "code", "closure", "regexp", "number", "native",
	"synthetic", "concatenated string", "sliced string", "symbol", "bigint", "object shape",
}

// EdgeType is V8's kind of a reference.
type EdgeType uint8

// The edge types, whatever numbers a file gives them.
const (
	ContextEdge EdgeType = iota // a variable that a closure captured
	ElementEdge
	PropertyEdge
	InternalEdge
	HiddenEdge
	ShortcutEdge
	WeakEdge
)

var edgeTypeNames = []string{"context", "element", "property", "internal", "hidden", "shortcut", "weak"}

// numbered reports whether edges of this type have an index in place of a name.
func (t EdgeType) numbered() bool { return t == ElementEdge || t == HiddenEdge }

// A Graph is a heap snapshot in memory. It is safe for concurrent use.
type Graph struct {
	nodeType  []NodeType
	nodeName  []uint32
	nodeID    []uint32
	selfSize  []uint16 // hugeSize stands for an entry of hugeSizes
	hugeSizes map[Node]uint64
	firstEdge []Edge   // one entry longer than the other columns
	traceID   []uint32 // nil if no node has one

	edgeType []EdgeType
	edgeName []uint32
	edgeTo   []Node

	typeNames          []string // by NodeType
	strings            stringTable
	weakMapNames       bitset     // of strings
	irregular          bitset     // of nodes; see findIrregular
	attached, detached bitset     // of nodes; nil if no node is either
	tableEdges         bitset     // from a WeakMap's table to its values
	locations          []Location // each one once
	// The strings from firstPlacedName on each stand for a place too; see places.go.
	firstPlacedName uint32
	placeOfName     []uint32
	extraNative     uint64
	unstableIDs     bool // see HasStableIDs
	trace           Trace

	naming
	anchorsOnce   sync.Once
	anchorNames   map[Node]string
	preloadScopes map[Node]bool // the anchors that are heapspy's own
}

const hugeSize = math.MaxUint16

// NodeCount returns the number of nodes, which is at least 1.
func (g *Graph) NodeCount() int { return len(g.nodeType) }

// EdgeCount returns the number of edges.
func (g *Graph) EdgeCount() int { return len(g.edgeTo) }

// Type returns the kind of n.
func (g *Graph) Type(n Node) NodeType { return g.nodeType[n] }

// Name returns V8's name for n: a constructor, a function's name, or the start
// of a string. It does not allocate; clone it to keep it beyond the Graph.
func (g *Graph) Name(n Node) string { return g.strings.at(g.nodeName[n]) }

// ID returns the number by which n is known in every snapshot of one isolate,
// until the client that took them disconnects. See also HasStableIDs.
func (g *Graph) ID(n Node) uint32 { return g.nodeID[n] }

// SelfSize returns the bytes of n itself, without its backing stores.
func (g *Graph) SelfSize(n Node) uint64 {
	if size := g.selfSize[n]; size != hugeSize {
		return uint64(size)
	}
	return g.hugeSizes[n]
}

// nodesOfType skips the other nodes at the speed of a search for a byte.
func (g *Graph) nodesOfType(kind NodeType) iter.Seq[Node] {
	types := unsafe.Slice((*byte)(unsafe.SliceData(g.nodeType)), len(g.nodeType))
	return func(yield func(Node) bool) {
		for n := 0; ; n++ {
			skipped := bytes.IndexByte(types[n:], byte(kind))
			n += skipped
			if skipped < 0 || !yield(Node(n)) {
				return
			}
		}
	}
}

// EdgeRange returns the edges that leave n, as the half-open range [first, end).
func (g *Graph) EdgeRange(n Node) (first, end Edge) { return g.firstEdge[n], g.firstEdge[n+1] }

// Edges yields the edges that leave n.
func (g *Graph) Edges(n Node) iter.Seq[Edge] {
	return func(yield func(Edge) bool) {
		for e, end := g.EdgeRange(n); e < end && yield(e); e++ {
		}
	}
}

// EdgeType returns the kind of e.
func (g *Graph) EdgeType(e Edge) EdgeType { return g.edgeType[e] }

// EdgeName returns the name of e, or its index in decimal.
func (g *Graph) EdgeName(e Edge) string {
	if g.edgeType[e].numbered() {
		return strconv.FormatUint(uint64(g.edgeName[e]), 10)
	}
	return g.strings.at(g.edgeName[e])
}

// To returns the node that e leads to.
func (g *Graph) To(e Edge) Node { return g.edgeTo[e] }

// From returns the node that e leaves. It is a binary search.
func (g *Graph) From(e Edge) Node {
	return Node(sort.Search(g.NodeCount(), func(n int) bool { return g.firstEdge[n+1] > e }))
}

// Child returns the target of the first edge of n with this type and name.
func (g *Graph) Child(n Node, kind EdgeType, name string) (Node, bool) {
	for e := range g.Edges(n) {
		if g.edgeType[e] == kind && g.EdgeName(e) == name {
			return g.edgeTo[e], true
		}
	}
	return 0, false
}
