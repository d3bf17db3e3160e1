package v8heap

import (
	"cmp"
	"encoding/binary"
	"iter"
	"maps"
	"math/bits"
	"slices"

	"github.com/heapspy/heapspy/internal/format/heapgraph"
	"github.com/heapspy/heapspy/internal/format/memimage"
)

// memory gives fast access to the pages, and keeps a mark for each live object. Objects are numbered in the order of their
// addresses, so the marks alone lead from a pointer to its node, in 3% of the heap's size.
type memory struct {
	image  *memimage.Image // without Rest, which is of another moment
	blocks map[uint64]*block
	recent [1 << 14]*block
	sorted []*block // those that have marks, once they are numbered
}

// A block is pageSize bytes of addresses.
type block struct {
	base  uint64
	start uint64 // of data, which may lie after base and reach beyond the block
	data  []byte
	marks *[pageSize / wordSize / 64]markGroup
}

// A markGroup is about 64 words of memory.
type markGroup struct {
	bits  uint64
	first heapgraph.Node // the number of the first object that is marked in it, or after it
}

func newMemory(image *memimage.Image) *memory {
	return &memory{image: &memimage.Image{Regions: image.Regions}, blocks: map[uint64]*block{}}
}

// blockOf returns nil for an address that the image lacks.
func (m *memory) blockOf(address uint64) *block {
	slot := &m.recent[address>>pageBits%uint64(len(m.recent))]
	if b := *slot; b != nil && address-b.base < pageSize {
		return b
	}
	return m.findBlock(address, slot)
}

func (m *memory) findBlock(address uint64, slot **block) *block {
	base := address &^ (pageSize - 1)
	b := m.blocks[base]
	if b == nil {
		if m.image.Held(address) == nil {
			return nil
		}
		start := m.image.NextHeld(base)
		b = &block{base: base, start: start, data: m.image.Held(start)}
		m.blocks[base] = b
	}
	*slot = b
	return b
}

// from returns the bytes from the start of the object that pointer leads to, as far as they are in one piece.
func (m *memory) from(pointer uint64) []byte {
	address := pointer - strongTag
	b := m.blockOf(address)
	if b == nil || address%wordSize != 0 {
		return nil
	}
	if offset := address - b.start; offset < uint64(len(b.data)) {
		return b.data[offset:]
	}
	return m.image.Held(address)
}

func (b *block) markOf(pointer uint64) (*markGroup, uint64) {
	word := pointer % pageSize / wordSize
	return &b.marks[word/64], 1 << (word % 64)
}

// mark reports whether the mark is new.
func (b *block) mark(pointer uint64) bool {
	if b.marks == nil {
		b.marks = new([pageSize / wordSize / 64]markGroup)
	}
	group, bit := b.markOf(pointer)
	isNew := group.bits&bit == 0
	group.bits |= bit
	return isNew
}

func (m *memory) unmark(pointer uint64) {
	group, bit := m.blockOf(pointer).markOf(pointer)
	group.bits &^= bit
}

// node returns whether an object is marked, and its node if number has been called.
func (m *memory) node(pointer uint64) (heapgraph.Node, bool) {
	b := m.blockOf(pointer)
	if b == nil || b.marks == nil || pointer%wordSize != strongTag {
		return 0, false
	}
	group, bit := b.markOf(pointer)
	return group.first + heapgraph.Node(bits.OnesCount64(group.bits&(bit-1))), group.bits&bit != 0
}

func (m *memory) isMarked(pointer uint64) bool {
	_, marked := m.node(pointer)
	return marked
}

// number gives the marked objects their nodes from first on, and returns the first node after them.
func (m *memory) number(first heapgraph.Node) heapgraph.Node {
	m.sorted = slices.DeleteFunc(slices.Collect(maps.Values(m.blocks)), func(b *block) bool { return b.marks == nil })
	slices.SortFunc(m.sorted, func(a, b *block) int { return cmp.Compare(a.base, b.base) })
	for _, b := range m.sorted {
		for i := range b.marks {
			b.marks[i].first = first
			first += heapgraph.Node(bits.OnesCount64(b.marks[i].bits))
		}
	}
	return first
}

// marked yields the pointers to the block's marked objects, in order.
func (b *block) marked() iter.Seq[uint64] {
	return func(yield func(uint64) bool) {
		for i := range b.marks {
			for rest := b.marks[i].bits; rest != 0; rest &= rest - 1 {
				if !yield(b.base + uint64(i*64+bits.TrailingZeros64(rest))*wordSize + strongTag) {
					return
				}
			}
		}
	}
}

// pointerTo is the inverse of node. It returns 0 for a node that is no object of the heap.
func (m *memory) pointerTo(n heapgraph.Node) uint64 {
	after, _ := slices.BinarySearchFunc(m.sorted, n+1, func(b *block, n heapgraph.Node) int { return cmp.Compare(b.marks[0].first, n) })
	if after == 0 {
		return 0
	}
	b := m.sorted[after-1]
	next := b.marks[0].first
	for pointer := range b.marked() {
		if next == n {
			return pointer
		}
		next++
	}
	return 0
}

// markedBefore returns the nearest marked object that starts before pointer's in the same block, or 0.
func (m *memory) markedBefore(pointer uint64) uint64 {
	b := m.blockOf(pointer)
	if b == nil || b.marks == nil {
		return 0
	}
	word := int(pointer % pageSize / wordSize)
	below := uint64(1)<<(word%64) - 1
	for i := word / 64; i >= 0; i-- {
		if found := b.marks[i].bits & below; found != 0 {
			return b.base + uint64(i*64+bits.Len64(found)-1)*wordSize + strongTag
		}
		below = ^uint64(0)
	}
	return 0
}

// fields is the bytes of an object. What lies outside them reads as 0.
type fields []byte

func (f fields) word(at int) uint64 {
	if at < 0 || at+wordSize > len(f) {
		return 0
	}
	return binary.LittleEndian.Uint64(f[at:])
}

func (f fields) smi(at int) int { return smi(f.word(at)) }

// number reads size bytes, which lie within one word, as an unsigned number.
func (f fields) number(at, size int) int {
	return int(f.word(at&^(wordSize-1)) >> (at % wordSize * 8) & (1<<(size*8) - 1))
}
