package command

import (
	"context"
	"fmt"

	"github.com/heapspy/heapspy/internal/analysis/timeline"
	"github.com/heapspy/heapspy/internal/format/heapgraph"
	"github.com/heapspy/heapspy/internal/format/load"
	"github.com/heapspy/heapspy/internal/heap"
	"github.com/heapspy/heapspy/internal/symbol/stacks"
)

// A HeapFile is a whole heap that was read from a file.
type HeapFile struct {
	Path     string
	Graph    *heapgraph.Graph
	Warnings []string
}

// OpenHeap reads any file that holds a whole heap. Its errors name the file.
func OpenHeap(ctx context.Context, path string, o FileOptions) (*HeapFile, error) {
	file, err := o.open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return readHeap(ctx, file, o)
}

// HoldsOnlyHeap reports whether a file is a snapshot or a core, as against a profile, a timeline or a recording.
func HoldsOnlyHeap(path string) bool {
	file, err := load.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	return holdsOnlyHeap(file)
}

func holdsOnlyHeap(file *load.File) bool { return file.Kind.IsHeap() && file.Kind != load.Timeline }

// readHeap is the one place that turns a file into a graph.
func readHeap(ctx context.Context, file *load.File, o FileOptions) (*HeapFile, error) {
	opened := &HeapFile{Path: file.Path}
	var err error
	switch file.Kind {
	case load.Snapshot, load.Timeline:
		opened.Graph, err = heapgraph.Read(file, file.Size)
	case load.Core:
		opened.Graph, opened.Warnings, err = readCore(file, o.Exe)
	default:
		return nil, fmt.Errorf("%s is a %s, which holds no heap; take one with heapspy snapshot", file.Path, file.Kind)
	}
	if err != nil {
		return nil, file.Explain(err)
	}
	opened.Graph.Mask = o.Mask
	opened.Warnings = append(opened.Warnings, opened.Graph.RestoreNames(ctx, o.names(), nil)...)
	if !opened.hasTraces() && len(opened.Graph.Trace().Ticks) > 1 {
		opened.Warnings = append(opened.Warnings,
			`this timeline has no stacks, so it is read as a snapshot; in DevTools, tick "Allocation stack traces" before recording`)
	}
	return opened, nil
}

// hasTraces tells a timeline from a snapshot, which only the whole file does for sure. A copy has the stacks of a few objects only.
func (f *HeapFile) hasTraces() bool { return len(f.Graph.Trace().Calls) > 0 && f.Graph.HasStableIDs() }

// profile has the allocation stacks of a timeline, and the chains of dominators of any other heap.
func (f *HeapFile) profile(ctx context.Context, o FileOptions) *heap.Heap {
	if !f.hasTraces() {
		profile := f.Graph.Analyze().Flame().Profile()
		profile.Warnings = f.Warnings
		return profile
	}
	set := &stacks.Set{}
	warnings := timeline.Add(set, f.Graph, timeline.FileOrigin())
	profile := set.Profile(heap.Timeline, stacks.Resolver(ctx, o.names()))
	profile.Duration = timeline.Length(f.Graph)
	profile.Warnings = append(warnings, profile.Warnings...)
	return profile
}
