package cli

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/heapspy/heapspy/internal/command"
	"github.com/heapspy/heapspy/internal/target"
)

// wasmUse says what a command does with Wasm.
type wasmUse int

const (
	wasmSamples wasmUse = 1 << iota
	wasmSeries
)

// addWasm adds the flags that a command has a use for. Call it after addWhat.
func addWasm(cmd *cobra.Command, w *command.WasmOptions, spec *target.Spec, use wasmUse) {
	flags := cmd.Flags()
	if use&wasmSamples != 0 {
		flags.BoolVar(&w.On, "wasm", false,
			"also sample malloc inside WebAssembly; --interval is then Wasm's (1 records every call)")
		flags.StringArrayVar(&w.Malloc, "wasm-malloc", nil,
			"a custom allocator's function, as `NAME` or NAME:N where parameter N is the size (repeatable)")
		flags.StringArrayVar(&w.Free, "wasm-free", nil,
			"the function that frees its blocks, as `NAME` or NAME:N where parameter N is the block (repeatable)")
	} else {
		flags.BoolVar(&w.On, "wasm", false,
			"also look inside each WebAssembly heap: bytes in use and free, the stack, and a map")
	}
	if use&wasmSeries != 0 {
		flags.StringArrayVar(&w.Counters, "wasm-counter", nil,
			"follow the global or the function that a module exports under this `NAME` (repeatable)")
	}
	flags.BoolVar(&spec.Reload, "reload", false, "reload a tab that is open already, so that its WebAssembly is seen from the start")
	cmd.Args = cobra.MatchAll(cmd.Args, func(*cobra.Command, []string) error {
		if spec.Reload && (spec.PID != 0 || len(spec.Command) > 0) {
			return errors.New("--reload is for a tab that is open already; Node cannot be reloaded")
		}
		w.On = w.On || len(w.Malloc)+len(w.Free)+len(w.Counters) > 0
		return nil
	})
}
