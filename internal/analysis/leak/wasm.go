package leak

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/heapspy/heapspy/internal/analysis/trend"
	"github.com/heapspy/heapspy/internal/analysis/wasmheap"
	"github.com/heapspy/heapspy/internal/capture/wasm"
	"github.com/heapspy/heapspy/internal/format/heapgraph"
)

// A look's tallies of Wasm: what is alive, the variance of that, and all that was ever allocated.
const (
	wasmLive      = wasm.HeapLabel
	wasmVariance  = "wasm variance"
	wasmAllocated = "wasm allocated"
)

const (
	wasmFix        = "free each block when its work is over; an object that JavaScript got from Wasm needs its free(), delete() or destroy()"
	fragmentingFix = "reuse blocks of a few sizes, or keep small lasting blocks apart from large passing ones; the heap map shows where they lie"
)

func (t *tracker) readHeaps(caller context.Context, l *look) {
	if !t.hunt.options.Wasm.Samples() {
		return
	}
	ctx, cancel := t.patient(caller)
	defer cancel()
	usage, err := t.hunt.options.Wasm.Usage(ctx, t.isolate, &t.hunt.stacks)
	if err != nil && caller.Err() == nil && t.alive() {
		t.warn("the Wasm heap of %s could not be read: %v", t.isolate.Name(), err)
	}
	if usage == nil {
		return
	}
	live, variance, allocated := tally{}, tally{}, tally{}
	for stack, u := range usage {
		live[stack], variance[stack], allocated[stack] = amount{bytes: u.Live}, amount{bytes: u.Variance}, amount{bytes: u.Allocated}
	}
	l.live[wasmLive], l.live[wasmVariance], l.live[wasmAllocated] = live, variance, allocated
}

// wasmObjects is what an isolate's snapshots have shown of Wasm.
type wasmObjects struct {
	// fragile is set for a browser's isolate with a table. Looking up any object by its id would crash it.
	fragile bool
	// sizes has by id the size at which each memory was first seen.
	sizes map[uint32]uint32
}

// noteWasm keeps a memory's growth from being taken for that of an ArrayBuffer of the program's. A new
// memory still counts in full, since instances can leak too.
func (t *tracker) noteWasm(v *view) *view {
	g, sizes := v.graph, map[uint32]uint32{}
	for n := range heapgraph.Node(g.NodeCount()) {
		if g.Type(n) != heapgraph.Object {
			continue
		}
		t.wasm.fragile = t.wasm.fragile || g.Name(n) == "Table" && !t.isolate.Kind.InNode()
		if g.Name(n) != "Memory" {
			continue
		}
		for e := range g.Edges(n) {
			if g.EdgeType(e) == heapgraph.PropertyEdge {
				continue
			}
			if data, ok := g.Child(g.To(e), heapgraph.InternalEdge, "backing_store"); ok && v.indexOf[data] != nobody {
				o := &v.objects[v.indexOf[data]]
				o.size = cmp.Or(t.wasm.sizes[g.ID(n)], o.size)
				sizes[g.ID(n)] = o.size
			}
		}
	}
	t.wasm.sizes = sizes
	v.disownSamples()
	return v
}

// disownSamples keeps the agent's live samples, which pile up with a leak in Wasm, from being taken for
// one in JavaScript. A holder comes before what it holds.
func (v *view) disownSamples() {
	isAgents := make([]bool, len(v.objects))
	for i := range v.objects {
		o, n := &v.objects[i], v.node(uint32(i))
		isAgents[i] = o.holder != nobody && isAgents[o.holder] || v.graph.Type(n) == heapgraph.Object && strings.HasPrefix(v.graph.Name(n), "Heapspy")
		if isAgents[i] {
			o.role = engineRoot
		}
	}
}

