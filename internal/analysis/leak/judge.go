package leak

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/heapspy/heapspy/internal/analysis/trend"
	"github.com/heapspy/heapspy/internal/symbol/stacks"
)

// The metrics that rise with a leak, by what can explain them.
var (
	heapMetrics  = []string{trend.JSHeap, trend.ArrayBuffers}
	countMetrics = []string{trend.DOMNodes, trend.Listeners}
	wasmMetrics  = []string{trend.WasmInUse, trend.WasmMemory}
)

const (
	// codeGrowth is more than compiled code gains after a warm-up.
	codeGrowth = 4 << 20
	// runtimeGrowth is the least gain for a leak in which the program has no visible part.
	runtimeGrowth = 96 << 10
)

// judgement is the verdict on one isolate.
type judgement struct {
	// leaks has the sites of each leak or doubt, and innocent all others.
	leaks    [][]Site
	innocent []Site
	// rising is a series that proves a leak without snapshots.
	rising *trend.Series
	// doubt is why there is no verdict, beyond the doubts of sites.
	doubt string
	// fragmenting tells of a Wasm heap that grows with no leak in it.
	fragmenting string
	// needs and needsSeconds are as in a caseFile.
	needs, needsSeconds float64
	// taken are the sites that are listed already, and leaking the stacks whose objects a leak or a doubt holds.
	taken   map[site]bool
	leaking map[stacks.Stack]bool
}

func (t *tracker) series(metrics ...string) []trend.Series {
	name := t.isolate.Name()
	return slices.DeleteFunc(t.hunt.recorder.Series(), func(s trend.Series) bool { return s.Target != name || !slices.Contains(metrics, s.Metric) })
}

// growing returns the fastest of the isolate's series of these metrics that grow, or nil.
func (t *tracker) growing(metrics ...string) *trend.Series { return fastest(t.series(metrics...)) }

func fastest(series []trend.Series) *trend.Series {
	series = slices.DeleteFunc(series, func(s trend.Series) bool { return s.Verdict != trend.Growing })
	if len(series) == 0 {
		return nil
	}
	return new(slices.MaxFunc(series, func(a, b trend.Series) int { return cmp.Compare(a.PerMinute, b.PerMinute) }))
}

// growsInside reports whether JavaScript or Wasm grows fast enough to show in a process's RSS.
func (h *Hunt) growsInside(pid int) bool {
	const showing = 1 << 20
	return slices.ContainsFunc(h.allTrackers(), func(t *tracker) bool {
		s := t.growing(slices.Concat(heapMetrics, wasmMetrics)...)
		return t.isolate.PID == pid && s != nil && s.PerMinute > showing
	})
}

func (t *tracker) judge(n names) *judgement {
	j := &judgement{taken: map[site]bool{}, leaking: map[stacks.Stack]bool{}}
	if len(t.window()) >= minSurveys {
		t.judgeCases(j, n)
		t.judgeRest(j)
	} else {
		t.judgeReadings(j, n)
	}
	t.judgeOtherHeaps(j, n)
	j.innocent = append(j.innocent, t.innocents(n, j)...)
	return j
}

func (t *tracker) judgeCases(j *judgement, n names) {
	type excused struct {
		site
		*caseFile
	}
	var plateaus []excused
	for _, c := range t.cases {
		shares := n.sharesOf(c)
		switch {
		case shares[0].standing >= runtimeCode && c.bytes < runtimeGrowth && !c.isHeldByProgram():
		case c.isFaint:
			if lead := shares[0]; c.excuse == "" && c.doubt == "" && lead.standing == ownCode {
				t.warn("%s added %d entries that stayed, but their %s are too little for a verdict; a longer run would tell. They are held by %s",
					lead.Name, c.entries, size(c.bytes), strings.Join(c.RetainedBy, " → "))
			}
		case c.excuse != "":
			plateaus = append(plateaus, excused{shares[0].site, c})
		default:
			n.annotate(c, shares[0].site)
			t.accuse(j, c, shares)
		}
	}
	for _, p := range plateaus {
		if !j.taken[p.site] && p.standing < runtimeCode && p.total >= largePlateau/4 {
			j.taken[p.site] = true
			s := t.newSite(p.site, Plateau, p.total, 0)
			s.Note, s.Class, s.RetainedBy = p.excuse, p.Class, p.RetainedBy
			j.innocent = append(j.innocent, s)
		}
	}
}

func (t *tracker) accuse(j *judgement, c *caseFile, shares []share) {
	for stack, purity := range c.purity {
		j.leaking[stack] = j.leaking[stack] || purity > 0.5
	}
	var sites []Site
	for _, share := range shares {
		j.taken[share.site] = true
		s := t.newSite(share.site, Growing, share.part*c.bytes, c.span)
		s.Holding, s.Doubt, s.Note = c.Holding, c.doubt, c.note
		sites = append(sites, s)
	}
	j.needs, j.needsSeconds = max(j.needs, c.needs), max(j.needsSeconds, c.needsSeconds)
	// One function's objects in several places are one leak, as the two ends of a list are. The largest place tells of it.
	for _, known := range j.leaks {
		if lead := &known[0]; lead.Name == sites[0].Name && (lead.Doubt == "" || c.doubt != "") {
			sum := t.newSite(shares[0].site, Growing, float64(lead.Bytes)+c.bytes, c.span)
			lead.Bytes, lead.PerCycle, lead.PerMinute = sum.Bytes, sum.PerCycle, sum.PerMinute
			return
		}
	}
	j.leaks = append(j.leaks, sites)
}

