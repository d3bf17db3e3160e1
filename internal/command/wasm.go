package command

import (
	"cmp"

	"github.com/heapspy/heapspy/internal/capture/eventlog"
	"github.com/heapspy/heapspy/internal/capture/wasm"
	"github.com/heapspy/heapspy/internal/target"
)

// WasmOptions are --wasm and the flags that go with it.
type WasmOptions struct {
	On bool
	wasm.Options
}

// For completes the options for a target, and adjusts its spec to suit them.
func (w WasmOptions) For(spec *target.Spec) wasm.Options {
	w.Inspect = w.On
	w.Mask = spec.Mask
	w.NoPages = spec.Only != ""
	if w.On {
		// Rescue takes the Debugger, under which Wasm runs up to twice as slowly.
		spec.Rescue = false
	}
	return w.Options
}

// Tracker follows the size of each Wasm memory and, if On, looks inside its heap.
func (w WasmOptions) Tracker(spec *target.Spec, recorder *eventlog.Recorder) *wasm.Tracker {
	return wasm.New(w.For(spec), recorder)
}

// ForLeaks returns the options that sample what malloc keeps. A program that heapspy launches is sampled
// without --wasm too. One that is running already has compiled its modules, and is not changed unasked.
func (w WasmOptions) ForLeaks(interval int64, launched bool) WasmOptions {
	if w.On {
		w.Adapts = interval == 0
		return w.Sampling(interval, true)
	}
	if launched {
		w.Options = wasm.Options{Unasked: true, Interval: wasm.DefaultInterval, Adapts: true, Live: true}
	}
	return w
}

// Sampling returns the options that also sample malloc, if On. An interval of 0 is the default.
func (w WasmOptions) Sampling(interval int64, live bool) WasmOptions {
	if w.On {
		w.Interval = cmp.Or(interval, wasm.DefaultInterval)
		w.Live = live
	}
	return w
}
