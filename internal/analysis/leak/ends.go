package leak

import (
	"math"

	"github.com/heapspy/heapspy/internal/analysis/trend"
	"github.com/heapspy/heapspy/internal/symbol"
)

// Growth that will end by itself looks like a leak for as long as it lasts. These checks look for the end.

// weigh dismisses a candidate or makes it uncertain, by the first check that applies.
func (j *judgement) weigh(c *candidate, w window) {
	checks := []func(*candidate, window){
		weighRules, j.weighSuite, weighLibrary, j.weighBound, j.weighInFlight,
		weighCourse, weighRest, weighTimeout, weighExpiry, j.weighHeapCount,
	}
	for _, check := range checks {
		if c.dismissed == nil && c.uncertain == nil {
			check(c, w)
		}
	}
	if c.uncertain != nil && j.OutOfMemory {
		// Whatever was to end the growth came too late.
		c.uncertain = nil
	}
}

func weighRules(c *candidate, w window) {
	switch rule := RuleByID(c.Rule); {
	case rule != nil && rule.Effect == Dismiss, rule != nil && rule.Effect == DismissSmall && c.bytes < w.material():
		c.dismissed = &Reason{Code: ByRule, Subject: rule.ID}
	case c.AllNative:
		c.dismissed = &Reason{Code: OnlyNative}
	case c.isFlattening():
		c.dismissed = &Reason{Code: Flattened}
	case c.course == stopped:
		c.dismissed = &Reason{Code: Stopped}
	}
}

// isFlattening reports the copy that V8 makes of a concatenated string when it is first read. Each gets one at most,
// and if those strings were getting more, they would be the growth. Strings that are also appended to get longer.
func (c *candidate) isFlattening() bool {
	isCopy := len(c.Steps) > 1 && c.Steps[0].Class == "(string)" && c.Steps[1].Class == "(concatenated string)"
	keepsSize := c.bytes*c.Counts[0] <= sameSize*c.entries*c.Bytes[0]
	return c.Measure == Entries && isCopy && keepsSize
}

// weighLibrary sets aside a few tiny entries that a library both makes and keeps. The program can do nothing about
// them: they are such as the keys of removed listeners.
func weighLibrary(c *candidate, w window) {
	isCallback := c.kind.isCallback() && c.Class != "(string)"
	isTiny := c.bytes < w.material() && c.entries < manyEntries
	if !isTiny || isCallback || c.DOMNodes > 0 {
		return
	}
	if f := c.lead.innermost(); f.Origin() == symbol.Library {
		c.dismissed = &Reason{Code: LibrarysOwn, Subject: f.Package}
	}
}

// weighHeapCount is for a run that ended after two heaps. Only the readings can then show that the growth is no single step.
func (j *judgement) weighHeapCount(c *candidate, w window) {
	if w.clock != Files && j.heapCount() < MinHeaps && j.growing(trend.JSHeap, trend.ArrayBuffers) == nil {
		c.uncertain = &Reason{Code: TwoHeaps}
	}
}

// weighBound dismisses a holder that is within its bound. A library's is trusted. The program's own may be the
// very thing that does not work, and has yet to be seen to.
func (j *judgement) weighBound(c *candidate, w window) {
	b := c.Bound
	if b == nil || c.entries <= 0 || c.kind.isCallback() {
		return
	}
	trusted := b.Constructor != nil && b.Constructor.Origin() == symbol.Library
	fill := c.held
	whenFull := func() float64 { return math.Round(lastOf(c.Bytes) * b.Limit / fill) }
	overflows := func() bool { return j.Limit > 0 && whenFull() > j.Limit }
	if overflows() {
		// Then the bound may be in other units than entries.
		fill = max(fill, b.Counter)
	}
	reason := &Reason{Code: Filling, Subject: b.Class, Amount: fill, Limit: b.Limit, Bytes: whenFull()}
	switch {
	case !trusted && !b.InSource, fill > b.Limit+1:
	case overflows():
		c.remark = &Reason{Code: BoundTooHigh, Subject: b.Class, Limit: b.Limit}
	case fill >= b.Limit:
		c.dismissed = &Reason{Code: Full, Subject: b.Class, Limit: b.Limit}
	case trusted, whenFull() < doubtfulBytes:
		c.dismissed = reason
	default:
		// It must be full by the end of the warm-up.
		reason.Needs = spanOf(w.clock, w.span()*c.held/c.entries*b.Limit/fill/WarmUpShare)
		c.uncertain = reason
	}
}

