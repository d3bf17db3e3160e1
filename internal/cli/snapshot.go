package cli

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/heapspy/heapspy/internal/capture/snapshot"
	"github.com/heapspy/heapspy/internal/command"
	"github.com/heapspy/heapspy/internal/units"
)

const barWidth = 24

func snapshotCommand(a *app) *cobra.Command {
	o := &command.SnapshotOptions{Count: 1}
	cmd := &cobra.Command{
		Use:   "snapshot WHAT",
		Short: "What is in the heap now? Save a snapshot that DevTools opens too",
		Long: `Save the whole heap of one isolate: the main one, unless --only picks another. There are two ways:

  --via copy   copy the memory of a Node on Linux; a short pause, and no memory of the target's
  --via v8     ask V8; a pause of a second for each 7 MiB of heap, and up to 12 times the heap in memory
  --via auto   V8's snapshot where the target can afford it or is a browser, else the copy

The expected cost is printed first. A snapshot that could kill the target is refused.` + whatHelp + `

The snapshot is taken at once, or as soon as what was launched has loaded. With -d or an action it
is taken after that, or at Ctrl-C, or as the program exits. With --count they come between the snapshots.`,
		Example: `  heapspy snapshot --pid 4242
  heapspy snapshot --open http://localhost:3000 --eval 'openEditor()'
  heapspy snapshot 9229 --count 3 --exec 'curl -s localhost:3000/login'`,
		RunE: func(*cobra.Command, []string) error { return a.snapshot(*o) },
	}
	addOutput(cmd, &o.Output, command.DefaultSnapshot)
	cmd.Flags().Var(countFlag(&o.Count), "count", "take this many, in numbered files, for diff to compare")
	cmd.Flags().Var(&o.Via, "via", "how to get the heap: auto, copy or v8")
	cmd.Flags().BoolVar(&o.Force, "force-snapshot", false, "take V8's snapshot even where it could kill the target")
	a.addWhat(cmd, &o.Spec)
	addPlan(cmd, &o.Plan)
	return cmd
}

func (a *app) snapshot(o command.SnapshotOptions) error {
	ctx, stop := interruptible()
	defer stop()
	o.OnWalk = func(progress func() snapshot.Progress) func() {
		return a.progress(false, func() string { return progressBar(progress()) })
	}
	result, err := command.Snapshot(ctx, o, a.caller(o.Spec))
	switch {
	case result.Report == nil:
		return err
	case result.Streamed && !a.json:
		return errors.Join(result.Report.WriteText(a.stderr), err)
	}
	return errors.Join(a.show(result.Report), err)
}

func progressBar(p snapshot.Progress) string {
	part, what := p.Walked, "walking the heap"
	if p.Bytes > 0 {
		part = p.Sent
		what = "writing, " + units.Bytes(p.Bytes)
	}
	filled := int(part * barWidth)
	return fmt.Sprintf("[%s%s] %3.0f%% %s", strings.Repeat("#", filled), strings.Repeat(".", barWidth-filled), 100*part, what)
}
