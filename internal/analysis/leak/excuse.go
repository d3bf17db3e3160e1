package leak

import (
	"context"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"time"
)

// Growth that will end by itself looks like a leak for as long as it lasts. These checks look for the end.

const (
	// restTime lets work that the last cycle left behind run out. A timer is waited for up to longestRest.
	restTime, longestRest = time.Second, 5 * time.Second
	// lastingTimeout is where a pending timeout counts as a leak: at any real load it holds a great deal.
	lastingTimeout = time.Minute
	// doubtfulBytes is the least gain for which a doubt spoils the verdict. A large application always
	// has a few small caches that are still settling.
	doubtfulBytes = 64 << 10
)

var (
	cacheClass  = regexp.MustCompile(`(?i)lru|lfu|fifo|cache|pool|queue|ring|replay`)
	boundFields = []string{"max", "maxentries", "maxitems", "maxkeys", "maxlength", "capacity", "buffersize", "limit", "maxsize"}
)

// owners are the nearest holders that may have a bound among their fields.
func (c *caseFile) owners() []holder {
	const nearest = 4
	return slices.DeleteFunc(slices.Clone(c.holders[:min(nearest, len(c.holders))]), func(h holder) bool {
		return !h.isSmall || h.class == "Array" || h.class == "Map" || h.class == "Set"
	})
}

// weigh sets a case's excuse or doubt, and returns how long to let the program rest before it is final.
func (t *tracker) weigh(ctx context.Context, c *caseFile, sources []source) (rest time.Duration) {
	if c.course == stopped {
		c.excuse = "grew, then stopped"
		return 0
	}
	if t.weighBound(ctx, c, sources); c.excuse != "" || c.doubt != "" {
		return 0
	}
	switch {
	case c.course != steady && c.bytes < doubtfulBytes:
		c.excuse = "grows a little, and not steadily"
	case c.course == slowing, c.wanes:
		c.doubt = "its growth is slowing, as a cache's does"
	case c.course == late:
		c.doubt = "it began to grow only late in the run"
	case c.Kind == Timer && c.timer != 0:
		return t.weighTimer(ctx, c)
	default:
		return restTime
	}
	return 0
}

func (t *tracker) weighBound(ctx context.Context, c *caseFile, sources []source) {
	numbers := map[string]float64{}
	for _, owner := range slices.Backward(c.owners()) {
		fields := t.inspect(ctx, owner.id, true).numbers
		maps.Copy(numbers, fields)
		for _, name := range boundFields {
			if script := t.isolate.Scripts.Script(owner.script); fields[name] > 0 && cacheClass.MatchString(owner.class) {
				// A cache may count bytes and not entries.
				fill := max(fields["size"], fields["length"])
				if name == "maxsize" {
					fill = max(fill, fields["calculatedsize"])
				}
				if fill == 0 {
					fill = float64(c.held)
				}
				if t.applyBound(c, owner.class, fill, fields[name], script != nil && isLibrary(script.URL)) {
					return
				}
			}
		}
	}
	if name, ok := c.holderPattern(); ok {
		if bound, ok := boundInSource(name, sources, numbers); ok {
			t.applyBound(c, "its holder", float64(c.held), bound, false)
		}
	}
}

// applyBound excuses a holder that is within its bound. A library's is trusted. The program's own may
// be the very thing that does not work, and has yet to be seen to.
func (t *tracker) applyBound(c *caseFile, what string, fill, bound float64, trusted bool) bool {
	if fill == 0 || fill > bound+1 || c.entries == 0 {
		return false
	}
	full := c.total * bound / fill
	if limit := t.gauge.get().limit; limit > 0 && full > limit {
		c.note = fmt.Sprintf("%s is bounded at %.0f, but the heap is full before that", what, bound)
		return true
	}
	filling := fmt.Sprintf("%s is bounded and still filling: %.0f of %.0f, about %s when full", what, fill, bound, size(full))
	switch {
	case fill >= bound:
		c.excuse = fmt.Sprintf("%s has reached its bound of %.0f", what, bound)
	case trusted, full < doubtfulBytes:
		c.excuse = filling
	default:
		// It must be full by the end of the warm-up.
		c.doubt, c.needs = filling, c.span*(bound/fill*float64(c.held))/float64(c.entries)/lookShares[0]
	}
	return true
}

