package snapshot

import (
	"github.com/heapspy/heapspy/internal/format/heapgraph"
	"github.com/heapspy/heapspy/profile"
)

// Heap makes a profile whose stacks are the chains of dominators, and whose total is the heap's size.
func Heap(a *heapgraph.Analysis) *profile.Heap {
	flame, heap := a.Flame(), &profile.Heap{Mode: profile.Snapshot}
	functions, stacks := map[string]*profile.Function{}, map[int][]*profile.Function{}
	for _, entry := range flame.Entries {
		stack, known := stacks[entry.Frame]
		// Frame 0 is the root. It would only make every stack one longer.
		for at := entry.Frame; !known && (at > 0 || len(stack) == 0); at = flame.Frames[at].Parent {
			name := flame.Frames[at].Name
			if functions[name] == nil {
				functions[name] = &profile.Function{Name: name}
			}
			stack = append(stack, functions[name])
		}
		stacks[entry.Frame] = stack
		heap.Samples = append(heap.Samples, profile.Sample{
			Stack:  stack,
			Labels: profile.Labels{Heap: "js", Class: entry.Class},
			Values: profile.Values{LiveObjects: int64(entry.Count), LiveBytes: int64(entry.Bytes)},
		})
	}
	return heap
}
