package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/heapspy/heapspy/internal/capture/record"
	"github.com/heapspy/heapspy/internal/capture/sampler"
	"github.com/heapspy/heapspy/internal/command"
	"github.com/heapspy/heapspy/internal/heap"
	"github.com/heapspy/heapspy/internal/outfile"
	"github.com/heapspy/heapspy/internal/report"
	"github.com/heapspy/heapspy/internal/symbol"
	"github.com/heapspy/heapspy/internal/target"
	"github.com/heapspy/heapspy/internal/units"
)

const (
	// statusAborted is 128 plus SIGABRT, which is how Node ends when it runs out of heap.
	statusAborted = 134
	// worthKeeping is how long a run whose action failed must have lasted to be saved.
	worthKeeping = time.Second
)

type recordOptions struct {
	spec     target.Spec
	plan     target.Plan
	mode     heap.Mode
	interval int64
	output   string
	raw      string
	mapDirs  []string
	wasm     wasmFlags
}

func recordCommand(a *app) *cobra.Command {
	o := &recordOptions{}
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
		RunE: func(*cobra.Command, []string) error { return a.record(o) },
	}
	cmd.Flags().SortFlags = false
	addChoice(cmd, &o.mode, "mode", "what to measure", heap.Alloc, heap.Live, heap.Timeline)
	cmd.Flags().Var(intervalFlag(&o.interval), "interval", "mean bytes between samples (default 128KiB, wider while the target allocates fast)")
	addOutput(cmd, &o.output, command.DefaultProfile)
	cmd.Flags().StringVar(&o.raw, "raw", "", "with --mode timeline, also keep V8's own .heaptimeline in this `FILE`")
	addSourceMaps(cmd, &o.mapDirs)
	a.addWhat(cmd, &o.spec)
	addPlan(cmd, &o.plan)
	addWasm(cmd, &o.wasm, &o.spec, wasmSamples)
	return cmd
}

// sources picks what is sampled.
func (a *app) sources(o *recordOptions, run *record.Run) ([]record.Source, error) {
	if o.mode == heap.Timeline {
		return a.timelineSources(o, run)
	}
	if o.raw != "" {
		return nil, usageError("--raw keeps V8's own timeline, so it needs --mode timeline")
	}
	if o.wasm.on {
		return o.wasmSources(run), nil
	}
	run.Interval = cmp.Or(o.interval, sampler.DefaultInterval)
	return []record.Source{record.NewSampling(run, o.interval == 0)}, nil
}

func (a *app) record(o *recordOptions) error {
	run := &record.Run{Mode: o.mode}
	o.spec.Rescue, o.spec.RelayInterrupts = true, true
	sources, err := a.sources(o, run)
	if err != nil {
		return err
	}
	dest, err := outfile.Choose(o.output, command.DefaultProfile)
	if err != nil {
		return err
	}
	names, err := command.Names(dest.Dir(), o.mapDirs)
	if err != nil {
		return err
	}
	ctx, stop := interruptible()
	defer stop()
	if len(o.spec.Command) > 0 {
		// The command gets the signal, and decides whether it is the end.
		ctx = context.WithoutCancel(ctx)
	}
	hooks := []target.Hooks{run.Hooks()}
	for _, source := range sources {
		hooks = append(hooks, source.Hooks())
	}
	t, err := attach(ctx, o.spec, hooks...)
	if ended, ok := errors.AsType[*target.ExitError](err); ok {
		return &exitError{cmp.Or(ended.Status, statusFailed), err}
	} else if err != nil {
		return err
	}
	defer t.Close()

	worthwhile, actionErr := a.runPlan(ctx, t, o, run, sources)
	if actionErr != nil {
		if !worthwhile {
			return actionErr
		}
		dest = dest.Sparing()
		t.Warn("the recording was cut short: %v", actionErr)
	}
	profile, err := collect(t, run, sources, names)
	if err == nil {
		err = command.SaveProfile(profile, dest)
	}
	t.Close()
	if err == nil {
		err = a.showSaved(profile, dest)
	}
	err = cmp.Or(err, actionErr)
	if status, own := t.ExitStatus(); own && status != 0 {
		return &exitError{status, err}
	}
	return err
}

// runPlan also reports whether the run got far enough to be worth saving if its action failed.
func (a *app) runPlan(ctx context.Context, t *target.Target, o *recordOptions, run *record.Run, sources []record.Source) (bool, error) {
	a.announce("recording", t, o.plan)
	defer a.progress(crowded(o.spec, o.plan), func() string {
		var bytes int64
		for _, source := range sources {
			bytes += source.Bytes()
		}
		return fmt.Sprintf("%s  %s read so far from %s", time.Since(run.Start()).Round(time.Second),
			units.Bytes(bytes), units.Plural(len(t.Isolates()), "isolate"))
	})()
	began, cycles := time.Now(), 0
	err := o.plan.Run(ctx, t, func(done int) { cycles = done })
	return cycles > 0 || (o.plan.Exec != "" && time.Since(began) > worthKeeping), err
}

// collect reads the target for the last time, and names what was read.
func collect(t *target.Target, run *record.Run, sources []record.Source, names symbol.Options) (*heap.Heap, error) {
	t.Finish()
	// One more Ctrl-C gives up on source maps, and still saves.
	ctx, stop := interruptible()
	defer stop()
	var failures []error
	for _, source := range sources {
		if err := source.Collect(ctx); err != nil {
			failures = append(failures, err)
		}
	}
	status, _ := t.ExitStatus()
	const aborted = "the command aborted before it could be read, as Node does at process.abort, or when it runs out of memory in a loop " +
		"that V8 cannot interrupt; for the latter, run it as node --no-use-osr"
	if len(failures) == len(sources) {
		if status == statusAborted {
			return nil, errors.New(aborted)
		}
		return nil, errors.Join(append(failures[:1], warningsAsErrors(t.Warnings())...)...)
	}
	profile := run.Heap(ctx, names)
	if status == statusAborted && len(profile.OutOfMemory) == 0 {
		t.Warn(aborted)
	}
	for _, failure := range failures {
		t.Warn("%v", failure)
	}
	profile.Warnings = slices.Concat(t.Warnings(), profile.Warnings)
	return profile, nil
}

func warningsAsErrors(warnings []string) (errs []error) {
	for _, warning := range warnings {
		errs = append(errs, errors.New("  "+warning))
	}
	return errs
}

func (a *app) showSaved(profile *heap.Heap, dest *outfile.Dest) error {
	a.note("heapspy: saved %s", dest.Path)
	return a.show(report.Profile(profile, report.ProfileOptions{Path: dest.Path, Pprof: true}))
}
