package leak

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/heapspy/heapspy/internal/target"
)

const (
	// loadTestAfter is how long an action takes, if it is a load test and not one cycle of many.
	loadTestAfter = 10 * time.Second
	// actionPace keeps an action that repeats for -d from filling a leaky target at full speed.
	actionPace = 100 * time.Millisecond
	// A run aims for aimedReadings, and settles for fewReadings where collections are slow.
	aimedReadings, fewReadings = 50, 24
	quickestPace, slowestPace  = 200 * time.Millisecond, 10 * time.Second
)

var errActionDone = errors.New("the action is over")

// Run carries out the plan, until it is done, ctx ends or the target does. Only a failed action is an
// error. What was learnt until then is kept for Conclude.
func (h *Hunt) Run(caller context.Context, t *target.Target) error {
	ctx, cancel := context.WithCancelCause(caller)
	defer cancel(nil)
	go func() {
		select {
		case <-t.Done():
			cancel(target.ErrEnded)
		case <-ctx.Done():
		}
	}()
	err := h.run(ctx, t)
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	switch {
	case err == nil, errors.Is(err, errActionDone):
	case errors.Is(err, target.ErrEnded):
		h.cutShort = "the target ended"
	case caller.Err() != nil:
		h.cutShort = "it was interrupted"
	case errors.Is(err, context.DeadlineExceeded):
		h.cutShort = "-d ran out"
	default:
		h.cutShort = "the action failed"
		h.recorder.Warn(err.Error())
		return err
	}
	return nil
}

// Progressed reports whether the run got far enough to be worth saving if its action failed.
func (h *Hunt) Progressed() bool { return h.cycles.Load() > 0 || h.elapsed() > loadTestAfter.Seconds() }

func (h *Hunt) run(ctx context.Context, t *target.Target) error {
	plan := h.options.Plan
	if !plan.HasAction() {
		h.began.Store(new(time.Now()))
		return h.observe(ctx)
	}
	action, err := plan.Prepare(ctx, t)
	if err != nil {
		return err
	}
	h.began.Store(new(time.Now()))
	if !h.inCycles.Load() {
		return h.observeBeside(ctx, func(ctx context.Context) error { return h.keepActing(ctx, action) })
	}
	if plan.Duration > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, plan.Duration)
		defer cancel()
	}
	return h.repeat(ctx, action)
}

// repeat runs the cycles, and looks between them, when the program is at rest.
func (h *Hunt) repeat(ctx context.Context, action func(context.Context) error) error {
	cycles := cmp.Or(h.options.Plan.Cycles, DefaultCycles)
	h.schedule = scheduleOfCycles(cycles)
	stride := 1 + (cycles-1)/aimedReadings
	h.advance(ctx, 0)
	for cycle := 1; cycle <= cycles; cycle++ {
		h.status.Store(fmt.Sprintf("cycle %d of %d", cycle, cycles))
		run := action
		if cycle == 1 && h.options.Plan.Cycles == 0 {
			run = func(ctx context.Context) error { return h.tryAction(ctx, action) }
		}
		if err := cmp.Or(run(ctx), context.Cause(ctx)); err != nil {
			return cmp.Or(context.Cause(ctx), err)
		}
		h.cycles.Add(1)
		if cycle%stride == 0 || float64(cycle) >= h.schedule.next() {
			h.read(ctx)
		}
		h.advance(ctx, float64(cycle))
	}
	return context.Cause(ctx)
}

// tryAction runs an action once. If it turns out to be a load test, the run goes by the clock until it ends.
func (h *Hunt) tryAction(ctx context.Context, action func(context.Context) error) error {
	result := make(chan error, 1)
	go func() { result <- action(ctx) }()
	select {
	case err := <-result:
		return err
	case <-time.After(loadTestAfter):
	}
	h.inCycles.Store(false)
	return h.observeBeside(ctx, func(context.Context) error { return cmp.Or(<-result, errActionDone) })
}

func (h *Hunt) keepActing(ctx context.Context, action func(context.Context) error) error {
	for ticks := time.Tick(actionPace); ; <-ticks {
		if err := cmp.Or(action(ctx), ctx.Err()); err != nil {
			return err
		}
		h.cycles.Add(1)
	}
}

// observeBeside observes while load runs. Whichever ends first ends the other.
func (h *Hunt) observeBeside(ctx context.Context, load func(context.Context) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	var loading sync.WaitGroup
	defer loading.Wait()
	defer cancel(nil)
	loading.Go(func() { cancel(load(ctx)) })
	return h.observe(ctx)
}

// observe goes by the clock, which stops during looks: the program is paused for most of them.
func (h *Hunt) observe(ctx context.Context) error {
	length := h.options.Plan.Duration
	h.schedule = scheduleOfSeconds(length.Seconds())
	start := time.Now()
	for {
		h.status.Store("observing")
		pause := h.read(ctx)
		ran := time.Since(start)
		if h.schedule.open && h.doubled() {
			h.schedule.looks[0] = ran.Seconds()
		}
		start = start.Add(h.advance(ctx, ran.Seconds()))
		if ctx.Err() != nil || h.schedule.done() {
			return context.Cause(ctx)
		}
		untilDue := time.Duration((h.schedule.next() - ran.Seconds()) * float64(time.Second))
		select {
		case <-time.After(min(readingPace(cmp.Or(length, 2*ran), pause), max(untilDue, quickestPace/4, pause))):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// doubled reports a heap that has doubled since its last snapshot. By the next that is due, it may be too large for one.
func (h *Hunt) doubled() (found bool) {
	for _, t := range h.allTrackers() {
		t.locked(func() {
			found = found || t.snapshotHeap > 0 && t.whyNoSnapshot == "" && t.alive() && t.gauge.get().heap > 2*t.snapshotHeap
		})
	}
	return found
}

// readingPace keeps forced collections to a twentieth of the time. If that gives too few readings for
// a verdict, they may take up to a fifth.
func readingPace(length, pause time.Duration) time.Duration {
	usual := min(max(length/aimedReadings, quickestPace), slowestPace)
	return max(usual-pause, min(19*pause, length/fewReadings-pause), 4*pause)
}

// advance does what is due, and returns how long it took.
func (h *Hunt) advance(ctx context.Context, at float64) time.Duration {
	began := time.Now()
	if ctx.Err() != nil {
		return 0
	}
	if h.schedule.takeChurn(at) {
		h.eachAlive(func(t *tracker) { t.startChurn(ctx) })
	} else if h.schedule.takeLook(at) {
		h.look(ctx, at)
		h.schedule.extend(at, time.Since(began).Seconds())
	}
	return time.Since(began)
}

func (h *Hunt) look(ctx context.Context, at float64) {
	defer h.watcher.Pause()()
	h.eachAlive(func(t *tracker) { t.look(ctx, h.schedule.ahead(at)) })
}