func spanOf(clock Clock, length float64) *Span {
	if clock == Seconds {
		return &Span{Seconds: math.Ceil(length)}
	}
	return &Span{Cycles: int(min(math.Ceil(length), math.MaxInt32))}
}

func weighCourse(c *candidate, w window) {
	counts := c.Counts
	if c.pauses {
		counts = inBursts(counts)
	}
	keepsPace := c.Measure == Entries && c.course != late && w.keepsPaceOfWarmUp(counts)
	mayBeSlowing := c.Measure == Entries && !keepsPace && w.mayBeSlowing(counts)
	isUnsteady := c.course != steady || mayBeSlowing
	switch {
	case isUnsteady && !keepsPace && c.bytes < doubtfulBytes:
		c.dismissed = &Reason{Code: Unsteady}
	case c.course == slowing, mayBeSlowing, c.Measure == Entries && c.kind.MayBeCache() && w.fitsAMemo(counts):
		c.uncertain = &Reason{Code: Slowing}
	case c.course == late:
		c.uncertain = &Reason{Code: BeganLate}
	case !c.isMaterial(w):
		c.uncertain = &Reason{Code: TooSmall, Amount: c.entries, Bytes: math.Round(c.bytes)}
	}
}

func weighRest(c *candidate, w window) {
	firstEntriesStayed := c.Died != nil && c.Died[0] == 0 && c.Counts[0] > 0
	switch {
	case c.Freed > freedShare:
		c.dismissed = &Reason{Code: Freed}
	case c.Freed > partlyFreedShare:
		c.uncertain = &Reason{Code: PartlyFreed}
	case !firstEntriesStayed || w.seconds() < 2*restSeconds:
		// Otherwise its first entries have outlived a rest already.
		c.rest = restSeconds
	}
}

// weighTimeout tells a timeout, which lets go when it fires, from an interval, which never does.
func weighTimeout(c *candidate, w window) {
	const toFire = 0.25
	switch t := c.Timeout; {
	case t == nil || c.kind != Timer || t.Repeats:
	case t.Gone:
		c.rest = longestRest
	case t.Seconds >= lastingTimeout:
		c.remark = &Reason{Code: LongTimeouts, Seconds: t.Seconds}
	case w.clock == Cycles && t.Seconds <= longestRest:
		c.rest = t.Seconds + toFire
	case w.clock == Cycles || t.Seconds > w.span()/2:
		// Under load, a run that outlasts the timeouts has seen them level off, or renew themselves.
		c.uncertain = &Reason{Code: Timeouts, Seconds: t.Seconds, Needs: &Span{Seconds: longerRun * t.Seconds}}
	}
}

// weighExpiry is for entries that a sweep removes by their age, in a run that is too short to have seen it level off.
func weighExpiry(c *candidate, w window) {
	lifetime := c.Lifetime
	if c.Swept && lifetime == 0 {
		lifetime = usualLifetime
	}
	// A library's sweep is not in the source that was read.
	isLibrarysCache := c.Adder == nil && c.kind.MayBeCache()
	maySweep := c.Swept || isLibrarysCache
	if maySweep && w.checkpoints[0].Second < lifetime {
		c.uncertain = &Reason{Code: Expires, Seconds: c.Lifetime, Needs: &Span{Seconds: longerRun * lifetime}}
	}
}

// shareDoubts passes on the doubt about a holder that will let go to the others that its function fills: an index
// of its entries, or the entries that its timeouts will delete.
func shareDoubts(candidates []*candidate) {
	for _, ending := range candidates {
		if ending.uncertain == nil || ending.uncertain.Needs == nil || !ending.lead.isOwn() {
			continue
		}
		for _, c := range candidates {
			if c.dismissed == nil && c.uncertain == nil && c.lead.Function == ending.lead.Function {
				c.uncertain = &Reason{Code: SameFunction, Subject: c.lead.Name, Needs: ending.uncertain.Needs}
			}
		}
	}
}

// Rest is the seconds for which to let an isolate idle after its last cycle, to see whether what grew then dies.
func (i *Isolate) Rest() (seconds float64) {
	if i.Heaps == nil {
		return 0
	}
	for _, c := range (&judgement{Isolate: i, clock: Cycles}).candidates() {
		if c != nil && c.dismissed == nil && c.uncertain == nil {
			seconds = max(seconds, c.rest)
		}
	}
	return seconds
}
