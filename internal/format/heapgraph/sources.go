package heapgraph

import "math"

// sourceLists holds a rising list of ranks for each rank. Most lists are empty or have
// one entry, and a few, those of prototypes and maps, have millions. So a list is its first
// entry, and after that a chain of blocks, each twice as long as the one before.
type sourceLists struct {
	last    []uint32 // by rank: 0, the one entry with isEntry set, or the newest block
	blocks  []sourceBlock
	offsets []uint16
}

// A sourceBlock has its entries in offsets, from start on, as distances from base.
type sourceBlock struct {
	before, base, start uint32
	room, used          uint16
}

const (
	mostBlockRoom = 1024
	isEntry       = 1 << 31
)

func newSourceLists(ranks, edges int) sourceLists {
	// Capacity that is never touched costs nothing, and growing would leave garbage. There is no block 0.
	return sourceLists{last: newColumn[uint32](ranks), blocks: make([]sourceBlock, 1, 1+edges/4), offsets: make([]uint16, 0, edges)}
}

// add appends source to rank's list. It replaces the newest entry if that is
// source's parent, since the way up from a child passes its parent.
func (l *sourceLists) add(rank, source, parent uint32) {
	last := l.last[rank]
	switch {
	case last == 0, last == isEntry|source, last == isEntry|parent:
		l.last[rank] = isEntry | source
		return
	case last&isEntry != 0:
		l.addBlock(rank, source, 2)
		return
	}
	block := &l.blocks[last]
	newest := block.start + uint32(block.used) - 1
	offset := source - block.base
	switch entry := block.base + uint32(l.offsets[newest]); {
	case offset > math.MaxUint16:
		l.addBlock(rank, source, block.used)
	case entry == source || entry == parent:
		l.offsets[newest] = uint16(offset)
	case block.used < block.room:
		l.offsets[newest+1] = uint16(offset)
		block.used++
	default:
		l.addBlock(rank, source, min(2*block.used, mostBlockRoom))
	}
}

func (l *sourceLists) addBlock(rank, source uint32, room uint16) {
	l.blocks = append(l.blocks, sourceBlock{before: l.last[rank], base: source, start: uint32(len(l.offsets)), room: room, used: 1})
	l.offsets = append(l.offsets, make([]uint16, room)...)
	l.last[rank] = uint32(len(l.blocks) - 1)
}

// firstOffset is those of a list's first entry.
var firstOffset = []uint16{0}

// block returns the newest entries of a list, and the rest of it.
func (l *sourceLists) block(list uint32) (base uint32, offsets []uint16, rest uint32) {
	if list&isEntry != 0 {
		return list &^ isEntry, firstOffset, 0
	}
	block := l.blocks[list]
	return block.base, l.offsets[block.start:][:block.used], block.before
}
