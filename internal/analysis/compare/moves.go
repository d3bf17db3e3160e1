package compare

import (
	"fmt"
	"math"
	"slices"

	"github.com/heapspy/heapspy/internal/heap"
)

const (
	// Moved is the Ungated of a function whose bytes only went to or came from a caller or a callee.
	Moved = "moved"
	// inlineDepth is how many frames apart two functions may be for V8 to make them one.
	inlineDepth = 4
)

// exemptMoves lifts the budget from functions that only traded bytes. V8 charges an inlined function's
// objects to its caller, and what it inlines, and when, differs between two runs of the same code.
func (r *Result) exemptMoves(before, after *heap.Heap) {
	for _, group := range r.callGroups(before, after) {
		var net, variance float64
		for _, c := range group {
			net += c.Growth()
			variance += c.StandardError * c.StandardError
		}
		// Changes are ranked, so the first gained the most and the last lost the most.
		gainer, loser := group[0], group[len(group)-1]
		if gainer.Growth() < 0 || loser.Growth() > 0 || math.Abs(net) > Sigmas*math.Sqrt(variance) {
			continue
		}
		for _, c := range group {
			c.Ungated = Moved
			c.OverBudget = false
		}
		r.Warnings = append(r.Warnings, fmt.Sprintf("%s gained what %s lost, as when V8 inlines differently, so only the total's budget "+
			"applies to them; record both with --no-inline to keep their bytes apart", gainer.Name, loser.Name))
	}
}

// callGroups puts together the functions that changed by more than noise and call one another.
func (r *Result) callGroups(heaps ...*heap.Heap) [][]*Change {
	index, parent := map[string]int{}, make([]int, len(r.Changes))
	for i, c := range r.Changes {
		parent[i] = i
		if c.Significant {
			index[c.Name] = i
		}
	}
	root := func(i int) int {
		for ; parent[i] != i; i = parent[i] {
			parent[i] = parent[parent[i]]
		}
		return i
	}
	for _, profile := range heaps {
		for _, sample := range profile.Samples {
			// A Wasm module is compiled once and for all.
			if sample.Heap == "wasm" {
				continue
			}
			callee, calleeDepth := -1, 0
			for depth, function := range sample.Stack {
				if i, changed := index[function.Name]; changed {
					if callee >= 0 && depth-calleeDepth <= inlineDepth {
						parent[root(i)] = root(callee)
					}
					callee, calleeDepth = i, depth
				}
			}
		}
	}
	groups := make([][]*Change, len(r.Changes))
	for i := range r.Changes {
		groups[root(i)] = append(groups[root(i)], &r.Changes[i])
	}
	return slices.DeleteFunc(groups, func(group []*Change) bool { return len(group) < 2 })
}
