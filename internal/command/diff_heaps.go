package command

import (
	"cmp"
	"context"
	"fmt"
	"runtime"
	"slices"

	"github.com/heapspy/heapspy/internal/analysis/compare"
	"github.com/heapspy/heapspy/internal/format/heapgraph"
	"github.com/heapspy/heapspy/internal/format/load"
	"github.com/heapspy/heapspy/internal/report"
)

// diffHeaps reads one file at a time, and keeps only what the comparison needs of each.
func diffHeaps(ctx context.Context, files []*load.File, o DiffOptions) (d *report.Document, overBudget bool, err error) {
	for _, file := range files {
		if !file.Kind.IsHeap() {
			return nil, false, fmt.Errorf("cannot compare the %s %s with a heap snapshot; give files of one kind", file.Kind, file.Path)
		}
	}
	var inventories []*heapgraph.Inventory
	var firstChains *heapgraph.ChainTree
	var last *HeapFile
	for i, file := range files {
		runtime.GC() // so that this graph takes the place of the last
		last, err = readHeap(ctx, file, o.FileOptions)
		if err != nil {
			return nil, false, err
		}
		inventories = append(inventories, last.Graph.Inventory())
		if i == 0 && len(files) == 2 {
			firstChains = last.Graph.IndexChains().ChainTree
		}
	}
	var result *compare.Classes
	if len(files) == 2 {
		result = compare.Snapshots(inventories[0], inventories[1], o.Budget)
		result.AddHolders(firstChains, last.Graph)
	} else if order := misordered(files, inventories); order != nil {
		return nil, false, fmt.Errorf("the snapshots were taken in another order; give them as %s", report.ShellLine(order))
	} else {
		result = compare.Survivors(inventories[0], inventories[1], inventories[2], last.Graph.Analyze(), o.Budget)
	}
	result.Warnings = append(result.Warnings, last.Warnings...)
	return report.SnapshotDiff(result, last.Path), result.OverBudget, nil
}

// misordered returns the files in the order of their taking, if their ids tell one and it is not the
// given one. A glob puts heap-2 before heap.
func misordered(files []*load.File, inventories []*heapgraph.Inventory) (paths []string) {
	byAge := func(a, b *heapgraph.Inventory) int { return cmp.Compare(a.LastID(), b.LastID()) }
	sorted := slices.SortedStableFunc(slices.Values(inventories), byAge)
	if slices.Equal(sorted, inventories) || !heapgraph.SharesIDs(sorted[0], sorted[1]) || !heapgraph.SharesIDs(sorted[1], sorted[2]) {
		return nil
	}
	for _, inventory := range sorted {
		paths = append(paths, files[slices.Index(inventories, inventory)].Path)
	}
	return paths
}
