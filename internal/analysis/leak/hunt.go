package leak

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/heapspy/heapspy/internal/analysis/trend"
	"github.com/heapspy/heapspy/internal/capture/eventlog"
	"github.com/heapspy/heapspy/internal/capture/wasm"
	"github.com/heapspy/heapspy/internal/capture/watch"
	"github.com/heapspy/heapspy/internal/symbol"
	"github.com/heapspy/heapspy/internal/symbol/stacks"
	"github.com/heapspy/heapspy/internal/target"
)

// Options say how to hunt.
type Options struct {
	Plan target.Plan
	// NoSnapshot does without snapshots, and ForceSnapshot takes them even where that may kill the target.
	NoSnapshot, ForceSnapshot bool
	// Interval, if set, is the sampler's after the warm-up.
	Interval int64
	Names    symbol.Options
	// Sources add series to the readings, and Wasm adds the sites in its heaps.
	Sources []watch.Source
	Wasm    *wasm.Tracker
}

const (
	// maxSurveyed bounds the isolates that get snapshots. Others are judged by their readings.
	maxSurveyed = 24
	// patience bounds a call that costs the target at most a collection, unless its heap is large.
	patience = 20 * time.Second
)

// Hunt is one run of leaks: give its Hooks to target.Attach, then Run, then Conclude.
type Hunt struct {
	options  Options
	recorder *eventlog.Recorder
	watcher  *watch.Watcher
	stacks   stacks.Set
	status   atomic.Value
	// large keeps the snapshots of large heaps apart, since the room for each is judged alone.
	large sync.RWMutex

	// These belong to the goroutine of Run.
	schedule schedule
	// cutShort says why the plan was not carried out, if so.
	cutShort string
	// sources is the text of the sites' files that are not on disk.
	sources map[string][]byte

	// inCycles, cycles and began tell where the run is.
	inCycles atomic.Bool
	cycles   atomic.Int64
	began    atomic.Pointer[time.Time]

	mu       sync.Mutex
	trackers []*tracker
	// surveyed lists the processes whose RSS a snapshot has raised.
	surveyed map[int]bool
	slots    int
}

// New makes a hunt that adds its readings and its findings to recorder.
func New(recorder *eventlog.Recorder, options Options) *Hunt {
	h := &Hunt{options: options, recorder: recorder, surveyed: map[int]bool{}}
	h.watcher = watch.New(recorder, watch.Options{Manual: true, NoTrace: true, Sources: append(slices.Clone(options.Sources), h.noteReading)})
	h.inCycles.Store(options.Plan.Cycles > 0 || options.Plan.HasAction() && options.Plan.Duration == 0)
	h.status.Store("starting")
	return h
}

// Hooks go to target.Attach.
func (h *Hunt) Hooks() []target.Hooks {
	return []target.Hooks{h.watcher.Hooks(), {Attached: h.attached, Ending: h.ending, Gone: h.gone}}
}

// Announced is the plan with its default filled in.
func (h *Hunt) Announced() target.Plan {
	plan := h.options.Plan
	if h.inCycles.Load() {
		plan.Cycles = cmp.Or(plan.Cycles, DefaultCycles)
		return plan
	}
	return target.Plan{Duration: plan.Duration}
}

// Status says in a few words what the hunt is doing.
func (h *Hunt) Status() string { return h.status.Load().(string) } //nolint:forcetypeassert // Only strings are stored.

func (h *Hunt) attached(ctx context.Context, isolate *target.Isolate) error {
	if isolate.IsLauncher() {
		return nil
	}
	t := newTracker(h, isolate)
	t.mu.Lock()
	defer t.mu.Unlock()
	h.mu.Lock()
	h.trackers = append(h.trackers, t)
	h.mu.Unlock()
	t.startWarmUp(ctx)
	return nil
}

func (h *Hunt) ending(ctx context.Context, isolate *target.Isolate, ending target.Ending) {
	if t := h.trackerOf(isolate); t != nil && ending == target.Leaving {
		// This ends the sampling, and lets V8 forget the ids of objects.
		isolate.Session.Send("HeapProfiler.disable", nil)
	} else if t != nil && ending == target.Exiting && isolate.Kind == target.Process {
		t.locked(func() { t.glance(ctx) })
	}
}

// gone forgets an isolate that was too short-lived for a verdict: a program may start thousands.
func (h *Hunt) gone(isolate *target.Isolate) {
	h.mu.Lock()
	defer h.mu.Unlock()
	first := len(h.trackers) > 0 && h.trackers[0].isolate == isolate
	h.trackers = slices.DeleteFunc(h.trackers, func(t *tracker) bool {
		return t.isolate == isolate && !first && t.gauge.get().readings < trend.MinReadings
	})
}

func (h *Hunt) trackerOf(isolate *target.Isolate) *tracker {
	h.mu.Lock()
	defer h.mu.Unlock()
	if i := slices.IndexFunc(h.trackers, func(t *tracker) bool { return t.isolate == isolate }); i >= 0 {
		return h.trackers[i]
	}
	return nil
}

func (h *Hunt) allTrackers() []*tracker {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clone(h.trackers)
}

// each works on the trackers side by side.
func (h *Hunt) each(work func(*tracker)) {
	var all sync.WaitGroup
	for _, t := range h.allTrackers() {
		all.Go(func() { t.locked(func() { work(t) }) })
	}
	all.Wait()
}

// eachAlive is each for the isolates that have not ended.
func (h *Hunt) eachAlive(work func(*tracker)) {
	h.each(func(t *tracker) {
		if t.alive() {
			work(t)
		}
	})
}

// read takes a reading of every isolate after a collection, and returns the longest pause.
func (h *Hunt) read(ctx context.Context) (pause time.Duration) {
	for _, t := range h.allTrackers() {
		// The inspector keeps what was logged, whether or not anyone listens.
		t.isolate.Session.Send("Runtime.discardConsoleEntries", nil)
	}
	for _, result := range h.watcher.ReadAll(ctx, watch.ForcedGC) {
		pause = max(pause, time.Duration(result.ForcedMS*float64(time.Millisecond)))
	}
	h.eachAlive(func(t *tracker) { t.afterReading(ctx) })
	return pause
}

// noteReading passes a reading to its tracker. A snapshot leaves RSS high, which is heapspy's doing, so
// the recording has none after the first.
func (h *Hunt) noteReading(_ context.Context, isolate *target.Isolate, reading *trend.Reading, collected bool) {
	if t := h.trackerOf(isolate); t != nil && collected {
		t.gauge.note(h.recorder.Now(), reading)
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.surveyed[isolate.PID] {
		reading.Values = slices.DeleteFunc(reading.Values, func(v trend.Value) bool { return v.Metric == trend.RSS })
	}
}

// noteSnapshot ends the undisturbed readings of RSS in an isolate's process.
func (h *Hunt) noteSnapshot(isolate *target.Isolate) {
	if t := h.trackerOf(isolate.Top()); t != nil {
		t.gauge.disturb()
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.surveyed[isolate.PID] = true
}

// takeSlot reports whether one more isolate may have snapshots.
func (h *Hunt) takeSlot() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.slots++
	return h.slots <= maxSurveyed
}

// elapsed is the seconds since the program was ready.
func (h *Hunt) elapsed() float64 {
	if began := h.began.Load(); began != nil {
		return time.Since(*began).Seconds()
	}
	return 0
}
