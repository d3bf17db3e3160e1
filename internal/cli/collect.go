package cli

import (
	"github.com/spf13/cobra"

	"github.com/heapspy/heapspy/internal/server"
	"github.com/heapspy/heapspy/internal/server/field"
)

func collectCommand(a *app) *cobra.Command {
	var address string
	var origins []string
	cmd := &cobra.Command{
		Use:     "collect",
		GroupID: liveGroup,
		Short:   "What do real users' tabs hold? Turn their beacons into Prometheus metrics",
		Long: `Collect memory sizes from browsers that no debugger reaches. It has no profiling routes.

  /field.js      the module that a page imports; its types are at /field.d.ts
  POST /beacon   takes that module's measurements
  /metrics       histograms of page size, Wasm size and growth, by method, release and device
  /healthz`,
		Example: `  heapspy collect --allow-origin https://app.example.com`,
		Args:    cobra.NoArgs,
		RunE:    func(*cobra.Command, []string) error { return a.collectBeacons(address, origins) },
	}
	addListen(cmd, &address, "127.0.0.1:6061")
	cmd.Flags().StringSliceVar(&origins, "allow-origin", nil, "take beacons from pages of this `ORIGIN`, or * for any (repeatable)")
	return cmd
}

func (a *app) collectBeacons(address string, origins []string) error {
	handler, err := field.New(origins)
	if err != nil {
		return usageError("--allow-origin: %w", err)
	}
	ctx, stop := interruptible()
	defer stop()
	listener, err := listen(address)
	if err != nil {
		return err
	}
	a.note("heapspy: serving http://%s with /field.js, /beacon, /metrics and /healthz", listener.Addr())
	if len(origins) == 0 {
		a.note("heapspy: pages of other origins are refused; let yours in with --allow-origin")
	}
	return server.Run(ctx, listener, handler)
}
