// Package leaks drives a live target through a run of the command leaks, and writes the evidence into its recording
// as it goes. Package leak turns heaps and samples into that evidence, and judges it.
package leaks

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/heapspy/heapspy/internal/analysis/leak"
	"github.com/heapspy/heapspy/internal/analysis/trend"
	"github.com/heapspy/heapspy/internal/capture/eventlog"
	"github.com/heapspy/heapspy/internal/capture/snapshot"
	"github.com/heapspy/heapspy/internal/capture/watch"
	"github.com/heapspy/heapspy/internal/format/heapgraph"
	"github.com/heapspy/heapspy/internal/mask"
	"github.com/heapspy/heapspy/internal/symbol"
	"github.com/heapspy/heapspy/internal/symbol/stacks"
	"github.com/heapspy/heapspy/internal/target"
)

// Options say how to look for leaks.
type Options struct {
	Plan target.Plan
	// Launched is set if heapspy started the target, which may then be stopped for as long as a snapshot takes.
	Launched bool
	Via      snapshot.Via
	// NoSnapshot does without heaps, and ForceSnapshot takes V8's snapshots even where that may kill the target.
	NoSnapshot, ForceSnapshot bool
	// Interval, if set, is that of V8's sampler after the warm-up.
	Interval int64
	Names    symbol.Options
	Mask     mask.Policy
	// Sources add series to the readings, and Samplers add the sites of other heaps than V8's.
	Sources  []watch.Source
	Samplers []Sampler
	// OnEvidence hears, in a run with no planned end, that the recording has new evidence.
	OnEvidence func()
	// OnHeap, if set, gets each heap that the evidence rests on, so that object ids can be looked up in it.
	// Isolates call it at the same time.
	OnHeap func(isolate string, graph *heapgraph.Graph)
}

// A Sampler samples a heap other than V8's. It is read at every checkpoint.
type Sampler struct {
	Heap string
	// Read puts its stacks into set. It returns nil for an isolate that has no such heap.
	Read func(ctx context.Context, isolate *target.Isolate, set *stacks.Set) (map[stacks.Stack]leak.Usage, error)
	// Describe, if set, adds to an isolate's evidence.
	Describe func(*leak.Isolate)
}

// Run is one run: give its Hooks to target.Attach, then Drive, then Conclude.
type Run struct {
	options  Options
	recorder *eventlog.Recorder
	watcher  *watch.Watcher
	status   atomic.Pointer[string]
	// large keeps the heaps of large isolates apart, since the room for each is judged alone.
	large sync.RWMutex

	// These belong to the goroutine of Drive.
	target    *target.Target
	schedule  schedule
	cutShort  leak.Code
	cycleEnds []leak.CycleEnd
	// action is one cycle of the plan, if it has one that is quick enough to run once more.
	action func(context.Context) error
	// copies is set once heaps are to be copied.
	copies bool
	// room is the bytes that the main process may still take.
	room struct{ first, atHeap, last int64 }

	suite testSuite
	// runsTests is set once Jest or Vitest has started a test file.
	runsTests atomic.Bool

	inCycles atomic.Bool
	cycles   atomic.Int64
	began    atomic.Pointer[time.Time]
	// sparing is set while no collection may be forced, because each would stall a large service.
	sparing atomic.Bool
	// warmedUp is set from the first heap on.
	warmedUp atomic.Bool
	// numbers counts the isolates, and slots those that asked for heaps.
	numbers, slots atomic.Int64

	mu       sync.Mutex
	trackers []*tracker
}

// New makes a run that adds its readings and its evidence to recorder.
func New(recorder *eventlog.Recorder, options Options) *Run {
	r := &Run{options: options, recorder: recorder, suite: newTestSuite()}
	sources := append(slices.Clone(options.Sources), r.noteReading)
	r.watcher = watch.New(recorder, watch.Options{Manual: true, NoTrace: true, Sources: sources})
	repeatsByDefault := options.Plan.HasAction() && options.Plan.Duration == 0
	r.inCycles.Store(options.Plan.Cycles > 0 || repeatsByDefault)
	r.setStatus("starting")
	return r
}

// Hooks go to target.Attach.
func (r *Run) Hooks() []target.Hooks {
	return []target.Hooks{r.watcher.Hooks(), {Attached: r.attached, TestFile: r.beforeTestFile, Ending: r.ending, Gone: r.gone}}
}

