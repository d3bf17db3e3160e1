// Package rss splits a Node process's resident memory into parts that sum to it. It reads Linux's
// /proc from outside, so it neither stops the process nor runs code in it.
package rss

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path"
	"regexp"
	"slices"

	"github.com/heapspy/heapspy/internal/analysis/trend"
)

// Known is what a process's isolates report, added up.
type Known struct{ RSS, HeapUsed, HeapTotal, Buffers float64 }

// Split is a process's resident memory at one moment.
type Split struct {
	// Total is the sum of Parts.
	Total float64
	Parts []trend.Part
	// MallocInUse is what malloc has handed out other than for Buffers, touched or not. MallocFree is
	// what it has got back and keeps resident. Both hold only if Unknown is nil.
	MallocInUse, MallocFree float64
	// Holes counts the free blocks of over a page.
	Holes int64
	// MappedFiles is the size of the mappings of files, resident or not.
	MappedFiles int64
	// Unknown is why malloc's memory could not be told from the rest.
	Unknown error
}

// IsPassing reports that malloc could not be read this time, and that the next attempt may do better.
func (s Split) IsPassing() bool {
	return errors.Is(s.Unknown, errChanged) || errors.Is(s.Unknown, errInterrupted)
}

var (
	errInterrupted = errors.New("there was not enough time to read malloc's heap")
	errElsewhere   = errors.New("only a Linux process on heapspy's own machine can be looked into")
	errNoRight     = errors.New("heapspy may not read its memory; run heapspy as root, or with CAP_SYS_PTRACE")

	glibcName      = regexp.MustCompile(`^libc(\.so\.6|-2\.\d+\.so)`)
	otherAllocator = regexp.MustCompile(`^(?:lib|ld-)(jemalloc|tcmalloc|mimalloc|musl)`)
)

// leastInUse is less than any Node has from malloc. Where glibc's heaps hold less, another allocator serves it.
const leastInUse = 512 << 10

// Estimate gives the parts that the isolates know by themselves.
func Estimate(known Known) Split { return estimate(known, errElsewhere) }

func estimate(known Known, why error) Split {
	parts := newDivision(known.RSS)
	parts.take(trend.PartHeapUsed, known.HeapUsed)
	parts.take(trend.PartHeapSpare, known.HeapTotal-known.HeapUsed)
	parts.take(trend.PartBuffers, known.Buffers)
	return Split{Total: known.RSS, Parts: parts.withRest(), Unknown: why}
}

// Read looks into a process on this machine.
func Read(ctx context.Context, pid int, known Known) Split {
	folder := fmt.Sprintf("/proc/%d/", pid)
	mappings, err := readMappings(folder)
	if errors.Is(err, fs.ErrPermission) {
		return estimate(known, errNoRight)
	}
	if err != nil || len(mappings) == 0 {
		return Estimate(known)
	}
	malloc, err := readMalloc(ctx, folder, mappings)
	return split(known, mappings, malloc, err)
}

func readMappings(folder string) ([]mapping, error) {
	smaps, err := os.Open(folder + "smaps")
	if err != nil {
		return nil, err
	}
	defer smaps.Close()
	return parseSmaps(smaps)
}

func readMalloc(ctx context.Context, folder string, mappings []mapping) (mallocTotals, error) {
	if !slices.ContainsFunc(mappings, func(m mapping) bool { return glibcName.MatchString(path.Base(m.name)) }) {
		return mallocTotals{}, notGlibc(mappings)
	}
	contents, err := os.Open(folder + "mem")
	if err != nil {
		return mallocTotals{}, errNoRight
	}
	defer contents.Close()
	pagemap, err := os.Open(folder + "pagemap")
	if err != nil {
		return mallocTotals{}, fmt.Errorf("the kernel does not say which pages are resident: %w", err)
	}
	defer pagemap.Close()
	m := &memory{contents: contents, pagemap: pagemap, pageSize: uint64(os.Getpagesize())}
	totals, err := walkMalloc(ctx, m, mappings, func() uint64 { return mainArenaEnd(folder) })
	if err == nil && totals.allocated < leastInUse {
		return totals, notGlibc(mappings)
	}
	return totals, err
}

func notGlibc(mappings []mapping) error {
	for _, m := range mappings {
		if match := otherAllocator.FindStringSubmatch(path.Base(m.name)); match != nil {
			return fmt.Errorf("its malloc is that of %s, and heapspy reads only glibc's", match[1])
		}
	}
	return errors.New("its malloc is not glibc's, the only one that heapspy reads")
}

// split divides the resident memory of the mappings. unknown is why malloc's totals do not hold, if they do not.
func split(known Known, mappings []mapping, malloc mallocTotals, unknown error) Split {
	resident := map[use]float64{}
	s := Split{Unknown: unknown}
	for i, m := range mappings {
		use := useOf(mappings, i)
		resident[use] += float64(m.resident)
		s.Total += float64(m.resident)
		if use == useFile {
			s.MappedFiles += int64(m.size())
		}
	}
	// A Node that was built without the mark on V8's pages has only V8's own figure.
	if resident[useV8] == 0 {
		resident[useV8] = known.HeapTotal
	}
	buffers := known.Buffers
	if unknown == nil {
		s.Total += float64(malloc.resident()) - float64(malloc.listed)
		s.MallocInUse = max(float64(malloc.allocated)-known.Buffers, 0)
		s.MallocFree = float64(malloc.residentFree)
		s.Holes = int64(malloc.holes)
		resident[useStack] -= float64(malloc.besideStacks)
		// Buffers come from malloc, and have their share of what was never touched of its large blocks.
		share := min(known.Buffers/float64(max(malloc.allocatedLarge, 1)), 1)
		buffers = min(math.Round(known.Buffers-share*float64(malloc.untouchedLarge)), float64(malloc.residentInUse))
	} else {
		anonymous := resident[useUnknown] + resident[useMainArena] + resident[useThreadArena]
		buffers = min(buffers, anonymous)
	}
	used := min(known.HeapUsed, resident[useV8])
	parts := newDivision(s.Total)
	parts.take(trend.PartHeapUsed, used)
	parts.take(trend.PartHeapSpare, resident[useV8]-used)
	parts.take(trend.PartBuffers, buffers)
	parts.take(trend.PartWasm, resident[useWasm])
	if unknown == nil {
		parts.take(trend.MallocInUse, float64(malloc.residentInUse)-buffers)
		parts.take(trend.MallocFree, s.MallocFree)
	}
	parts.take(trend.PartStacks, resident[useStack])
	parts.take(trend.PartFiles, resident[useFile])
	s.Parts = parts.withRest()
	return s
}

// division hands out a total. The figures are read moments apart, so the last ones get no more than is left.
type division struct {
	left  float64
	parts []trend.Part
}

func newDivision(total float64) *division { return &division{left: total} }

func (d *division) take(name string, bytes float64) {
	bytes = min(max(bytes, 0), d.left)
	d.left -= bytes
	d.parts = append(d.parts, trend.Part{Name: name, Bytes: bytes})
}

func (d *division) withRest() []trend.Part {
	d.take(trend.PartOther, d.left)
	return d.parts
}
