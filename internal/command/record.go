package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/heapspy/heapspy/internal/capture/native"
	"github.com/heapspy/heapspy/internal/capture/record"
	"github.com/heapspy/heapspy/internal/capture/sampler"
	"github.com/heapspy/heapspy/internal/capture/timeline"
	"github.com/heapspy/heapspy/internal/heap"
	"github.com/heapspy/heapspy/internal/outfile"
	"github.com/heapspy/heapspy/internal/report"
	"github.com/heapspy/heapspy/internal/symbol"
	"github.com/heapspy/heapspy/internal/target"
	"github.com/heapspy/heapspy/internal/units"
)

const (
	// worthKeeping is how long a run whose --exec failed must have lasted to be saved.
	worthKeeping = time.Second
	// timelineSignalDelay is how long reading a timeline may hold up a signal: all of it is lost otherwise.
	timelineSignalDelay = 5 * time.Minute
)

var errAborted = errors.New("the command aborted before it could be read, as Node does at process.abort, or when it runs " +
	"out of memory in a loop that V8 cannot interrupt; for the latter, run it as node --no-use-osr")

// RecordOptions say what to record, and for how long.
type RecordOptions struct {
	Spec target.Spec
	Plan target.Plan
	// Mode is heap.Alloc if it is empty.
	Mode heap.Mode
	// Interval is the mean number of bytes between samples. At 0 it follows the target's pace.
	Interval int64
	// Output is the profile's file, and Raw that of V8's own timeline. Both may be empty.
	Output, Raw string
	MapDirs     []string
	Wasm        WasmOptions
	// Native samples malloc too.
	Native bool
}

// RecordResult is what Record got. It may come together with an error.
type RecordResult struct {
	// Report is nil, and Path empty, if no profile was saved.
	Report *report.Document
	Path   string
	// ExitStatus is that of a launched command which ended by itself.
	ExitStatus int
}

// recorder is one run of Record.
type recorder struct {
	RecordOptions
	caller  Caller
	run     *record.Run
	sources []record.Source
	// sampling is the one of the sources that reads as it goes. A timeline has none.
	sampling *record.Sampling
	dest     *outfile.Dest
	names    symbol.Options
}

// Record samples a target's allocations until the plan is done or ctx ends, and saves them as pprof.
func Record(ctx context.Context, o RecordOptions, caller Caller) (RecordResult, error) {
	o.Mode = cmp.Or(o.Mode, heap.Alloc)
	o.Spec.Rescue = true
	r := &recorder{RecordOptions: o, caller: caller, run: &record.Run{Mode: o.Mode}}
	if err := r.prepare(); err != nil {
		return RecordResult{}, err
	}
	hooks := []target.Hooks{r.run.Hooks()}
	for _, source := range r.sources {
		hooks = append(hooks, source.Hooks())
	}
	t, err := Attach(ctx, r.Spec, hooks...)
	if ended, ok := errors.AsType[*target.ExitError](err); ok {
		return RecordResult{ExitStatus: ended.Status}, err
	}
	if err != nil {
		return RecordResult{}, err
	}
	result, err := r.recordAndSave(ctx, t)
	t.Close()
	if status, own := t.ExitStatus(); own {
		result.ExitStatus = status
	}
	return result, err
}

func (r *recorder) prepare() error {
	var err error
	r.sources, err = r.chooseSources()
	if err != nil {
		return err
	}
	if r.Native {
		tracker := native.New(native.Options{Interval: r.Interval, Live: r.Mode == heap.Live})
		r.sources = append(r.sources, record.Native(r.run, tracker))
	}
	r.dest, err = outfile.Choose(r.Output, DefaultProfile)
	if err != nil {
		return err
	}
	r.names, err = Names(r.dest.Dir(), r.MapDirs)
	return err
}

func (r *recorder) chooseSources() ([]record.Source, error) {
	switch {
	case r.Mode == heap.Timeline:
		return r.timelineSources()
	case r.Raw != "":
		return nil, Usagef("--raw keeps V8's own timeline, so it needs --mode timeline")
	case r.Wasm.On:
		wasm := r.Wasm.Sampling(r.Interval, r.Mode == heap.Live)
		r.run.Interval = wasm.Interval
		r.sampling = record.NewSamplingBeside(r.run)
		return []record.Source{record.WasmSource(r.run, wasm.Tracker(&r.Spec, nil)), r.sampling}, nil
	}
	r.run.Interval = cmp.Or(r.Interval, sampler.DefaultInterval)
	r.sampling = record.NewSampling(r.run, r.Interval == 0)
	return []record.Source{r.sampling}, nil
}

