package insertions

import (
	"cmp"
	"context"
	"slices"

	"github.com/heapspy/heapspy/internal/analysis/leak"
	"github.com/heapspy/heapspy/internal/capture/sampler"
	"github.com/heapspy/heapspy/internal/format/heapprofile"
	"github.com/heapspy/heapspy/internal/symbol"
	"github.com/heapspy/heapspy/internal/symbol/stacks"
)

// A framework adds entries from its own scheduler, for a component that has returned long since. No stack leads
// there, but V8's sampler numbers its samples, and so tells which of the program's functions ran just before.

const (
	// markerName is the function of watch.js that allocates a marker for each insertion.
	markerName = "heapspyMark"
	// markerIntervals is a marker's size. The chance that the sampler misses one is e to the minus this.
	markerIntervals = 20
	// mostRecent functions are a component, its hooks, and the handler that caused the render.
	mostRecent = 8
	// longestLookBack, in samples, is more than a large tree's commit allocates.
	longestLookBack = 20_000
)

// recentFunctions gives for each insertion the program's functions that ran before it, the latest first.
func (w *Watch) recentFunctions(ctx context.Context, profile *sampler.Profile, names symbol.Options) map[insertion][]leak.Function {
	var set stacks.Set
	stackOf, isMarker := map[int]stacks.Stack{}, map[int]bool{}
	w.isolate.Scripts.Load(ctx, profile.Scripts())
	profile.Stacks(&set, w.isolate.Scripts, func(node *sampler.Node, stack stacks.Stack) {
		stackOf[node.ID] = stack
		isMarker[node.ID] = node.CallFrame.FunctionName == markerName
	})
	named := set.Names(stacks.Resolver(ctx, names))
	ownOf := map[int]*symbol.Function{}
	for id, stack := range stackOf {
		frames := named.Of(stack)
		if i := slices.IndexFunc(frames, func(f *symbol.Function) bool { return symbol.OriginOf(*f) == symbol.Own }); i >= 0 {
			ownOf[id] = frames[i]
		}
	}

	samples := profile.Samples
	slices.SortFunc(samples, func(a, b heapprofile.Sample) int { return cmp.Compare(a.Ordinal, b.Ordinal) })
	var markers []int
	for i, s := range samples {
		if isMarker[s.NodeID] && s.Size >= float64(w.interval*markerIntervals/2) {
			markers = append(markers, i)
		}
	}
	if len(markers) != len(w.order) {
		return nil
	}
	recent := map[insertion][]leak.Function{}
	for n, marker := range markers {
		var functions []leak.Function
		for _, s := range slices.Backward(samples[max(marker-longestLookBack, 0):marker]) {
			own := ownOf[s.NodeID]
			if own != nil && len(functions) < mostRecent && !slices.Contains(functions, leak.Function(*own)) {
				functions = append(functions, leak.Function(*own))
			}
		}
		recent[w.order[n]] = functions
	}
	return recent
}
