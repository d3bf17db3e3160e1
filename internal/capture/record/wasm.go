package record

import (
	"context"
	"errors"

	"github.com/heapspy/heapspy/internal/capture/sampler"
	"github.com/heapspy/heapspy/internal/capture/wasm"
)

// WithWasm gives the sources of a run that samples malloc too. The run's interval is then Wasm's,
// and V8's sampler keeps its own.
func WithWasm(run *Run, tracker *wasm.Tracker) []Source {
	javaScript := NewSampling(run, true)
	javaScript.interval = sampler.DefaultInterval
	return []Source{wasmSource{tracker, run}, javaScript}
}

type wasmSource struct {
	*wasm.Tracker
	run *Run
}

// Collect implements Source.
func (s wasmSource) Collect(context.Context) error {
	s.Finish()
	if s.AddTo(&s.run.Set); s.Bytes() == 0 {
		return errors.New("there are no samples of malloc in WebAssembly")
	}
	return nil
}
