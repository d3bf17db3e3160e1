package cli

import (
	"cmp"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/heapspy/heapspy/internal/analysis/leak"
	"github.com/heapspy/heapspy/internal/command"
	"github.com/heapspy/heapspy/internal/symbol"
	"github.com/heapspy/heapspy/internal/target"
)

type leaksOptions struct {
	leak.Options
	spec    target.Spec
	output  string
	mapDirs []string
	wasm    command.WasmOptions
}

func leaksCommand(a *app) *cobra.Command {
	o := &leaksOptions{}
	cmd := &cobra.Command{
		Use:   "leaks WHAT",
		Short: "Does it leak, in which function, and what holds it?",
		Long: `Say whether the target leaks, in which function, and what holds the leak. Exit 3 on a leak.

With --eval or --exec it repeats that action --cycles times: 30 by default, and once if it takes over
10 s, as a load test does. Without one it observes the program under its own load, for -d or until
Ctrl-C or its end. The first two fifths are warm-up.

It takes three or four heap snapshots, which pause the target and take memory. Where that could kill
it, and with --no-snapshot, it does without them and says what is missing.` + whatHelp,
		Example: `  heapspy leaks --pid 4242 -d 2m
  heapspy leaks --exec 'curl -s localhost:3000/cart' --cycles 30 -- node server.js
  heapspy leaks --open http://localhost:3000 --eval 'openAndCloseEditor()'`,
		RunE: func(*cobra.Command, []string) error { return a.leaks(o) },
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.BoolVar(&o.NoSnapshot, "no-snapshot", false, "take no heap snapshots: no long pauses, but no retainer chains either")
	flags.BoolVar(&o.ForceSnapshot, "force-snapshot", false, "take snapshots even where they could kill the target")
	cmd.MarkFlagsMutuallyExclusive("no-snapshot", "force-snapshot")
	flags.Var(intervalFlag(&o.Interval), "interval", "mean bytes between samples after the warm-up (default: as fine as the target's pace allows)")
	addOutput(cmd, &o.output, "leaks.jsonl")
	addSourceMaps(cmd, &o.mapDirs)
	a.addWhat(cmd, &o.spec)
	addPlan(cmd, &o.Plan)
	addWasm(cmd, &o.wasm, &o.spec, wasmSamples|wasmSeries)
	cmd.Args = cobra.MatchAll(cmd.Args, func(cmd *cobra.Command, _ []string) error { return cmd.ValidateFlagGroups() })
	return cmd
}

func (a *app) leaks(o *leaksOptions) error {
	r, err := command.NewRecording(leak.RecordingKind, o.output, a.caller(o.spec))
	if err != nil {
		return err
	}
	if o.Names, err = command.Names(".", o.mapDirs); err != nil {
		return err
	}
	// The right function matters more here than speed, and V8 charges an inlined one's objects to its caller.
	o.spec.NoInline = len(o.spec.Command) > 0 || o.spec.URL != ""
	o.wasm.Adapts = o.Interval == 0
	tracker := o.wasm.Sampling(o.Interval, true).Tracker(&o.spec, r.Recorder)
	o.Wasm = tracker
	o.Sources = append(o.Sources, tracker.Read)
	if o.wasm.On {
		o.Interval = 0
	}
	hunt := leak.New(r.Recorder, o.Options)
	ctx, stop := interruptible()
	defer stop()
	t, err := attach(ctx, o.spec, append([]target.Hooks{tracker.Hooks()}, hunt.Hooks()...)...)
	if err != nil {
		return err
	}
	defer t.Close()
	if err := r.Begin(t); err != nil {
		return err
	}
	a.announce("looking for leaks in", t, hunt.Announced())
	stopProgress := a.progress(sharesTerminal(o.spec, o.Plan), func() string {
		return fmt.Sprintf("%s  %s", time.Duration(r.Now())*time.Second, hunt.Status())
	})
	defer stopProgress()
	actionErr := hunt.Run(ctx, t)

	// One more Ctrl-C gives up on the last look and on source maps, and still saves.
	ctx, stopAgain := interruptible()
	defer stopAgain()
	findings := hunt.Conclude(ctx, t)
	tracker.Finish()
	stopProgress()
	for _, warning := range symbol.WriteSources(".", hunt.Sources(findings)) {
		r.Warn(warning)
	}
	if status, own := t.ExitStatus(); own && status != 0 {
		t.Warn("the command ended with status %d", status)
	}
	r.End(t, actionErr != nil)
	t.Close()
	if actionErr != nil && !hunt.Progressed() {
		return actionErr
	}
	if err := r.CheckRead(); err != nil {
		return err
	}
	d, err := command.RecordingReport(r.History, r.Path())
	if err == nil {
		err = a.show(d)
	}
	if err == nil && findings.Verdict == leak.Leak {
		return &exitError{statusFinding, actionErr}
	}
	return cmp.Or(err, actionErr)
}
