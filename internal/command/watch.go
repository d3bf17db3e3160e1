package command

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"

	"github.com/heapspy/heapspy/internal/analysis/trend"
	"github.com/heapspy/heapspy/internal/capture/wasm"
	"github.com/heapspy/heapspy/internal/capture/watch"
	"github.com/heapspy/heapspy/internal/mask"
	"github.com/heapspy/heapspy/internal/report"
	"github.com/heapspy/heapspy/internal/target"
)

// mostCycleReadings keeps thousands of quick cycles from waiting for as many readings.
const mostCycleReadings = 100

// ErrUnread is the cause to end Watch's context with once nobody reads its output. It is not a planned end.
var ErrUnread = errors.New("the reader of its output left")

// WatchOptions say what to watch, and for how long.
type WatchOptions struct {
	watch.Options
	Spec    target.Spec
	Plan    target.Plan
	MapDirs []string
	Wasm    WasmOptions
}

// Watch reads a target's memory into a recording until the plan is done or ctx ends. If the action fails, it
// returns both the report and the error.
func Watch(ctx context.Context, r *Recording, o WatchOptions) (*report.Document, error) {
	watcher, tracker, err := o.prepare(r)
	if err != nil {
		return nil, err
	}
	t, err := Attach(ctx, o.Spec, tracker.Hooks(), watcher.Hooks())
	if err != nil {
		return nil, err
	}
	defer t.Close()
	if err := r.Begin(t); err != nil {
		return nil, err
	}
	stopProgress := r.caller.progress(Progress{Verb: "watching", Target: t, Plan: o.Plan})
	actionErr := watchPlan(ctx, t, o.Plan, watcher)
	t.Finish()
	tracker.Finish()
	stopProgress()

	if err := t.StartFailure(); err != nil {
		r.Discard()
		return nil, err
	}
	if reason := cmp.Or(actionErr, unplannedEnd(ctx, o.Plan)); reason != nil {
		t.Warn("the recording was cut short: %v", reason)
	}
	commandFailed := warnOfExitStatus(t, r.History)
	r.End(t, actionErr != nil || commandFailed)
	t.Close()
	if err := r.CheckRead(); err != nil {
		return nil, err
	}
	d, err := RecordingReport(r.History, r.Path())
	if err != nil {
		return nil, err
	}
	if d.Tone != report.Good {
		leaks := report.Step{Command: o.leaksCommand(r.caller.Mask), Purpose: "which function leaks, and what holds it"}
		d.Next = slices.Insert(d.Next, 0, leaks)
	}
	return d, actionErr
}

func (o *WatchOptions) prepare(r *Recording) (*watch.Watcher, *wasm.Tracker, error) {
	names, err := Names("", o.MapDirs)
	if err != nil {
		return nil, nil, err
	}
	o.Names = names
	// A watch may last for days, and the debugger slows some programs for as long as it is on.
	o.Spec.NoDebugger = true
	o.Interval = cmp.Or(o.Interval, watch.DefaultInterval)
	tracker := o.Wasm.Tracker(&o.Spec, r.Recorder)
	o.Sources = append(o.Sources, tracker.Read)
	return watch.New(r.Recorder, o.Options), tracker, nil
}

// watchPlan runs the plan, with readings before an action and between its cycles.
func watchPlan(ctx context.Context, t *target.Target, plan target.Plan, watcher *watch.Watcher) error {
	if plan.HasAction() {
		if _, err := t.Ready(ctx); err == nil {
			watcher.ReadAll(ctx, watcher.Collection())
		}
	}
	cyclesPerReading := 1 + plan.Cycles/(mostCycleReadings+1)
	return plan.Run(ctx, t, func(done int) {
		if done < plan.Cycles && done%cyclesPerReading == 0 {
			watcher.ReadAll(ctx, watcher.Collection())
		}
	})
}

// unplannedEnd is why ctx ended, unless an interrupt was the planned way to end the run.
func unplannedEnd(ctx context.Context, plan target.Plan) error {
	cause := context.Cause(ctx)
	if errors.Is(cause, ErrUnread) || plan.Cycles > 0 {
		return cause
	}
	return nil
}

// warnOfExitStatus reports whether a launched command failed by itself.
func warnOfExitStatus(t *target.Target, history *trend.History) (failed bool) {
	status, own := t.ExitStatus()
	switch {
	case !own || status == 0:
		return false
	case slices.ContainsFunc(history.Targets(), func(t trend.Target) bool { return t.OutOfMemory }):
		// The headline says so.
	case status == statusAborted:
		t.Warn("the command aborted (status %d), as Node does when it runs out of memory; "+
			"heapspy record --mode live shows what filled the heap", status)
	default:
		t.Warn("the command ended with status %d", status)
	}
	return true
}

// leaksCommand is the command line of leaks for the same target and action.
func (o *WatchOptions) leaksCommand(policy mask.Policy) []string {
	words := []string{"leaks"}
	add := func(given bool, more ...string) {
		if given {
			words = append(words, more...)
		}
	}
	add(o.Spec.Address != "", o.Spec.Address)
	add(o.Spec.Tab != "", "--tab", o.Spec.Tab)
	add(o.Spec.PID != 0, "--pid", strconv.Itoa(o.Spec.PID))
	add(o.Spec.URL != "", "--open", o.Spec.URL)
	add(o.Wasm.On, "--wasm")
	add(o.Plan.HasAction(), o.Plan.Args()...)
	add(!o.Plan.HasAction(), "-d", "1m")
	add(len(o.Spec.Command) > 0, append([]string{"--"}, o.Spec.Command...)...)
	return append([]string{"heapspy"}, policy.Args(words)...)
}
