package rss

import (
	"context"
	"errors"
	"testing"

	"pgregory.net/rapid"
)

// scatteredArena is glibc's data in one page, and then segments, large blocks and other pages in one mapping.
type scatteredArena struct{ builtHeap }

const lastBinAt = 3000

func drawScatteredArena(t *rapid.T) *scatteredArena {
	a := &scatteredArena{builtHeap: builtHeap{data: make([]byte, page)}}
	count := rapid.IntRange(1, 4).Draw(t, "segments")
	newest := rapid.IntRange(0, count-1).Draw(t, "newest")
	size := 0
	for i := range count {
		segment, start := drawHeap(t, nil), len(a.data)
		a.data = append(a.data, segment.data...)
		a.want.add(segment.want)
		size += len(segment.data)
		if top := start + segment.headers[len(segment.headers)-1]; i == newest {
			a.put(lastBinAt-topBelowLastBin, heapStart+uint64(top))
		} else {
			a.fence(top)
		}
		a.addNeighbour(rapid.SampledFrom([]uint64{0, page | isMapped, 32 | previousInUse}).Draw(t, "neighbour"))
	}
	a.put(lastBinAt, heapStart+lastBinAt-chunkHeader)
	a.put(lastBinAt+wordSize, heapStart+lastBinAt-chunkHeader)
	a.put(lastBinAt+sizeAboveLastBin, uint64(size))
	return a
}

// fence cuts two headers from the end of the last segment's top chunk, and frees the rest.
func (a *scatteredArena) fence(top int) {
	fence := len(a.data) - 2*chunkHeader
	a.put(top+wordSize, uint64(fence-top)|previousInUse)
	a.put(fence, uint64(fence-top))
	a.put(fence+wordSize, chunkHeader)
	a.put(fence+chunkHeader+wordSize, chunkHeader|previousInUse)
	a.want.residentFree -= chunkHeader
	a.want.allocated += chunkHeader
}

// addNeighbour adds a page that starts with a header, or none for a header of 0.
func (a *scatteredArena) addNeighbour(header uint64) {
	if header == 0 {
		return
	}
	a.data = append(a.data, make([]byte, page)...)
	a.put(len(a.data)-page+wordSize, header)
	if header&isMapped != 0 {
		a.want.allocated += page
	} else {
		a.want.residentOther += page
	}
}

func (a *scatteredArena) walk() (mallocTotals, error) {
	joined := span{heapStart + page, heapStart + uint64(len(a.data))}
	mappings := []mapping{
		{span: span{heapStart, joined.start}, permissions: "rw-p", name: "/lib/libc.so.6"},
		{span: joined, permissions: "rw-p", resident: joined.size()},
	}
	m := &memory{contents: a, pagemap: allPages(pagePresent | pageExclusive), pageSize: page}
	return walkMalloc(context.Background(), m, mappings, func() uint64 { return 0 })
}

func TestWalkAddsUpAMainArenaInSegments(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		a := drawScatteredArena(t)
		got, err := a.walk()
		if err != nil || got.allocated != a.want.allocated || got.residentFree != a.want.residentFree || got.residentOther != a.want.residentOther {
			t.Fatalf("got %+v, %v; want %+v", got, err, a.want)
		}
	})
}

func TestWalkGivesNoTotalIfSegmentsAreMissing(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		a := drawScatteredArena(t)
		a.put(lastBinAt+sizeAboveLastBin, 2*uint64(len(a.data)))
		if got, err := a.walk(); !errors.Is(err, errChanged) {
			t.Fatalf("got %+v, %v", got, err)
		}
	})
}
