package command

import (
	"slices"

	"github.com/heapspy/heapspy/internal/analysis/leak"
	"github.com/heapspy/heapspy/internal/capture/leaks"
	"github.com/heapspy/heapspy/internal/capture/native"
	"github.com/heapspy/heapspy/internal/report"
	"github.com/heapspy/heapspy/internal/target"
)

// testAllowance is for a program under test, where an exact rate matters more than speed.
const testAllowance = 10

// addNative samples malloc in a command that heapspy launches. A process that was running gets native code only if that was asked for.
func (o *LeaksOptions) addNative() (*native.Tracker, target.Hooks) {
	options := native.Options{Interval: leaks.NativeInterval, EarnsWhileIdle: true, Live: true, Quiet: !o.Native}
	if o.Launched || o.Plan.HasAction() {
		options.Allowance = testAllowance
	}
	tracker := native.New(options)
	if !o.Native && len(o.Spec.Command) == 0 {
		return tracker, target.Hooks{}
	}
	o.AddNative(tracker)
	return tracker, tracker.Hooks()
}

// lacksNativeSamples reports findings that samples of malloc would take further.
func lacksNativeSamples(findings *leak.Findings) bool {
	return slices.Contains([]leak.Code{leak.MallocRises, leak.GrowsOutside}, findings.Grounds.Code)
}

// warnOfRefusals says why malloc was not sampled, once that turns out to matter.
func warnOfRefusals(r *Recording, tracker *native.Tracker, findings *leak.Findings) {
	if lacksNativeSamples(findings) {
		for _, failure := range tracker.Failures() {
			r.Warn(failure.Error())
		}
	}
}

// suggestNative puts first among the next steps the command that names a native function.
func (o *LeaksOptions) suggestNative(d *report.Document, findings *leak.Findings) {
	isNode := len(d.JSON.(*report.LeaksJSON).Native) > 0 //nolint:forcetypeassert // report.Leaks says so.
	wasTried := o.Native || o.Launched
	if isNode && !wasTried && lacksNativeSamples(findings) {
		same := WatchOptions{Spec: o.Spec, Plan: o.Plan, Wasm: o.Wasm}
		command := slices.Insert(same.leaksCommand(o.Mask), len([]string{"heapspy", "leaks"}), "--native")
		d.Next = slices.Insert(d.Next, 0, report.Step{Command: command, Purpose: "which function calls malloc; this loads an addon"})
	}
}
