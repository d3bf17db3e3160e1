package command

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/heapspy/heapspy/internal/analysis/leak"
	"github.com/heapspy/heapspy/internal/analysis/wasmheap"
	"github.com/heapspy/heapspy/internal/capture/leaks"
	"github.com/heapspy/heapspy/internal/report"
	"github.com/heapspy/heapspy/internal/symbol"
	"github.com/heapspy/heapspy/internal/target"
)

// LeaksOptions say where to look for leaks, and how.
type LeaksOptions struct {
	leaks.Options
	Spec target.Spec
	// Output is the recording's path, or empty for the usual one.
	Output string
	// SaveHeap, if set, is the file for the last heap.
	SaveHeap string
	MapDirs  []string
	Wasm     WasmOptions
	// Native samples malloc in a process that was running already, too.
	Native bool
}

// LeaksResult is a verdict with its report.
type LeaksResult struct {
	Findings *leak.Findings
	Document *report.Document
}

// Leaks runs the plan until it is done or ctx ends, records the evidence, and judges it. If the action fails
// after the run has got somewhere, it returns both a result and the error.
func Leaks(ctx context.Context, o LeaksOptions, caller Caller) (*LeaksResult, error) {
	r, err := NewRecording(leak.RecordingKind, o.Output, caller)
	if err != nil {
		return nil, err
	}
	if err := o.prepare(r); err != nil {
		return nil, err
	}
	heaps, err := o.keepHeaps()
	if err != nil {
		return nil, err
	}
	defer heaps.close()
	tracker := o.Wasm.ForLeaks(o.Interval, o.Launched).Tracker(&o.Spec, r.Recorder)
	o.AddWasm(tracker)
	if o.Wasm.On {
		o.Interval = 0
	}
	mallocs, mallocHooks := o.addNative()
	defer mallocs.Close()
	run := leaks.New(r.Recorder, o.Options)
	t, err := Attach(ctx, o.Spec, slices.Concat([]target.Hooks{tracker.Hooks()}, run.Hooks(), []target.Hooks{mallocHooks})...)
	if err != nil {
		return nil, err
	}
	defer t.Close()
	if err := r.Begin(t); err != nil {
		return nil, err
	}
	status := func() string { return fmt.Sprintf("%s  %s", time.Duration(r.Now())*time.Second, run.Status()) }
	stopProgress := caller.progress(Progress{Verb: "looking for leaks in", Target: t, Plan: run.Announced(), Status: status})
	defer stopProgress()
	actionErr := run.Drive(ctx, t)

	ctx, cancel := caller.whileSaving()
	defer cancel()
	sources := run.Conclude(ctx)
	t.Finish()
	tracker.Finish()
	stopProgress()
	if err := t.StartFailure(); err != nil {
		r.Discard()
		return nil, err
	}
	findings, err := recordVerdict(r)
	if err != nil {
		return nil, err
	}
	heaps.save(r, findings)
	o.warn(r, run, findings, sources)
	warnOfRefusals(r, mallocs, findings)
	exitErr := failedCommand(t, findings)
	r.End(t, actionErr != nil || exitErr != nil)
	t.Close()
	if actionErr != nil && !run.Progressed() {
		return nil, actionErr
	}
	if err := r.CheckRead(); err != nil {
		return nil, err
	}
	d, err := RecordingReport(r.History, r.Path())
	if err != nil {
		return nil, err
	}
	o.suggestNative(d, findings)
	return &LeaksResult{findings, d}, actionErr
}

func (o *LeaksOptions) prepare(r *Recording) (err error) {
	o.Launched = len(o.Spec.Command) > 0 || o.Spec.URL != ""
	// The right function matters more here than speed, and V8 charges an inlined one's objects to its caller.
	o.Spec.NoInline = o.Launched
	o.Mask = r.caller.Mask
	o.OnEvidence = func() { _, _ = recordVerdict(r) } // The final verdict meets the same error.
	o.Names, err = Names(".", o.MapDirs)
	return err
}

// recordVerdict judges the evidence so far, and adds the findings to the recording.
func recordVerdict(r *Recording) (*leak.Findings, error) {
	evidence, err := leak.ReadEvidence(r.History)
	if err != nil {
		return nil, err
	}
	findings := leak.Judge(evidence)
	report.WordFindings(findings)
	r.Add(leak.TypeFindings, "", findings)
	return findings, nil
}

func (o *LeaksOptions) warn(r *Recording, run *leaks.Run, findings *leak.Findings, sources map[string][]byte) {
	maps.DeleteFunc(sources, func(file string, _ []byte) bool {
		return !slices.ContainsFunc(findings.Sites, func(s leak.Site) bool { return s.File == file })
	})
	for _, warning := range symbol.WriteSources(".", sources) {
		r.Warn(warning)
	}
	if findings.CutShort != "" && (!run.IsOpen() || findings.Verdict == leak.Inconclusive) {
		r.Warn("the run was cut short: " + report.WordReason(leak.Reason{Code: findings.CutShort}))
	}
	for _, heap := range wasmheap.Judge(r.History) {
		if heap.Allocator == nil && !o.Wasm.On && !o.Launched {
			r.Warn(fmt.Sprintf("the Wasm memory of %s is judged by its size alone, which hides a leak until it has to grow; "+
				"--wasm looks inside it", heap.Target))
		}
	}
}

// failedCommand warns of a launched command that failed by itself, other than of a full heap.
func failedCommand(t *target.Target, findings *leak.Findings) error {
	status, own := t.ExitStatus()
	if !own || status == 0 || findings.Grounds.Code == leak.OutOfMemory {
		return nil
	}
	err := fmt.Errorf("the command ended with status %d", status)
	t.Warn("%v", err)
	return err
}
