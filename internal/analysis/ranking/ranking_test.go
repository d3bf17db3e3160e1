package ranking

import (
	"math"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/heapspy/heapspy/internal/heap"
)

func TestRowsAgreeWithANaiveSum(t *testing.T) {
	builtin := &heap.Function{Name: "map"}
	functions := []*heap.Function{builtin, {Name: "a.f", File: "a.js"}, {Name: "a.g", File: "a.js"}, {Name: "b.f", File: "b.js"}}
	rapid.Check(t, func(t *rapid.T) {
		profile := &heap.Heap{Mode: heap.Alloc, Interval: 1024}
		own, cum := map[string]int64{}, map[string]int64{}
		var total int64
		for range rapid.IntRange(1, 20).Draw(t, "samples") {
			stack := append(rapid.SliceOf(rapid.SampledFrom(functions)).Draw(t, "stack"), functions[1])
			bytes := rapid.Int64Range(1, 1e9).Draw(t, "bytes")
			profile.Samples = append(profile.Samples, heap.Sample{Stack: stack, Values: heap.Values{AllocBytes: bytes}})
			total += bytes
			own[stack[slices.IndexFunc(stack, func(f *heap.Function) bool { return f != builtin })].Name] += bytes
			for _, f := range functions {
				if slices.Contains(stack, f) {
					cum[f.Name] += bytes
				}
			}
		}
		ranked, left := Of(profile), total
		for i, row := range ranked.Functions {
			left -= row.Bytes
			if row.Function == builtin || row.Bytes != own[row.Name] || row.Cum.Bytes != cum[row.Name] || row.Bytes > ranked.Functions[max(i-1, 0)].Bytes {
				t.Fatalf("row %d is %s with %d and %d bytes; want %v and %v", i, row.Name, row.Bytes, row.Cum.Bytes, own, cum)
			}
		}
		if left != 0 || ranked.Total.Bytes != total {
			t.Fatalf("the total is %d of %d, and %d bytes are in no row", ranked.Total.Bytes, total, left)
		}
	})
}

func TestErrorFollowsEachSamplesOwnInterval(t *testing.T) {
	errorOf := func(mode heap.Mode, base, own int64) float64 {
		sample := heap.Sample{Labels: heap.Labels{Interval: own}, Values: heap.Values{AllocBytes: 100 << 10, LiveBytes: 100 << 10}}
		return Of(&heap.Heap{Mode: mode, Interval: base, Samples: []heap.Sample{sample}}).Total.Error()
	}
	if hundred, widened := errorOf(heap.Alloc, 1024, 0), errorOf(heap.Alloc, 1024, 4096); math.Abs(hundred-0.196) > 1e-9 || math.Abs(widened-0.392) > 1e-9 {
		t.Errorf("100 samples give ±%g, and 25 give ±%g", hundred, widened)
	}
	if exact, unknown := errorOf(heap.Timeline, 0, 0), errorOf(heap.Live, 0, 0); exact != 0 || !math.IsNaN(unknown) {
		t.Errorf("a timeline gives ±%g, and an unknown interval ±%g", exact, unknown)
	}
}

func TestAScriptThatV8ForgotIsNotTheProgramsOwn(t *testing.T) {
	library := &heap.Function{Name: "blocks.make", File: "node_modules/blocks/make.js"}
	forgotten := &heap.Function{Name: "eval.anonymous"}
	caller := &heap.Function{Name: "app.render", File: "app.js"}
	sample := heap.Sample{Stack: []*heap.Function{library, forgotten, caller}, Values: heap.Values{AllocBytes: 100}}
	caused := map[*heap.Function]int64{}
	for _, row := range Of(&heap.Heap{Mode: heap.Alloc, Samples: []heap.Sample{sample}}).Functions {
		caused[row.Function] = row.Caused
	}
	if caused[caller] != 100 || caused[forgotten] != 0 {
		t.Errorf("the caller caused %d bytes, and the forgotten script %d", caused[caller], caused[forgotten])
	}
}
