package leak

import (
	"cmp"
	"slices"
	"strings"

	"github.com/heapspy/heapspy/internal/analysis/trend"
	"github.com/heapspy/heapspy/internal/symbol"
)

// candidate is a Growth that is more than chance, with the verdict on it.
type candidate struct {
	*Growth
	gain
	kind Kind
	// lead is the function to blame.
	lead Maker
	// dismissed says why it is no leak, and uncertain why it may be none.
	dismissed, uncertain, remark *Reason
	// pauses is set if it stands still at the end, as it has done before.
	pauses bool
	// rest is the seconds for which to let the program idle, before it counts as a leak.
	rest float64
}

// examineHolders judges by the heaps: a leak is a holder that keeps gaining.
func examineHolders(j *judgement) {
	candidates := j.candidates()
	for _, group := range groupsOf(candidates) {
		j.accuse(group)
	}
	accounted := 0.0
	for _, c := range candidates {
		if c == nil {
			continue
		}
		accounted += c.bytes
		if c.dismissed != nil {
			j.dismiss(c)
		}
	}
	j.checkUnexplainedGrowth(accounted)
	j.checkOrder()
}

// checkOrder keeps files that were given newest first from clearing a leak.
func (j *judgement) checkOrder() {
	backward := slices.Clone(j.Heaps.Program)
	slices.Reverse(backward)
	if j.clock == Files && rises(backward) && gainOf(backward) >= doubtfulBytes {
		j.rule(Inconclusive, Reason{Code: Shrinks})
	}
}

// candidates has an entry for each growth, which is nil for one that does not count.
func (j *judgement) candidates() []*candidate {
	w := window{j.clock, j.Heaps.Checkpoints}
	candidates := make([]*candidate, len(j.Heaps.Growths))
	for i, g := range j.Heaps.Growths {
		c := &candidate{Growth: g, gain: j.Heaps.gainOf(j.clock, g), kind: g.kind()}
		c.lead = leadOf(g.Blame, c.kind)
		if g.Length > 0 && g.Length < c.held && c.held <= 2*g.Length {
			c.entries, c.held = c.entries*g.Length/c.held, g.Length
		}
		if c.course == stopped && !g.evicts() && g.LongestGap >= burstPause {
			c.course = steady
			c.pauses = true
		}
		if c.course == stopped && !g.evicts() && w.mayPauseByChance(g.Counts) {
			c.course = slowing
		}
		// Files have no samples that would tell a slow leak from a count that wanders.
		mayWander := j.clock == Files && c.course == level && rises(g.Counts) && c.bytes >= doubtfulBytes
		if mayWander {
			c.course = steady
			c.uncertain = &Reason{Code: MayWander}
		}
		// Node makes the sockets that a server accepts, and it is the program that leaves them open.
		staysOpen := j.Runtime == Node && c.exact && c.kind == Handle
		isRuntimes := c.lead.Origin() >= symbol.Action && c.bytes < runtimeBytes && !g.isHeldByProgram() && !staysOpen
		counts := c.isMaterial(w) || c.hoards()
		if c.course != level && !isRuntimes && counts {
			candidates[i] = c
			j.weigh(c, w)
		}
	}
	shareDoubts(slices.DeleteFunc(slices.Clone(candidates), func(c *candidate) bool { return c == nil }))
	return candidates
}

func (c *candidate) isMaterial(w window) bool {
	return c.bytes >= w.material() || c.exact || c.registers(w)
}

// registers reports enough new callbacks or DOM nodes to count at any size.
func (c *candidate) registers(w window) bool {
	countsAtAnySize := c.kind.isCallback() || c.DOMNodes > 0
	inMostCycles := w.clock != Cycles || c.entries >= w.span()/2
	return countsAtAnySize && inMostCycles && c.entries >= minCallbacks
}

func (c *candidate) hoards() bool {
	return c.course == steady && !c.evicts() && c.entries >= manyEntries
}

// groupsOf joins the candidates that hold the same objects, since that is one leak. Each group's best case comes first.
func groupsOf(candidates []*candidate) (groups [][]*candidate) {
	counts := func(i int) bool { return candidates[i] != nil && candidates[i].dismissed == nil }
	holdsToo := func(a, b int) bool {
		return slices.Contains(candidates[a].Shares, b) || candidates[a].followsWeakly(candidates[b])
	}
	taken := make([]bool, len(candidates))
	var gather func(i int) []*candidate
	gather = func(i int) []*candidate {
		if !counts(i) || taken[i] {
			return nil
		}
		taken[i] = true
		group := []*candidate{candidates[i]}
		for other := range candidates {
			if counts(other) && (holdsToo(other, i) || holdsToo(i, other)) {
				group = append(group, gather(other)...)
			}
		}
		return group
	}
	for i := range candidates {
		if group := gather(i); group != nil {
			slices.SortStableFunc(group, func(a, b *candidate) int {
				byDoubt := compareBool(a.uncertain != nil, b.uncertain != nil)
				return cmp.Or(compareBool(a.isWeak(), b.isWeak()), byDoubt, cmp.Compare(b.bytes, a.bytes))
			})
			groups = append(groups, group)
		}
	}
	return groups
}

