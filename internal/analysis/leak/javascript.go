package leak

import (
	"cmp"
	"slices"
	"strings"

	"github.com/heapspy/heapspy/internal/analysis/trend"
	"github.com/heapspy/heapspy/internal/symbol"
)

// examineJavaScript goes by the heaps, or by the readings and the samples where there are too few.
func examineJavaScript(j *judgement) {
	twoWillDo := j.heapCount() == 2 && (j.clock == Files || j.hasLargeHolder())
	if j.heapCount() >= MinHeaps || twoWillDo {
		examineHolders(j)
	} else if !j.OutOfMemory {
		examineSamples(j)
	}
	if j.OutOfMemory {
		j.rule(Leak, Reason{Code: OutOfMemory})
		j.accuseLargestSite()
	}
	// V8 keeps space spare in step with its heap, and a page's total is a sum of other series.
	j.explain(FollowsHeap, trend.JSHeapTotal, trend.PageTotal, trend.PageMeasured)
	external, buffers := j.growing(trend.External), j.growing(trend.ArrayBuffers, trend.WasmMemory)
	if external != nil && buffers != nil && external.PerMinute < 2*buffers.PerMinute {
		j.explain(FollowsHeap, trend.External)
	}
}

// hasLargeHolder reports one that has a good part of the heap's gain. Two heaps can name it, though they cannot prove a leak.
func (j *judgement) hasLargeHolder() bool {
	return slices.ContainsFunc(j.candidates(), func(c *candidate) bool {
		return c != nil && c.bytes > max(gainOf(j.Heaps.Program)/sameOrder, doubtfulBytes)
	})
}

// accuseLargestSite names the function that filled the heap, unless a holder has been found.
func (j *judgement) accuseLargestSite() {
	p := j.profile(JSHeap)
	if len(j.leaks) > 0 || p == nil || len(p.Sites) == 0 {
		return
	}
	if s := slices.MinFunc(p.Sites, byGain); gainOf(s.Live) > 0 {
		j.accuseSampled(p, s, gainOf(s.Live), nil)
	}
}

func (j *judgement) accuseSampled(p *Profile, sampled *SampledSite, bytes float64, uncertain *Reason) {
	s := j.newSite(sampled.Function, p.Heap, Growing, bytes, window{j.clock, p.Checkpoints}.span())
	s.Stack, s.Uncertain = sampled.Stack, uncertain
	j.leaks = append(j.leaks, []Site{s})
}

// examineSamples detects a leak from the heap's size after collection, and names the function from allocation samples.
func examineSamples(j *judgement) {
	heap := j.growing(trend.JSHeap)
	buffers := j.growing(trend.ArrayBuffers)
	counts := j.growing(trend.DOMNodes, trend.Listeners)
	p := j.profile(JSHeap)
	risers := p.risers(j.clock)
	heapGain, bufferGain := j.gainsOver(p, heap)
	makesTheBuffers := func(s *SampledSite) bool { return buffers != nil && s.MakesBuffers }
	risers = slices.DeleteFunc(risers, func(s *SampledSite) bool {
		// A site that gains far more than the heap does is replacing older objects. Compiled code is no one function's.
		replaces := gainOf(s.Live) > 2*heapGain+largePlateau/4
		isLarge := gainOf(s.Live) >= max(heapGain, largePlateau)/4
		mayBeCause := isLarge || counts != nil || makesTheBuffers(s)
		return replaces || !mayBeCause
	})
	slices.SortStableFunc(risers, func(a, b *SampledSite) int {
		programFirst := compareBool(a.Origin() > symbol.Library, b.Origin() > symbol.Library)
		return cmp.Or(programFirst, compareBool(makesTheBuffers(b), makesTheBuffers(a)))
	})
	rising := cmp.Or(buffers, counts, heap)
	for i, s := range risers {
		bytes := gainOf(s.Live)
		if i == 0 && buffers != nil {
			bytes += bufferGain
		}
		switch mayBeCode := rising == heap && s.Habit != Keeps && heapGain < codeBytes; {
		case s.Origin() > symbol.Library && (i > 0 || rising == nil):
		case s.Habit == MayTrim:
			j.accuseSampled(p, s, bytes, &Reason{Code: MayBeTrimmed})
		case mayBeCode, rising == nil && !j.risesUnevenly(bytes):
			j.accuseSampled(p, s, bytes, &Reason{Code: MayBeCode})
		default:
			j.accuseSampled(p, s, bytes, nil)
		}
	}
	switch {
	case len(risers) > 0 && rising != nil:
	case counts != nil, rising != nil && heapGain+bufferGain > codeBytes:
		j.ruleOnSeries(Leak, MetricRises, rising)
	case rising != nil:
		j.ruleOnSeries(Inconclusive, NoFunction, rising)
	}
	for _, s := range j.series {
		decides := slices.Contains([]string{trend.JSHeap, trend.ArrayBuffers, trend.DOMNodes, trend.Listeners}, s.Metric)
		if decides && s.Verdict == trend.Inconclusive {
			j.ruleOnSeries(Inconclusive, MetricUnclear, &s)
		}
	}
}