// Announced is the plan with its default filled in.
func (r *Run) Announced() target.Plan {
	plan := r.options.Plan
	if r.inCycles.Load() {
		plan.Cycles = cmp.Or(plan.Cycles, DefaultCycles)
		return plan
	}
	return target.Plan{Duration: plan.Duration}
}

// Status says in a few words what the run is doing.
func (r *Run) Status() string { return *r.status.Load() }

func (r *Run) setStatus(text string) { r.status.Store(&text) }

func (r *Run) attached(ctx context.Context, isolate *target.Isolate) error {
	if isolate.IsLauncher() {
		return nil
	}
	t := newTracker(r, isolate)
	t.mu.Lock()
	defer t.mu.Unlock()
	r.mu.Lock()
	r.trackers = append(r.trackers, t)
	r.mu.Unlock()
	r.awaitTestFiles(ctx, t)
	t.restart(ctx, warmUp, warmUpInterval)
	return nil
}

func (r *Run) ending(ctx context.Context, isolate *target.Isolate, ending target.Ending) {
	t := r.trackerOf(isolate)
	if t != nil && ending != target.Signalled {
		t.gaveNotice.Store(true)
	}
	switch {
	case t == nil:
	case ending == target.Leaving:
		// This ends the sampling with no collection, and lets V8 forget the ids of objects.
		isolate.Session.Send("HeapProfiler.disable", nil)
	case ending == target.Exiting && isolate.Kind == target.Process:
		t.locked(func() { t.readSamplers(ctx) })
	}
}

// gone forgets an isolate that was too short-lived for a verdict: a program may start thousands.
func (r *Run) gone(isolate *target.Isolate) {
	outOfMemory := slices.ContainsFunc(r.recorder.Targets(), func(t trend.Target) bool { return t.Name == isolate.Name() && t.OutOfMemory })
	r.mu.Lock()
	defer r.mu.Unlock()
	r.trackers = slices.DeleteFunc(r.trackers, func(t *tracker) bool {
		wasBrief := t.levels().readings < trend.MinReadings && t.testFiles.Load() <= 1
		return t.isolate == isolate && t.number > 0 && !outOfMemory && wasBrief
	})
}

func (r *Run) trackerOf(isolate *target.Isolate) *tracker {
	r.mu.Lock()
	defer r.mu.Unlock()
	if i := slices.IndexFunc(r.trackers, func(t *tracker) bool { return t.isolate == isolate }); i >= 0 {
		return r.trackers[i]
	}
	return nil
}

func (r *Run) allTrackers() []*tracker {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.trackers)
}

// each works on the trackers side by side.
func (r *Run) each(work func(*tracker)) {
	var all sync.WaitGroup
	for _, t := range r.allTrackers() {
		all.Go(func() { t.locked(func() { work(t) }) })
	}
	all.Wait()
}

// eachAlive is each for the isolates that have not ended.
func (r *Run) eachAlive(work func(*tracker)) {
	r.each(func(t *tracker) {
		if t.alive() {
			work(t)
		}
	})
}

// read takes a reading of every isolate, and returns the longest pause that its collection caused.
func (r *Run) read(ctx context.Context) (pause time.Duration) {
	for _, t := range r.allTrackers() {
		// The inspector keeps what was logged, whether or not anyone listens.
		t.isolate.Session.Send("Runtime.discardConsoleEntries", nil)
	}
	collection := watch.ForcedGC
	if r.sparing.Load() {
		collection = watch.NoGC
	}
	for _, result := range r.watcher.ReadAll(ctx, collection) {
		pause = max(pause, time.Duration(result.ForcedMS*float64(time.Millisecond)))
	}
	r.eachAlive(func(t *tracker) { t.afterReading(ctx) })
	return pause
}

func (r *Run) noteReading(_ context.Context, isolate *target.Isolate, reading *trend.Reading, collected bool) {
	if t := r.trackerOf(isolate); t != nil && (collected || r.sparing.Load()) {
		t.noteReading(reading)
	}
}

func (r *Run) clock() leak.Clock {
	if r.inCycles.Load() {
		return leak.Cycles
	}
	return leak.Seconds
}

// elapsed is the seconds since the program was ready.
func (r *Run) elapsed() float64 {
	if began := r.began.Load(); began != nil {
		return time.Since(*began).Seconds()
	}
	return 0
}
