package cli

import (
	"context"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/heapspy/heapspy/cdpclient"
	"github.com/heapspy/heapspy/internal/report"
	"github.com/heapspy/heapspy/internal/target"
	"github.com/heapspy/heapspy/internal/target/nodeproc"
)

func targetsCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:     "targets [ADDRESS]",
		GroupID: liveGroup,
		Short:   "What can I attach to?",
		Long: `List what the inspector at an address offers. With no address, list what answers on
loopback at 9229 and 9222, and your Node processes.`,
		Example: `  heapspy targets
  heapspy targets 9222`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return a.show(report.Targets(localTargets(cmd.Context())))
			}
			found, err := inspectorTargets(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			return a.show(report.Targets(found))
		},
	}
}

func inspectorTargets(ctx context.Context, address string) (found []report.Attachable, err error) {
	offered, err := cdpclient.Targets(ctx, address)
	for _, t := range offered {
		what := []string{address}
		if len(offered) > 1 {
			what = append(what, "--tab", t.ID)
		}
		found = append(found, report.Attachable{ID: t.ID, Type: t.Type, Title: t.Title, URL: t.URL, What: what})
	}
	return found, err
}

func localTargets(ctx context.Context) (found []report.Attachable) {
	for _, address := range target.DefaultAddresses {
		offered, _ := inspectorTargets(ctx, address)
		found = append(found, offered...)
	}
	for _, p := range nodeproc.List() {
		pid := strconv.Itoa(p.PID)
		found = append(found, report.Attachable{ID: pid, Type: "process", Title: p.Command, PID: p.PID, RSS: p.RSS, What: []string{"--pid", pid}})
	}
	return found
}
