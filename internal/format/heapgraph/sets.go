package heapgraph

import (
	"iter"
	"math/bits"
)

// A bitset is small enough to stay in the processor's cache during a search.
type bitset []uint64

func newBitset(size int) bitset { return make(bitset, size/64+1) }

func (b bitset) has(i uint32) bool { return b[i/64]&(1<<(i%64)) != 0 }

func (b bitset) add(i uint32) { b[i/64] |= 1 << (i % 64) }

func (b bitset) remove(i uint32) { b[i/64] &^= 1 << (i % 64) }

// all yields the members in ascending order.
func (b bitset) all() iter.Seq[uint32] {
	return func(yield func(uint32) bool) {
		for i, word := range b {
			for ; word != 0; word &= word - 1 {
				if !yield(uint32(i*64 + bits.TrailingZeros64(word))) {
					return
				}
			}
		}
	}
}

// A memo numbers keys from 0, in the order in which it first sees them. Millions
// of objects share a few hundred keys, so a small cache stands before its map.
type memo[K comparable] struct {
	numbers map[K]uint32
	recent  [1024]struct {
		key    K
		number uint32
		filled bool
	}
}

// number returns key's number. hint is any value that depends on key alone.
func (m *memo[K]) number(key K, hint uint32) (number uint32, isNew bool) {
	slot := &m.recent[hint%uint32(len(m.recent))]
	if slot.filled && slot.key == key {
		return slot.number, false
	}
	number, known := m.numbers[key]
	if !known {
		if m.numbers == nil {
			m.numbers = map[K]uint32{}
		}
		number = uint32(len(m.numbers))
		m.numbers[key] = number
	}
	slot.key = key
	slot.number = number
	slot.filled = true
	return number, !known
}
