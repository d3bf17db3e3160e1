package snapshot

import (
	"github.com/heapspy/heapspy/internal/format/heapgraph"
	"github.com/heapspy/heapspy/internal/heap"
)

// Heap makes a profile whose stacks are the chains of dominators, and whose total is the heap's size.
func Heap(a *heapgraph.Analysis) *heap.Heap {
	flame, profile := a.Flame(), &heap.Heap{Mode: heap.Snapshot}
	functions, stacks := map[string]*heap.Function{}, map[int][]*heap.Function{}
	for _, entry := range flame.Entries {
		stack, known := stacks[entry.Frame]
		// Frame 0 is the root. It would only make every stack one longer.
		for at := entry.Frame; !known && (at > 0 || len(stack) == 0); at = flame.Frames[at].Parent {
			name := flame.Frames[at].Name
			if functions[name] == nil {
				functions[name] = &heap.Function{Name: name}
			}
			stack = append(stack, functions[name])
		}
		stacks[entry.Frame] = stack
		profile.Samples = append(profile.Samples, heap.Sample{
			Stack:  stack,
			Labels: heap.Labels{Heap: "js", Class: entry.Class},
			Values: heap.Values{LiveObjects: int64(entry.Count), LiveBytes: int64(entry.Bytes)},
		})
	}
	return profile
}
