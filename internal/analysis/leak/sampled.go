package leak

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/heapspy/heapspy/internal/symbol/stacks"
)

const (
	// A site is listed as innocent from these sizes on, and at most listedSites of each verdict.
	largePlateau, heavyChurn = 64 << 10, 256 << 10
	listedSites              = 5
)

// riser is a site whose live samples keep rising. The sampler does not see older objects die, so a
// cache that turns over slowly is one too: only the heap as a whole can tell them apart.
type riser struct {
	site
	bytes, span float64
	// makesBuffers is set if it allocates buffers, whose bytes the sampler does not see.
	makesBuffers bool
}

// sampledLooks picks up to maxLooks looks at a heap, spaced as the schedule spaces them. If the run
// ended early, the warm-up's must do.
func (t *tracker) sampledLooks(heap string) []*look {
	having := func(looks []*look) []*look {
		return slices.DeleteFunc(slices.Clone(looks), func(l *look) bool {
			return l.live[heap] == nil && (heap != jsHeap || l != t.firstLook())
		})
	}
	looks := having(t.looks)
	if len(looks) < 2 {
		looks = having(t.early)
	}
	if len(looks) <= maxLooks {
		return looks
	}
	var picked []*look
	for _, share := range lookShares {
		at := share * looks[len(looks)-1].at
		picked = append(picked, slices.MinFunc(looks, func(a, b *look) int { return cmp.Compare(math.Abs(a.at-at), math.Abs(b.at-at)) }))
	}
	return slices.Compact(picked)
}

func (t *tracker) firstLook() *look {
	if len(t.looks) == 0 {
		return nil
	}
	return t.looks[0]
}

// risers lists them by their gain, the largest first.
func (t *tracker) risers(n names, heap string, looks []*look) (found []riser) {
	if len(looks) < 2 {
		return nil
	}
	f, last := t.frameOf(looks), len(looks)-1
	sums := make([]map[site]amount, len(looks))
	for k, l := range looks {
		sums[k] = n.bySite(l.live[heap])
	}
	buffers := map[site]bool{}
	for stack := range looks[last].live[heap] {
		if n.makesBuffer(stack) {
			buffers[n.siteOf(stack)] = true
		}
	}
	for s, end := range sums[last] {
		counts := make([]float64, len(looks))
		for k := range looks {
			counts[k] = sums[k][s].count
		}
		// Samples fall at random, so a site with a level of its own must rise clear of that noise.
		if gain := end.count - counts[0]; f.courseOf(counts) == steady && gain >= 3*math.Sqrt(2*counts[0]) && (last == 1 || end.count-counts[1] >= gain/4) {
			found = append(found, riser{s, end.bytes - sums[0][s].bytes, f.span(), buffers[s]})
		}
	}
	slices.SortFunc(found, func(a, b riser) int { return cmp.Or(cmp.Compare(b.bytes, a.bytes), cmp.Compare(a.Name, b.Name)) })
	return found
}

func (n names) makesBuffer(stack stacks.Stack) bool {
	for _, f := range n[stack] {
		if standingOf(*f) != runtimeCode {
			break
		}
		if strings.Contains(f.Name, "Buffer") || strings.Contains(f.File, "buffer") || strings.HasSuffix(f.Name, "Array") && strings.ContainsAny(f.Name, "8634") {
			return true
		}
	}
	return false
}

// innocents lists the large sites that do not grow, and those that allocate much and keep little.
func (t *tracker) innocents(n names, j *judgement) (sites []Site) {
	taken, allocated := j.taken, n.bySite(t.churn)
	held := t.held(n, allocated, j.leaking)
	// What a file's top level holds is mostly the code of the modules that it loads.
	listable := func(s site) bool {
		return !taken[s] && s.standing <= libraryCode && !strings.HasSuffix(s.Name, ".toplevel")
	}
	var churn []Site
	for _, s := range ranked(allocated, bytesOf) {
		// All that it holds, it makes anew many times over.
		if bytes := allocated[s].bytes; listable(s) && bytes >= heavyChurn && held[s].bytes < max(largePlateau, bytes/20) && len(t.looks) > 1 {
			taken[s] = true
			churn = append(churn, t.newSite(s, ShortLived, bytes, t.churnSpan))
		}
	}
	for _, s := range ranked(held, bytesOf) {
		if listable(s) && held[s].bytes >= largePlateau {
			sites = append(sites, t.newSite(s, Plateau, held[s].bytes, 0))
		}
	}
	return slices.Concat(sites[:min(len(sites), listedSites)], churn[:min(len(churn), listedSites)])
}

// held is what each site holds outside of leaks, from the warm-up or since.
func (t *tracker) held(n names, allocated map[site]amount, leaking map[stacks.Stack]bool) map[site]amount {
	held := n.heldAtEnd(t.looks, leaking)
	for s, early := range n.heldAtEnd(t.early, leaking) {
		// Garbage can outlast the one collection before a look, and a few coarse samples are chance.
		isGarbage := len(t.looks) > 1 && allocated[s].bytes > 5*early.bytes
		if early.bytes > held[s].bytes && early.bytes >= 3*largePlateau && !isGarbage {
			held[s] = early
		}
	}
	return held
}

// heldAtEnd is what each site has at the last of these looks, outside of leaks.
func (n names) heldAtEnd(looks []*look, leaking map[stacks.Stack]bool) map[site]amount {
	live := tally{}
	if len(looks) > 0 {
		maps.Copy(live, looks[len(looks)-1].live[jsHeap])
	}
	maps.DeleteFunc(live, func(stack stacks.Stack, _ amount) bool { return leaking[stack] })
	return n.bySite(live)
}

// newSite makes a Site whose bytes came about in span, or that is level if span is 0.
func (t *tracker) newSite(s site, verdict Shape, bytes, span float64) Site {
	made := Site{
		Name: s.Name, File: s.File, Line: s.Line, Heap: jsHeap, Target: t.isolate.Name(), Verdict: verdict, Bytes: int64(bytes),
		Holding: Holding{RetainedBy: []string{}},
	}
	rate := 0.0
	if span > 0 {
		rate = bytes / span
	}
	if t.hunt.inCycles.Load() {
		made.PerCycle = new(math.Round(rate))
	} else {
		made.PerMinute = new(math.Round(rate * 60))
	}
	return made
}
