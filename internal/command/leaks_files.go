package command

import (
	"context"
	"slices"

	"github.com/heapspy/heapspy/internal/analysis/leak"
	"github.com/heapspy/heapspy/internal/analysis/trend"
	"github.com/heapspy/heapspy/internal/report"
	"github.com/heapspy/heapspy/internal/symbol"
	"github.com/heapspy/heapspy/internal/symbol/stacks"
)

// LeaksInFiles judges two or more saved heaps, the oldest first. They need not come from one process. Only one is
// in memory at a time.
func LeaksInFiles(ctx context.Context, paths []string, o FileOptions) (*LeaksResult, error) {
	if len(paths) < 2 {
		return nil, Usagef("a verdict takes two or more snapshots, the oldest first; heapspy report reads a single one")
	}
	if len(slices.Compact(slices.Sorted(slices.Values(paths)))) < len(paths) {
		return nil, Usagef("a snapshot is given twice, and shows no growth beside itself; give ones that were taken some time apart")
	}
	var summaries []*leak.Summary
	var last *leak.Heap
	var warnings []string
	for k, path := range paths {
		last = nil
		file, err := OpenHeap(ctx, path, o)
		if err != nil {
			return nil, err
		}
		last = leak.Summarize(file.Graph, "")
		last.Checkpoint = leak.Checkpoint{At: float64(k), Heap: last.Bytes()}
		summaries = append(summaries, last.Summary)
		warnings = append(warnings, file.Warnings...)
	}
	comparison := leak.Compare(summaries[:len(paths)-1], last, leak.Files, false)
	set, scripts := &stacks.Set{}, map[uint32]*symbol.Script{}
	comparison.Describe(leak.Scripts{Stacks: set, ByID: func(id uint32) *symbol.Script {
		if scripts[id] == nil {
			scripts[id] = &symbol.Script{URL: last.Graph.ScriptNames()[id]}
		}
		return scripts[id]
	}})
	comparison.Blame(leak.NewNames(set.Names(stacks.Resolver(ctx, o.names())).Of), nil)

	history := trend.NewHistory(trend.Header{Kind: leak.RecordingKind})
	findings := leak.Judge(&leak.Evidence{
		Run: leak.Run{Clock: leak.Files, Files: paths}, History: history,
		Isolates: []*leak.Isolate{{Name: "main", Heaps: comparison.Heaps}},
	})
	slices.Sort(warnings)
	return &LeaksResult{findings, report.LeaksOf(findings, history, slices.Compact(warnings)...)}, nil
}
