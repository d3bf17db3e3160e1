package heapgraph

import (
	"encoding/binary"
	"fmt"
	"math/bits"
)

// Nine tenths of a snapshot are lists of integers, so this file decides how
// fast it is read. A loop over bytes mispredicts the end of nearly every
// number. Here the commas of 64 bytes are found at once, and each number's
// digits are converted together, with no branch that depends on its length.

const (
	blockSize = 64
	wordSize  = 8
	maxBlocks = 32

	// maxNumber is the largest integer that JSON carries exactly.
	maxNumber = 1 << 53

	everyByte = 0x0101010101010101
)

// numbers reads a list of integers, and passes them to take in whole rows. On a
// long list take runs on another core, so it must leave the scanner alone.
func (s *scanner) numbers(width int, take func([]uint64) error) {
	s.expect('[')
	if s.accept(']') {
		return
	}
	relay := &relay{take: take, space: &s.batches}
	batch := make([]uint64, 0, firstBatch+width)
	for more := true; more && s.err == nil && batch != nil; {
		batch = s.plainNumbers(batch)
		batch = append(batch, s.number())
		more = s.accept(',')
		if !more {
			s.expect(']')
		}
		if s.err == nil && (!more || cap(batch)-len(batch) <= 2*blockSize) {
			batch = relay.pass(batch, width)
		}
	}
	if err := relay.close(); err != nil {
		s.err = nil // what take met came first
		s.fail(err)
	} else if len(batch) > 0 {
		s.fail(errPartRow(len(batch), width))
	}
}

func errPartRow(have, width int) error {
	return fmt.Errorf("its last row has %d of %d numbers", have, width)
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
// them: digits, perhaps a newline, and a comma. It leaves room in batch for one
// more, and leaves the scanner at the start of a number.
func (s *scanner) plainNumbers(batch []uint64) []uint64 {
	// After a number of another form the next is likely one too, so start with little.
	for blocks := 1; ; blocks = maxBlocks {
		commas := s.listCommas(min(blocks, (cap(batch)-len(batch)-1)/blockSize))
		values := batch[len(batch):][:len(commas)]
		count := s.convert(commas, values)
		batch = batch[:len(batch)+count]
		if count == 0 || count < len(commas) {
			return batch
		}
	}
}

// listCommas returns the positions of the commas in the next few blocks.
func (s *scanner) listCommas(blocks int) []uint32 {
	if hasVectors {
		return s.commas[:vectorCommas(&s.buf[:1][0], s.pos, min(blocks, (len(s.buf)-s.pos)/blockSize), &s.commas[0])]
	}
	count := 0
	for at := s.pos; blocks > 0 && at+blockSize <= len(s.buf); at, blocks = at+blockSize, blocks-1 {
		commas := findCommas((*[blockSize]byte)(s.buf[at:]))
		// Writing more than there are is cheaper than mispredicting how many.
		next := count
		for count += bits.OnesCount64(commas); next < count; next += 8 {
			list, base := (*[8]uint32)(s.commas[next:]), uint32(at)
			list[0] = base + takeLowest(&commas)
			list[1] = base + takeLowest(&commas)
			list[2] = base + takeLowest(&commas)
			list[3] = base + takeLowest(&commas)
			list[4] = base + takeLowest(&commas)
			list[5] = base + takeLowest(&commas)
			list[6] = base + takeLowest(&commas)
			list[7] = base + takeLowest(&commas)
		}
	}
	return s.commas[:count]
}

// takeLowest clears the lowest bit of a word, and returns its position.
func takeLowest(word *uint64) uint32 {
	position := bits.TrailingZeros64(*word)
	*word &= *word - 1
	return uint32(position)
}

// convert fills in the number before each comma, and returns how many were plain.
func (s *scanner) convert(commas []uint32, values []uint64) (count int) {
	const vectorWidth = 4
	buf := (*window)(s.buf[:cap(s.buf)])
	for {
		end := len(commas)
		switch {
		case hasVectors && count == 0: // vectorNumbers starts after a comma
			end = min(1, end)
		case hasVectors: // and it leaves a few numbers at a time to shortNumbers
			count += vectorNumbers(buf, commas[count-1:], values[count:len(commas)])
			s.pos = int(commas[count-1]) + 1
			end = min(count+vectorWidth, len(commas))
		}
		count, s.pos = buf.shortNumbers(s.pos, commas[:end], values, count)
		if count == len(commas) {
			return count
		}
		if count == end {
			continue
		}
		// Nine to fifteen digits, as in a file of gigabytes.
		comma := int(commas[count])
		extra := buf.length(s.pos, comma) - wordSize
		high, low := buf.digits(s.pos, extra), buf.digits(s.pos+extra, wordSize)
		if uint(extra-1) >= wordSize-1 || !allDigits(high) || !allDigits(low) {
			return count
		}
		values[count] = joinDigits(high)*1e8 + joinDigits(low)
		s.pos = comma + 1
		count++
	}
}

// window is the scanner's buffer as an array, so that a mask can stand in for a check of bounds.
type window [bufferSize + wordSize]byte

func (w *window) shortNumbers(start int, commas []uint32, values []uint64, i int) (count, next int) {
	values = values[:len(commas)]
	for ; uint(i) < uint(len(commas)); i++ {
		comma := int(commas[i])
		length := w.length(start, comma)
		digits := w.digits(start, length)
		if uint(length-1) >= wordSize || !allDigits(digits) {
			break
		}
		values[i] = joinDigits(digits)
		start = comma + 1
	}
	return i, start
}

func (w *window) length(start, comma int) int {
	return comma - start - oneIf(w[(comma-1)&(bufferSize-1)] == '\n')
}

// digits returns the values of up to eight digits, with zeros before them.
func (w *window) digits(start, length int) uint64 {
	start &= bufferSize - 1
	return (binary.LittleEndian.Uint64(w[start:start+wordSize]) ^ '0'*everyByte) << (-length << 3 & 63)
}

func allDigits(digits uint64) bool { return (digits+0x76*everyByte|digits)&(0x80*everyByte) == 0 }

func oneIf(condition bool) int {
	if condition {
		return 1
	}
	return 0
}

// findCommas returns a bit for each comma of block.
func findCommas(block *[blockSize]byte) uint64 {
	in := func(eight []byte) uint64 {
		word := binary.LittleEndian.Uint64(eight) ^ ','*everyByte
		zeroBytes := ^(word&(0x7f*everyByte) + 0x7f*everyByte | word) & (0x80 * everyByte)
		return zeroBytes * 0x0002040810204081 >> 56 // gathers the eight top bits
	}
	return in(block[0:]) | in(block[8:])<<8 | in(block[16:])<<16 | in(block[24:])<<24 |
		in(block[32:])<<32 | in(block[40:])<<40 | in(block[48:])<<48 | in(block[56:])<<56
}

// joinDigits converts eight decimal digits, the first in the lowest byte.
func joinDigits(digits uint64) uint64 {
	pairs := digits * (10<<8 + 1) >> 8 & 0x00ff00ff00ff00ff
	fours := pairs * (100<<16 + 1) >> 16 & 0x0000ffff0000ffff
	return fours * (10000<<32 + 1) >> 32
}
