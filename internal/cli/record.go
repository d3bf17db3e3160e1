package cli

import (
	"cmp"
	"context"

	"github.com/spf13/cobra"

	"github.com/heapspy/heapspy/internal/command"
	"github.com/heapspy/heapspy/internal/heap"
)

func recordCommand(a *app) *cobra.Command {
	o := &command.RecordOptions{}
	cmd := &cobra.Command{
		Use:   "record WHAT",
		Short: "Who allocates? Rank functions by bytes, and save a pprof profile",
		Long: `Record who allocates, in every process, worker and frame of the target, and save it as pprof.

  --mode alloc      all that was allocated, collected or not
  --mode live       what was allocated while recording and is still alive
  --mode timeline   every object, with exact counts; many times slower` + whatHelp + planHelp,
		Example: `  heapspy record 9229 -d 10s
  heapspy record --mode live -- npm start
  heapspy record --open http://localhost:3000 --eval 'openEditor()'`,
		RunE: func(*cobra.Command, []string) error { return a.record(*o) },
	}
	cmd.Flags().SortFlags = false
	addChoice(cmd, &o.Mode, "mode", "what to measure", heap.Alloc, heap.Live, heap.Timeline)
	cmd.Flags().Var(intervalFlag(&o.Interval), "interval",
		"mean bytes between samples (default 128KiB, wider while the target allocates fast)")
	addOutput(cmd, &o.Output, command.DefaultProfile)
	cmd.Flags().StringVar(&o.Raw, "raw", "", "with --mode timeline, also keep V8's own .heaptimeline in this `FILE`")
	addSourceMaps(cmd, &o.MapDirs)
	a.addWhat(cmd, &o.Spec)
	addPlan(cmd, &o.Plan)
	addNative(cmd, &o.Native, &o.Spec)
	addWasm(cmd, &o.Wasm, &o.Spec, wasmSamples)
	return cmd
}

func (a *app) record(o command.RecordOptions) error {
	ctx, stop := interruptible()
	defer stop()
	if len(o.Spec.Command) > 0 {
		// The command gets the signal, and decides whether it is the end.
		o.Spec.RelayInterrupts = true
		ctx = context.WithoutCancel(ctx)
	}
	result, err := command.Record(ctx, o, a.caller(o.Spec))
	if result.Report != nil {
		err = cmp.Or(a.show(result.Report), err)
	}
	if result.ExitStatus != 0 {
		return &exitError{result.ExitStatus, err}
	}
	return err
}
