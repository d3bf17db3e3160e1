package sidecar

import (
	"encoding/binary"
	"slices"

	"github.com/heapspy/heapspy/internal/heap"
	"github.com/heapspy/heapspy/internal/symbol/stacks"
)

// maxStacks bounds a profile that adds up for months. Real services have a few thousand.
const maxStacks = 100_000

var cutFrame = new(stacks.Cut.Named)

// totals adds up samples by the names in their stacks, so that it keeps no script of an isolate
// that has ended. A sum never moves to another stack, since scrapers subtract one profile from the next.
type totals struct {
	limit     int
	samples   []heap.Sample
	index     map[stackKey]int
	functions []*heap.Function
	ids       map[heap.Function]int
	// cut is set once a stack was shortened for lack of room.
	cut bool
}

type stackKey struct {
	labels heap.Labels
	ids    string
}

func newTotals(limit int) *totals {
	return &totals{limit: limit, index: map[stackKey]int{}, ids: map[heap.Function]int{}}
}

// add keeps of a new stack only its site once the table is full, and nothing at twice that.
func (t *totals) add(stack []*heap.Function, labels heap.Labels, values heap.Values) {
	i, ok := t.find(stack, labels, t.limit)
	if !ok {
		site := max(0, slices.IndexFunc(stack, func(f *heap.Function) bool { return f.File != "" }))
		t.cut = true
		labels.PID = 0
		i, ok = t.find([]*heap.Function{stack[site], cutFrame}, labels, 2*t.limit)
	}
	if !ok {
		i, _ = t.find([]*heap.Function{cutFrame}, heap.Labels{Heap: labels.Heap}, len(t.samples)+1)
	}
	sum := &t.samples[i].Values
	sum.Samples += values.Samples
	sum.AllocBytes += values.AllocBytes
}

// find returns a stack's place, and makes one if there are fewer than limit.
func (t *totals) find(stack []*heap.Function, labels heap.Labels, limit int) (int, bool) {
	room := len(t.samples) < limit
	var ids []byte
	for _, function := range stack {
		id, known := t.ids[*function]
		if !known && !room {
			return 0, false
		}
		if !known {
			id = len(t.functions)
			t.ids[*function] = id
			t.functions = append(t.functions, function)
		}
		ids = binary.AppendUvarint(ids, uint64(id))
	}
	key := stackKey{labels, string(ids)}
	if i, known := t.index[key]; known || !room {
		return i, known
	}
	own := make([]*heap.Function, len(stack))
	for i, function := range stack {
		own[i] = t.functions[t.ids[*function]]
	}
	t.index[key] = len(t.samples)
	t.samples = append(t.samples, heap.Sample{Stack: own, Labels: labels})
	return len(t.samples) - 1, true
}