// weighTimer tells a timeout, which lets go when it fires, from an interval, which never does.
func (t *tracker) weighTimer(ctx context.Context, c *caseFile) (rest time.Duration) {
	fields := t.inspect(ctx, c.timer, true).numbers
	delay := time.Duration(fields["idletimeout"]) * time.Millisecond
	switch {
	case fields == nil:
		// It has fired since the snapshot, and the others may be about to.
		return longestRest
	case fields["repeat"] > 0 || delay <= 0:
	case delay >= lastingTimeout:
		c.note = fmt.Sprintf("these timeouts hold their memory for %v each, unless they are cleared", delay)
	case delay > longestRest || !t.hunt.inCycles.Load():
		// Under load, a run that outlasts the timeouts has seen them level off, or renew themselves.
		if t.hunt.inCycles.Load() || delay.Seconds() > c.span/2 {
			c.doubt = fmt.Sprintf("it is held by timeouts of %v, which may let go when they fire", delay)
			c.needsSeconds = 4 * delay.Seconds()
		}
	default:
		return delay + restTime/4
	}
	return restTime
}

// doubtExpiring passes the doubt about pending timeouts on to a holder that gains one entry for each of
// them: they may be what deletes its entries. Likewise WeakRefs may go once a bounded holder lets go of their objects.
func doubtExpiring(cases []*caseFile) {
	// Node keeps timeouts in a list, whose two halves are reached from its two ends.
	pending := map[float64]int{}
	for _, c := range cases {
		if c.Kind == Timer && c.needsSeconds > 0 {
			pending[c.needsSeconds] += c.entries
		}
	}
	for _, other := range cases {
		for _, c := range cases {
			gains := func(entries int) bool { return alike(float64(c.entries), float64(entries), 1.2) }
			switch {
			case c.excuse != "" || c.doubt != "":
			case other.Kind == Timer && other.needsSeconds > 0 && (gains(other.entries) || gains(pending[other.needsSeconds])):
				c.doubt, c.needsSeconds = "it has a pending timeout for each entry, which may delete it", other.needsSeconds
			case other.needs > 0 && gains(other.entries) && (c.mentions("WeakRef", "FinalizationRegistry") || c.Class == "FinalizationRegistry"):
				c.doubt, c.needs = "it refers weakly to as many objects as a bounded holder has, which is still filling", other.needs
			}
		}
	}
}

// rest lets the program idle, and excuses the cases whose objects die meanwhile.
func (t *tracker) rest(ctx context.Context, length time.Duration) {
	if t.interval != t.viewInterval || t.interval == 0 || !t.alive() {
		return
	}
	t.hunt.status.Store("waiting for pending work to end")
	select {
	case <-time.After(length):
	case <-ctx.Done():
		return
	}
	samples, ok := t.readSampler(ctx, t.newLook(), t.sendRead())
	if !ok {
		return
	}
	ofProgram := func(samples []sample) tally {
		return tallyOf(slices.DeleteFunc(slices.Clone(samples), func(s sample) bool { return s.byEngine }))
	}
	before, after := ofProgram(t.samples), ofProgram(samples)
	// A timer that renews itself dies too, but another takes its place.
	freed := before.total().bytes - after.total().bytes
	for _, c := range t.cases {
		var had, lost float64
		for stack, purity := range c.purity {
			had += purity * before[stack].bytes
			lost += purity * max(0, before[stack].bytes-after[stack].bytes)
		}
		switch share := math.Min(lost, freed*1.5) / had; {
		case c.excuse != "" || c.doubt != "" || c.makers.total().count < 3 || c.makers.total().count < 8 && share < 0.8:
		case share > 0.6:
			c.excuse = "let go once the program was idle"
		case share > 0.25:
			c.doubt = "part of it was let go once the program was idle, as entries that expire are"
		}
	}
}
