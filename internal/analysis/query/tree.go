package query

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/heapspy/heapspy/internal/format/heapgraph"
	"github.com/heapspy/heapspy/internal/heap"
)

// foldedTree is the dominator tree with like objects merged. Frame 0 is the whole heap.
type foldedTree struct {
	heapgraph.Flame
	bytes    []uint64
	children [][]int // the largest first
}

func fold(flame heapgraph.Flame) *foldedTree {
	t := &foldedTree{Flame: flame, bytes: make([]uint64, len(flame.Frames)), children: make([][]int, len(flame.Frames))}
	for _, entry := range flame.Entries {
		t.bytes[entry.Frame] += entry.Bytes
	}
	for frame := len(flame.Frames) - 1; frame > 0; frame-- {
		if t.bytes[frame] > 0 {
			t.bytes[t.parent(frame)] += t.bytes[frame]
			t.children[t.parent(frame)] = append(t.children[t.parent(frame)], frame)
		}
	}
	for _, children := range t.children {
		slices.SortFunc(children, func(a, b int) int { return cmp.Or(cmp.Compare(t.bytes[b], t.bytes[a]), cmp.Compare(a, b)) })
	}
	return t
}

func (t *foldedTree) parent(frame int) int { return max(t.Frames[frame].Parent, 0) }

// A Branch is objects that are held in the same way, with all that they retain.
type Branch struct {
	// Key names the Branch in a later call of Tree.
	Key      int    `json:"key"`
	Name     string `json:"name"`
	Retained uint64 `json:"retained"`
	Count    int    `json:"count"`
	// ID is that of the object which retains most, if there is one.
	ID       uint32   `json:"id,omitempty"`
	Children []Branch `json:"children,omitempty"`
}

// A Tree is a part of the dominator tree, with as much detail as a picture can show.
type Tree struct {
	// Above leads from the whole heap down to the Branch.
	Above []Branch `json:"above"`
	Branch
}

// Tree returns the Branch with a key. That of the whole heap is 0.
func (h *Heap) Tree(key int) (*Tree, error) {
	const smallestPart, deepest = 1500, 12
	t := h.folded()
	if key < 0 || key >= len(t.Frames) {
		return nil, fmt.Errorf("this heap has no branch %d", key)
	}
	tree := &Tree{Above: []Branch{}, Branch: h.branch(key, t.bytes[key]/smallestPart, deepest)}
	for key != 0 {
		key = t.parent(key)
		tree.Above = append(tree.Above, h.branch(key, 0, 0))
	}
	slices.Reverse(tree.Above)
	return tree, nil
}

func (h *Heap) branch(key int, floor uint64, depth int) Branch {
	t := h.folded()
	frame := t.Frames[key]
	branch := Branch{Key: key, Name: frame.Name, Retained: t.bytes[key], Count: frame.Count}
	if frame.Largest != heapgraph.Root {
		branch.ID = h.g.ID(frame.Largest)
	}
	for _, child := range t.children[key] {
		if depth > 0 && t.bytes[child] >= floor {
			branch.Children = append(branch.Children, h.branch(child, floor, depth-1))
		}
	}
	return branch
}

// Profile is the same tree as stacks, for pprof.
func (h *Heap) Profile() *heap.Heap { return h.folded().Profile() }
