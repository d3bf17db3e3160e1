package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/heapspy/heapspy/internal/command"
)

type diffOptions struct {
	command.DiffOptions
	html string
}

func diffCommand(a *app) *cobra.Command {
	o := &diffOptions{}
	cmd := &cobra.Command{
		Use:     "diff OLD NEW [LATER]",
		GroupID: fileGroup,
		Short:   "Did my change help, and should CI fail?",
		Long: `Compare two profiles by function, two recordings by target and metric, or two heap snapshots
by class. With a third snapshot, list what came between the first two and is still in the third.

With --fail-over, exit 3 if the total or any one row grows by more than the budget and by more
than five standard errors, so that sampling noise alone never fails a build.`,
		Example: `  heapspy diff before.pb.gz after.pb.gz
  heapspy diff main.jsonl branch.jsonl --fail-over 10%
  heapspy diff 1.heapsnapshot 2.heapsnapshot 3.heapsnapshot`,
		Args: files(2, 3),
		RunE: func(cmd *cobra.Command, args []string) error { return a.diff(cmd.Context(), args, o) },
	}
	cmd.Flags().Var(&o.Budget, "fail-over", "exit 3 on growth over this share or size: 10%, 5MiB")
	addHTML(cmd, &o.html)
	a.addFileOptions(cmd, &o.FileOptions)
	return cmd
}

func (a *app) diff(ctx context.Context, paths []string, o *diffOptions) error {
	page, err := choosePage(o.html, paths...)
	if err != nil {
		return err
	}
	d, overBudget, err := command.Diff(ctx, paths, o.DiffOptions)
	if err != nil {
		return err
	}
	if err := a.showWithPage(d, page); err != nil || !overBudget {
		return err
	}
	return errFinding
}
