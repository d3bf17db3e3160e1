package leak

import (
	"math"
	"slices"
)

// A program that is at work has requests in flight. They add to a path's count, and their short chains take over
// what lasts, such as sockets. Copies share no ids that would show this. But a sampled object keeps its ordinal, so
// the last heap tells which objects have lasted, wherever they lay before.

// Survivors is what the samples show of all that is under one path of the last heap.
type Survivors struct {
	// Bytes is, for each earlier heap, what that had of them.
	Bytes []float64 `json:"bytes"`
	// Lost is what lasted from one heap to the next, and then died.
	Lost float64 `json:"lost,omitempty"`
	// Unsampled is the part of the path's gain that no sample can show.
	Unsampled float64 `json:"unsampled,omitempty"`
}

// survivorTable has the fields of Survivors by path.
type survivorTable struct {
	bytes           [][]float64
	lost, unsampled []float64
}

func (t *survivorTable) at(at path) *Survivors {
	if t == nil {
		return nil
	}
	return &Survivors{Bytes: column(t.bytes, at), Lost: t.lost[at], Unsampled: t.unsampled[at]}
}

// followSurvivors needs copies under one start of the sampler, and one between the first and the last.
func (c *Comparison) followSurvivors() {
	first, last := c.summaries[0], c.heap.Summary
	if last.sampled == nil || first.sampling != last.sampling || len(c.summaries) < MinHeaps {
		return
	}
	// sum adds up the samples of heap k for which counts is true.
	sum := func(k int, counts func(ordinal uint64) bool) []float64 {
		bytes := make([]float64, len(c.tree.nodes))
		for ordinal, o := range c.summaries[k].sampled {
			if at := c.common[k][o.path]; counts(ordinal) && !c.tree.nodes[at].byEngine {
				bytes[at] += o.bytes
			}
		}
		return c.tree.subtotals(bytes)
	}
	table := &survivorTable{unsampled: c.tree.subtotals(c.gather(c.last(), last.unsampled))}
	for at, bytes := range c.tree.subtotals(c.gather(0, first.unsampled)) {
		table.unsampled[at] -= bytes
	}
	for k, s := range c.summaries[:c.last()] {
		table.bytes = append(table.bytes, sum(c.last(), s.hasSample))
		gone := sum(k, func(ordinal uint64) bool { return !last.hasSample(ordinal) })
		c.Turnover = max(c.Turnover, gone[0])
	}
	table.lost = sum(c.last()-1, func(ordinal uint64) bool {
		return c.summaries[c.last()-2].hasSample(ordinal) && !last.hasSample(ordinal)
	})
	c.survivors, c.Interval = table, c.heap.samples.Interval
}

func (s *Summary) hasSample(ordinal uint64) bool {
	_, has := s.sampled[ordinal]
	return has
}

// isBorneOut reports a growth of whose gain a good part is new objects that lasted, from each earlier heap on.
func (h *Heaps) isBorneOut(w window, g *Growth) bool {
	survived, at := g.Survivors.Bytes, w.at()
	pace := (gainOf(g.Bytes) - g.Survivors.Unsampled) / w.span()
	for k := range survived {
		if survived[k]-survived[0] < survivingShare*pace*(at[k]-at[0]) {
			return false
		}
	}
	return gainOf(survived) >= minGain*h.Interval
}

// pilesUpBesideTurnover reports a holder in which requests come and go, while what outlasts them stays and adds to it.
// In a cache, what has lasted dies too, or older entries do.
func (h *Heaps) pilesUpBesideTurnover(w window, g *Growth) bool {
	survived, gained, died := gainOf(g.Survivors.Bytes), gainOf(g.Counts), g.leastDied()
	stays := h.isBorneOut(w, g) && g.Survivors.Lost <= lostShare*survived && gainOf(g.Bytes) >= slowingPace*survived
	// Otherwise the leak is further down, under entries that happen to be more.
	isInEntries := gained >= fewEntries && gained/lastOf(g.Counts) >= gainOf(g.Bytes)/lastOf(g.Bytes)/2
	// Idle connections last for a while too, but as many of them end. What was in flight at first only lessens the gain.
	outgrowsTurnover := slices.Max(died[1:]) <= turnoverShare*gained && slices.Max(g.Counts[1:w.last()]) > g.Counts[0]
	dueAtEnd := gained * (1 - w.butLast().span()/w.span())
	wavers := slices.Max(died) >= stoppedPace*dueAtEnd || g.onlyMoved()
	countsRise := rises(g.Counts) && w.courseOf(g.Counts) == steady
	return stays && isInEntries && outgrowsTurnover && (countsRise || wavers && h.survivorsKeepComing(w, g))
}

func (h *Heaps) survivorsKeepComing(w window, g *Growth) bool {
	var samples []float64
	for _, bytes := range g.Survivors.Bytes {
		samples = append(samples, bytes/h.Interval)
	}
	return gainOf(samples) >= manySamples && courseBy(w.butLast().at(), samples) == steady
}

// weighInFlight is for a growth that samples do not bear out. It may be too small for them, or renew itself as a
// polling timer does. Only a very even rise, or one of the whole heap, is then no chance.
func (j *judgement) weighInFlight(c *candidate, w window) {
	if c.Survivors == nil || j.Heaps.isBorneOut(w, c.Growth) {
		return
	}
	isLarge, isPrograms := c.bytes >= unexplainedBytes, c.lead.isOwn() || c.Closure.isOwn()
	isClear := rises(c.Counts) && c.entries >= clearOfNoise*math.Sqrt(c.Counts[0])
	isEven := w.isStraight(c.Counts) && c.entries >= fewEntries
	switch {
	case isEven && (isPrograms || c.bytes >= w.material()):
	case isLarge && (j.Heaps.Rising || c.Survivors.Unsampled >= c.bytes/2):
	case isLarge, isClear && (isPrograms || c.bytes >= doubtfulBytes):
		c.uncertain = &Reason{Code: MayBeInFlight}
	default:
		c.dismissed = &Reason{Code: Unsteady}
	}
}
