package rss

import (
	"context"
	"errors"
)

// The layout of glibc's malloc on 64-bit systems, from its malloc.c and arena.c. A heap is a row of
// chunks. Each starts with a word that its neighbour below may use, and then its size with three flags.
const (
	chunkHeader    = 16
	chunkAlignment = 16
	// previousInUse is the only record of whether the chunk below is free.
	previousInUse = 1
	isMapped      = 2
	flagBits      = 7

	// threadHeapSize is the alignment and the limit of the heaps of every arena but the main one.
	// Such a heap starts with its arena's address, the heap before it, and its size.
	threadHeapSize   = 64 << 20
	threadHeapSizeAt = 2 * wordSize
	// An arena's first heap has the arena itself too, which is mostly 127 bins of two pointers.
	smallestHeapHeader = 32
	largestHeapHeader  = 64
	smallestArena      = 2048
	largestArena       = 2304
	mostThreads        = 1 << 20

	// largeChunk is from what size a block may well be left untouched.
	largeChunk = 128 << 10
	// mostSetbacks is how often the walk of one heap may meet a stale header before it gives up.
	mostSetbacks = 40
	// mostDrift is by how much, on top of a tenth, the chunks may differ from the kernel's own count.
	mostDrift = 16 << 20
)

// mallocTotals adds up chunks. Those in a thread's cache or a fast bin look in use, and count as that.
type mallocTotals struct {
	// allocated is the size of the chunks in use, and residentInUse how much of that is resident.
	allocated, residentInUse uint64
	// allocatedLarge is the size of the large ones, and untouchedLarge what is not resident of that.
	allocatedLarge, untouchedLarge uint64
	residentFree, holes            uint64
	// residentOther is what lies between the chunks. listed is what smaps, a moment earlier, gave for all three.
	residentOther, listed uint64
	// besideStacks is what is resident of the chunks in mappings that look like stacks.
	besideStacks uint64
}

func (t mallocTotals) resident() uint64 { return t.residentInUse + t.residentFree + t.residentOther }

func (t *mallocTotals) add(other mallocTotals) {
	t.allocated += other.allocated
	t.residentInUse += other.residentInUse
	t.allocatedLarge += other.allocatedLarge
	t.untouchedLarge += other.untouchedLarge
	t.holes += other.holes
	t.residentFree += other.residentFree
	t.residentOther += other.residentOther
}

func (t *mallocTotals) addChunk(m *memory, chunk span, inUse bool) {
	// A small chunk lies on the pages of its own header and the next one, and both were just read.
	resident := chunk.size()
	if chunk.size() > m.pageSize {
		resident = m.residentBytes(chunk)
	}
	if !inUse {
		t.residentFree += resident
		if chunk.size() > m.pageSize {
			t.holes++
		}
		return
	}
	t.allocated += chunk.size()
	t.residentInUse += resident
	if chunk.size() >= largeChunk {
		t.allocatedLarge += chunk.size()
		t.untouchedLarge += chunk.size() - resident
	}
}

// walkMalloc adds up all of glibc's chunks in a process. heapEnd gives the present end of the main arena.
func walkMalloc(ctx context.Context, m *memory, mappings []mapping, heapEnd func() uint64) (mallocTotals, error) {
	var totals mallocTotals
	search, err := newPageSearch(m, mappings, heapEnd)
	if err != nil {
		return totals, err
	}
	// A fork or an madvise can split the main arena's mapping in several, which are one heap.
	walkedMain := false
	for i, mapped := range mappings {
		var found mallocTotals
		var err error
		m.forget()
		switch use := useOf(mappings, i); {
		case ctx.Err() != nil:
			err = errInterrupted
		case mapped.resident == 0, use == useMainArena && walkedMain:
		case use == useMainArena:
			walkedMain = true
			found, err = walkHeap(m, mapped.start, heapEnd)
		case use == useThreadArena:
			found, err = walkThreadHeaps(m, mapped.span, search)
		case use == useUnknown && mapped.isWritable():
			found = search.findChunks(mapped.span)
		case use == useStack && mapped.isAnonymous():
			// A kernel that lets stacks have huge pages, as before Linux 6.7, can join one with the blocks above it.
			found = search.findChunks(mapped.span)
			totals.besideStacks += found.residentInUse + found.residentFree
		default:
			continue
		}
		if err != nil {
			return totals, err
		}
		totals.add(found)
		totals.listed += mapped.resident
	}
	if search.missedSegments() {
		return totals, errChanged
	}
	// The two figures differ by what the program did in between. A fork that is under way hides every page.
	if max(totals.resident(), totals.listed)-min(totals.resident(), totals.listed) > mostDrift+totals.listed/10 {
		return totals, errChanged
	}
	return totals, nil
}

