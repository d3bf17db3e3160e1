package cli

import (
	"cmp"
	"errors"

	"github.com/spf13/cobra"

	"github.com/heapspy/heapspy/internal/command"
	"github.com/heapspy/heapspy/internal/heap"
	"github.com/heapspy/heapspy/internal/server/sidecar"
	"github.com/heapspy/heapspy/internal/target"
)

type serveOptions struct {
	sidecar.Config
	mode    heap.Mode
	address string
	mapDirs []string
	wasm    command.WasmOptions
}

func serveCommand(a *app) *cobra.Command {
	o := &serveOptions{}
	cmd := &cobra.Command{
		Use:   "serve WHAT",
		Short: "Serve pprof profiles and Prometheus metrics, as a Go program does",
		Long: `Make a Node process look like a Go one to go tool pprof, Pyroscope, Parca and Prometheus.

  /debug/pprof/heap     with --mode live: allocated since attaching, and still alive
  /debug/pprof/allocs   with --mode alloc: all that was allocated since attaching
                        either takes ?seconds=N, from 2 up, for the change over that time
  /metrics              the series of watch
  /healthz              200 while a target is attached, and else 503` + whatHelp + `

An address is waited for, at the start and at each restart. Any other target is served until it ends.`,
		Example: `  heapspy serve 9229
  go tool pprof http://127.0.0.1:6060/debug/pprof/heap`,
		RunE: func(*cobra.Command, []string) error { return a.serve(o) },
	}
	cmd.Flags().SortFlags = false
	addChoice(cmd, &o.mode, "mode", "which profile to serve; V8 has one sampler", heap.Live, heap.Alloc)
	addListen(cmd, &o.address, "127.0.0.1:6060")
	cmd.Flags().Var(intervalFlag(&o.Sampling.Interval), "interval", "mean bytes between samples (default 512KiB)")
	addSourceMaps(cmd, &o.mapDirs)
	a.addWhat(cmd, &o.Spec)
	addPlan(cmd, &o.Plan)
	addWasm(cmd, &o.wasm, &o.Spec, wasmSeries)
	return cmd
}

func (a *app) serve(o *serveOptions) error {
	names, err := command.Names("", o.mapDirs)
	if err != nil {
		return err
	}
	o.Names = names
	o.Sampling.Live = o.mode == heap.Live
	o.Sampling.Interval = cmp.Or(o.Sampling.Interval, sidecar.DefaultInterval)
	o.Wasm = o.wasm.For(&o.Spec)
	o.Wasm.NoEvents = true
	o.Log = func(format string, args ...any) { a.note("heapspy: "+format, args...) }
	ctx, stop := interruptible()
	defer stop()
	listener, err := listen(o.address)
	if err != nil {
		return err
	}
	o.Log("serving http://%s with %s, /metrics and /healthz", listener.Addr(), o.ProfilePath())
	status, err := sidecar.Serve(ctx, listener, o.Config)
	if ended, ok := errors.AsType[*target.ExitError](err); ok {
		status = ended.Status
	}
	if status != 0 {
		return &exitError{status, err}
	}
	return err
}
