package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/heapspy/heapspy/internal/analysis/trend"
	"github.com/heapspy/heapspy/internal/cli/screen"
	"github.com/heapspy/heapspy/internal/command"
	"github.com/heapspy/heapspy/internal/report"
)

func watchCommand(a *app) *cobra.Command {
	o := &command.WatchOptions{}
	var output string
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
		RunE: func(*cobra.Command, []string) error { return a.watch(*o, output) },
	}
	cmd.Flags().SortFlags = false
	cmd.Flags().Var(durationFlag(&o.Every), "every", "read this often, and collect garbage each time, whatever that costs")
	cmd.Flags().Var(intervalFlag(&o.Interval), "interval", "mean bytes between the samples that rank functions (default 512KiB)")
	cmd.Flags().BoolVar(&o.NoTrace, "no-trace", false, "leave Chrome's one trace to another tool, and do without a tab's RSS and GC counts")
	addOutput(cmd, &output, "watch.jsonl")
	addSourceMaps(cmd, &o.MapDirs)
	a.addWhat(cmd, &o.Spec)
	addPlan(cmd, &o.Plan)
	addWasm(cmd, &o.Wasm, &o.Spec, wasmSeries)
	return cmd
}

func (a *app) watch(o command.WatchOptions, output string) error {
	ctx, stop := interruptible()
	defer stop()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	out := a.stdout
	if a.json {
		out = a.stderr
	}
	drawsScreen := !a.verbose && screen.Supports(out)

	var r *command.Recording
	caller := a.caller(o.Spec)
	if drawsScreen {
		caller.OnProgress = func(p command.Progress) (stop func()) {
			a.announce(p.Verb, p.Target, p.Plan)
			return showScreen(out, r, sharesTerminal(o.Spec, o.Plan))
		}
	}
	r, err := command.NewRecording("watch", output, caller)
	if err != nil {
		return err
	}
	if !drawsScreen {
		a.printLines(out, r, func() { cancel(command.ErrUnread) })
	}
	d, err := command.Watch(ctx, r, o)
	if d == nil {
		return err
	}
	return cmp.Or(a.show(d), err)
}

// printLines prints each reading as it comes. It calls unread once the reader has left, as head does.
func (a *app) printLines(out *os.File, r *command.Recording, unread func()) {
	r.OnWarning = func(text string) { a.note("heapspy: warning: %s", text) }
	r.OnEvent = func(event trend.Event) {
		line := report.WatchLine(r.History, event)
		if line == "" {
			return
		}
		if _, err := fmt.Fprintln(out, line); errors.Is(err, syscall.EPIPE) {
			unread()
		}
	}
}

func showScreen(out *os.File, r *command.Recording, shared bool) (stop func()) {
	return screen.Show(out, shared, func(width, height int) []string {
		status := fmt.Sprintf("%s · saving to %s · Ctrl-C ends", time.Duration(r.Now())*time.Second, r.Path())
		return report.WatchScreen(r.History, status, width, height)
	})
}
