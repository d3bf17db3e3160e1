// Package record gathers the samples of every isolate of a target into one Heap.
package record

import (
	"context"
	"sync"
	"time"

	"github.com/heapspy/heapspy/internal/symbol"
	"github.com/heapspy/heapspy/internal/symbol/stacks"
	"github.com/heapspy/heapspy/internal/target"
	"github.com/heapspy/heapspy/profile"
)

// Source is one kind of sample: V8's sampler, its timeline, or the sampler inside Wasm.
type Source interface {
	Hooks() target.Hooks
	// Bytes is the total that has been read so far.
	Bytes() int64
	// Collect runs once the target is finished, and completes the Run's Set. It fails if nothing
	// at all could be read.
	Collect(context.Context) error
}

// Run is what the sources of one recording share.
type Run struct {
	Mode     profile.Mode
	Interval int64
	Set      stacks.Set

	mu          sync.Mutex
	start, end  time.Time
	outOfMemory []profile.Labels
}

// Start is second 0: the moment at which it is first asked for, so that starting Chrome or Node does not count.
func (r *Run) Start() time.Time {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.start.IsZero() {
		r.start = time.Now()
	}
	return r.start
}

// Hooks keep the run's clock, and note who ran out of heap. They come before those of the sources.
func (r *Run) Hooks() target.Hooks {
	return target.Hooks{
		Attached: func(context.Context, *target.Isolate) error {
			r.Start()
			return nil
		},
		Ending: func(_ context.Context, i *target.Isolate, ending target.Ending) {
			r.mu.Lock()
			defer r.mu.Unlock()
			if r.end = time.Now(); ending == target.OutOfMemory {
				r.outOfMemory = append(r.outOfMemory, profile.Labels(LabelsOf(i)))
			}
		},
		Gone: func(*target.Isolate) {
			r.mu.Lock()
			defer r.mu.Unlock()
			r.end = time.Now()
		},
	}
}

// Heap names the frames of a finished run.
func (r *Run) Heap(ctx context.Context, names symbol.Options) *profile.Heap {
	start := r.Start()
	r.mu.Lock()
	end, outOfMemory := r.end, r.outOfMemory
	r.mu.Unlock()
	heap := HeapOf(ctx, &r.Set, r.Mode, names)
	heap.Interval, heap.Start, heap.Duration, heap.OutOfMemory = r.Interval, start, max(end.Sub(start), 0), outOfMemory
	return heap
}

// HeapOf names the frames of a set.
func HeapOf(ctx context.Context, set *stacks.Set, mode profile.Mode, names symbol.Options) *profile.Heap {
	heap := &profile.Heap{Mode: mode}
	named := stacks.Resolve(ctx, set, names, func(stack []*profile.Function, l stacks.Labels, v stacks.Values) {
		heap.Samples = append(heap.Samples, profile.Sample{Stack: stack, Labels: profile.Labels(l), Values: profile.Values(v)})
	})
	heap.Sources, heap.Warnings = named.Sources, named.Warnings
	return heap
}

// LabelsOf says which isolate a sample is from.
func LabelsOf(i *target.Isolate) stacks.Labels { return stacks.Labels{Target: i.Name(), PID: i.PID} }
