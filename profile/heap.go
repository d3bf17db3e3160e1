// Package profile holds Heap, heapspy's one central type, and gets one from V8: live with Record,
// or from a file with Read. Package convert writes it as pprof.
package profile

import "github.com/heapspy/heapspy/internal/heap"

type (
	// Heap is memory by stack.
	Heap = heap.Heap
	// Sample is the memory of one stack under one set of labels.
	Sample = heap.Sample
	// Function is one frame of a stack.
	Function = heap.Function
	// Labels say where and when a Sample was taken.
	Labels = heap.Labels
	// Values are a Sample's amounts.
	Values = heap.Values
	// Mode says what a Heap measures, and so which of its Values are filled in.
	Mode = heap.Mode
)

const (
	// Alloc is all that was allocated, collected or not.
	Alloc = heap.Alloc
	// Live is what was allocated while recording and is still alive.
	Live = heap.Live
	// Timeline is every allocation, unsampled.
	Timeline = heap.Timeline
	// Snapshot is a whole heap, and its stacks are chains of dominators.
	Snapshot = heap.Snapshot
)
