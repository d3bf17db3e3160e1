package leaks

import (
	"context"

	"github.com/heapspy/heapspy/internal/analysis/leak"
	"github.com/heapspy/heapspy/internal/capture/native"
	"github.com/heapspy/heapspy/internal/symbol/stacks"
	"github.com/heapspy/heapspy/internal/target"
)

// NativeInterval is finer than that of a profile, since a leak is judged by what a few cycles add.
const NativeInterval = 16 << 10

// AddNative gives a run the samples of malloc in each Node process.
func (o *Options) AddNative(tracker *native.Tracker) {
	read := func(ctx context.Context, isolate *target.Isolate, set *stacks.Set) (map[stacks.Stack]leak.Usage, error) {
		found, err := tracker.Usage(ctx, isolate, set)
		return usageOf(found), err
	}
	o.Samplers = append(o.Samplers, Sampler{Heap: leak.NativeHeap, Read: read})
}

func usageOf(found map[stacks.Stack]native.Usage) map[stacks.Stack]leak.Usage {
	if found == nil {
		return nil
	}
	usage := map[stacks.Stack]leak.Usage{}
	for stack, u := range found {
		usage[stack] = leak.Usage{Live: u.Live, Variance: u.Variance}
	}
	return usage
}
