// Package watch takes readings of a target's isolates, and adds them to a recording.
//
// A level of memory means something only after a collection, and a collection pauses the target. So
// each isolate has a budget of pause, and is read without a collection while that is spent.
package watch

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/heapspy/heapspy/internal/analysis/trend"
	"github.com/heapspy/heapspy/internal/capture/eventlog"
	"github.com/heapspy/heapspy/internal/symbol"
	"github.com/heapspy/heapspy/internal/target"
)

const (
	// DefaultBudget leaves room under 2% for a collection that takes longer than the one before.
	DefaultBudget = 0.017
	// DefaultInterval is the sampler's. It costs about 1% in a program that does little but allocate.
	DefaultInterval = 512 << 10

	// A run starts at the quick pace, so that a short one has enough readings for a verdict.
	quickPace, usualPace = 400 * time.Millisecond, time.Second
	quickStart           = 30 * time.Second
)

// Options say how to watch.
type Options struct {
	// Every, if set, is the time between readings, and each of them collects garbage.
	Every time.Duration
	// Manual takes no readings but those of ReadAll.
	Manual bool
	// Budget is the share of an isolate's time that forced collections may take. 0 means DefaultBudget.
	Budget float64
	// Interval, if set, takes V8's sampler to rank the functions that hold the most.
	Interval int64
	Names    symbol.Options
	// NoEvents leaves out marks and the program's own collections, and so observes nothing between readings.
	NoEvents bool
	Sources  []Source
	// ReadSampler is for a caller that has V8's sampler itself. It sends a read, whose collection then
	// serves the reading too, and returns the function that waits for it, or nil if it sent none.
	ReadSampler func(context.Context, *target.Isolate) func() error
	// NoTrace leaves Chrome's one trace to other tools, and so does without a tab's collections and RSS.
	NoTrace bool
}

// Source adds values of its own to a reading, which has the built-in ones already. collected says
// whether garbage was collected for it. Calls for one isolate never overlap, and ctx has a deadline.
type Source func(ctx context.Context, isolate *target.Isolate, reading *trend.Reading, collected bool)

// Collection says whether a reading collects garbage first.
type Collection int

// The choices of Collection.
const (
	NoGC Collection = iota
	// BudgetedGC collects if the isolate's budget allows it.
	BudgetedGC
	ForcedGC
)

// Result is one isolate's reading, as it was recorded.
type Result struct {
	Isolate *target.Isolate
	trend.Reading
	Collected bool
	// Err is why there is no reading.
	Err error
}

// Watcher reads every isolate that its Hooks are given.
type Watcher struct {
	recorder *eventlog.Recorder
	options  Options
	tracer   *tracer
	// reading is held shared by each reading, and alone by Pause.
	reading sync.RWMutex

	mu     sync.Mutex
	meters []*meter
}

// New makes a Watcher that adds to recorder.
func New(recorder *eventlog.Recorder, options Options) *Watcher {
	if options.Budget == 0 {
		options.Budget = DefaultBudget
	}
	return &Watcher{recorder: recorder, options: options, tracer: newTracer(recorder)}
}

// Hooks go to target.Attach. List them before those of a Source, so that at an isolate's end the
// last reading comes before the Source lets go.
func (w *Watcher) Hooks() target.Hooks {
	return target.Hooks{Attached: w.attached, Ending: w.ending, Gone: w.gone}
}

// ReadAll reads all isolates now, side by side, and records the readings.
func (w *Watcher) ReadAll(ctx context.Context, collection Collection) []Result {
	meters := w.allMeters()
	results := make([]Result, len(meters))
	var all sync.WaitGroup
	for i, m := range meters {
		all.Go(func() { results[i] = m.read(ctx, collection, requested) })
	}
	all.Wait()
	return results
}

func (w *Watcher) allMeters() []*meter {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.meters)
}

// Pause waits for the readings that are under way, and holds back all others until resume is called.
// That must be before the target's Finish.
func (w *Watcher) Pause() (resume func()) {
	w.reading.Lock()
	return sync.OnceFunc(w.reading.Unlock)
}

func (w *Watcher) attached(ctx context.Context, isolate *target.Isolate) error {
	m := newMeter(w, isolate)
	if err := m.prepare(ctx); err != nil {
		return err
	}
	w.mu.Lock()
	w.meters = append(w.meters, m)
	w.mu.Unlock()
	ctx, m.stopClock = context.WithCancel(context.WithoutCancel(ctx))
	if !w.options.Manual {
		m.clock.Go(func() { w.keepReading(ctx, m) })
	}
	return nil
}

// keepReading gives each isolate a clock of its own, so that a silent one holds up no other.
func (w *Watcher) keepReading(ctx context.Context, m *meter) {
	var wait time.Duration
	why := due
	// An isolate that has run nothing yet has nothing to show.
	if m.isolate.Held {
		wait = min(w.pace(m), quickPace)
		why = opening
	}
	for {
		select {
		case <-time.After(wait):
		case <-ctx.Done():
			return
		}
		began := time.Now()
		m.read(ctx, w.Collection(), why)
		// However slow a collection is, the program gets to run between two of them.
		wait = max(w.pace(m)-time.Since(began), w.pace(m)/4)
		why = due
	}
}

func (w *Watcher) pace(m *meter) time.Duration {
	switch {
	case w.options.Every > 0:
		return w.options.Every
	case time.Since(m.since) < quickStart:
		return quickPace
	}
	return usualPace
}

// Collection is that of the readings which the clock takes.
func (w *Watcher) Collection() Collection {
	if w.options.Every > 0 {
		return ForcedGC
	}
	return BudgetedGC
}

func (w *Watcher) ending(ctx context.Context, isolate *target.Isolate, ending target.Ending) {
	switch ending {
	case target.Navigating:
	case target.Signalled:
		for _, m := range w.allMeters() {
			if m.isolate.Top() == isolate.Top() {
				m.signalled.Store(true)
			}
		}
	case target.Exiting, target.Exited, target.OutOfMemory, target.Leaving:
		if m := w.remove(isolate); m != nil {
			m.finish(ctx, ending)
		}
	}
}

func (w *Watcher) gone(isolate *target.Isolate) {
	if m := w.remove(isolate); m != nil {
		m.finish(context.Background(), target.Exited)
	}
}

// remove takes an isolate's meter off the list and stops its clock. It returns nil the second time.
func (w *Watcher) remove(isolate *target.Isolate) *meter {
	w.mu.Lock()
	var m *meter
	if i := slices.IndexFunc(w.meters, func(m *meter) bool { return m.isolate == isolate }); i >= 0 {
		m = w.meters[i]
		w.meters = slices.Delete(w.meters, i, i+1)
	}
	w.mu.Unlock()
	if m != nil {
		m.stopClock()
		m.clock.Wait()
	}
	return m
}
