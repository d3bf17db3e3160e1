package cli

import (
	"context"
	"fmt"
	"strconv"
	"strings"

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
			list := a.localTargets
			if len(args) == 1 {
				list = func(ctx context.Context) ([]report.Attachable, error) { return a.inspectorTargets(ctx, args[0]) }
			}
			found, err := list(cmd.Context())
			if err != nil {
				return err
			}
			return a.show(report.Targets(found))
		},
	}
}

func (a *app) inspectorTargets(ctx context.Context, address string) (found []report.Attachable, err error) {
	offered, err := cdpclient.Targets(ctx, address)
	for _, t := range offered {
		what := []string{address}
		if len(offered) > 1 {
			what = append(what, "--tab", t.ID)
		}
		found = append(found, report.Attachable{ID: t.ID, Type: t.Type, Title: a.mask.Text(t.Title), URL: a.mask.URL(t.URL), What: what})
	}
	return found, err
}

func (a *app) localTargets(ctx context.Context) (found []report.Attachable, err error) {
	for _, address := range target.DefaultAddresses {
		// As a rule, nothing answers there.
		offered, _ := a.inspectorTargets(ctx, address)
		found = append(found, offered...)
	}
	processes, err := nodeproc.List()
	if err != nil {
		return nil, fmt.Errorf("cannot list the processes: %w; give an inspector's address", err)
	}
	for _, p := range processes {
		pid := strconv.Itoa(p.PID)
		title := strings.TrimSpace(strings.Join(a.mask.Args(p.Args), " "))
		what := []string{"--pid", pid}
		found = append(found, report.Attachable{ID: pid, Type: "process", Title: title, PID: p.PID, RSS: p.RSS, What: what})
	}
	return found, nil
}
