package compare

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/heapspy/heapspy/internal/analysis/ranking"
	"github.com/heapspy/heapspy/internal/heap"
)

const (
	// codeNoise is the standard error of an unsampled function, which is charged for V8's code and
	// type feedback too.
	codeNoise = 4 << 10
	// v8Interval stands in where a file tells neither its interval nor its samples. It is that of --heap-prof.
	v8Interval = 512 << 10
)

// side is one profile, by function.
type side struct {
	ranking.Ranking
	byName map[string]ranking.Amount
	// sampleSize is the number of bytes that a sample stands for, on average.
	sampleSize float64
}

func sumUp(profile *heap.Heap) side {
	s := side{Ranking: ranking.Of(profile), byName: map[string]ranking.Amount{}}
	for _, function := range s.Functions {
		s.byName[function.Name] = function.Amount
	}
	s.sampleSize = sampleSizeOf(s.Total, cmp.Or(float64(profile.Interval), v8Interval))
	if profile.Mode == heap.Timeline || profile.Mode == heap.Snapshot {
		s.sampleSize = 0
	}
	return s
}

func sampleSizeOf(amount ranking.Amount, fallback float64) float64 {
	if sampleSize := amount.Variance / float64(amount.Bytes); !math.IsNaN(sampleSize) {
		return sampleSize
	}
	return fallback
}

func (s side) hasWasm() bool {
	return slices.ContainsFunc(s.Targets, func(t *ranking.Target) bool { return t.Heap == "wasm" })
}

// Profiles compares two profiles by function. It refuses profiles of different modes.
func Profiles(before, after *heap.Heap, budget Budget) (*Result, error) {
	if before.Mode != after.Mode {
		return nil, fmt.Errorf("the old profile has mode %s and the new one mode %s, which measure different things; "+
			"record both with the same --mode", before.Mode, after.Mode)
	}
	a, b := sumUp(before), sumUp(after)
	change := func(name string, x, y ranking.Amount) Change {
		c := Change{Name: name, Old: float64(x.Bytes), New: float64(y.Bytes)}
		c.StandardError = errorOfDifference(c.Old, sampleSizeOf(x, a.sampleSize), c.New, sampleSizeOf(y, b.sampleSize))
		if before.Mode == heap.Timeline || before.Mode == heap.Snapshot {
			c.StandardError = codeNoise
		}
		return c
	}
	result := &Result{Budget: budget, Total: change("memory in use", a.Total, b.Total)}
	if before.Mode == heap.Alloc {
		result.Total.Name = "allocation"
	}
	listed := map[string]bool{}
	for _, function := range slices.Concat(b.Functions, a.Functions) {
		if name := function.Name; function.Bytes > 0 && !listed[name] {
			c := change(name, a.byName[name], b.byName[name])
			c.File, c.Line = function.File, function.Line
			result.Changes = append(result.Changes, c)
			listed[name] = true
		}
	}
	result.judge()
	if before.Mode != heap.Snapshot {
		result.exemptMoves(before, after)
	}

	result.inherit(before.Warnings, after.Warnings)
	if a.hasWasm() != b.hasWasm() {
		result.Warnings = append(result.Warnings, "only one profile has WebAssembly's allocations; record both with --wasm, or neither")
	}
	if x, y := before.Duration.Seconds(), after.Duration.Seconds(); before.Mode == heap.Alloc && unequal(x, y) {
		result.Warnings = append(result.Warnings, fmt.Sprintf("the profiles cover %.0f s and %.0f s, "+
			"and compare only if both did the same work; --eval or --exec with --cycles sees to that", x, y))
	}
	return result, nil
}

// errorOfDifference supposes that nothing changed, and estimates the one true size from both sides.
// Each side's own error would be zero for a function that a coarse interval happened to miss.
func errorOfDifference(x, xSampleSize, y, ySampleSize float64) float64 {
	return math.Sqrt(x*ySampleSize + y*xSampleSize)
}
