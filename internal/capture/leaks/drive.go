package leaks

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"time"

	"github.com/heapspy/heapspy/internal/analysis/leak"
	"github.com/heapspy/heapspy/internal/capture/snapshot"
	"github.com/heapspy/heapspy/internal/target"
)

const (
	// loadTestAfter is how long an action takes, if it is a load test and not one cycle of many.
	loadTestAfter = 10 * time.Second
	// actionPace keeps an action that repeats for -d from filling a leaky target at full speed.
	actionPace = 100 * time.Millisecond
	// pollPace is how often the heap's size is asked between the readings of a long run.
	pollPace = 2 * time.Second
)

var errActionDone = errors.New("the action is over")

// Drive carries out the plan, until it is done, ctx ends or the target does. Only a failed action is an error.
func (r *Run) Drive(caller context.Context, t *target.Target) error {
	r.target = t
	defer close(r.suite.over)
	ctx, cancel := context.WithCancelCause(caller)
	defer cancel(nil)
	go func() {
		select {
		case <-t.Done():
			cancel(target.ErrEnded)
		case <-ctx.Done():
		}
	}()
	err := r.drive(ctx)
	switch err := cmp.Or(context.Cause(ctx), err); {
	case err == nil, errors.Is(err, errActionDone):
	case errors.Is(err, target.ErrEnded):
		r.cutShort = leak.TargetEnded
	case caller.Err() != nil:
		r.cutShort = leak.Interrupted
	case errors.Is(err, context.DeadlineExceeded):
		r.cutShort = leak.TimeRanOut
	default:
		r.cutShort = leak.ActionFailed
		r.recorder.Warn(err.Error())
		return err
	}
	return nil
}

// Progressed reports whether the run got far enough to be worth a report if its action failed.
func (r *Run) Progressed() bool {
	return r.cycles.Load() > 0 || !r.inCycles.Load() && r.elapsed() > loadTestAfter.Seconds()
}

func (r *Run) drive(ctx context.Context) error {
	plan := r.options.Plan
	if !plan.HasAction() {
		r.began.Store(new(time.Now()))
		return r.observe(ctx)
	}
	action, err := plan.Prepare(ctx, r.target)
	if err != nil {
		return err
	}
	r.action = action
	r.began.Store(new(time.Now()))
	if !r.inCycles.Load() {
		return r.observeBeside(ctx, func(ctx context.Context) error { return r.keepActing(ctx, action) })
	}
	if plan.Duration > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, plan.Duration)
		defer cancel()
	}
	return r.repeat(ctx, action)
}

// repeat runs the cycles. Readings and heaps are taken between them, when the program is at rest.
func (r *Run) repeat(ctx context.Context, action func(context.Context) error) error {
	given := r.options.Plan.Cycles
	cycles := cmp.Or(given, DefaultCycles)
	mayBeLoadTest := given == 0 && len(r.options.Plan.Clicks) == 0
	r.schedule = scheduleOfCycles(given)
	stride := 1 + (cycles-1)/aimedReadings
	r.advance(ctx, 0)
	for cycle := 1; cycle <= cycles; cycle++ {
		r.setStatus(fmt.Sprintf("cycle %d of %d", cycle, cycles))
		run := action
		if cycle == 1 && mayBeLoadTest {
			run = func(ctx context.Context) error { return r.tryAction(ctx, action) }
		}
		if err := cmp.Or(run(ctx), context.Cause(ctx)); err != nil {
			return cmp.Or(context.Cause(ctx), err)
		}
		r.cycles.Add(1)
		if cycle%stride == 0 || float64(cycle) >= r.schedule.next() {
			r.readAfterCycle(ctx, cycle)
		}
		r.advance(ctx, float64(cycle))
		if given == 0 && cycle == earlyEnd && r.isClear() {
			r.schedule.heapsAt = nil
			break
		}
	}
	return context.Cause(ctx)
}

func (r *Run) readAfterCycle(ctx context.Context, cycle int) {
	r.read(ctx)
	r.cycleEnds = append(r.cycleEnds, leak.CycleEnd{Cycle: cycle, Second: math.Ceil(r.recorder.Now()*1000) / 1000})
}

func (r *Run) isClear() bool {
	evidence, err := leak.ReadEvidence(r.recorder.History)
	return err == nil && leak.IsClear(evidence, leak.Judge(evidence))
}

