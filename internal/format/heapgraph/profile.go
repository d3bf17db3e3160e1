package heapgraph

import "github.com/heapspy/heapspy/internal/heap"

// Profile makes a profile whose stacks are the chains of dominators, and whose total is the heap's size.
func (f Flame) Profile() *heap.Heap {
	profile := &heap.Heap{Mode: heap.Snapshot}
	functions := map[string]*heap.Function{}
	stacks := map[int][]*heap.Function{}
	for _, entry := range f.Entries {
		if stacks[entry.Frame] == nil {
			stacks[entry.Frame] = f.stack(entry.Frame, functions)
		}
		profile.Samples = append(profile.Samples, heap.Sample{
			Stack:  stacks[entry.Frame],
			Labels: heap.Labels{Heap: "js", Class: entry.Class},
			Values: heap.Values{LiveObjects: int64(entry.Count), LiveBytes: int64(entry.Bytes)},
		})
	}
	return profile
}

// stack leaves out frame 0, the root, unless it stands alone: it would only make every stack one longer.
func (f Flame) stack(frame int, functions map[string]*heap.Function) (stack []*heap.Function) {
	for ; frame > 0 || len(stack) == 0; frame = f.Frames[frame].Parent {
		name := f.Frames[frame].Name
		if functions[name] == nil {
			functions[name] = &heap.Function{Name: name}
		}
		stack = append(stack, functions[name])
	}
	return stack
}
