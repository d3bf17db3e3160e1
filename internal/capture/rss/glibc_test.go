package rss

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

const (
	page      = 4096
	heapStart = 4 * threadHeapSize
)

// builtHeap is a heap that starts at heapStart, as glibc would lay it out.
type builtHeap struct {
	data []byte
	// headers are the offsets of its chunks, and want what they add up to.
	headers []int
	want    mallocTotals
}

func (h *builtHeap) put(at int, word uint64) { binary.LittleEndian.PutUint64(h.data[at:], word) }

// drawHeap fills the blocks with noise, and never puts a free chunk next to another or to the top.
func drawHeap(t *rapid.T, preamble []byte) *builtHeap {
	h := &builtHeap{data: preamble}
	var freeBelow uint64
	add := func(size int) {
		at := len(h.data)
		h.headers = append(h.headers, at)
		h.data = append(h.data, bytes.Repeat([]byte{rapid.Byte().Draw(t, "filling")}, size)...)
		h.put(at, freeBelow)
		h.put(at+wordSize, uint64(size)|previousInUse)
		if freeBelow > 0 {
			h.put(at+wordSize, uint64(size))
		}
	}
	for left := rapid.IntRange(1, 60).Draw(t, "chunks"); left > 0; left-- {
		size := chunkAlignment * rapid.OneOf(rapid.IntRange(2, 8), rapid.IntRange(2, 3000)).Draw(t, "size")
		add(size)
		if freeBelow == 0 && left > 1 && rapid.Bool().Draw(t, "free") {
			freeBelow = uint64(size)
			h.want.residentFree += freeBelow
		} else {
			freeBelow = 0
			h.want.allocated += uint64(size)
		}
	}
	top := 2*page - len(h.data)%page
	add(top)
	h.want.residentFree += uint64(top)
	return h
}

func (h *builtHeap) ReadAt(into []byte, address int64) (int, error) {
	return bytes.NewReader(h.data).ReadAt(into, address-heapStart)
}

// allPages is a pagemap in which every page has the same flags.
type allPages uint64

func (p allPages) ReadAt(into []byte, _ int64) (int, error) {
	for at := 0; at < len(into); at += wordSize {
		binary.LittleEndian.PutUint64(into[at:], uint64(p))
	}
	return len(into), nil
}

func (h *builtHeap) walk(name string, contents io.ReaderAt, pages allPages) (mallocTotals, error) {
	whole := span{heapStart, heapStart + uint64(len(h.data))}
	mappings := []mapping{{span: whole, permissions: "rw-p", name: name, resident: whole.size()}}
	m := &memory{contents: contents, pagemap: pages, pageSize: page}
	return walkMalloc(context.Background(), m, mappings, func() uint64 { return whole.end })
}

func (h *builtHeap) check(t *rapid.T, name string, contents io.ReaderAt) {
	got, err := h.walk(name, contents, pagePresent|pageExclusive)
	if err != nil || got.allocated != h.want.allocated || got.residentInUse != got.allocated || got.residentFree != h.want.residentFree {
		t.Fatalf("got %+v, %v; want %+v", got, err, h.want)
	}
}

func TestWalkAddsUpTheMainArena(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		h := drawHeap(t, nil)
		h.check(t, "[heap]", h)
	})
}

func TestWalkFindsTheFirstChunkOfAnyReleasesArena(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		header := rapid.SampledFrom([]int{32, 48}).Draw(t, "heap header")
		arenaEnd := header + rapid.SampledFrom([]int{2112, 2192, 2200}).Draw(t, "arena")
		// The bins are pointers into the arena.
		pointer := binary.LittleEndian.AppendUint64(nil, heapStart+0x90)
		h := drawHeap(t, bytes.Repeat(pointer, (arenaEnd+arenaEnd%chunkAlignment)/wordSize))
		h.put(0, heapStart+uint64(header))
		h.put(threadHeapSizeAt, uint64(len(h.data)))
		h.put(arenaEnd-3*wordSize, 1)
		h.put(arenaEnd-2*wordSize, uint64(len(h.data)))
		h.put(arenaEnd-wordSize, uint64(len(h.data)))
		h.check(t, "", h)
	})
}

// changing gives its first few reads from a heap with a stale header.
type changing struct {
	stale, settled *builtHeap
	staleReads     int
}

func (c *changing) ReadAt(into []byte, address int64) (int, error) {
	c.staleReads--
	if c.staleReads >= 0 {
		return c.stale.ReadAt(into, address)
	}
	return c.settled.ReadAt(into, address)
}

func TestWalkGivesNoTotalFromAStaleHeader(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		h := drawHeap(t, nil)
		stale := &builtHeap{data: bytes.Clone(h.data)}
		overwritten := rapid.SampledFrom([]uint64{0, 9, 0x6f6c6c6568, heapStart + 1, 1<<64 - 15}).Draw(t, "data")
		stale.put(rapid.SampledFrom(h.headers).Draw(t, "chunk")+wordSize, overwritten)
		if got, err := h.walk("[heap]", stale, pagePresent|pageExclusive); !errors.Is(err, errChanged) {
			t.Fatalf("got %+v, %v", got, err)
		}
		h.check(t, "[heap]", &changing{stale, h, rapid.IntRange(1, 30).Draw(t, "stale reads")})
	})
}

func TestWalkLeavesSwapAlone(t *testing.T) {
	h := &builtHeap{data: make([]byte, page)}
	if _, err := h.walk("[heap]", nil, pageSwapped); !errors.Is(err, errSwapped) {
		t.Errorf("got %v", err)
	}
}

func TestPartsSumToTheTotalWhateverTheIsolatesSay(t *testing.T) {
	mappings, err := parseSmaps(strings.NewReader(`400000-500000 r-xp 00000000 fe:00 12 /opt/my app/node
Rss:  100 kB
10000000-10040000 rw-p 00000000 00:00 0
Rss:  200 kB
VmFlags: rd wr dc nr
7f0000001000-7f0000002000 ---p 00000000 00:00 0
7f0000002000-7f0000802000 rw-p 00000000 00:00 0
Rss:  8 kB
7f1000001000-7f1000101000 rw-p 00000000 00:00 0
Rss:  1024 kB
7f2000000000-7f2000001000 r-xp 00000000 fe:00 13 /lib/ld-musl-x86_64.so.1
`))
	if err != nil {
		t.Fatal(err)
	}
	_, unknown := readMalloc(context.Background(), "", mappings)
	rapid.Check(t, func(t *rapid.T) {
		figure := func(name string) float64 { return float64(rapid.IntRange(0, 4<<20).Draw(t, name)) }
		s := split(Known{HeapUsed: figure("used"), HeapTotal: figure("total"), Buffers: figure("buffers")}, mappings, mallocTotals{}, unknown)
		kibibytes := map[string]float64{}
		for _, part := range s.Parts {
			kibibytes[part.Name] = part.Bytes / 1024
		}
		got := [...]float64{
			kibibytes["code_and_files"], kibibytes["js_heap_used"] + kibibytes["js_heap_spare"],
			kibibytes["thread_stacks"], kibibytes["buffers"] + kibibytes["other"], s.Total / 1024,
		}
		if got != [...]float64{100, 200, 8, 1024, 1332} || !strings.Contains(s.Unknown.Error(), "musl") {
			t.Fatalf("got %+v", s)
		}
	})
}
