package heapgraph

import "slices"

// sourceLists holds a list of ranks for each rank. Most lists are empty or have
// one entry, and a few, those of prototypes and maps, have millions. So a list
// is a chain of blocks in one pool, each twice as long as the one before.
type sourceLists struct {
	last []uint32 // by rank: where its newest block starts
	pool []uint32 // starts with an empty block, which ends every chain
}

// The words of a block.
const (
	blockBefore = iota
	blockLength // room in the high half, and entries in the low one
	blockEntries

	maxBlockRoom = 1024
)

func newSourceLists(ranks, edges int) sourceLists {
	// Most of the pool's capacity is never touched, and costs nothing.
	return sourceLists{last: newColumn[uint32](ranks), pool: make([]uint32, blockEntries, blockEntries+edges)}
}

// add appends source to rank's list. It replaces the newest entry if that is
// source's parent, since the way up from a child passes its parent.
func (l *sourceLists) add(rank, source, parent uint32) {
	block := l.pool[l.last[rank]:]
	room, used := block[blockLength]>>16, block[blockLength]&0xffff
	if newest := &block[blockEntries+used-1]; *newest == source || *newest == parent {
		*newest = source
	} else if used < room {
		block[blockEntries+used] = source
		block[blockLength]++
	} else {
		start := len(l.pool)
		room = min(max(2*room, 1), maxBlockRoom)
		l.pool = slices.Grow(l.pool, blockEntries+int(room))[:start+blockEntries+int(room)]
		block = l.pool[start:]
		block[blockBefore], block[blockLength], block[blockEntries] = l.last[rank], room<<16|1, source
		l.last[rank] = uint32(start)
	}
}

// block returns the entries of the block at start, and where the one before it starts.
func (l *sourceLists) block(start uint32) (entries []uint32, before uint32) {
	block := l.pool[start:]
	return block[blockEntries:][:block[blockLength]&0xffff], block[blockBefore]
}