// tryAction runs an action once. If it turns out to be a load test, the run goes by the clock until it ends.
func (r *Run) tryAction(ctx context.Context, action func(context.Context) error) error {
	result := make(chan error, 1)
	go func() { result <- action(ctx) }()
	select {
	case err := <-result:
		return err
	case <-time.After(loadTestAfter):
	}
	r.inCycles.Store(false)
	r.action = nil
	return r.observeBeside(ctx, func(context.Context) error { return cmp.Or(<-result, errActionDone) })
}

func (r *Run) keepActing(ctx context.Context, action func(context.Context) error) error {
	for ticks := time.Tick(actionPace); ; <-ticks {
		if err := cmp.Or(action(ctx), ctx.Err()); err != nil {
			return err
		}
		r.cycles.Add(1)
	}
}

// observeBeside observes while load runs. Whichever ends first ends the other.
func (r *Run) observeBeside(ctx context.Context, load func(context.Context) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	var loading sync.WaitGroup
	defer loading.Wait()
	defer cancel(nil)
	loading.Go(func() { cancel(load(ctx)) })
	return r.observe(ctx)
}

// observe goes by the clock, which stops while heaps are taken.
func (r *Run) observe(ctx context.Context) error {
	length := r.options.Plan.Duration
	r.schedule = scheduleOfSeconds(length.Seconds())
	r.chooseWay(ctx)
	start := time.Now()
	for !r.suite.hasBegun() {
		r.setStatus("observing")
		pause := r.read(ctx)
		ran := time.Since(start)
		if r.hasOutgrownItsHeaps() || r.isRunningOut(ctx) {
			r.schedule.hasten(ran.Seconds())
		}
		start = start.Add(r.advance(ctx, ran.Seconds()))
		if ctx.Err() != nil || r.schedule.done() {
			return context.Cause(ctx)
		}
		untilDue := time.Duration((r.schedule.next() - ran.Seconds()) * float64(time.Second))
		r.wait(ctx, min(readingPace(length, ran, pause), max(untilDue, quickestPace/4, pause)))
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
	}
	return r.followSuite(ctx)
}

// wait ends early if a heap reaches a new high meanwhile: a leak may begin after days, and fill it in minutes.
func (r *Run) wait(ctx context.Context, length time.Duration) {
	over, polls := time.After(length), time.Tick(pollPace)
	for {
		select {
		case <-over:
			return
		case <-ctx.Done():
			return
		case <-r.suite.began:
			return
		case <-polls:
		}
		if r.isRunningOut(ctx) && r.schedule.earliest < r.schedule.next() {
			return
		}
		for _, t := range r.allTrackers() {
			if size := t.heapSize(ctx); hasOutgrown(size, t.polled) {
				t.polled = size
				return
			}
		}
	}
}

// hasOutgrownItsHeaps reports an isolate whose last heap no longer shows what fills it.
func (r *Run) hasOutgrownItsHeaps() (found bool) {
	for _, t := range r.allTrackers() {
		t.locked(func() {
			getsHeaps := len(t.summaries) > 0 && t.whyNoHeap == "" && t.alive()
			if getsHeaps && hasOutgrown(t.levels().peak, t.peakAtHeap) {
				found = true
			}
		})
	}
	return found
}

// isRunningOut reports a process that has used up half of the memory that it had left at its last heap.
func (r *Run) isRunningOut(ctx context.Context) bool {
	main := r.target.Main()
	if main == nil || !main.Kind.InNode() || main.Session.Err() != nil {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, pollPace)
	defer cancel()
	if left := snapshot.Headroom(ctx, main).Bytes; ctx.Err() == nil && main.Session.Err() == nil {
		r.room.last = left
		r.room.first = cmp.Or(r.room.first, left)
	}
	return r.schedule.open && r.room.last < r.room.atHeap/2
}

func (r *Run) lastStall() (longest time.Duration) {
	for _, t := range r.allTrackers() {
		t.locked(func() { longest = max(longest, t.lastStall) })
	}
	return longest
}

// hasOutgrown takes steps that let a run of any length have few of them.
func hasOutgrown(size, before float64) bool {
	const factor, slack = 1.25, 2 << 20
	return size > factor*before+slack
}

// advance does what is due, and returns how long it took.
func (r *Run) advance(ctx context.Context, at float64) time.Duration {
	began := time.Now()
	switch {
	case ctx.Err() != nil:
	case r.schedule.takeChurn(at):
		r.chooseWay(ctx)
		r.eachAlive(func(t *tracker) { t.startChurn(ctx) })
	case r.schedule.takeHeap(at):
		r.room.atHeap = r.room.last
		r.checkpoint(ctx, r.schedule.ahead(at))
		r.schedule.extend(at, r.lastStall().Seconds(), time.Since(began).Seconds())
	}
	return time.Since(began)
}
