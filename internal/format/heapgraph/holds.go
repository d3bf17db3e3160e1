package heapgraph

import (
	"strconv"
	"strings"
)

// Holds reports whether e is a reason for its target to stay alive that the
// program can answer for. A weak edge is none, nor is a handle of the inspector,
// nor the edge from a WeakMap to a value, which lives only as long as its key.
func (g *Graph) Holds(e Edge) bool {
	if g.edgeType[e] == InternalEdge {
		return !g.tableEdges.has(uint32(e)) && !strings.HasSuffix(g.strings.at(g.edgeName[e]), "DevTools console")
	}
	return g.edgeType[e] != WeakEdge
}

// A WeakMap's key and its table each have an edge to the value, named
//
//	3 / part of key (K @1) -> value (V @2) pair in WeakMap (table @3)
const (
	weakMapStart = " / part of key ("
	weakMapEnd   = ") pair in WeakMap (table @"
)

func (g *Graph) findWeakMapNames() {
	g.weakMapNames = newBitset(g.strings.count())
	for i := range uint32(g.strings.count()) {
		name := g.strings.at(i)
		mayBeOne := len(name) > len(weakMapStart)+len(weakMapEnd) && name[len(name)-1] == ')'
		if mayBeOne && strings.HasPrefix(trimDigits(name), weakMapStart) && strings.Contains(name, weakMapEnd) {
			g.weakMapNames.add(i)
		}
	}
}

// findIrregular marks the few nodes that have an edge which some search does not
// follow. For all others, a search need not fetch types and names from memory.
func (g *Graph) findIrregular() {
	g.irregular = newBitset(g.NodeCount())
	g.tableEdges = newBitset(g.EdgeCount())
	from, names := Root, g.edgeName[:len(g.edgeType)]
	for e, kind := range g.edgeType {
		// Nearly always false, which a test of the type first would not be.
		if !g.weakMapNames.has(names[e]*uint32(oneIf(kind == InternalEdge))) && kind < ShortcutEdge {
			continue
		}
		from = g.sourceFrom(from, Edge(e))
		g.irregular.add(uint32(from))
		if g.isWeakMapEdge(Edge(e)) && g.isWeakMapTable(from, Edge(e)) {
			g.tableEdges.add(uint32(e))
		}
	}
	for n, kind := range g.nodeType {
		if kind <= Array {
			if name := g.Name(Node(n)); name == nativeContextPrefix || name == mapDescriptors {
				g.irregular.add(uint32(n))
			}
		}
	}
}

func trimDigits(text string) string { return strings.TrimLeft(text, "0123456789") }

func (g *Graph) isWeakMapEdge(e Edge) bool {
	return g.edgeType[e] == InternalEdge && g.weakMapNames.has(g.edgeName[e])
}

// isWeakMapTable reports whether from, which the WeakMap edge e leaves, is the
// table and not the key.
func (g *Graph) isWeakMapTable(from Node, e Edge) bool {
	name := g.strings.at(g.edgeName[e])
	id, err := strconv.ParseUint(name[strings.LastIndexByte(name, '@')+1:len(name)-1], 10, 32)
	return err == nil && uint32(id) == g.nodeID[from]
}
