package memcopy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"sort"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/heapspy/heapspy/internal/format/memimage"
	"github.com/heapspy/heapspy/internal/format/v8heap"
)

// CanTrace returns nil if Trace is permitted. It does not disturb the process.
func CanTrace(pid int) error {
	p, err := openProcess(pid)
	if err == nil {
		defer p.close()
		// Nothing is mapped at 0, but the kernel checks the right first.
		err = p.read(make([]byte, 1), 0)
	}
	if err != nil && !errors.Is(err, unix.EFAULT) {
		return fmt.Errorf("%w: %w", ErrCannotStop, err)
	}
	return nil
}

// PagesSize is the bytes of V8's pages in a process that can be traced. It does not disturb the process.
func PagesSize(pid int) (int64, error) {
	if err := CanTrace(pid); err != nil {
		return 0, err
	}
	p, err := openProcess(pid)
	if err != nil {
		return 0, err
	}
	defer p.close()
	space, err := p.addressSpace()
	return sizeOf(p.pagesIn(space.readable, space.readable)), err
}

// A survey is what can be learnt of a process while it runs.
type survey struct {
	addressSpace
	pages    []memimage.Range
	isolates []*v8heap.Isolate
}

// survey fails for a process that is no Node.
func (p *process) survey() (s survey, err error) {
	s.addressSpace, err = p.addressSpace()
	if err != nil {
		return s, err
	}
	symbols, err := readLocalSymbols(p.pid, s.readable)
	if err != nil {
		return s, err
	}
	s.isolates, err = isolatesIn(p.live(s.readable), symbols)
	s.pages = p.pagesIn(s.readable, s.readable)
	return s, err
}

// pagesIn finds V8's pages in some of the mappings, and widens them to whole pages of the system.
func (p *process) pagesIn(some, all []memimage.Mapping) (pages []memimage.Range) {
	for _, page := range v8heap.Pages(&memimage.Image{Mappings: some, Rest: p.live(all).Rest}) {
		if page.End > page.Start {
			pages = append(pages, memimage.Range{Start: page.Start, End: (page.End + pageSize - 1) &^ (pageSize - 1)})
		}
	}
	return pages
}

func sizeOf(ranges []memimage.Range) (size int64) {
	for _, r := range ranges {
		size += int64(r.End - r.Start)
	}
	return size
}

// Trace copies V8's pages of every isolate of a process from outside, and the little else that leads to them.
// It needs no inspector, and nothing of the process's event loop.
//
// The pages are copied once while the process runs, and again while it is held. Where the kernel tracks changes,
// the second copy takes only those. Elsewhere the first has at least taken the page faults out of the stall.
func Trace(ctx context.Context, pid int, limits Limits) (*Copy, error) {
	p, err := openProcess(pid)
	if err != nil {
		return nil, err
	}
	t := &tracer{process: p, limits: limits, copied: &Copy{release: p.close}}
	if err := t.run(ctx); err != nil {
		t.copied.Close()
		return nil, err
	}
	return t.copied, nil
}

// tracer makes one copy.
type tracer struct {
	process *process
	limits  Limits
	copied  *Copy

	before survey
	// early is the copy that was made while the process ran.
	early []memimage.Region
	// filled are the mappings of that time that had nothing but V8's pages, with their part of early.
	filled map[memimage.Range][]memimage.Region
	// tracksChanges is set if the kernel marks the pages that are written.
	tracksChanges bool
}

func (t *tracer) run(ctx context.Context) (err error) {
	t.before, err = t.process.survey()
	if err != nil {
		return err
	}
	t.early, err = t.reserve(t.before.pages)
	if err != nil {
		return err
	}
	t.noteFilled()
	if stop := trackChanges(t.process.pid); stop != nil {
		defer stop()
		t.tracksChanges = true
	}
	if err := t.copyEarly(ctx); err != nil {
		return err
	}
	h := &hold{pid: t.process.pid, limits: t.limits, generated: t.before.generated}
	for _, isolate := range t.before.isolates {
		h.stacks = append(h.stacks, isolate.Stack)
	}
	err = h.run(ctx, func(ctx context.Context) error { return t.copyHeld(ctx, h.threads) })
	t.copied.Stall = h.longest
	slices.SortFunc(t.copied.image.Regions, byAddress)
	return err
}

// copyEarly also shows how fast heapspy runs. One that is starved of CPU must not begin a hold that it would have to give up.
func (t *tracer) copyEarly(ctx context.Context) error {
	// Page faults make the early copy up to this many times slower than the one in the hold.
	const slowerBy = 5
	began := time.Now()
	if err := t.process.copy(ctx, pass{regions: t.early, running: true}); err != nil {
		return err
	}
	if !t.tracksChanges && time.Since(began)/slowerBy > t.limits.Stall {
		return fmt.Errorf("%w; give heapspy more CPU time", t.limits.errTooSlow())
	}
	return nil
}

