package cli

import (
	"cmp"
	"errors"

	"github.com/spf13/cobra"

	"github.com/heapspy/heapspy/internal/capture/eventlog"
	"github.com/heapspy/heapspy/internal/capture/record"
	"github.com/heapspy/heapspy/internal/capture/wasm"
	"github.com/heapspy/heapspy/internal/heap"
	"github.com/heapspy/heapspy/internal/target"
)

// wasmFlags are --wasm and the flags that go with it.
type wasmFlags struct {
	on bool
	wasm.Options
}

// wasmUse says what a command does with Wasm.
type wasmUse int

const (
	wasmSamples wasmUse = 1 << iota
	wasmSeries
)

// addWasm adds the flags that a command has a use for. Call it after addWhat.
func addWasm(cmd *cobra.Command, w *wasmFlags, spec *target.Spec, use wasmUse) {
	flags := cmd.Flags()
	if use&wasmSamples != 0 {
		flags.BoolVar(&w.on, "wasm", false, "also sample malloc inside WebAssembly; --interval is then Wasm's (1 records every call)")
		flags.StringArrayVar(&w.Malloc, "wasm-malloc", nil, "a custom allocator's function, as `NAME` or NAME:N where parameter N is the size (repeatable)")
		flags.StringArrayVar(&w.Free, "wasm-free", nil, "the function that frees its blocks, as `NAME` or NAME:N where parameter N is the block (repeatable)")
	} else {
		flags.BoolVar(&w.on, "wasm", false, "also look inside each WebAssembly heap: bytes in use and free, the stack, and a map")
	}
	if use&wasmSeries != 0 {
		flags.StringArrayVar(&w.Counters, "wasm-counter", nil, "follow the global or the function that a module exports under this `NAME` (repeatable)")
	}
	flags.BoolVar(&spec.Reload, "reload", false, "reload a tab that is open already, so that its WebAssembly is seen from the start")
	cmd.Args = cobra.MatchAll(cmd.Args, func(*cobra.Command, []string) error {
		if spec.Reload && (spec.PID != 0 || len(spec.Command) > 0) {
			return errors.New("--reload is for a tab that is open already; Node cannot be reloaded")
		}
		w.on = w.on || len(w.Malloc)+len(w.Free)+len(w.Counters) > 0
		return nil
	})
}

// options completes the flags' options, and the spec that they are used with.
func (w *wasmFlags) options(spec *target.Spec) wasm.Options {
	w.Inspect, w.NoPages = w.on, spec.Only != ""
	// Rescue takes the Debugger, under which Wasm runs up to twice as slowly.
	spec.Rescue = spec.Rescue && !w.on
	return w.Options
}

// wasmSources is what record samples under --wasm.
func (o *recordOptions) wasmSources(run *record.Run) []record.Source {
	tracker := o.wasm.sampler(&o.spec, nil, o.interval, o.mode == heap.Live)
	run.Interval = o.wasm.Interval
	return record.WithWasm(run, tracker)
}

// wasmTracker gives leaks the series of every Wasm memory and, under --wasm, the samples of malloc.
func (o *leaksOptions) wasmTracker(recorder *eventlog.Recorder) *wasm.Tracker {
	o.wasm.Adapts = o.Interval == 0
	o.Wasm = o.wasm.sampler(&o.spec, recorder, o.Interval, true)
	o.Sources = append(o.Sources, o.Wasm.Read)
	if o.wasm.on {
		o.Interval = 0
	}
	return o.Wasm
}

// sampler makes the Tracker of a command that samples malloc under --wasm.
func (w *wasmFlags) sampler(spec *target.Spec, recorder *eventlog.Recorder, interval int64, live bool) *wasm.Tracker {
	if w.on {
		w.Interval, w.Live = cmp.Or(interval, wasm.DefaultInterval), live
	}
	return wasm.New(w.options(spec), recorder)
}
