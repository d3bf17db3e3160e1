package compare

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/heapspy/heapspy/profile"
)

// codeNoise is the standard error of an unsampled function, which is charged for V8's code and type
// feedback too.
const codeNoise = 4 << 10

// estimate is a sum of sampled bytes.
type estimate struct{ bytes, variance float64 }

// add counts a sample. The variance of a sampled size is at most the size times the interval, and an
// object far larger than the interval is all but certain to be seen.
func (e *estimate) add(bytes, samples, interval int64) {
	e.bytes += float64(bytes)
	if samples == 0 && interval == 0 || interval == 1 {
		return
	}
	grain := float64(bytes) / float64(max(samples, 1))
	if interval > 0 {
		grain = min(grain, float64(interval))
	}
	e.variance += float64(bytes) * grain
}

// grain is the number of bytes that one sample stands for.
func (e estimate) grain(fallback float64) float64 {
	if e.bytes == 0 {
		return fallback
	}
	return e.variance / e.bytes
}

// side is one profile, by function.
type side struct {
	total     estimate
	sums      map[string]*estimate
	functions map[string]*profile.Function
	heaps     map[string]bool
	grain     float64
}

func sumUp(heap *profile.Heap) *side {
	s := &side{sums: map[string]*estimate{}, functions: map[string]*profile.Function{}, heaps: map[string]bool{}}
	for _, sample := range heap.Samples {
		bytes, interval := heap.Mode.Bytes(sample.Values), cmp.Or(sample.Interval, heap.Interval)
		if heap.Mode != profile.Alloc && heap.Mode != profile.Live {
			interval = 1
		}
		s.total.add(bytes, sample.Samples, interval)
		s.heaps[sample.Heap] = true
		if bytes == 0 || len(sample.Stack) == 0 {
			continue
		}
		// A builtin such as push works for its caller.
		site := sample.Stack[max(0, slices.IndexFunc(sample.Stack, func(f *profile.Function) bool { return f.File != "" }))]
		if s.sums[site.Name] == nil {
			s.sums[site.Name], s.functions[site.Name] = &estimate{}, site
		}
		s.sums[site.Name].add(bytes, sample.Samples, interval)
	}
	s.grain = s.total.grain(float64(heap.Interval))
	return s
}

func (s *side) of(name string) estimate { return *cmp.Or(s.sums[name], &estimate{}) }

// Profiles compares two profiles by function. It refuses profiles of different modes.
func Profiles(before, after *profile.Heap, budget Budget) (*Result, error) {
	if before.Mode != after.Mode {
		return nil, fmt.Errorf("the old profile has mode %s and the new one mode %s, which measure different things; record both with the same --mode", before.Mode, after.Mode)
	}
	a, b := sumUp(before), sumUp(after)
	change := func(name string, x, y estimate) Change {
		c := Change{Name: name, Old: x.bytes, New: y.bytes, StandardError: errorOfDifference(x.bytes, x.grain(a.grain), y.bytes, y.grain(b.grain))}
		if before.Mode == profile.Timeline || before.Mode == profile.Snapshot {
			c.StandardError = codeNoise
		}
		return c
	}
	result := &Result{Budget: budget, Total: change("memory in use", a.total, b.total)}
	if before.Mode == profile.Alloc {
		result.Total.Name = "allocation"
	}
	add := func(function *profile.Function) {
		c := change(function.Name, a.of(function.Name), b.of(function.Name))
		c.File, c.Line = function.File, function.Line
		result.Changes = append(result.Changes, c)
	}
	for _, function := range b.functions {
		add(function)
	}
	for name, function := range a.functions {
		if b.functions[name] == nil {
			add(function)
		}
	}
	result.judge()

	result.inherit(before.Warnings, after.Warnings)
	if a.heaps["wasm"] != b.heaps["wasm"] {
		result.Warnings = append(result.Warnings, "only one profile has WebAssembly's allocations; record both with --wasm, or neither")
	}
	if x, y := before.Duration.Seconds(), after.Duration.Seconds(); before.Mode == profile.Alloc && unequal(x, y) {
		result.Warnings = append(result.Warnings, fmt.Sprintf("the profiles cover %.0f s and %.0f s, and compare only if both did the same work; --eval or --exec with --cycles sees to that", x, y))
	}
	return result, nil
}

// errorOfDifference supposes that nothing changed, and estimates the one true size from both sides.
// Each side's own error would be zero for a function that a coarse interval happened to miss.
func errorOfDifference(x, xGrain, y, yGrain float64) float64 {
	return math.Sqrt(x*yGrain + y*xGrain)
}
