package leak

import (
	"slices"

	"github.com/heapspy/heapspy/internal/analysis/trend"
	"github.com/heapspy/heapspy/internal/analysis/wasmheap"
)

// WasmHeap is the Heap of the Profile of malloc inside WebAssembly, and of the sites in it.
const WasmHeap = "wasm"

// examineWasm detects a leak from the allocator's exact total, and names the function from samples. Where the heap
// cannot be walked, the samples do both.
func examineWasm(j *judgement) {
	heaps := slices.DeleteFunc(wasmheap.Judge(j.history), func(h wasmheap.Judged) bool { return h.Target != j.Name })
	// An allocator of the program's own can leak within an arena that malloc counts as level.
	proven, cleared := 0.0, len(heaps) > 0 && !j.CustomAllocator
	for _, h := range heaps {
		cleared = cleared && (h.Verdict == wasmheap.Steady || h.Verdict == wasmheap.Fragmenting)
		grows := slices.IndexFunc(j.series, func(s trend.Series) bool {
			return s.Metric == trend.WasmMemory && s.Instance == h.Instance && s.Verdict == trend.Growing
		})
		switch {
		case h.Verdict == wasmheap.Leak && len(h.Checkpoints) > 0:
			proven += float64(h.InUse - h.Checkpoints[0].InUse)
			j.rule(Leak, Reason{Code: MetricRises, Subject: trend.WasmInUse, Rate: h.PerMinute})
		case h.Verdict == wasmheap.Fragmenting:
			j.rule(Fragmentation, Reason{Code: WasmFragmented, Subject: h.Instance, Rate: h.PerMinute})
		case h.Allocator == nil && grows >= 0:
			j.ruleOnSeries(Leak, MetricRises, &j.series[grows])
		case h.Verdict == wasmheap.Inconclusive && len(h.Checkpoints) >= trend.MinReadings:
			j.rule(Inconclusive, Reason{Code: MetricUnclear, Subject: trend.WasmInUse})
		case h.Verdict == wasmheap.Steady:
			j.explain(NoHolderGrew, trend.WasmMemory)
		}
	}
	if !cleared {
		j.accuseAllocators(j.profile(WasmHeap), proven)
	}
}

// accuseAllocators lists the leaking sites of a heap other than V8's. proven is the bytes that its allocator is known
// to have lost, or 0. A site's gain must be clear of the samples' noise, or else be a good part of that.
func (j *judgement) accuseAllocators(p *Profile, proven float64) {
	const leastShare = 0.005
	needed := MinHeaps
	if proven > 0 {
		needed = 2
	}
	if p == nil || len(p.Checkpoints) < needed {
		return
	}
	risers, material := p.risers(j.clock), window{j.clock, p.Checkpoints}.material()
	for _, s := range slices.SortedStableFunc(slices.Values(p.Sites), byGain) {
		gained := gainOf(s.Live)
		isClear := slices.Contains(risers, s) && gained >= max(material, leastShare*proven)
		if isClear || alike(gained, proven/2, 4) {
			j.accuseSampled(p, s, gained, nil)
		}
	}
}
