// Package record gathers the samples of every isolate of a target into one Heap.
package record

import (
	"context"
	"sync"
	"time"

	"github.com/heapspy/heapspy/internal/heap"
	"github.com/heapspy/heapspy/internal/symbol"
	"github.com/heapspy/heapspy/internal/symbol/stacks"
	"github.com/heapspy/heapspy/internal/target"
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
	Mode     heap.Mode
	Interval int64
	Set      stacks.Set

	mu          sync.Mutex
	start, end  time.Time
	outOfMemory []heap.Labels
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
			r.end = time.Now()
			if ending == target.OutOfMemory {
				r.outOfMemory = append(r.outOfMemory, LabelsOf(i))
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
func (r *Run) Heap(ctx context.Context, names symbol.Options) *heap.Heap {
	profile := r.Set.Profile(r.Mode, stacks.Resolver(ctx, names))
	r.describe(profile)
	return profile
}

// describe adds to a profile what is known of the run as a whole.
func (r *Run) describe(profile *heap.Heap) {
	profile.Interval = r.Interval
	profile.Start = r.Start()
	r.mu.Lock()
	defer r.mu.Unlock()
	profile.Duration = max(r.end.Sub(profile.Start), 0)
	profile.OutOfMemory = r.outOfMemory
}

// LabelsOf says which isolate a sample is from.
func LabelsOf(i *target.Isolate) heap.Labels { return heap.Labels{Target: i.Name(), PID: i.PID} }