// judgeOtherHeaps judges Wasm. The allocator's exact total says whether it leaks, and the samples say
// who. Where the heap cannot be walked, the samples say both.
func (t *tracker) judgeOtherHeaps(j *judgement, n names) {
	heaps := slices.DeleteFunc(wasmheap.Judge(t.hunt.recorder.History), func(h wasmheap.Judged) bool { return h.Target != t.isolate.Name() })
	// An allocator of the program's own can leak within an arena that malloc counts as level.
	proven, cleared := 0.0, len(heaps) > 0 && !t.hunt.options.Wasm.SamplesCustomAllocator()
	for _, h := range heaps {
		cleared = cleared && (h.Verdict == wasmheap.Steady || h.Verdict == wasmheap.Fragmenting)
		switch {
		case h.Verdict == wasmheap.Leak:
			proven += float64(h.InUse - h.Checkpoints[0].InUse)
			j.rising = cmp.Or(j.rising, &trend.Series{Target: h.Target, Metric: trend.WasmInUse, PerMinute: h.PerMinute})
		case h.Verdict == wasmheap.Fragmenting:
			j.fragmenting = fmt.Sprintf("the heap of %s in %s is fragmenting: it grows by %s a minute while what is in use stays level", h.Instance, h.Target, size(h.PerMinute))
			t.warn("%s in %s is fragmenting: %s", h.Instance, h.Target, fragmentingFix)
		case h.Allocator == nil:
			sizes := slices.DeleteFunc(t.series(trend.WasmMemory), func(s trend.Series) bool { return s.Instance != h.Instance })
			j.rising = cmp.Or(j.rising, fastest(sizes))
			if !t.hunt.options.Wasm.Samples() {
				t.warn("the Wasm memory of %s is judged by its size alone, which hides a leak until it has to grow; --wasm looks inside it", h.Target)
			}
		case h.Verdict == wasmheap.Inconclusive && len(h.Checkpoints) >= trend.MinReadings:
			j.doubt = cmp.Or(j.doubt, fmt.Sprintf("the heap of %s in %s: %s", h.Instance, h.Target, h.Reason))
		}
	}
	if looks := t.sampledLooks(wasmLive); len(looks) > 0 {
		var risers []riser
		if !cleared {
			risers = t.wasmRisers(n, looks, proven)
		}
		t.listWasm(j, n, looks, risers)
	}
}

// wasmRisers lists the sites that gain between all looks, the largest first. The gain must be clear
// of the samples' noise, or else be a good part of what the allocator has proven to be lost.
func (t *tracker) wasmRisers(n names, looks []*look, proven float64) (found []riser) {
	if len(looks) < 2 || len(looks) < minSurveys && proven == 0 {
		return nil
	}
	f, last := t.frameOf(looks), len(looks)-1
	live := make([]map[site]amount, len(looks))
	for k, l := range looks {
		live[k] = n.bySite(l.live[wasmLive])
	}
	before, after := n.bySite(looks[0].live[wasmVariance]), n.bySite(looks[last].live[wasmVariance])
	for s := range live[last] {
		gain := func(from, to int) float64 { return live[to][s].bytes - live[from][s].bytes }
		total, noise := gain(0, last), math.Sqrt(before[s].bytes+after[s].bytes)
		goesOn := last == 1 || gain(1, last) >= total/4 && gain(0, last-1) > 0 && gain(last-1, last) >= -noise
		clear := total >= max(3*noise, f.material()) && (proven > 0 || gain(last-1, last) > 0)
		if goesOn && (clear && total >= proven/200 || alike(total, proven/2, 4)) {
			found = append(found, riser{site: s, bytes: total, span: f.span()})
		}
	}
	slices.SortFunc(found, func(a, b riser) int { return cmp.Or(cmp.Compare(b.bytes, a.bytes), cmp.Compare(a.Name, b.Name)) })
	return found
}

// listWasm adds the sites that leak, those that hold much, and those that allocate much and keep little.
func (t *tracker) listWasm(j *judgement, n names, looks []*look, risers []riser) {
	taken := map[site]bool{}
	newSite := func(s site, verdict Shape, bytes, span float64) Site {
		made := t.newSite(s, verdict, bytes, span)
		made.Heap, taken[s] = wasm.HeapLabel, true
		return made
	}
	for _, r := range risers {
		s := newSite(r.site, Growing, r.bytes, r.span)
		s.Fix = wasmFix
		j.leaks = append(j.leaks, []Site{s})
	}
	first, last := looks[0], looks[len(looks)-1]
	held, before, after := n.bySite(last.live[wasmLive]), n.bySite(first.live[wasmAllocated]), n.bySite(last.live[wasmAllocated])
	var plateaus, churn []Site
	for _, s := range ranked(held, bytesOf) {
		if !taken[s] && held[s].bytes >= largePlateau && len(plateaus) < listedSites {
			plateaus = append(plateaus, newSite(s, Plateau, held[s].bytes, 0))
		}
	}
	for _, s := range ranked(after, bytesOf) {
		if bytes := after[s].bytes - before[s].bytes; !taken[s] && bytes >= heavyChurn && held[s].bytes < largePlateau && len(churn) < listedSites {
			churn = append(churn, newSite(s, ShortLived, bytes, last.at-first.at))
		}
	}
	for _, s := range slices.Concat(plateaus, churn) {
		s.Note = "in Wasm"
		j.innocent = append(j.innocent, s)
	}
}
