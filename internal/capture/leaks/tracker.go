package leaks

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/heapspy/heapspy/internal/analysis/leak"
	"github.com/heapspy/heapspy/internal/analysis/trend"
	"github.com/heapspy/heapspy/internal/capture/sampler"
	"github.com/heapspy/heapspy/internal/capture/snapshot"
	"github.com/heapspy/heapspy/internal/symbol"
	"github.com/heapspy/heapspy/internal/symbol/stacks"
	"github.com/heapspy/heapspy/internal/target"
)

// callTimeout bounds a call that costs the target at most a collection, unless its heap is large.
const callTimeout = 20 * time.Second

// levels are an isolate's latest figures.
type levels struct {
	readings int
	// heap and limit are V8's, and buffers is what its objects hold outside of it.
	heap, limit, buffers float64
	// first and peak are those of heap and buffers together.
	first, peak float64
}

// tracker gathers the evidence about one isolate.
type tracker struct {
	run     *Run
	isolate *target.Isolate
	number  int
	late    bool
	latest  atomic.Pointer[levels]
	// testFiles counts those that it has started.
	testFiles atomic.Int64
	// gaveNotice is set once it has said that it ends, which a killed process does not.
	gaveNotice atomic.Bool
	// polled is the heap's last new high between readings. It belongs to the goroutine of Drive.
	polled float64

	// mu guards the rest.
	mu     sync.Mutex
	stacks stacks.Set
	// scripts are those that have a frame in stacks.
	scripts map[symbol.ScriptRef]bool
	sampling
	heapSeries
	naming
	outOfMemory bool
}

// heapSeries is what an isolate's heaps have shown so far.
type heapSeries struct {
	via snapshot.Via
	// summaries are of the latest heaps, and heaps is their comparison.
	summaries []*leak.Summary
	heaps     *leak.Heaps
	// heapSamples are of the moment of the latest heap, and peakAtHeap is the isolate's peak until then.
	heapSamples leak.Samples
	peakAtHeap  float64
	// heapEnded is the second of the recording at which the isolate ran on after the latest heap.
	heapEnded float64
	// stalled is the time for which heaps stopped the isolate.
	stalled, lastStall, longestStall time.Duration
	// whyNoHeap says why the last one was not taken.
	whyNoHeap string
	hasSlot   bool
	// canFindObjects is set if the isolate can be asked for an object of the latest heap by its id.
	canFindObjects bool
}

func newTracker(r *Run, isolate *target.Isolate) *tracker {
	t := &tracker{run: r, isolate: isolate, number: int(r.numbers.Add(1) - 1), late: r.warmedUp.Load()}
	t.scripts = map[symbol.ScriptRef]bool{}
	t.latest.Store(&levels{})
	return t
}

func (t *tracker) locked(work func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	work()
}

func (t *tracker) alive() bool { return t.isolate.Session.Err() == nil }

func (t *tracker) warn(format string, args ...any) { t.run.recorder.Warn(fmt.Sprintf(format, args...)) }

func (t *tracker) levels() levels { return *t.latest.Load() }

// noteReading is never called twice at once.
func (t *tracker) noteReading(reading *trend.Reading) {
	now := t.levels()
	for _, value := range reading.Values {
		switch value.Metric {
		case trend.JSHeap:
			now.heap = value.Value
			now.limit = max(now.limit, value.Limit)
		case trend.ArrayBuffers:
			now.buffers = value.Value
		}
	}
	if now.readings == 0 {
		now.first = now.heap + now.buffers
	}
	now.readings++
	now.peak = max(now.peak, now.heap+now.buffers)
	t.latest.Store(&now)
}

// withGCTimeout bounds a call that collects garbage.
func (t *tracker) withGCTimeout(ctx context.Context) (context.Context, context.CancelFunc) {
	const collectedPerSecond = 10 << 20
	return context.WithTimeoutCause(ctx, callTimeout+time.Duration(t.levels().heap/collectedPerSecond)*time.Second, sampler.ErrSilent)
}

// heapSize includes garbage, and costs the isolate nothing. It is 0 if that does not answer at once.
func (t *tracker) heapSize(ctx context.Context) float64 {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	var usage struct{ UsedSize float64 }
	_ = t.isolate.Session.Call(ctx, "Runtime.getHeapUsage", nil, &usage)
	return usage.UsedSize
}

// now is a checkpoint of this moment.
func (t *tracker) now() leak.Checkpoint {
	milliseconds := func(seconds float64) float64 { return float64(int64(seconds*1000)) / 1000 }
	at := float64(t.run.cycles.Load())
	if !t.run.inCycles.Load() {
		at = milliseconds(t.run.elapsed() - t.stalled.Seconds())
	}
	levels := t.levels()
	return leak.Checkpoint{At: at, Second: milliseconds(t.run.recorder.Now()), Heap: levels.heap, Buffers: levels.buffers}
}

func (t *tracker) runtime() leak.Runtime {
	if t.isolate.Kind.InNode() {
		return leak.Node
	}
	return leak.Browser
}