// noteFilled spares the hold a search for pages in most of the heap.
func (t *tracer) noteFilled() {
	// A smaller mapping is a part of a page, which cannot be found without its other parts.
	const v8PageSize = 256 << 10
	t.filled = map[memimage.Range][]memimage.Region{}
	for _, mapping := range t.before.readable {
		first, end := t.earlyFrom(mapping.Start), t.earlyFrom(mapping.End)
		size := mapping.End - mapping.Start
		if mapping.Start%v8PageSize == 0 && size >= v8PageSize && sizeOf(t.before.pages[first:end]) == int64(size) {
			t.filled[mapping.Range] = t.early[first:end]
		}
	}
}

// earlyFrom is the index of the first early region that starts at address or after it.
func (t *tracer) earlyFrom(address uint64) int {
	return sort.Search(len(t.early), func(i int) bool { return t.early[i].Start >= address })
}

// copyHeld brings the early copy up to date.
func (t *tracer) copyHeld(ctx context.Context, threads []*thread) error {
	space, err := t.process.addressSpace()
	if err != nil {
		return err
	}
	kept, added := t.currentPages(space.readable)
	fresh, err := t.reserve(added)
	if err != nil {
		return err
	}
	image := &t.copied.image
	*image = *t.process.live(space.readable)
	image.Regions = slices.Concat(kept, fresh)
	for _, thread := range threads {
		image.Threads = append(image.Threads, memimage.Thread{ID: thread.id, StackPointer: thread.stack, Registers: thread.registers})
	}
	var roots []memimage.Region
	var reading sync.WaitGroup
	reading.Go(func() { roots = t.copyRoots(image) })
	err = cmp.Or(
		t.process.copy(ctx, pass{regions: kept, changedOnly: t.tracksChanges}),
		t.process.copy(ctx, pass{regions: fresh}),
	)
	reading.Wait()
	image.Regions = append(image.Regions, roots...)
	for _, isolate := range t.before.isolates {
		ran := func(t *thread) bool { return isolate.Stack.Contains(t.stack) && t.woke() }
		if !slices.ContainsFunc(threads, ran) {
			t.copied.Isolates = append(t.copied.Isolates, isolate.In(image))
		}
	}
	return err
}

// currentPages returns the early regions that are still V8's pages, and the pages that have come since.
func (t *tracer) currentPages(mappings []memimage.Mapping) (kept []memimage.Region, added []memimage.Range) {
	var others []memimage.Mapping
	for _, mapping := range mappings {
		if regions, same := t.filled[mapping.Range]; same {
			kept = append(kept, regions...)
		} else {
			others = append(others, mapping)
		}
	}
	for _, page := range t.process.pagesIn(others, mappings) {
		if at := t.earlyFrom(page.Start); at < len(t.early) && t.before.pages[at] == page {
			kept = append(kept, t.early[at])
		} else {
			added = append(added, page)
		}
	}
	return kept, added
}

// copyRoots copies what the reader is going to need outside V8's pages, by letting it read that now.
func (t *tracer) copyRoots(image *memimage.Image) (regions []memimage.Region) {
	kept := &keptPages{from: image.Rest, pages: map[uint64][]byte{}}
	for _, isolate := range t.before.isolates {
		// An isolate whose roots cannot be read fails in the same way when its graph is asked for.
		_, _ = isolate.In(&memimage.Image{Mappings: image.Mappings, Threads: image.Threads, Rest: kept}).Native()
	}
	pages := memimage.Image{Regions: slices.SortedFunc(slices.Values(image.Regions), byAddress)}
	for address, data := range kept.pages {
		if pages.Held(address) == nil {
			regions = append(regions, memimage.Region{Start: address, Data: data})
		}
	}
	return regions
}

func byAddress(a, b memimage.Region) int { return cmp.Compare(a.Start, b.Start) }

// keptPages reads whole pages, each once.
type keptPages struct {
	from  io.ReaderAt
	pages map[uint64][]byte
}

func (k *keptPages) ReadAt(data []byte, offset int64) (n int, err error) {
	for n < len(data) {
		address := uint64(offset) + uint64(n)
		start := address &^ (pageSize - 1)
		page := k.pages[start]
		if page == nil {
			page = make([]byte, pageSize)
			if _, err := k.from.ReadAt(page, int64(start)); err != nil {
				return n, err
			}
			k.pages[start] = page
		}
		n += copy(data[n:], page[address-start:])
	}
	return n, nil
}

// reserve makes room for the ranges, which are made of whole pages.
func (t *tracer) reserve(ranges []memimage.Range) ([]memimage.Region, error) {
	size := sizeOf(ranges)
	block, err := t.copied.store.reserve(size, size, t.limits.OwnRoom)
	if err != nil {
		return nil, err
	}
	return layOut(ranges, block), nil
}

// readLocalSymbols reads the binary that the process runs, which may be in another container, or deleted.
func readLocalSymbols(pid int, mappings []memimage.Mapping) (v8heap.Symbols, error) {
	name := procFile(pid, "exe")
	if library := v8heap.Binary(mappings, ""); library != "" {
		name = procFile(pid, "root"+library)
	}
	binary, err := os.Open(name)
	if err != nil {
		return nil, fmt.Errorf("cannot read Node's binary: %w", err)
	}
	defer binary.Close()
	return v8heap.ReadSymbols(binary)
}