// accuse lists one leak: the function to blame, then any others that made a good part of it.
func (j *judgement) accuse(group []*candidate) {
	first, span := group[0], window{j.clock, j.Heaps.Checkpoints}.span()
	holding := Holding{
		Class: first.Class, Entries: int(first.entries), RetainedBy: first.RetainedBy, Holder: first.Holder, Kind: first.kind,
		OtherChains: slices.Clone(first.OtherChains), HolderID: first.HolderID, ObjectID: first.ObjectID,
	}
	blame, bytes := Blame{Constructor: first.Constructor}, 0.0
	for _, c := range group {
		bytes += c.bytes
		holding.DOMNodes += c.DOMNodes
		blame.Sampled += c.Sampled
		blame.Realms += c.Realms
		blame.Adder = cmp.Or(blame.Adder, c.Adder)
		blame.Closure = cmp.Or(blame.Closure, c.Closure)
		for _, maker := range c.Makers {
			blame.Makers = addMaker(blame.Makers, maker)
			j.leaked[maker.Function] += maker.Bytes
		}
		if c != first && c.isOtherEndOf(first) {
			holding.Entries += int(c.entries)
		} else if c != first && !c.isWeak() {
			holding.OtherChains = append(holding.OtherChains, c.RetainedBy)
		}
	}
	if first.remark != nil && first.remark.Code == KeepsTestFiles {
		first.remark.Amount = float64(blame.Realms)
	}
	sortMakers(blame.Makers)
	lead := leadOf(blame, first.kind)
	if blame.Adder.isOwn() && *blame.Adder != lead.Function {
		holding.AddedBy = blame.Adder
	}
	if first.kind.isCallback() && blame.Closure.isOwn() && *blame.Closure != lead.Function {
		holding.Callback = blame.Closure
	}
	var sites []Site
	for _, share := range sharesOf(blame, lead) {
		s := j.newSite(share.Function, JSHeap, Growing, share.Bytes*bytes, span)
		s.Holding = holding
		s.Stack = share.Stack
		s.Uncertain = first.uncertain
		s.Remark = first.remark
		sites = append(sites, s)
	}
	sites[0].Cause = j.causeOf(group, blame)
	j.leaks = append(j.leaks, sites)
}

// isWeak reports entries that last only as long as other objects do.
func (c *candidate) isWeak() bool {
	return len(c.Steps) > 1 && (c.Steps[0].Class == "WeakRef" || c.Steps[1].Class == "FinalizationRegistry")
}

// followsWeakly reports weak entries that one function makes along with the objects of another holder.
func (c *candidate) followsWeakly(other *candidate) bool {
	return c.isWeak() && !other.isWeak() && c.lead.Function == other.lead.Function
}

// isOtherEndOf reports the second half of a list that is linked both ways.
func (c *candidate) isOtherEndOf(other *candidate) bool {
	isList := func(g *Growth) bool { return len(g.Steps) > 1 && g.Steps[0].Class == g.Steps[1].Class }
	return isList(c.Growth) && isList(other.Growth) && c.Steps[0].Class == other.Steps[0].Class
}

// isForRealms reports a function of the program's or of a library's that keeps whole realms, as any function keeps
// its own. Who made the bytes then says nothing, nor does any other object in them.
func (b Blame) isForRealms() bool {
	return b.Realms >= minRealms && b.Closure != nil && b.Closure.Origin() <= symbol.Library
}

