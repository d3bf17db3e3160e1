package rss

import (
	"path"
	"slices"
)

// An arena has its top chunk, one more pointer, 127 bins of two pointers, five words, and then its size.
// These are the distances from the last bin.
const (
	topBelowLastBin  = (2 + 2*126) * wordSize
	sizeAboveLastBin = (2 + 5) * wordSize
)

// pageSearch finds what malloc has mapped piece by piece, which the kernel joins with its neighbours.
// That is each large block, and the segments in which the main arena goes on once [heap] cannot grow.
// V8 puts its code right above [heap] in about one start of Node in a hundred.
type pageSearch struct {
	*memory
	// arenaSize is the size of the main arena, inSegments how much of that is outside [heap], and
	// found how much of that has been walked.
	arenaSize, inSegments, found uint64
	// topEnd is the end of the newest segment, the only one without a fence.
	topEnd uint64
}

func newPageSearch(m *memory, mappings []mapping, heapEnd func() uint64) (*pageSearch, error) {
	s := &pageSearch{memory: m}
	lastBin := findLastBin(m, mappings)
	if lastBin == 0 {
		return s, nil
	}
	var inHeap uint64
	s.arenaSize, _ = m.word(lastBin+sizeAboveLastBin, wordSize)
	if i := slices.IndexFunc(mappings, func(m mapping) bool { return m.name == "[heap]" }); i >= 0 {
		inHeap = mappings[i].size()
		// Reading the present end takes another pass over the process's mappings, which is seldom needed.
		if s.arenaSize > inHeap {
			inHeap = max(heapEnd(), mappings[i].end) - mappings[i].start
		}
	}
	if s.arenaSize <= inHeap {
		return s, nil
	}
	s.inSegments = s.arenaSize - inHeap
	var err error
	s.topEnd, err = readTopEnd(m, lastBin-topBelowLastBin)
	return s, err
}

// findLastBin finds the main arena in glibc's data, or gives 0. Its last bin is never used, and both
// pointers of an empty bin lead to where its header would be if it were a chunk.
func findLastBin(m *memory, mappings []mapping) (lastBin uint64) {
	for _, data := range mappings {
		if !data.isWritable() || !glibcName.MatchString(path.Base(data.name)) {
			continue
		}
		for at := data.start; at+wordSize < data.end; at += wordSize {
			forward, _ := m.word(at, m.pageSize)
			back, _ := m.word(at+wordSize, m.pageSize)
			if forward == at-chunkHeader && back == forward {
				lastBin = at
			}
		}
	}
	return lastBin
}

// readTopEnd reads until the top chunk holds still, since each block that is cut from it moves its start.
func readTopEnd(m *memory, pointer uint64) (uint64, error) {
	for range mostSetbacks {
		m.forget()
		top, _ := m.word(pointer, wordSize)
		header, err := m.word(top+wordSize, wordSize)
		topAfter, _ := m.word(pointer, wordSize)
		if end := top + header&^flagBits; err == nil && top == topAfter && end%m.pageSize == 0 {
			return end, nil
		}
	}
	return 0, errChanged
}

// missedSegments allows for those that were mapped since the mappings were listed.
func (s *pageSearch) missedSegments() bool { return s.found+s.arenaSize/10 < s.inSegments }

func (s *pageSearch) findChunks(mapped span) (totals mallocTotals) {
	for at := mapped.start; at < mapped.end; {
		found, end := s.chunksAt(span{at, mapped.end})
		totals.add(found)
		at = end
	}
	return totals
}

// chunksAt adds up the block or the segment that rest starts with, or else its first page.
// Both start a page with a word of 0, and a block's size is in whole pages.
func (s *pageSearch) chunksAt(rest span) (totals mallocTotals, end uint64) {
	var header uint64
	if below, err := s.word(rest.start, chunkHeader); err == nil && below == 0 {
		header, _ = s.word(rest.start+wordSize, wordSize)
	}
	size := header &^ flagBits
	if header%s.pageSize == isMapped && size > 0 && size <= rest.size() {
		totals.addChunk(s.memory, span{rest.start, rest.start + size}, true)
		return totals, rest.start + size
	}
	if s.inSegments > 0 && header%chunkAlignment == previousInUse {
		if w, err := s.walkSegment(rest); err == nil {
			s.found += w.last.end - rest.start
			return w.totals, w.last.end
		}
	}
	page := span{rest.start, rest.start + s.pageSize}
	return mallocTotals{residentOther: s.residentBytes(page)}, page.end
}

func (s *pageSearch) walkSegment(rest span) (walk, error) {
	if rest.start < s.topEnd {
		rest.end = min(rest.end, s.topEnd)
	}
	w := walk{last: span{rest.start, rest.start}, isSegment: true}
	// Other data can look like one header, and is not worth the setbacks of a whole walk.
	probe := w
	for range 2 {
		if done, err := probe.step(s.memory, rest.end); done || err != nil {
			return probe, err
		}
	}
	return w.finish(s.memory, func() uint64 { return rest.end })
}
