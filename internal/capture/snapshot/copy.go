package snapshot

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"runtime"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/heapspy/heapspy/internal/capture/memcopy"
	"github.com/heapspy/heapspy/internal/format/heapgraph"
	"github.com/heapspy/heapspy/internal/format/v8heap"
	"github.com/heapspy/heapspy/internal/target"
)

const (
	// copyTries makes a failure by bad luck rare. Each costs the target one more stall.
	copyTries = 5
	// retryAfter lets the collection end that tore a copy.
	retryAfter = 100 * time.Millisecond
)

// A threadKey tells the isolates of a copy apart. It is an address on a worker's stack, or mainThread.
type threadKey uint64

const mainThread threadKey = 0

func keyOf(ctx context.Context, isolate *target.Isolate) (threadKey, error) {
	if isolate.Kind != target.Thread {
		return mainThread, nil
	}
	ctx, cancel := context.WithTimeoutCause(ctx, answerTimeout, errSilent)
	defer cancel()
	var call string
	err := isolate.EvalWithRequire(ctx, `require("node:fs").readFileSync("/proc/thread-self/syscall", "latin1")`, &call)
	if err != nil {
		return 0, fmt.Errorf("the worker does not say which thread it is: %w", err)
	}
	// The line ends with the stack pointer and the program counter.
	fields := strings.Fields("0 0 " + call)
	pointer, err := strconv.ParseUint(fields[len(fields)-2], 0, 64)
	if err != nil || pointer == 0 {
		return 0, errors.New("the worker does not say which thread it is")
	}
	return threadKey(pointer), nil
}

func (k threadKey) matches(i *v8heap.Isolate) bool {
	if k == mainThread {
		return i.Main
	}
	return i.Stack.Contains(uint64(k))
}

// A source is the memory of one process, or of one thread that reads it itself.
type source struct {
	take func(context.Context, memcopy.Limits) (*memcopy.Copy, error)
	// newest is nil until a copy is made, and after one is found torn.
	newest *memcopy.Copy
	// used are the copies that a Heap has come from.
	used []*memcopy.Copy
	// longest is the longest stall so far.
	longest time.Duration
}

func traced(pid int) *source {
	return &source{take: func(ctx context.Context, limits memcopy.Limits) (*memcopy.Copy, error) {
		return memcopy.Trace(ctx, pid, limits)
	}}
}

func selfRead(isolate *target.Isolate) *source {
	return &source{take: func(ctx context.Context, limits memcopy.Limits) (*memcopy.Copy, error) {
		return memcopy.SelfRead(ctx, isolate, limits)
	}}
}

func (s *source) dropNewest() {
	if s.newest != nil && !slices.Contains(s.used, s.newest) {
		s.newest.Close()
	}
	s.newest = nil
}

func (s *source) close() {
	s.dropNewest()
	for _, copied := range s.used {
		copied.Close()
	}
	s.used = nil
}

// read returns the heap of a thread, and copies again as long as the reader finds it torn.
func (s *source) read(ctx context.Context, key threadKey, m measurements, o Options) (*Heap, error) {
	for try := 1; ; try++ {
		read, err := s.readOnce(ctx, key, m, o)
		if err == nil {
			return copiedHeap(read, s.longest), nil
		}
		if !errors.Is(err, v8heap.ErrTorn) {
			return nil, err
		}
		s.dropNewest()
		if try == copyTries {
			return nil, fmt.Errorf("%d times in a row, %w", copyTries, err)
		}
		select {
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case <-time.After(retryAfter):
		}
	}
}

func (s *source) readOnce(ctx context.Context, key threadKey, m measurements, o Options) (*v8heap.Heap, error) {
	if s.newest == nil {
		if err := s.copy(ctx, m, o); err != nil {
			s.dropNewest()
			return nil, err
		}
	}
	at := slices.IndexFunc(s.newest.Isolates, key.matches)
	if at < 0 {
		return nil, fmt.Errorf("%w: its thread did not stand still", v8heap.ErrTorn)
	}
	read, err := s.newest.Isolates[at].Graph()
	if err == nil && !slices.Contains(s.used, s.newest) {
		s.used = append(s.used, s.newest)
	}
	return read, err
}

func (s *source) copy(ctx context.Context, m measurements, o Options) (err error) {
	s.newest, err = s.take(ctx, m.limits(o))
	if err != nil {
		return err
	}
	s.longest = max(s.longest, s.newest.Stall)
	if s.newest.Size()+m.graphMemory() > m.ownAllowance() {
		err = s.newest.Spill()
	}
	limitOwnGrowth(m.ownAllowance() - s.newest.Size())
	return err
}

// limitOwnGrowth makes Go collect its garbage before heapspy has taken that much more. It would wait for twice the live size.
func limitOwnGrowth(bytes int64) {
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	debug.SetMemoryLimit(int64(memory.Sys-memory.HeapReleased) + bytes)
}

func copiedHeap(read *v8heap.Heap, stall time.Duration) *Heap {
	heap := &Heap{Graph: read.Graph, Via: Copy, Stall: stall, Profile: read.Profile(), numbers: read.Numbers}
	heap.Sampled = make(map[uint64]heapgraph.Node, len(read.Samples))
	for _, sample := range read.Samples {
		heap.Sampled[sample.Ordinal] = sample.Node
	}
	return heap
}

// copies holds the copies of one Round.
type copies struct {
	// mu lets one graph be built at a time, which is what the guard allows for.
	mu sync.Mutex
	// traced is by process, and selfRead by thread.
	traced   map[*target.Isolate]*source
	selfRead []*source
	heaps    []*Heap
}

func (c *copies) read(ctx context.Context, isolate *target.Isolate, m measurements, o Options) (*Heap, error) {
	key, err := keyOf(ctx, isolate)
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	var heap *Heap
	if m.traceable {
		heap, err = c.ofProcess(isolate.Top()).read(ctx, key, m, o)
	}
	if !m.traceable || errors.Is(err, memcopy.ErrCannotStop) {
		own := selfRead(isolate)
		c.selfRead = append(c.selfRead, own)
		heap, err = own.read(ctx, key, m, o)
	}
	if err == nil {
		c.heaps = append(c.heaps, heap)
	}
	return heap, err
}

func (c *copies) ofProcess(process *target.Isolate) *source {
	if c.traced == nil {
		c.traced = map[*target.Isolate]*source{}
	}
	if c.traced[process] == nil {
		c.traced[process] = traced(process.PID)
	}
	return c.traced[process]
}

func (c *copies) close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, heap := range c.heaps {
		heap.forgetCopy()
	}
	for _, source := range slices.AppendSeq(c.selfRead, maps.Values(c.traced)) {
		source.close()
	}
	c.heaps = nil
	c.selfRead = nil
}
