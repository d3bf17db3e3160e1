// Package heap holds the core types: memory by stack, with its labels and amounts. It imports nothing
// of heapspy's, so every layer can use it. The public package profile gives the same types to other programs.
package heap

import (
	"errors"
	"fmt"
	"slices"
	"time"
)

// Mode says what a Heap measures, and so which of its Values are filled in.
type Mode string

const (
	// Alloc is all that was allocated, collected or not. It has Samples and AllocBytes.
	Alloc Mode = "alloc"
	// Live is what was allocated while recording and is still alive. It has Samples and LiveBytes.
	Live Mode = "live"
	// Timeline is every allocation, unsampled. It has all values but Samples.
	Timeline Mode = "timeline"
	// Snapshot is a whole heap, and its stacks are chains of dominators. It has LiveObjects and LiveBytes.
	Snapshot Mode = "snapshot"
)

// Heap is memory by stack.
type Heap struct {
	Mode Mode
	// Interval is the mean number of bytes between samples at the start, and 0 if that is unknown
	// or nothing was sampled.
	Interval int64
	// Start and Duration are zero where the source does not say.
	Start    time.Time
	Duration time.Duration
	Samples  []Sample
	// OutOfMemory names the targets that ran out of heap while they were recorded.
	OutOfMemory []Labels
	// Warnings say what is missing, or less exact than it looks.
	Warnings []string
	// Sources holds, by Function.File, the text of files that are not on disk.
	Sources map[string][]byte
}

// Sample is the memory of one stack under one set of labels.
type Sample struct {
	// Stack has the innermost function first. Samples share stacks and functions.
	Stack []*Function
	Labels
	Values
}

// Function is one frame of a stack.
type Function struct {
	// Name is unique in its Heap, and reads like Go's: pricing.Cart.total.
	Name string
	// File is a path with forward slashes, and empty for a builtin.
	File string
	// Line is the function's first, counted from 1, or 0 if it is unknown.
	Line int
	// Package is the library that the function is in, as axios@1.15.1, or as axios if the version is
	// unknown. It is empty for the program's own code and for the runtime's.
	Package string
}

// Labels say where and when a Sample was taken. What the source does not know is zero.
type Labels struct {
	// Target is "main", a worker, a tab or a frame.
	Target string
	PID    int
	// Heap is "js" or "wasm".
	Heap  string
	Mark  string
	Class string
	// Second counts from the start of the recording, and is known if Timed is set.
	Second int
	Timed  bool
	// Interval is set where it differs from the Heap's.
	Interval int64
}

// Values are a Sample's amounts. Sampled bytes are already scaled up to estimate the whole.
type Values struct {
	Samples      int64
	AllocObjects int64
	AllocBytes   int64
	LiveObjects  int64
	LiveBytes    int64
}

// Bytes is the amount that the mode is about: AllocBytes in mode Alloc, else LiveBytes.
func (m Mode) Bytes(v Values) int64 {
	if m == Alloc {
		return v.AllocBytes
	}
	return v.LiveBytes
}

// Validate reports the first thing that makes the Heap unfit to write or show.
func (h *Heap) Validate() error {
	if !slices.Contains([]Mode{Alloc, Live, Timeline, Snapshot}, h.Mode) {
		return fmt.Errorf("unknown mode %q", h.Mode)
	}
	for _, sample := range h.Samples {
		if min(sample.Samples, sample.AllocObjects, sample.AllocBytes, sample.LiveObjects, sample.LiveBytes) < 0 {
			return errors.New("a sample has a negative amount")
		}
		if slices.Contains(sample.Stack, nil) {
			return errors.New("a stack has a nil function")
		}
	}
	return nil
}
