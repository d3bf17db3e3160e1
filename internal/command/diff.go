package command

import (
	"context"
	"fmt"
	"slices"

	"github.com/heapspy/heapspy/internal/analysis/compare"
	"github.com/heapspy/heapspy/internal/analysis/leak"
	"github.com/heapspy/heapspy/internal/analysis/trend"
	"github.com/heapspy/heapspy/internal/format/load"
	"github.com/heapspy/heapspy/internal/heap"
	"github.com/heapspy/heapspy/internal/report"
)

// DiffOptions say how to compare files.
type DiffOptions struct {
	FileOptions
	Budget compare.Budget
}

// Diff compares two files of one kind, or three heaps.
func Diff(ctx context.Context, paths []string, o DiffOptions) (d *report.Document, overBudget bool, err error) {
	var files []*load.File
	for _, path := range paths {
		file, err := o.open(path)
		if err != nil {
			return nil, false, err
		}
		defer file.Close()
		files = append(files, file)
	}
	first := files[0]
	for _, other := range files[1:] {
		if (other.Kind == load.Recording) != (first.Kind == load.Recording) {
			return nil, false, fmt.Errorf("cannot compare the %s %s with the %s %s; give two files of one kind",
				first.Kind, first.Path, other.Kind, other.Path)
		}
	}
	// Two timelines are compared as profiles.
	switch {
	case slices.ContainsFunc(files, holdsOnlyHeap), len(files) > 2 && first.Kind.IsHeap():
		return diffHeaps(ctx, files, o)
	case len(files) > 2:
		return nil, false, Usagef("a third file goes only with heap snapshots; give OLD and NEW")
	case first.Kind == load.Recording:
		return diffRecordings(files, o)
	}
	return diffProfiles(ctx, files, o)
}

func diffProfiles(ctx context.Context, files []*load.File, o DiffOptions) (*report.Document, bool, error) {
	var profiles []*heap.Heap
	for _, file := range files {
		profile, err := readProfile(ctx, file, o.FileOptions)
		if err != nil {
			return nil, false, err
		}
		profiles = append(profiles, profile)
	}
	result, err := compare.Profiles(profiles[0], profiles[1], o.Budget)
	if err != nil {
		return nil, false, errCannotCompare(files, err)
	}
	return report.Diff(result), result.OverBudget(), nil
}

func diffRecordings(files []*load.File, o DiffOptions) (*report.Document, bool, error) {
	var histories []*trend.History
	var verdicts []*leak.Findings
	for _, file := range files {
		history, err := trend.Read(file)
		if err != nil {
			return nil, false, file.Explain(err)
		}
		histories = append(histories, history)
		if history.Header.Kind == leak.RecordingKind {
			findings, err := leak.Of(history)
			if err != nil {
				return nil, false, file.Explain(err)
			}
			verdicts = append(verdicts, findings)
		}
	}
	result, err := compare.Recordings(histories[0], histories[1], o.Budget)
	if err != nil {
		return nil, false, errCannotCompare(files, err)
	}
	d := report.Diff(result)
	if len(verdicts) == len(files) {
		report.AddVerdicts(d, verdicts[0], verdicts[1])
	}
	return d, result.OverBudget(), nil
}

func errCannotCompare(files []*load.File, cause error) error {
	return fmt.Errorf("cannot compare %s with %s: %w", files[0].Path, files[1].Path, cause)
}
