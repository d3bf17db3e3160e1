package trend

import (
	"cmp"
	"math"
	"slices"
)

const maxMarkNames = 500

// MarkEvent is one mark, with what followed it.
type MarkEvent struct {
	Second float64 `json:"second"`
	Target string  `json:"target"`
	Name   string  `json:"name"`
	// Change is how the heap after GC moved from the last reading before this mark to the last one
	// before the next. It is nil if no reading falls between the two marks.
	Change *float64 `json:"change,omitempty"`
}

// MarkTotal sums the marks of one name in one target.
type MarkTotal struct {
	Target string `json:"target"`
	Name   string `json:"name"`
	Count  int    `json:"count"`
	// Measured is how many of them have a change, and Change is the sum of those.
	Measured int     `json:"measured"`
	Change   float64 `json:"change"`
}

// markBook charges each move of the heap to the mark before it.
type markBook struct {
	head, tail []*MarkEvent
	omitted    int
	totals     []*MarkTotal
	targets    map[string]*markedHeap
}

type markedHeap struct {
	known bool
	bytes float64
	mark  *MarkEvent
	total *MarkTotal
}

func (b *markBook) heap(target string) *markedHeap {
	if b.targets == nil || len(b.targets) > 2*maxTargets {
		b.targets = map[string]*markedHeap{}
	}
	if b.targets[target] == nil {
		b.targets[target] = &markedHeap{}
	}
	return b.targets[target]
}

func (b *markBook) add(event Event, mark Mark) error {
	heap := b.heap(event.Target)
	heap.mark = &MarkEvent{Second: event.Second, Target: event.Target, Name: mark.Name}
	if len(b.head) < keptEvents {
		b.head = append(b.head, heap.mark)
	} else {
		b.tail = append(b.tail, heap.mark)
	}
	if len(b.tail) > keptEvents {
		b.tail = b.tail[1:]
		b.omitted++
	}
	heap.total = &MarkTotal{Target: event.Target, Name: mark.Name}
	if i := slices.IndexFunc(b.totals, func(t *MarkTotal) bool { return t.Name == mark.Name && t.Target == event.Target }); i >= 0 {
		heap.total = b.totals[i]
	} else if len(b.totals) < maxMarkNames {
		b.totals = append(b.totals, heap.total)
	}
	heap.total.Count++
	return nil
}

func (b *markBook) heapIs(target string, bytes float64) {
	heap := b.heap(target)
	if heap.known && heap.mark != nil {
		change := bytes - heap.bytes
		heap.total.Change += change
		if heap.mark.Change == nil {
			heap.total.Measured++
		} else {
			change += *heap.mark.Change
		}
		heap.mark.Change = &change
	}
	heap.known = true
	heap.bytes = bytes
}

// Marks gives the marks in order. Of a great many it gives the first and the last, and how many it
// left out between them.
func (h *History) Marks() (marks []MarkEvent, omitted int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, mark := range slices.Concat(h.marks.head, h.marks.tail) {
		marks = append(marks, *mark)
	}
	return marks, h.marks.omitted
}

// MarkTotals ranks the names of marks by how far the heap moved after them.
func (h *History) MarkTotals() []MarkTotal {
	h.mu.Lock()
	defer h.mu.Unlock()
	totals := make([]MarkTotal, len(h.marks.totals))
	for i, total := range h.marks.totals {
		totals[i] = *total
	}
	slices.SortStableFunc(totals, func(a, b MarkTotal) int { return cmp.Compare(math.Abs(b.Change), math.Abs(a.Change)) })
	return totals
}
