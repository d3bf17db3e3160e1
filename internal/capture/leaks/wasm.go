package leaks

import (
	"context"

	"github.com/heapspy/heapspy/internal/analysis/leak"
	"github.com/heapspy/heapspy/internal/capture/wasm"
	"github.com/heapspy/heapspy/internal/symbol/stacks"
	"github.com/heapspy/heapspy/internal/target"
)

// AddWasm gives a run the series of every Wasm memory and, if the tracker takes them, the samples of malloc.
func (o *Options) AddWasm(tracker *wasm.Tracker) {
	o.Sources = append(o.Sources, tracker.Read)
	if !tracker.Samples() {
		return
	}
	read := func(ctx context.Context, isolate *target.Isolate, set *stacks.Set) (map[stacks.Stack]leak.Usage, error) {
		found, err := tracker.Usage(ctx, isolate, set)
		if found == nil {
			return nil, err
		}
		usage := map[stacks.Stack]leak.Usage{}
		for stack, u := range found {
			usage[stack] = leak.Usage(u)
		}
		return usage, err
	}
	describe := func(evidence *leak.Isolate) { evidence.CustomAllocator = tracker.SamplesCustomAllocator() }
	o.Samplers = append(o.Samplers, Sampler{Heap: leak.WasmHeap, Read: read, Describe: describe})
}