func (r *recorder) timelineSources() ([]record.Source, error) {
	if r.Interval != 0 || r.Wasm.On || r.Native {
		return nil, Usagef("--mode timeline counts every JavaScript object, so it takes neither --interval nor --wasm nor --native")
	}
	options := timeline.Options{Saved: func(path string, of *target.Isolate) {
		r.caller.note(fmt.Sprintf("saved %s, V8's own timeline of %s", path, of))
	}}
	if r.Raw != "" {
		if filepath.Clean(r.Raw) == filepath.Clean(r.Output) {
			return nil, Usagef("--raw and -o name the same file; give --raw one such as heap.heaptimeline")
		}
		raw, err := outfile.ChoosePrivate(r.Raw, "heap.heaptimeline")
		if err != nil {
			return nil, err
		}
		options.Raw = raw
	}
	r.Spec.SignalPatience = timelineSignalDelay
	if r.Spec.URL != "" {
		r.Spec.ChromeFlags = append(r.Spec.ChromeFlags, timeline.NoCompact)
	}
	r.caller.note("a timeline makes the target 10 to 20 times slower, and pauses it for a heap snapshot at the end")
	return []record.Source{timeline.NewSource(r.run, options)}, nil
}

func (r *recorder) recordAndSave(ctx context.Context, t *target.Target) (RecordResult, error) {
	// Drafts never replace an earlier profile: the run may yet fail.
	draft := r.dest.Sparing()
	worthSaving, actionErr := r.runPlan(ctx, t, draft)
	if actionErr != nil {
		if !worthSaving {
			draft.Remove()
			return RecordResult{}, actionErr
		}
		r.dest = draft
		t.Warn("the recording was cut short: %v", actionErr)
	}
	profile, err := r.collect(t)
	if err != nil {
		return RecordResult{}, err
	}
	if t.StartFailure() != nil {
		r.dest = draft
	}
	if err := SaveProfile(profile, r.dest); err != nil {
		return RecordResult{}, err
	}
	if draft != r.dest {
		draft.Remove()
	}
	r.caller.note("saved " + r.dest.Path)
	d := report.Profile(profile, report.ProfileOptions{Path: r.dest.Path, Pprof: true})
	return RecordResult{Report: d, Path: r.dest.Path}, actionErr
}

// runPlan also reports whether the run got far enough to be worth saving if its action failed.
func (r *recorder) runPlan(ctx context.Context, t *target.Target, draft *outfile.Dest) (worthSaving bool, err error) {
	stop := r.caller.progress(Progress{Verb: "recording", Target: t, Plan: r.Plan, Status: func() string { return r.status(t) }})
	defer stop()
	if r.sampling != nil && !draft.IsStream() {
		stopDrafts := r.saveDrafts(draft)
		defer stopDrafts()
	}
	began := time.Now()
	cycles := 0
	err = r.Plan.Run(ctx, t, func(done int) { cycles = done })
	longExec := r.Plan.Exec != "" && time.Since(began) > worthKeeping
	return cycles > 0 || longExec, err
}

// bytes is the total that has been read so far.
func (r *recorder) bytes() (total int64) {
	for _, source := range r.sources {
		total += source.Bytes()
	}
	return total
}

func (r *recorder) status(t *target.Target) string {
	elapsed := time.Since(r.run.Start()).Round(time.Second)
	return fmt.Sprintf("%s  %s read so far from %s", elapsed, units.Bytes(r.bytes()), units.Plural(len(t.Isolates()), "isolate"))
}

// collect reads the target for the last time, and names what was read.
func (r *recorder) collect(t *target.Target) (*heap.Heap, error) {
	t.Finish()
	ctx, stop := r.caller.whileSaving()
	defer stop()
	var failures []error
	for _, source := range r.sources {
		if err := source.Collect(ctx); err != nil {
			failures = append(failures, err)
		}
	}
	status, _ := t.ExitStatus()
	if len(failures) == len(r.sources) {
		if status == statusAborted {
			return nil, errAborted
		}
		return nil, WithWarnings(failures[0], t.Warnings())
	}
	profile := r.run.Heap(ctx, r.names)
	if status == statusAborted && len(profile.OutOfMemory) == 0 {
		failures = slices.Insert(failures, 0, errAborted)
	}
	for _, failure := range failures {
		t.Warn("%v", failure)
	}
	profile.Warnings = slices.Concat(t.Warnings(), profile.Warnings)
	return profile, nil
}
