package heapgraph

import "slices"

// sourceLists holds a list of ranks for each rank. Most lists are empty or have
// one entry, and a few, those of prototypes and maps, have millions. So a list is its first
// entry, and after that a chain of blocks in one pool, each twice as long as the one before.
type sourceLists struct {
	last []uint32 // by rank: 0, the one entry with isEntry set, or where the newest block starts
	pool []uint32
	lone [1]uint32 // what block returns for a first entry
}

// The words of a block.
const (
	blockBefore = iota
	blockRoom
	blockUsed
	blockEntries

	leastBlockRoom = 2
	mostBlockRoom  = 1024
	isEntry        = 1 << 31
)

func newSourceLists(ranks, edges int) sourceLists {
	// Most of the pool's capacity is never touched, and costs nothing. No block starts at 0.
	return sourceLists{last: newColumn[uint32](ranks), pool: make([]uint32, 1, 1+edges)}
}

// add appends source to rank's list. It replaces the newest entry if that is
// source's parent, since the way up from a child passes its parent.
func (l *sourceLists) add(rank, source, parent uint32) {
	last := l.last[rank]
	switch {
	case last == 0 || last == isEntry|source || last == isEntry|parent:
		l.last[rank] = isEntry | source
		return
	case last&isEntry != 0:
		l.addBlock(rank, source, leastBlockRoom)
		return
	}
	block := l.pool[last:]
	used := block[blockUsed]
	switch newest := &block[blockEntries+used-1]; {
	case *newest == source || *newest == parent:
		*newest = source
	case used < block[blockRoom]:
		block[blockEntries+used] = source
		block[blockUsed]++
	default:
		l.addBlock(rank, source, min(2*used, mostBlockRoom))
	}
}

func (l *sourceLists) addBlock(rank, source, room uint32) {
	start := len(l.pool)
	l.pool = append(l.pool, l.last[rank], room, 1, source)
	l.pool = slices.Grow(l.pool, int(room))[:start+blockEntries+int(room)]
	l.last[rank] = uint32(start)
}

// block returns the newest entries of a list, and the rest of it.
func (l *sourceLists) block(list uint32) (entries []uint32, rest uint32) {
	if list&isEntry != 0 {
		l.lone[0] = list &^ isEntry
		return l.lone[:], 0
	}
	block := l.pool[list:]
	return block[blockEntries:][:block[blockUsed]], block[blockBefore]
}
