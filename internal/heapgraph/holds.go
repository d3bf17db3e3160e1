package heapgraph

import (
	"strconv"
	"strings"
)

// Holds reports whether e is a reason for its target to stay alive that the
// program can answer for. A weak edge is none, nor is a handle of the inspector,
// nor the edge from a WeakMap to a value, which lives only as long as its key.
func (g *Graph) Holds(e Edge) bool {
	if g.isWeakMapEdge(e) {
		return !g.isWeakMapTable(g.From(e), e)
	}
	if g.edgeType[e] == InternalEdge {
		return !strings.HasSuffix(g.strings.at(g.edgeName[e]), "DevTools console")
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
		if len(name) > len(weakMapStart)+len(weakMapEnd) && name[len(name)-1] == ')' &&
			strings.HasPrefix(trimDigits(name), weakMapStart) && strings.Contains(name, weakMapEnd) {
			g.weakMapNames.add(i)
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
