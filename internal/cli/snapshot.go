package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"sync/atomic"

	"github.com/spf13/cobra"

	"github.com/heapspy/heapspy/internal/capture/snapshot"
	"github.com/heapspy/heapspy/internal/command"
	"github.com/heapspy/heapspy/internal/outfile"
	"github.com/heapspy/heapspy/internal/report"
	"github.com/heapspy/heapspy/internal/target"
	"github.com/heapspy/heapspy/internal/units"
)

const (
	defaultSnapshot = "heap.heapsnapshot"
	// A larger file is not read back unasked: that takes as much memory as the file is long, on a
	// machine that the target has just strained.
	summarizedUpTo = 32 << 20
	barWidth       = 24
)

type snapshotOptions struct {
	spec   target.Spec
	plan   target.Plan
	output string
	count  int
}

func snapshotCommand(a *app) *cobra.Command {
	o := &snapshotOptions{count: 1}
	cmd := &cobra.Command{
		Use:   "snapshot WHAT",
		Short: "What is in the heap now? Save a snapshot that DevTools opens too",
		Long: `Save the whole heap of one isolate: the main one, unless --only picks another. The target pauses
meanwhile, and needs memory of its own for the work.` + whatHelp + `

The snapshot is taken at once, or as soon as what was launched has loaded. With -d or an action it
is taken after that, or at Ctrl-C, or as the program exits. With --count they come between the snapshots.`,
		Example: `  heapspy snapshot --pid 4242
  heapspy snapshot --open http://localhost:3000 --eval 'openEditor()'
  heapspy snapshot 9229 --count 3 --exec 'curl -s localhost:3000/login'`,
		RunE: func(*cobra.Command, []string) error { return a.snapshot(o) },
	}
	addOutput(cmd, &o.output, defaultSnapshot)
	cmd.Flags().Var(countFlag(&o.count), "count", "take this many, in numbered files, so that diff can follow each object")
	a.addWhat(cmd, &o.spec)
	addPlan(cmd, &o.plan)
	return cmd
}

func (a *app) snapshot(o *snapshotOptions) error {
	waits := o.plan.HasAction() || o.plan.Duration > 0
	if o.count > 1 && !waits {
		return usageError("--count needs something between the snapshots; give -d, --eval or --exec")
	}
	dest, err := outfile.Choose(o.output, defaultSnapshot)
	if err != nil {
		return err
	}
	if o.count > 1 && dest.IsStream() {
		return usageError("--count writes several files, so -o cannot be a pipe or a device")
	}
	ctx, stop := interruptible()
	defer stop()
	series := &snapshot.Series{Dest: dest, Count: o.count, Filtered: o.spec.Only != "", Save: func(i *target.Isolate, w io.Writer) error {
		return a.writeSnapshot(ctx, i, w)
	}}
	t, err := attach(ctx, o.spec, series.Hooks())
	if err != nil {
		return err
	}
	defer t.Close()
	if waits {
		a.announce("following", t, o.plan)
	}
	err = series.Run(ctx, t, o.plan, len(o.spec.Command) > 0 || o.spec.URL != "")
	t.Close()
	files := series.Files()
	for _, file := range files {
		a.note("heapspy: saved %s", file.Path)
	}
	if len(files) == 0 {
		return errors.Join(append([]error{err}, warningsAsErrors(t.Warnings())...)...)
	}
	return errors.Join(a.showSnapshots(files, dest.IsStream(), t.Warnings()), err)
}

// writeSnapshot outlasts one Ctrl-C, since V8 cannot be stopped halfway and the target has paid already.
func (a *app) writeSnapshot(interrupted context.Context, i *target.Isolate, w io.Writer) error {
	ctx, giveUp := context.WithCancelCause(context.Background())
	defer giveUp(nil)
	signals := make(chan os.Signal, 2)
	warned := interrupted.Err() != nil
	signal.Notify(signals, target.Interrupts()...)
	defer signal.Stop(signals)
	go func() {
		for ; ; warned = true {
			select {
			case <-ctx.Done():
				return
			case <-signals:
			}
			if warned {
				giveUp(errors.New("interrupted before the snapshot was whole"))
				return
			}
			a.note("heapspy: finishing the snapshot; one more Ctrl-C gives it up")
		}
	}()

	need := "memory of its own for that, often several times its heap"
	if size := snapshot.HeapSize(ctx, i.Session); size > 0 {
		need += " of " + units.Bytes(size)
	}
	a.note("heapspy: %s pauses while V8 takes the snapshot, and needs %s", i, need)
	var now atomic.Pointer[snapshot.Progress]
	now.Store(&snapshot.Progress{})
	defer a.progress(false, func() string { return progressBar(*now.Load()) })()
	return snapshot.Write(ctx, i.Session, w, func(p snapshot.Progress) { now.Store(&p) })
}

func progressBar(p snapshot.Progress) string {
	part, what := p.Walked, "walking the heap"
	if p.Bytes > 0 {
		part, what = p.Sent, "writing, "+units.Bytes(p.Bytes)
	}
	filled := int(part * barWidth)
	return fmt.Sprintf("[%s%s] %3.0f%% %s", strings.Repeat("#", filled), strings.Repeat(".", barWidth-filled), 100*part, what)
}

// showSnapshots reports on the last file.
func (a *app) showSnapshots(files []snapshot.File, stream bool, warnings []string) error {
	last := files[len(files)-1]
	options := report.SnapshotOptions{File: last.Path, Warnings: warnings}
	for _, file := range files {
		options.Series = append(options.Series, file.Path)
	}
	if stream && !a.json {
		return report.SavedSnapshot(last.Size, options).WriteText(a.stderr) // the pipe may be standard output
	}
	if stream || last.Size > summarizedUpTo && !a.json {
		return a.show(report.SavedSnapshot(last.Size, options))
	}
	d, err := command.SummarizeSnapshot(context.Background(), options, command.FileOptions{})
	if err != nil {
		return err
	}
	return a.show(d)
}
