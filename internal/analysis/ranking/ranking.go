// Package ranking sums a Heap by function and by target, and says how far each sum can be trusted.
package ranking

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/heapspy/heapspy/internal/heap"
	"github.com/heapspy/heapspy/internal/symbol"
)

// z95 is how many standard errors make a 95% interval.
const z95 = 1.96

// noStack stands for bytes that came with no frame at all.
var noStack = &heap.Function{Name: "v8.unknown"}

// Amount is a sum of samples.
type Amount struct {
	heap.Values
	// Bytes is the value that the Heap's mode is about.
	Bytes int64
	// Variance is that of Bytes, from sampling. It is NaN where the source does not tell.
	Variance float64
}

// Error is the relative half-width of the 95% interval around Bytes, or NaN.
func (a Amount) Error() float64 {
	if a.Bytes == 0 {
		return 0
	}
	return z95 * math.Sqrt(a.Variance) / float64(a.Bytes)
}

func (a *Amount) add(other Amount) {
	a.Bytes += other.Bytes
	a.Variance += other.Variance
	a.Samples += other.Samples
	a.AllocObjects += other.AllocObjects
	a.AllocBytes += other.AllocBytes
	a.LiveObjects += other.LiveObjects
	a.LiveBytes += other.LiveBytes
}

// Function is what one function allocated, itself or through builtins.
type Function struct {
	*heap.Function
	Amount
	// Cum also holds what its callees allocated.
	Cum Amount
	// Caused is what was allocated while this was the innermost function of the program's own code.
	Caused int64
	// Heap is "js" or "wasm": where its own bytes are.
	Heap string

	isOwn bool
	// lastSample keeps a recursive function from counting one sample twice.
	lastSample int
}

// Target is what one isolate allocated in one heap.
type Target struct {
	Name string
	PID  int
	Heap string
	Amount
}

// Ranking holds a Heap's sums, the largest first.
type Ranking struct {
	Total     Amount
	Functions []*Function
	Targets   []*Target
}

// Of ranks a whole heap.
func Of(profile *heap.Heap) Ranking {
	return Where(profile, func(heap.Labels) bool { return true })
}

// Where ranks the samples whose labels keep accepts.
func Where(profile *heap.Heap, keep func(heap.Labels) bool) Ranking {
	s := sums{byName: map[string]*Function{}, byPointer: map[*heap.Function]*Function{}, targets: map[Target]*Target{}}
	for i, sample := range profile.Samples {
		if keep(sample.Labels) {
			amount := Amount{sample.Values, profile.Mode.Bytes(sample.Values), varianceOf(profile, sample)}
			s.addToTarget(sample.Labels, amount)
			s.addToStack(credited(profile.Mode, sample), sample.Heap, amount, i+1)
		}
	}
	if profile.Mode != heap.Snapshot {
		// Without its place, a builtin that only calls back would be a row that nobody can act on.
		maps.DeleteFunc(s.byName, func(_ string, f *Function) bool {
			return f.Heap == "" && f.Amount == Amount{} && isBuiltin(f.Function)
		})
	}
	return Ranking{
		Total:     s.total,
		Functions: slices.SortedFunc(maps.Values(s.byName), compareFunctions),
		Targets:   slices.SortedFunc(maps.Values(s.targets), compareTargets),
	}
}

// sums are a Ranking in the making.
type sums struct {
	total   Amount
	targets map[Target]*Target
	// byPointer finds a function's row faster than byName, which decides what is one function.
	byName    map[string]*Function
	byPointer map[*heap.Function]*Function
}

func (s *sums) rowOf(f *heap.Function) *Function {
	if row := s.byPointer[f]; row != nil {
		return row
	}
	if s.byName[f.Name] == nil {
		s.byName[f.Name] = &Function{Function: f, isOwn: symbol.OriginOf(*f) == symbol.Own}
	}
	s.byPointer[f] = s.byName[f.Name]
	return s.byPointer[f]
}

func (s *sums) addToTarget(labels heap.Labels, amount Amount) {
	key := Target{Name: labels.Target, PID: labels.PID, Heap: labels.Heap}
	if s.targets[key] == nil {
		s.targets[key] = new(key)
	}
	s.targets[key].add(amount)
	s.total.add(amount)
}

// addToStack takes the sample's number, counted from 1.
func (s *sums) addToStack(stack []*heap.Function, heapName string, amount Amount, sample int) {
	innermost := s.rowOf(stack[0])
	innermost.add(amount)
	innermost.Heap = heapName
	hasCause := false
	for _, f := range stack {
		row := s.rowOf(f)
		if row.isOwn && !hasCause {
			hasCause = true
			row.Caused += amount.Bytes
		}
		if row.lastSample != sample {
			row.lastSample = sample
			row.Cum.add(amount)
		}
	}
}

func compareFunctions(a, b *Function) int {
	return cmp.Or(cmp.Compare(b.Bytes, a.Bytes), cmp.Compare(b.AllocBytes, a.AllocBytes),
		cmp.Compare(b.Cum.Bytes, a.Cum.Bytes), cmp.Compare(a.Name, b.Name))
}

func compareTargets(a, b *Target) int {
	return cmp.Or(cmp.Compare(b.Bytes, a.Bytes), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Heap, b.Heap))
}

// credited drops the builtins from the top of a stack, or every ranking would be led by push and map.
func credited(mode heap.Mode, sample heap.Sample) []*heap.Function {
	if len(sample.Stack) == 0 {
		return []*heap.Function{noStack}
	}
	if mode == heap.Snapshot || sample.Heap == "wasm" {
		return sample.Stack
	}
	caller := slices.IndexFunc(sample.Stack, func(f *heap.Function) bool { return !isBuiltin(f) })
	return sample.Stack[max(caller, 0):]
}

func isBuiltin(f *heap.Function) bool {
	return symbol.OriginOf(*f) == symbol.Builtin
}

// varianceOf treats sampling as a Poisson process: each small object that is hit stands for one
// interval of bytes. Larger objects are hit more surely, so for them this errs on the safe side.
func varianceOf(profile *heap.Heap, sample heap.Sample) float64 {
	bytes, interval := float64(profile.Mode.Bytes(sample.Values)), float64(cmp.Or(sample.Interval, profile.Interval))
	switch {
	case profile.Mode == heap.Timeline, profile.Mode == heap.Snapshot, sample.Heap == "wasm" && interval == 1, bytes == 0:
		return 0
	case interval > 0:
		return bytes * interval
	case sample.Samples > 0:
		return bytes * bytes / float64(sample.Samples)
	}
	return math.NaN()
}
