package heapgraph

import (
	"encoding/binary"
	"math/bits"
)

// Nine tenths of a snapshot are lists of integers, so this file decides how
// fast it is read. A loop over bytes mispredicts the end of nearly every
// number. Here the commas of 64 bytes are found at once, and each number's
// digits are converted together, with no branch that depends on its length.

const (
	blockSize = 64
	wordSize  = 8

	// maxNumber is the largest integer that JSON carries exactly.
	maxNumber = 1 << 53

	everyByte = 0x0101010101010101
)

// numbers reads a list of integers, and passes them to take in whole rows.
func (s *scanner) numbers(width int, take func([]uint64)) {
	if s.expect('['); s.accept(']') {
		return
	}
	batch := make([]uint64, 0, 2048+width)
	for more := true; more && s.err == nil; {
		batch = s.plainNumbers(batch)
		batch = append(batch, s.number())
		if more = s.accept(','); !more {
			s.expect(']')
		}
		if s.err == nil && (!more || cap(batch)-len(batch) <= blockSize) {
			whole := len(batch) - len(batch)%width
			take(batch[:whole])
			batch = batch[:copy(batch, batch[whole:])]
		}
	}
	if len(batch) > 0 {
		s.failf("its last row has %d of %d numbers", len(batch), width)
	}
}

// number reads one integer. V8 writes -1 for "unknown" in a few places; a
// negative number wraps, and fails the range check of a column that has one.
func (s *scanner) number() uint64 {
	negative := s.accept('-')
	if !s.need(1) || s.buf[s.pos]-'0' > 9 {
		s.unexpected("a number")
		return 0
	}
	var value uint64
	for digits := 0; s.need(1) && s.buf[s.pos]-'0' <= 9; digits++ {
		value = value*10 + uint64(s.buf[s.pos]-'0')
		s.pos++
		if value > maxNumber || digits > 20 {
			s.failf("the number at byte %d is too large", s.passed+int64(s.pos))
		}
	}
	if negative {
		return -value
	}
	return value
}

// plainNumbers appends numbers for as long as they are written as V8 writes
// them: up to eight digits, perhaps a newline, and a comma. It leaves room in
// batch for one more, and leaves the scanner at the start of a number.
func (s *scanner) plainNumbers(batch []uint64) []uint64 {
	buf, start, count := s.buf, s.pos, len(batch)
	batch = batch[:cap(batch)]
blocks:
	for block := start; block+blockSize+wordSize <= len(buf) && count+blockSize < len(batch); block += blockSize {
		for commas := findCommas((*[blockSize]byte)(buf[block:])); commas != 0; commas &= commas - 1 {
			comma := block + bits.TrailingZeros64(commas)
			length := comma - start
			if length == 0 {
				break blocks
			}
			length -= oneIf(buf[comma-1] == '\n')
			digits := (binary.LittleEndian.Uint64(buf[start:]) ^ '0'*everyByte) << (uint(64-8*length) & 63)
			if uint(length-1) >= wordSize || (digits+0x76*everyByte|digits)&(0x80*everyByte) != 0 {
				break blocks
			}
			batch[count] = joinDigits(digits)
			count++
			start = comma + 1
		}
	}
	s.pos = start
	return batch[:count]
}

func oneIf(condition bool) int {
	if condition {
		return 1
	}
	return 0
}

// findCommas returns a bit for each comma of block.
func findCommas(block *[blockSize]byte) (commas uint64) {
	for i := 0; i < blockSize; i += wordSize {
		word := binary.LittleEndian.Uint64(block[i:i+wordSize]) ^ ','*everyByte
		zeroBytes := ^(word&(0x7f*everyByte) + 0x7f*everyByte | word) & (0x80 * everyByte)
		commas |= zeroBytes * 0x0002040810204081 >> 56 << i // gathers the eight top bits
	}
	return commas
}

// joinDigits converts eight decimal digits, the first in the lowest byte.
func joinDigits(digits uint64) uint64 {
	pairs := digits * (10<<8 + 1) >> 8 & 0x00ff00ff00ff00ff
	fours := pairs * (100<<16 + 1) >> 16 & 0x0000ffff0000ffff
	return fours * (10000<<32 + 1) >> 32
}
