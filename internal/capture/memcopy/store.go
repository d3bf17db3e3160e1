package memcopy

import (
	"fmt"

	"github.com/heapspy/heapspy/internal/units"
)

// A store holds the bytes of a copy outside Go's heap, where they would double the collector's allowance.
type store struct {
	// size is the bytes that are, or are about to be, in memory.
	size   int64
	blocks [][]byte
}

// reserve returns length zeros, of which used are going to be written.
func (s *store) reserve(length, used, room int64) ([]byte, error) {
	if s.size+used > room {
		return nil, fmt.Errorf("the copy takes %s, and heapspy has room for %s", units.Bytes(s.size+used), units.Bytes(max(room, 0)))
	}
	if length == 0 {
		return nil, nil
	}
	block, err := allocate(int(length), used == length)
	if err != nil {
		return nil, fmt.Errorf("cannot reserve %s for the copy: %w", units.Bytes(length), err)
	}
	s.size += used
	s.blocks = append(s.blocks, block)
	return block, nil
}
