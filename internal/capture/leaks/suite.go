package leaks

import (
	"context"
	"fmt"
	"sync"

	"github.com/heapspy/heapspy/internal/analysis/trend"
	"github.com/heapspy/heapspy/internal/target"
)

// testSuite passes the moments between two test files from the isolates' hooks to the goroutine of Drive.
// A launched program that turns out to be Jest or Vitest is judged by its test files, each of which is a cycle.
type testSuite struct {
	// began is closed once an isolate has finished a file and starts another.
	began chan struct{}
	begin func()
	// finished carries, for each file, the function that lets its isolate go on to the next.
	finished chan func()
	// over is closed once nothing reads finished any more.
	over chan struct{}
}

func newTestSuite() testSuite {
	began := make(chan struct{})
	return testSuite{
		began: began, begin: sync.OnceFunc(func() { close(began) }),
		finished: make(chan func()), over: make(chan struct{}),
	}
}

func (s *testSuite) hasBegun() bool {
	select {
	case <-s.began:
		return true
	default:
		return false
	}
}

// awaitTestFiles prepares a new isolate, in a run that has no other measure of its progress.
func (r *Run) awaitTestFiles(ctx context.Context, t *tracker) {
	plan := r.options.Plan
	if plan.HasAction() || plan.Duration > 0 || !t.isolate.Held || !t.isolate.Kind.InNode() {
		return
	}
	// If this fails, the run goes by the clock.
	_ = t.isolate.HoldBeforeTestFiles(ctx)
}

// beforeTestFile keeps the isolate between two files until it has been read.
func (r *Run) beforeTestFile(_ context.Context, isolate *target.Isolate) {
	t := r.trackerOf(isolate)
	if t == nil {
		return
	}
	r.runsTests.Store(true)
	if t.testFiles.Add(1) == 1 {
		return
	}
	r.suite.begin()
	released := make(chan struct{})
	select {
	case r.suite.finished <- func() { close(released) }:
		<-released
	case <-r.suite.over:
	}
}

// followSuite starts the evidence afresh, and counts it in test files.
func (r *Run) followSuite(ctx context.Context) error {
	r.inCycles.Store(true)
	r.sparing.Store(false)
	r.warmedUp.Store(false)
	r.schedule = schedule{churnAt: 1, heapsAt: []float64{2}, open: true, inFiles: true}
	r.recorder.Add(trend.TypeRestart, "", nil)
	r.eachAlive(func(t *tracker) { t.startAfresh(ctx) })
	for {
		select {
		case release := <-r.suite.finished:
			r.afterTestFile(ctx)
			release()
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

func (r *Run) afterTestFile(ctx context.Context) {
	files := int(r.cycles.Add(1))
	r.setStatus(fmt.Sprintf("after test file %d", files))
	// A collection in a thread that is held takes a walk of its heap, so there is none between the heaps.
	if float64(files) >= r.schedule.next() {
		r.readAfterCycle(ctx, files)
	}
	r.advance(ctx, float64(files))
}

func (t *tracker) startAfresh(ctx context.Context) {
	t.restart(ctx, warmUp, warmUpInterval)
	t.sampling = sampling{phase: t.phase, interval: t.interval, starts: t.starts}
	t.heapSeries = heapSeries{hasSlot: t.hasSlot}
	now := t.levels()
	now.readings = 0
	t.latest.Store(&now)
}
