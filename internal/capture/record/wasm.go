package record

import (
	"context"
	"errors"

	"github.com/heapspy/heapspy/internal/capture/wasm"
)

// WasmSource is the Source that samples malloc in WebAssembly.
func WasmSource(run *Run, tracker *wasm.Tracker) Source { return wasmSource{tracker, run} }

type wasmSource struct {
	*wasm.Tracker
	run *Run
}

// Collect implements Source.
func (s wasmSource) Collect(context.Context) error {
	s.Finish()
	s.AddTo(&s.run.Set)
	if s.Bytes() == 0 {
		return errors.New("there are no samples of malloc in WebAssembly")
	}
	return nil
}