// walkThreadHeaps walks a mapping that may be one heap, or several full ones that the kernel has joined.
func walkThreadHeaps(m *memory, mapped span, search *pageSearch) (totals mallocTotals, err error) {
	for start := mapped.start; start < mapped.end; start += threadHeapSize {
		first, err := firstChunk(m, start)
		if errors.Is(err, errNoHeap) {
			totals.add(search.findChunks(span{start, mapped.end}))
			break
		}
		if err != nil {
			return totals, err
		}
		found, err := walkHeap(m, first, func() uint64 {
			size, _ := m.word(start+threadHeapSizeAt, wordSize) // With a size of 0 the walk fails.
			return start + min(size, threadHeapSize)
		})
		if err != nil {
			return totals, err
		}
		totals.add(found)
	}
	return totals, nil
}

var errNoHeap = errors.New("it is no heap of an arena")

// firstChunk finds the end of the headers of a thread's heap, whose sizes differ between releases of glibc.
func firstChunk(m *memory, heap uint64) (uint64, error) {
	arena, err := m.word(heap, m.pageSize)
	if errors.Is(err, errSwapped) {
		return 0, err
	}
	// An arena lies right behind its first heap's header, which tells that header's size.
	headerSize := arena % threadHeapSize
	isArena := arena > threadHeapSize && headerSize >= smallestHeapHeader && headerSize <= largestHeapHeader
	if err != nil || !isArena {
		return 0, errNoHeap
	}
	if arena != heap+headerSize {
		return heap + headerSize, nil
	}
	// An arena ends in its number of threads, its size and its largest size so far.
	isWholePages := func(size uint64) bool { return size > 0 && size%m.pageSize == 0 }
	for end := arena + smallestArena; end <= arena+largestArena; end += wordSize {
		threads, _ := m.word(end-3*wordSize, wordSize)
		size, _ := m.word(end-2*wordSize, wordSize)
		largest, _ := m.word(end-wordSize, wordSize)
		if threads < mostThreads && isWholePages(size) && isWholePages(largest) {
			return end + end%chunkAlignment, nil
		}
	}
	return 0, errNoHeap
}

// walk is how far the chunks of a heap have been added up.
type walk struct {
	// last is the chunk that is not yet in totals, since only the next header says whether it is free.
	last   span
	totals mallocTotals
	// isSegment lets the walk end before the given end, at the fence that closes a segment.
	isSegment bool
}

func walkHeap(m *memory, first uint64, heapEnd func() uint64) (mallocTotals, error) {
	w, err := walk{last: span{first, first}}.finish(m, heapEnd)
	return w.totals, err
}

// finish adds up the rest of a heap. The program runs on meanwhile, so a header can be stale. The walk
// notices that, and goes back to a place that it has passed.
func (w walk) finish(m *memory, heapEnd func() uint64) (walk, error) {
	passed := []walk{w}
	end := heapEnd()
	for setbacks := 0; ; {
		done, err := w.step(m, end)
		// The heap may have grown or shrunk since its end was read.
		if done && heapEnd() != end {
			err = errChanged
		}
		switch {
		case errors.Is(err, errChanged) && setbacks < mostSetbacks:
			setbacks++
			m.forget()
			end = heapEnd()
			w = passed[len(passed)-1]
			passed = passed[:max(len(passed)-1, 1)]
		case done || err != nil:
			return w, err
		case w.last.start > passed[len(passed)-1].last.start+windowSize:
			passed = append(passed, w)
		}
	}
}

// step reads one header, and checks it: it must be well formed, a free chunk's size must be repeated
// behind it, and the last chunk must end exactly where the heap does.
func (w *walk) step(m *memory, end uint64) (done bool, err error) {
	at := w.last.end
	sizeBelow, header, err := readHeader(m, at, w.last.size())
	if err != nil {
		return false, err
	}
	belowInUse := header&previousInUse != 0
	if !belowInUse && (sizeBelow == 0 || sizeBelow != w.last.size()) {
		return false, errChanged
	}
	w.totals.addChunk(m, w.last, belowInUse)

	size := header &^ flagBits
	// A thread's heap that is full ends in a header of size 0.
	if size == 0 && at+chunkHeader == end {
		return true, nil
	}
	wellFormed := header&isMapped == 0 && size > 0 && size%chunkAlignment == 0
	if !wellFormed || at > end || size > end-at {
		return false, errChanged
	}
	w.last = span{at, at + size}
	// Any other ends in its free space, or in a fence of chunks that are only a header.
	isFence := w.isSegment && size == chunkHeader && w.last.end%m.pageSize == 0
	done = w.last.end == end || isFence
	if done {
		w.totals.addChunk(m, w.last, false)
	}
	return done, nil
}

// readHeader reads ahead only behind a small chunk, since the next header is then likely to be near.
func readHeader(m *memory, at, lastSize uint64) (sizeBelow, header uint64, err error) {
	ahead := uint64(windowSize)
	if lastSize > m.pageSize {
		ahead = m.pageSize
	}
	sizeBelow, err = m.word(at, ahead)
	if err != nil {
		return 0, 0, err
	}
	header, err = m.word(at+wordSize, ahead)
	return sizeBelow, header, err
}
