package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/heapspy/heapspy/internal/analysis/trend"
	"github.com/heapspy/heapspy/internal/capture/wasm"
	"github.com/heapspy/heapspy/internal/capture/watch"
	"github.com/heapspy/heapspy/internal/cli/screen"
	"github.com/heapspy/heapspy/internal/command"
	"github.com/heapspy/heapspy/internal/report"
	"github.com/heapspy/heapspy/internal/target"
)

// mostCycleReadings keeps thousands of quick cycles from waiting for as many readings.
const mostCycleReadings = 100

type watchOptions struct {
	watch.Options
	spec    target.Spec
	plan    target.Plan
	output  string
	mapDirs []string
	wasm    wasmFlags
}

func watchCommand(a *app) *cobra.Command {
	o := &watchOptions{}
	cmd := &cobra.Command{
		Use:   "watch WHAT",
		Short: "What shape has memory over time? A live view, and a recording",
		Long: `Watch the memory of every process, worker and frame of the target, and say whether it keeps
growing. On a terminal the view is live; elsewhere each reading is one line.

The heap is read after a collection, which pauses the target. By default those pauses take under
2% of its time, so a large heap is collected less often. --every collects at every reading.` + whatHelp + planHelp,
		Example: `  heapspy watch --pid 4242
  heapspy watch -d 10m -o soak.jsonl -- npm start
  heapspy watch --open http://localhost:3000 --every 1s`,
		RunE: func(*cobra.Command, []string) error { return a.watch(o) },
	}
	cmd.Flags().SortFlags = false
	cmd.Flags().Var(durationFlag(&o.Every), "every", "read this often, and collect garbage each time, whatever that costs")
	cmd.Flags().Var(intervalFlag(&o.Interval), "interval", "mean bytes between the samples that rank functions (default 512KiB)")
	cmd.Flags().BoolVar(&o.NoTrace, "no-trace", false, "leave Chrome's one trace to another tool, and do without a tab's RSS and GC counts")
	addOutput(cmd, &o.output, "watch.jsonl")
	addSourceMaps(cmd, &o.mapDirs)
	a.addWhat(cmd, &o.spec)
	addPlan(cmd, &o.plan)
	addWasm(cmd, &o.wasm, &o.spec, wasmSeries)
	return cmd
}

var errUnread = errors.New("the reader of its output left")

func (a *app) watch(o *watchOptions) error {
	r, err := a.newRecording("watch", o.output)
	if err != nil {
		return err
	}
	if o.Names, err = command.Names("", o.mapDirs); err != nil {
		return err
	}
	// A watch may last for days, and the debugger slows some programs for as long as it is on.
	o.spec.NoDebugger = true
	o.Interval = cmp.Or(o.Interval, watch.DefaultInterval)
	tracker := wasm.New(o.wasm.options(&o.spec), r.Recorder)
	o.Sources = append(o.Sources, tracker.Read)
	watcher := watch.New(r.Recorder, o.Options)
	ctx, stop := interruptible()
	defer stop()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	live := a.followOn(r, o, func() { cancel(errUnread) })
	t, err := attach(ctx, o.spec, tracker.Hooks(), watcher.Hooks())
	if err != nil {
		return err
	}
	defer t.Close()
	if err := r.begin(t); err != nil {
		return err
	}
	a.announce("watching", t, o.plan)
	stopView := live()
	actionErr := watchPlan(ctx, t, o.plan, watcher)
	t.Finish()
	tracker.Finish()
	stopView()

	if actionErr != nil {
		t.Warn("the recording was cut short: %v", actionErr)
	} else if errors.Is(context.Cause(ctx), errUnread) || ctx.Err() != nil && o.plan.Cycles > 0 {
		t.Warn("the recording was cut short: %v", context.Cause(ctx))
	}
	if status, own := t.ExitStatus(); own && status == statusAborted {
		t.Warn("the command aborted (status %d), as Node does when it runs out of memory; heapspy record --mode live shows what filled the heap", status)
	} else if own && status != 0 {
		t.Warn("the command ended with status %d", status)
	}
	a.endRecording(r, t)
	t.Close()
	if len(r.Series()) == 0 {
		return errors.Join(errors.New("nothing could be read"), errors.Join(warningsAsErrors(r.Warnings())...))
	}
	d, err := command.RecordingReport(r.History, r.dest.Path)
	if err != nil {
		return err
	}
	if d.Tone != report.Good {
		d.Next = slices.Insert(d.Next, 0, report.Step{Command: leaksAfter(o), Purpose: "which function leaks, and what holds it"})
	}
	return cmp.Or(a.show(d), actionErr)
}

// watchPlan runs the plan, with readings before an action and between its cycles.
func watchPlan(ctx context.Context, t *target.Target, plan target.Plan, watcher *watch.Watcher) error {
	if plan.HasAction() {
		if _, err := t.Ready(ctx); err == nil {
			watcher.ReadAll(ctx, watcher.Collection())
		}
	}
	return plan.Run(ctx, t, func(done int) {
		if done < plan.Cycles && done%(1+plan.Cycles/(mostCycleReadings+1)) == 0 {
			watcher.ReadAll(ctx, watcher.Collection())
		}
	})
}

// followOn shows the recording as it grows: as lines from now on or, on a terminal, as a view that
// the returned function starts. It calls unread once the reader of the lines has left, as head does.
func (a *app) followOn(r *recording, o *watchOptions, unread func()) (start func() (stop func())) {
	out := a.stdout
	if a.json {
		out = a.stderr
	}
	if a.verbose || !screen.Supports(out) {
		r.OnWarning = func(text string) { a.note("heapspy: warning: %s", text) }
		r.OnEvent = func(event trend.Event) {
			if line := report.WatchLine(r.History, event); line != "" {
				if _, err := fmt.Fprintln(out, line); errors.Is(err, syscall.EPIPE) {
					unread()
				}
			}
		}
		return func() func() { return func() {} }
	}
	return func() func() {
		return screen.Show(out, crowded(o.spec, o.plan), func(width, height int) []string {
			status := fmt.Sprintf("%s · saving to %s · Ctrl-C ends", time.Duration(r.Now())*time.Second, r.dest.Path)
			return report.WatchScreen(r.History, status, width, height)
		})
	}
}

// leaksAfter is the leaks command for the same target and action.
func leaksAfter(o *watchOptions) []string {
	command := []string{"heapspy", "leaks"}
	add := func(given bool, words ...string) {
		if given {
			command = append(command, words...)
		}
	}
	add(o.spec.Address != "", o.spec.Address)
	add(o.spec.Tab != "", "--tab", o.spec.Tab)
	add(o.spec.PID != 0, "--pid", fmt.Sprint(o.spec.PID))
	add(o.spec.URL != "", "--open", o.spec.URL)
	add(o.wasm.on, "--wasm")
	add(o.plan.Eval != "", "--eval", o.plan.Eval)
	add(o.plan.Exec != "", "--exec", o.plan.Exec)
	add(!o.plan.HasAction(), "-d", "1m")
	add(len(o.spec.Command) > 0, append([]string{"--"}, o.spec.Command...)...)
	return command
}
