package rss

import (
	"encoding/binary"
	"errors"
	"io"
)

const (
	wordSize = 8
	// A pagemap has a word for each page, with these bits (Documentation/admin-guide/mm/pagemap.rst).
	pagePresent = 1 << 63
	pageSwapped = 1 << 62
	// pageExclusive is clear for the kernel's page of zeros, which a read maps and RSS does not count.
	pageExclusive = 1 << 56
	// windowSize is how much is read at once where chunks are small. One read costs as much as a few pages.
	windowSize = 64 << 10
	// pagesPerBatch is how many entries of the pagemap are read at once.
	pagesPerBatch = 4096
)

var (
	errSwapped = errors.New("part of malloc's heap is in swap, and reading it would bring it back")
	errChanged = errors.New("malloc's heap changed under each attempt to read it")
)

// memory reads a running process without stopping it. It touches only pages that are resident, so
// that looking changes nothing.
type memory struct {
	contents, pagemap io.ReaderAt
	pageSize          uint64

	window      []byte
	windowStart uint64
	pages       []byte
	firstPage   uint64
}

// forget drops what was read, so that the next read sees the process as it is now.
func (m *memory) forget() {
	m.window = m.window[:0]
	m.pages = m.pages[:0]
}

// pageFlags gives the pagemap's entry for an address. A page that cannot be looked up is absent.
func (m *memory) pageFlags(address uint64) uint64 {
	page := address / m.pageSize
	if page < m.firstPage || page-m.firstPage >= uint64(len(m.pages)/wordSize) {
		m.pages = readInto(m.pages, m.pagemap, page*wordSize, pagesPerBatch*wordSize)
		m.firstPage = page
	}
	if len(m.pages) < wordSize {
		return 0
	}
	return binary.LittleEndian.Uint64(m.pages[(page-m.firstPage)*wordSize:])
}

func (m *memory) isPresent(address uint64) bool { return m.pageFlags(address)&pagePresent != 0 }

// residentBytes counts the bytes of a span that lie on resident pages.
func (m *memory) residentBytes(s span) (bytes uint64) {
	for at := s.start; at < s.end; {
		next := min(m.nextPage(at), s.end)
		if m.pageFlags(at)&pageExclusive != 0 {
			bytes += next - at
		}
		at = next
	}
	return bytes
}

func (m *memory) nextPage(address uint64) uint64 { return (address | (m.pageSize - 1)) + 1 }

// word reads an aligned word. Unless an earlier read has it, it reads up to ahead bytes for later calls.
func (m *memory) word(address, ahead uint64) (uint64, error) {
	if address < m.windowStart || address+wordSize > m.windowStart+uint64(len(m.window)) {
		if err := m.fill(address, ahead); err != nil {
			return 0, err
		}
	}
	return binary.LittleEndian.Uint64(m.window[address-m.windowStart:]), nil
}

func (m *memory) fill(address, ahead uint64) error {
	if m.pageFlags(address)&pageSwapped != 0 {
		return errSwapped
	}
	end := address
	for end < address+ahead && m.isPresent(end) {
		end = min(m.nextPage(end), address+ahead)
	}
	m.window = readInto(m.window, m.contents, address, end-address)
	m.windowStart = address
	if len(m.window) < wordSize {
		return errChanged
	}
	return nil
}

// readInto reads as much as there is, into the space of buffer. A read ends early where a mapping does.
func readInto(buffer []byte, from io.ReaderAt, offset, length uint64) []byte {
	if uint64(cap(buffer)) < length {
		buffer = make([]byte, length)
	}
	n, _ := from.ReadAt(buffer[:length], int64(offset))
	return buffer[:n]
}
