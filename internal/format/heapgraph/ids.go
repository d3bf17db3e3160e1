package heapgraph

import (
	"hash/crc32"
	"math"
	"slices"
	"unsafe"
)

// An Identity is what recognises an object in another heap of its process.
type Identity struct {
	ID uint32
	// Class is any number that is the same for one class in both heaps.
	Class uint32
}

// Identity returns that of n.
func (g *Graph) Identity(n Node) Identity {
	kind := g.nodeType[n]
	if kind != Object && kind != Native {
		return Identity{g.nodeID[n], uint32(kind)}
	}
	name := withoutAttributes(g.Name(n))
	return Identity{g.nodeID[n], crc32.ChecksumIEEE(unsafe.Slice(unsafe.StringData(name), len(name)))}
}

// NoMatch is the index of an object that the other heap does not have.
const NoMatch = math.MaxUint32

// MatchIDs returns, for each object of a later heap, its index in the old one or NoMatch. The lists may be in any order.
//
// If the heaps do not share their ids, nothing matches. Another process numbers its objects afresh, and so does
// the same one after an inspector's client has left. Nothing in a file says so, but then the ids that both heaps
// have belong to objects of different classes.
func MatchIDs(old, later []Identity) (indexInOld []uint32, shared bool) {
	// A few disagree anyway: V8 goes by address, and a new object can take that of a dead one.
	const agreementsPerDisagreement = 10
	indexInOld = slices.Repeat([]uint32{NoMatch}, len(later))
	lastOld := lastID(old)
	var agree, disagree int
	rest := orderByID(old)
	for _, i := range orderByID(later) {
		object := later[i]
		for len(rest) > 0 && old[rest[0]].ID < object.ID {
			rest = rest[1:]
		}
		matches := len(rest) > 0 && old[rest[0]] == object
		if matches {
			indexInOld[i] = rest[0]
		}
		if isHeapID(object.ID) && object.ID <= lastOld {
			agree += oneIf(matches)
			disagree += oneIf(!matches)
		}
	}
	if agree <= agreementsPerDisagreement*disagree {
		return slices.Repeat([]uint32{NoMatch}, len(later)), false
	}
	return indexInOld, true
}

func orderByID(objects []Identity) []uint32 {
	// Sorting plain numbers is several times as fast as sorting with a function.
	keys := make([]uint64, len(objects))
	for i, object := range objects {
		keys[i] = uint64(object.ID)<<32 | uint64(i)
	}
	slices.Sort(keys)
	order := make([]uint32, len(keys))
	for i, key := range keys {
		order[i] = uint32(key)
	}
	return order
}

// lastID is that of the youngest object.
func lastID(objects []Identity) (last uint32) {
	for _, object := range objects {
		if isHeapID(object.ID) {
			last = max(last, object.ID)
		}
	}
	return last
}

// isHeapID tells the ids that V8 keeps for its own objects. Even ones, the embedder's and those of a copied heap, do not last.
func isHeapID(id uint32) bool { return id%2 == 1 }