// judgeRest doubts a clean bill if the readings show growth that the snapshots do not account for.
func (t *tracker) judgeRest(j *judgement) {
	looks := t.window()
	gain := t.frameOf(looks).heapGain
	rest := gain - min(t.engineGain, codeGrowth)
	for _, c := range t.cases {
		rest -= c.bytes
	}
	if rest > max(4*runtimeGrowth, gain/2) && looks[len(looks)-1].total()-looks[1].total() > gain/4 && looks[1].total()-looks[0].total() > gain/4 {
		j.doubt = fmt.Sprintf("%s, but no one holder keeps gaining", rises(*t.growing(heapMetrics...)))
	} else if s := t.growing(countMetrics...); s != nil && len(t.cases) == 0 {
		j.doubt = fmt.Sprintf("%s, but no one holder keeps gaining", rises(*s))
	}
}

// judgeReadings does without three snapshots. The level after collection says whether, and the sampler who.
func (t *tracker) judgeReadings(j *judgement, n names) {
	looks := t.sampledLooks(jsHeap)
	risers := t.risers(n, jsHeap, looks)
	heap, buffers, counts := t.growing(trend.JSHeap), t.growing(trend.ArrayBuffers), t.growing(countMetrics...)
	var heapGain, fittedGain, bufferGain, span float64
	if len(looks) > 1 {
		first, last := looks[0], looks[len(looks)-1]
		heapGain, bufferGain, span = last.heap-first.heap, last.buffers-first.buffers, last.at-first.at
		// One reading can be off by some 200 KB, and the line through all of them is not.
		if heap != nil && last.at > 0 {
			fittedGain = heap.PerMinute * heap.Seconds / 60 * span / last.at
		}
	}
	// A site that gains far more than the heap does is replacing older objects.
	unfiltered := risers
	risers = slices.DeleteFunc(slices.Clone(risers), func(r riser) bool { return r.bytes > 1.6*max(heapGain, fittedGain, 0)+largePlateau/4 })
	own := slices.DeleteFunc(slices.Clone(risers), func(r riser) bool { return r.standing >= runtimeCode })
	accuse := func(r riser, bytes float64, doubt string) {
		s := t.newSite(r.site, Growing, bytes, span)
		s.Doubt, j.taken[r.site] = doubt, true
		j.leaks = append(j.leaks, []Site{s})
	}
	// Compiled code makes a healthy heap creep too, but is no one function's.
	isLarge := func(r riser) bool { return r.bytes >= max(heapGain/4, largePlateau/4) }
	if heap == nil && len(own) > 0 && isLarge(own[0]) && own[0].bytes > 4*runtimeGrowth {
		heap = t.risesUnevenly()
	}
	hasHolder := len(t.cases) > 0 && t.cases[0].bytes > t.frameOf(t.window()).heapGain/3
	if heap != nil && !hasHolder && !slices.ContainsFunc(risers, isLarge) && heap.PerMinute*heap.Seconds/60 < codeGrowth {
		j.doubt, heap = rises(*heap)+", but no one function's objects do", nil
		// One of them may be the cause after all, so none is listed as level.
		for _, r := range unfiltered {
			j.taken[r.site] = true
		}
	}
	j.rising = cmp.Or(buffers, heap, counts)
	switch {
	case j.rising == nil:
		if len(own) > 0 && isLarge(own[0]) {
			accuse(own[0], own[0].bytes, "the heap rises too little to tell this from compiled code")
		}
		for _, s := range t.series(slices.Concat(heapMetrics, countMetrics)...) {
			if s.Verdict == trend.Inconclusive {
				j.doubt = cmp.Or(j.doubt, fmt.Sprintf("%s of %s: %s", s.Metric, s.Target, s.Reason))
			}
		}
	case hasHolder:
		// Two snapshots cannot prove a leak, but they can name the holder of one.
		if t.judgeCases(j, n); len(j.leaks) == 0 || j.leaks[0][0].Doubt != "" {
			j.rising = nil
		}
	case len(own) == 0 && len(risers) > 0:
		accuse(risers[0], max(heapGain, 0)+max(bufferGain, 0), "")
	case len(own) > 0 && buffers != nil:
		r := own[max(0, slices.IndexFunc(own, func(r riser) bool { return r.makesBuffers }))]
		accuse(r, r.bytes+max(bufferGain, 0), "")
	case len(own) > 0:
		for i, r := range own {
			if i == 0 || isLarge(r) {
				accuse(r, r.bytes, "")
			}
		}
	}
}

// risesUnevenly returns the heap's series if its shape is in doubt but it ends at a new high, which a full
// cache does not. V8 dents a slow rise when it drops the bytecode of idle functions.
func (t *tracker) risesUnevenly() *trend.Series {
	for _, s := range t.series(trend.JSHeap) {
		if s.Verdict == trend.Inconclusive && s.Readings >= trend.MinReadings && !s.BeforeGC && s.PerMinute > 0 && s.Last >= s.Peak {
			return &s
		}
	}
	return nil
}

func rises(s trend.Series) string {
	rate := size(s.PerMinute)
	if trend.IsCount(s.Metric) {
		rate = fmt.Sprintf("%.0f", s.PerMinute)
	}
	return fmt.Sprintf("%s of %s rises by %s a minute", s.Metric, s.Target, rate)
}