// gainsOver is what the heap and the buffers gained while a profile was taken. rising is the heap's series, if that grows.
func (j *judgement) gainsOver(p *Profile, rising *trend.Series) (heap, buffers float64) {
	if p == nil {
		return 0, 0
	}
	first, last := p.Checkpoints[0], lastOf(p.Checkpoints)
	heap = max(last.Heap-first.Heap, 0)
	if rising != nil {
		// One reading can be off by some 200 KB, and the line through all of them is not.
		heap = max(heap, rising.PerMinute/60*window{j.clock, p.Checkpoints}.seconds())
	}
	return heap, max(last.Buffers-first.Buffers, 0)
}

// risesUnevenly reports a heap whose shape is in doubt but that ends at a new high, which a full cache does not.
// V8 dents a slow rise when it drops the bytecode of idle functions.
func (j *judgement) risesUnevenly(gained float64) bool {
	return gained > unexplainedBytes && slices.ContainsFunc(j.series, func(s trend.Series) bool {
		isJudged := s.Metric == trend.JSHeap && s.Readings >= trend.MinReadings && !s.BeforeGC
		endsHigh := s.PerMinute > 0 && s.Last >= s.Peak
		return isJudged && s.Verdict == trend.Inconclusive && endsHigh
	})
}

// listHarmlessSites lists the large sites that do not grow, and those that allocate much and keep little.
func listHarmlessSites(j *judgement) {
	// A site is short-lived if it makes all that it holds anew this many times over.
	const turnovers = 20
	for _, p := range j.Profiles {
		// Every Node has dozens of native sites that are level, and none is the program's concern.
		if p.Heap == NativeHeap {
			continue
		}
		var plateaus, churn []Site
		for _, s := range p.Sites {
			// What a file's top level holds is mostly the code of the modules that it loads.
			isRuntimes := p.Heap == JSHeap && s.Origin() > symbol.Library
			if isRuntimes || strings.HasSuffix(s.Name, ".toplevel") || !j.mayListAsHarmless(s.Function, lastOf(s.Live)) {
				continue
			}
			// The warm-up's samples are few and coarse, and garbage can outlast the one collection before they are read.
			held := lastOf(s.Live)
			if s.WarmUp >= 3*largePlateau && s.Allocated <= 5*s.WarmUp {
				held = max(held, s.WarmUp)
			}
			if s.Allocated >= heavyChurn && held < max(largePlateau, s.Allocated/turnovers) {
				churn = append(churn, j.newSite(s.Function, p.Heap, ShortLived, s.Allocated, p.AllocatedIn))
			} else if held >= largePlateau && !j.mayLeakUnnamed(p) {
				plateaus = append(plateaus, j.newSite(s.Function, p.Heap, Plateau, held, 0))
			}
		}
		for _, sites := range [][]Site{plateaus, churn} {
			slices.SortStableFunc(sites, func(a, b Site) int { return cmp.Compare(b.Bytes, a.Bytes) })
			j.harmless = append(j.harmless, sites[:min(len(sites), listedSites)]...)
		}
	}
}

// mayLeakUnnamed reports a heap that grows with no function found, so that none can be called level.
func (j *judgement) mayLeakUnnamed(p *Profile) bool {
	return p.Heap == JSHeap && slices.ContainsFunc(j.rulings, func(r ruling) bool { return r.Code == NoFunction })
}
