package cli

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/heapspy/heapspy/internal/analysis/compare"
	"github.com/heapspy/heapspy/internal/analysis/leak"
	"github.com/heapspy/heapspy/internal/analysis/trend"
	"github.com/heapspy/heapspy/internal/format/load"
	"github.com/heapspy/heapspy/internal/heap"
	"github.com/heapspy/heapspy/internal/report"
	"github.com/heapspy/heapspy/internal/symbol"
)

type diffOptions struct {
	budget  compare.Budget
	html    string
	mapDirs []string
	names   symbol.Options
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
	cmd.Flags().Var(&o.budget, "fail-over", "exit 3 on growth over this share or size: 10%, 5MiB")
	addHTML(cmd, &o.html)
	addSourceMaps(cmd, &o.mapDirs)
	return cmd
}

func (a *app) diff(ctx context.Context, paths []string, o *diffOptions) error {
	page, err := choosePage(o.html, paths...)
	if err != nil {
		return err
	}
	if o.names, err = namesFor("", o.mapDirs); err != nil {
		return err
	}
	inputs := make([]*load.File, len(paths))
	for i, path := range paths {
		if inputs[i], err = load.Open(path); err != nil {
			return err
		}
		defer inputs[i].Close()
	}
	d, overBudget, err := diffFiles(ctx, inputs, o)
	if err != nil {
		return err
	}
	if err := a.showWithPage(d, page); err != nil || !overBudget {
		return err
	}
	return errFinding
}

func diffFiles(ctx context.Context, inputs []*load.File, o *diffOptions) (d *report.Document, overBudget bool, err error) {
	first := inputs[0]
	for _, other := range inputs[1:] {
		if (other.Kind == load.Recording) != (first.Kind == load.Recording) {
			return nil, false, fmt.Errorf("cannot compare the %s %s with the %s %s; give two files of one kind", first.Kind, first.Path, other.Kind, other.Path)
		}
	}
	var result *compare.Result
	var findings []*leak.Findings
	switch {
	case slices.ContainsFunc(inputs, func(file *load.File) bool { return file.Kind == load.Snapshot }), len(inputs) > 2 && isGraph(first):
		return diffSnapshots(inputs, o.budget)
	case len(inputs) > 2:
		return nil, false, usageError("a third file goes only with heap snapshots; give OLD and NEW")
	case first.Kind == load.Recording:
		result, err = diffPair(inputs, o.budget, compare.Recordings, func(file *load.File) (*trend.History, error) {
			history, err := trend.Read(file)
			if err == nil && history.Header.Kind == leak.RecordingKind {
				var found *leak.Findings
				found, err = leak.Of(history)
				findings = append(findings, found)
			}
			return history, file.Explain(err)
		})
	default:
		result, err = diffPair(inputs, o.budget, compare.Profiles, func(file *load.File) (*heap.Heap, error) { return heapIn(ctx, file, o.names) })
	}
	if err != nil {
		return nil, false, err
	}
	if d = report.Diff(result); findings != nil {
		report.AddVerdicts(d, findings[0], findings[1])
	}
	return d, result.OverBudget(), nil
}

func diffPair[T any](inputs []*load.File, budget compare.Budget, diff func(T, T, compare.Budget) (*compare.Result, error), read func(*load.File) (T, error)) (*compare.Result, error) {
	before, err := read(inputs[0])
	if err != nil {
		return nil, err
	}
	after, err := read(inputs[1])
	if err != nil {
		return nil, err
	}
	result, err := diff(before, after, budget)
	if err != nil {
		return nil, fmt.Errorf("cannot compare %s with %s: %w", inputs[0].Path, inputs[1].Path, err)
	}
	return result, nil
}
