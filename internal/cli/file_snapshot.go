package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"

	"github.com/spf13/cobra"

	"github.com/heapspy/heapspy/internal/analysis/compare"
	"github.com/heapspy/heapspy/internal/capture/snapshot"
	"github.com/heapspy/heapspy/internal/capture/timeline"
	"github.com/heapspy/heapspy/internal/format/heapgraph"
	"github.com/heapspy/heapspy/internal/format/load"
	"github.com/heapspy/heapspy/internal/heap"
	"github.com/heapspy/heapspy/internal/report"
	"github.com/heapspy/heapspy/internal/symbol"
	"github.com/heapspy/heapspy/internal/symbol/stacks"
)

// A timeline is a snapshot with traces. Only the whole file tells for sure whether it has any.
func init() {
	kind := fileKind{profile: graphHeap, report: graphReport}
	fileKinds[load.Snapshot], fileKinds[load.Timeline] = kind, kind
}

// graphOptions are the questions that only a snapshot answers.
type graphOptions struct {
	why     string
	strings bool
}

func addGraphQuestions(cmd *cobra.Command, o *graphOptions) {
	cmd.Flags().StringVar(&o.why, "why", "", "in a snapshot, what holds the objects of this `CLASS`, or the one with this @id")
	cmd.Flags().BoolVar(&o.strings, "strings", false, "in a snapshot, list the duplicated strings")
	cmd.Args = cobra.MatchAll(cmd.Args, func(*cobra.Command, []string) error {
		if cmd.Flags().Changed("why") && o.why == "" {
			return errors.New("--why is empty; give a class such as Session, or an id such as @4242")
		}
		return nil
	})
}

func (o graphOptions) asked() bool { return o.why != "" || o.strings }

func isGraph(file *load.File) bool { return file.Kind == load.Snapshot || file.Kind == load.Timeline }

// checkFit refuses a flag that a kind of file has no answer to.
func (o *reportOptions) checkFit(file *load.File) error {
	switch {
	case o.graph.asked() && !isGraph(file):
		return usageError("--why and --strings need a heap snapshot, and %s is a %s; take one with heapspy snapshot", file.Path, file.Kind)
	case o.graph.asked() && o.burst.given():
		return usageError("--why and --strings look at the whole heap, so they do not go with --from or --to")
	case o.burst.given() && file.Kind == load.Recording:
		return errNoTimeline(file.Path)
	}
	return nil
}

func readGraph(file *load.File) (*heapgraph.Graph, error) { return heapgraph.Read(file, file.Size) }

func hasTraces(g *heapgraph.Graph) bool { return len(g.Trace().Calls) > 0 }

// tracelessWarnings tells why a file with the ticks of a timeline is read as a snapshot.
func tracelessWarnings(g *heapgraph.Graph) []string {
	if hasTraces(g) || len(g.Trace().Ticks) < 2 {
		return nil
	}
	return []string{`this timeline has no stacks, so it is read as a snapshot; in DevTools, tick "Allocation stack traces" before recording`}
}

func graphHeap(ctx context.Context, file *load.File, names symbol.Options) (*heap.Heap, error) {
	g, err := readGraph(file)
	if err != nil {
		return nil, err
	}
	if hasTraces(g) {
		return timelineHeap(ctx, g, names), nil
	}
	profile := snapshot.Heap(g.Analyze())
	profile.Warnings = tracelessWarnings(g)
	return profile, nil
}

func timelineHeap(ctx context.Context, g *heapgraph.Graph, names symbol.Options) *heap.Heap {
	set := &stacks.Set{}
	warnings := timeline.Add(set, g, timeline.FileOrigin())
	profile := set.Profile(heap.Timeline, stacks.Resolver(ctx, names))
	profile.Duration, profile.Warnings = timeline.Length(g), append(warnings, profile.Warnings...)
	return profile
}

func graphReport(ctx context.Context, file *load.File, o *reportOptions) (*report.Document, error) {
	g, err := readGraph(file)
	switch {
	case err != nil:
		return nil, err
	case hasTraces(g) && !o.graph.asked():
		return o.burst.document(timelineHeap(ctx, g, o.names), report.ProfileOptions{Path: file.Path, Top: o.top})
	case o.burst.given():
		return nil, errNoTimeline("this")
	}
	return report.Snapshot(g.Analyze(), report.SnapshotOptions{
		File: file.Path, Why: o.graph.why, Strings: o.graph.strings, Top: o.top, Warnings: tracelessWarnings(g),
	})
}

// diffSnapshots reads one file at a time, and keeps only what the comparison needs of each.
func diffSnapshots(inputs []*load.File, budget compare.Budget) (d *report.Document, overBudget bool, err error) {
	var inventories []*heapgraph.Inventory
	var last *heapgraph.Graph
	for _, file := range inputs {
		if !isGraph(file) {
			return nil, false, fmt.Errorf("cannot compare the %s %s with a heap snapshot; give files of one kind", file.Kind, file.Path)
		}
	}
	for _, file := range inputs {
		runtime.GC() // so that this graph takes the place of the last
		if last, err = readGraph(file); err != nil {
			return nil, false, file.Explain(err)
		}
		inventories = append(inventories, last.Inventory())
	}
	var result *compare.Classes
	if len(inputs) == 2 {
		result = compare.Snapshots(inventories[0], inventories[1], budget)
	} else if order := misordered(inputs, inventories); order != nil {
		return nil, false, fmt.Errorf("the snapshots were taken in another order; give them as %s", report.ShellLine(order))
	} else {
		result = compare.Survivors(inventories[0], inventories[1], inventories[2], last.Analyze(), budget)
	}
	return report.SnapshotDiff(result, inputs[len(inputs)-1].Path), result.OverBudget, nil
}

// misordered returns the files in the order of their taking, if their ids tell one and it is not the
// given one. A glob puts heap-2 before heap.
func misordered(inputs []*load.File, inventories []*heapgraph.Inventory) (paths []string) {
	byAge := func(a, b *heapgraph.Inventory) int { return cmp.Compare(a.LastID(), b.LastID()) }
	sorted := slices.SortedStableFunc(slices.Values(inventories), byAge)
	if slices.Equal(sorted, inventories) || !heapgraph.SharesIDs(sorted[0], sorted[1]) || !heapgraph.SharesIDs(sorted[1], sorted[2]) {
		return nil
	}
	for _, inventory := range sorted {
		paths = append(paths, inputs[slices.Index(inventories, inventory)].Path)
	}
	return paths
}

func summarizeSnapshot(options report.SnapshotOptions) (*report.Document, error) {
	file, err := load.Open(options.File)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	g, err := readGraph(file)
	if err != nil {
		return nil, file.Explain(err)
	}
	return report.Snapshot(g.Analyze(), options)
}