// leadOf picks the function to blame. What libraries, the runtime and minor functions made goes to that one.
func leadOf(b Blame, kind Kind) Maker {
	own := slices.DeleteFunc(slices.Clone(b.Makers), func(m Maker) bool { return !m.isOwn() })
	named := func(f *Function) Maker {
		if i := slices.IndexFunc(own, func(m Maker) bool { return m.Function == *f }); i >= 0 {
			return own[i]
		}
		return Maker{Function: *f, Stack: []Function{*f}}
	}
	// To be blamed, a maker needs half of the bytes, or a quarter if nothing better is known.
	enough := b.Sampled / 4
	if b.Adder.isOwn() {
		enough = b.Sampled / 2
	}
	switch {
	case b.isForRealms():
		return named(b.Closure)
	case len(own) > 0 && own[0].Bytes >= enough:
		return own[0]
	case b.Adder.isOwn():
		return named(b.Adder)
	case len(own) > 0:
		// Most of it is a library's work. It lives because a function made a callback, or else put it next to the holder.
		encloses := func(m Maker) int {
			if kind.isCallback() && b.Closure.isOwn() && strings.HasPrefix(b.Closure.Name, m.Name+".") {
				return len(m.Name)
			}
			return 0
		}
		return slices.MaxFunc(own, func(x, y Maker) int { return cmp.Or(encloses(x)-encloses(y), cmp.Compare(x.Near, y.Near)) })
	case b.Closure.isOwn():
		return named(b.Closure)
	case len(b.Makers) > 0:
		return b.Makers[0]
	case b.Constructor != nil || b.Closure != nil:
		return named(cmp.Or(b.Constructor, b.Closure))
	}
	return Maker{Function: unknownFunction}
}

// sharesOf divides a leak among its makers. Their Bytes are parts of 1.
func sharesOf(b Blame, lead Maker) []Maker {
	lead.Bytes = 1
	shares := []Maker{lead}
	for _, m := range b.Makers {
		m.Bytes /= max(b.Sampled, 1)
		isGoodPart := m.Bytes >= minorShare && shares[0].Bytes >= 2*m.Bytes
		if m.Function != lead.Function && m.isOwn() && isGoodPart && !b.isForRealms() {
			shares[0].Bytes -= m.Bytes
			shares = append(shares, m)
		}
	}
	return shares
}

func (j *judgement) dismiss(c *candidate) {
	reason := *c.dismissed
	reason.Target = j.Name
	j.dismissed = append(j.dismissed, Dismissed{reason, int(c.entries), int64(c.bytes), c.RetainedBy})
	if reason.Code == Unsteady {
		j.unsteadyRate = max(j.unsteadyRate, j.rate(c.bytes, window{j.clock, j.Heaps.Checkpoints}.span()))
	}
	if c.DOMNodes > 0 || c.kind == Listener {
		j.explain(reason.Code, trend.DOMNodes, trend.Listeners)
	}
	isPrograms := reason.Code != ByRule && c.lead.Origin() < symbol.Runtime
	if isPrograms && j.mayListAsHarmless(c.lead.Function, lastOf(c.Bytes)) && lastOf(c.Bytes) >= largePlateau/4 {
		s := j.newSite(c.lead.Function, JSHeap, Plateau, lastOf(c.Bytes), 0)
		s.Remark = c.dismissed
		s.Class = c.Class
		s.RetainedBy = c.RetainedBy
		j.harmless = append(j.harmless, s)
	}
}

// checkUnexplainedGrowth marks the run inconclusive if the heap grew throughout, and by more than the candidates explain.
func (j *judgement) checkUnexplainedGrowth(accounted float64) {
	w, program := window{j.clock, j.Heaps.Checkpoints}, j.Heaps.Program
	// Where too few readings were taken after a collection, the heaps themselves are the readings.
	collected := slices.ContainsFunc(j.series, func(s trend.Series) bool {
		return s.Metric == trend.JSHeap && !s.BeforeGC && s.Readings >= trend.MinReadings
	})
	heapsRise := !collected && rises(program)
	isRising := j.growing(trend.JSHeap, trend.ArrayBuffers) != nil || heapsRise
	totals := w.column(Checkpoint.Total)
	// V8 dents the totals when it drops code, which it cannot do to the program's part.
	programPilesUp := rises(program) && gainOf(program)-accounted > unexplainedBytes
	isSpread := min(totals[1]-totals[0], lastOf(totals)-totals[1]) > gainOf(totals)/4 || programPilesUp || len(totals) < MinHeaps
	gained := gainOf(totals) - min(gainOf(j.Heaps.Engine), codeBytes)
	if isRising && isSpread && gained-accounted > max(unexplainedBytes, gained/2) {
		j.rule(Inconclusive, Reason{Code: NoHolder, Subject: trend.JSHeap, Rate: perMinute(gained, w.seconds())})
		return
	}
	if isRising && rises(program) {
		j.unsteadyRate = max(j.unsteadyRate, j.rate(gainOf(program)-accounted, w.span()))
	}
	j.explain(NoHolderGrew, trend.JSHeap, trend.ArrayBuffers)
	if j.Runtime == Browser {
		// That is Blink's heap, which a snapshot has.
		j.explain(NoHolderGrew, trend.External)
	}
}

func perMinute(amount, seconds float64) float64 {
	if seconds <= 0 {
		return 0
	}
	return float64(int64(amount / seconds * 60))
}
