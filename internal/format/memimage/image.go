// Package memimage gives one view of a process's memory, whether it comes from a core file or was copied from a live process.
package memimage

import (
	"encoding/binary"
	"io"
	"math"
	"sort"
)

// An Image is the memory of a 64-bit, little-endian process at one moment.
type Image struct {
	// Regions are the bytes at hand, sorted by address and without overlap. Pages of one mapping belong in one Region.
	Regions []Region
	// Mappings is the address space, as in /proc/PID/maps, sorted by address.
	Mappings []Mapping
	// Threads is empty if the registers could not be had.
	Threads []Thread
	// Rest, which may be nil, reads by address what Regions lack: from the live process, and so later than they were copied.
	Rest io.ReaderAt
	// Frozen says that every thread of the process stood still, as for a core file.
	Frozen bool
	// Release, which may be nil, is for Regions that are mapped from a file. It takes their pages out of heapspy's
	// resident memory until they are read again. A reader calls it now and then.
	Release func()
}

// A Region is a run of memory and its contents.
type Region struct {
	Start uint64
	Data  []byte
}

// End returns the first address after r.
func (r Region) End() uint64 { return r.Start + uint64(len(r.Data)) }

// A Range is the addresses from Start up to, and not including, End.
type Range struct{ Start, End uint64 }

// Contains reports whether address lies in r.
func (r Range) Contains(address uint64) bool { return r.Start <= address && address < r.End }

// A Mapping is a part of the address space that can be read.
type Mapping struct {
	Range
	Path   string // empty, or a name in brackets, if no file is mapped
	Offset uint64 // of Start in the file
	IsCode bool   // if it is known to be executable
}

// A Thread is the state of one stopped thread.
type Thread struct {
	ID           int
	StackPointer uint64
	Registers    []uint64 // the general ones, in any order
}

// Held returns the bytes from address to the end of its Region without copying them, or nil.
func (m *Image) Held(address uint64) []byte {
	i := sort.Search(len(m.Regions), func(i int) bool { return m.Regions[i].End() > address })
	if i == len(m.Regions) || m.Regions[i].Start > address {
		return nil
	}
	return m.Regions[i].Data[address-m.Regions[i].Start:]
}

// Bytes returns length bytes at address, or nil if any is missing. It copies only what spans Regions or comes from Rest.
func (m *Image) Bytes(address uint64, length int) []byte {
	if held := m.Held(address); len(held) >= length {
		return held[:length:length]
	}
	if address > math.MaxInt64-uint64(length) {
		return nil
	}
	joined := make([]byte, length)
	for done := 0; done < length; {
		next := address + uint64(done)
		copied := copy(joined[done:], m.Held(next))
		if copied == 0 && m.Rest != nil {
			gap := min(m.NextHeld(next)-next, uint64(length-done))
			copied, _ = m.Rest.ReadAt(joined[done:][:gap], int64(next)) // a short read is tried again, and then gives nothing
		}
		if copied <= 0 {
			return nil
		}
		done += copied
	}
	return joined
}

// Word returns the 8 bytes at address, or 0 if they are missing.
func (m *Image) Word(address uint64) uint64 {
	if data := m.Bytes(address, 8); data != nil {
		return binary.LittleEndian.Uint64(data)
	}
	return 0
}

// MappingAt returns the mapping that holds address.
func (m *Image) MappingAt(address uint64) (Mapping, bool) {
	i := sort.Search(len(m.Mappings), func(i int) bool { return m.Mappings[i].End > address })
	if i == len(m.Mappings) || m.Mappings[i].Start > address {
		return Mapping{}, false
	}
	return m.Mappings[i], true
}

// NextHeld returns the first address from address on that lies in a Region, or math.MaxInt64.
func (m *Image) NextHeld(address uint64) uint64 {
	i := sort.Search(len(m.Regions), func(i int) bool { return m.Regions[i].End() > address })
	if i == len(m.Regions) {
		return math.MaxInt64
	}
	return max(address, m.Regions[i].Start)
}
