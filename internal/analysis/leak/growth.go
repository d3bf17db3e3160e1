package leak

import (
	"math"
	"slices"
)

// course is how an amount ran over the looks.
type course int

const (
	level course = iota
	// stopped rose and then stood still. It is a pool that is full, or a leak that comes in bursts.
	stopped
	slowing
	// late rose only in the second half.
	late
	steady
)

// frame is when the looks at one isolate were taken, and what counts as growth between them.
type frame struct {
	// at is in cycles, or in seconds that the program ran.
	at []float64
	// work is the bytes allocated so far, if known. Under uneven load it is a better clock than time.
	work []float64
	// inCycles is set if each look found the program at the same point of its work.
	inCycles bool
	// heapGain is what the heap after collection gained meanwhile, if its series is growing.
	heapGain float64
}

func (f frame) span() float64 { return f.at[len(f.at)-1] - f.at[0] }

// material is the least gain in bytes that is worth a verdict. It is a total, so a longer run finds
// a slower leak, down to a rate that would take weeks to matter.
func (f frame) material() float64 {
	if f.inCycles {
		return max(5<<10, 16*f.span())
	}
	return max(16<<10, 8<<10*f.span()/60)
}

// courseOf judges amounts, one for each look, that come in whole units such as objects or samples.
// It is steady if it is so by either clock.
func (f frame) courseOf(amounts []float64) course {
	byTime := courseBy(f.at, amounts)
	if f.inCycles || len(f.work) != len(f.at) || !slices.IsSorted(f.work) || len(slices.Compact(slices.Clone(f.work))) < len(f.work) {
		return byTime
	}
	return max(byTime, courseBy(f.work, amounts))
}

func courseBy(at, amounts []float64) course {
	const leastUnits = 3
	last := len(at) - 1
	gain := func(from, to int) float64 { return amounts[to] - amounts[from] }
	rate := func(from, to int) float64 { return gain(from, to) / (at[to] - at[from]) }
	switch {
	case gain(0, last) < leastUnits:
		return level
	case last == 1:
		return steady
	case gain(1, last) <= 0:
		return level
	case gain(0, 1) <= 0:
		if last == 3 && gain(1, 2) > 0 && alike(rate(1, 2), rate(2, 3), 2) {
			return late
		}
		return level
	}
	if last == 3 {
		expected := rate(0, 2) * (at[3] - at[2])
		if gain(2, 3) <= expected/4 && expected >= 1.5 {
			return stopped
		}
	}
	switch pace, surprise := slowdown(at, amounts); {
	case surprise > 2.5 && pace < 0.25:
		return stopped
	case surprise > 2.5 && pace < 0.6, surprise > 4 && pace < 0.8 && last == 3 && rate(2, 3) < 0.9*rate(1, 2):
		return slowing
	}
	return steady
}

// slowdown gives the pace after the first stretch as a share of that within it, and how many standard
// deviations the first stretch gained more than it would at a steady pace.
func slowdown(at, amounts []float64) (pace, surprise float64) {
	last := len(at) - 1
	first, total := amounts[1]-amounts[0], amounts[last]-amounts[0]
	chance := (at[1] - at[0]) / (at[last] - at[0])
	return (total - first) / (1 - chance) / (first / chance), (first - total*chance) / math.Sqrt(total*chance*(1-chance))
}

// wanes reports amounts that lose much of their pace, but in too few units to rule out chance. A memo
// whose keys run out does that, and now and then a leak at random.
func (f frame) wanes(amounts []float64) bool {
	if !f.inCycles || len(amounts) < 3 {
		return false
	}
	pace, surprise := slowdown(f.at, amounts)
	return surprise > 1.5 && pace < 0.6
}

// comesInBursts reports whether the pause at the end is no longer than pauses that growth followed. The
// latest births count as part of that pause, since the last keys of a memo trickle in.
func comesInBursts(births []float64, end float64) bool {
	const leastBirths, trickleShare = 8, 5
	if len(births) < leastBirths || end == 0 {
		return false
	}
	last, longest := len(births)-len(births)/trickleShare, 0.0
	for i := 1; i <= last; i++ {
		longest = max(longest, births[i]-births[i-1])
	}
	return longest >= 0.8*(end-births[last])
}

// alike reports whether two rates are positive, and within a factor of each other.
func alike(a, b, factor float64) bool { return a > 0 && b > 0 && a < b*factor && b < a*factor }

// straight reports amounts that rise at nearly one pace between all of three or more looks. Chance
// does not do that.
func (f frame) straight(amounts []float64) bool {
	overall := (amounts[len(amounts)-1] - amounts[0]) / f.span()
	for k := 1; k < len(amounts); k++ {
		if !alike((amounts[k]-amounts[k-1])/(f.at[k]-f.at[k-1]), overall, 1.35) {
			return false
		}
	}
	return len(amounts) > 2
}

// confirms reports whether the heap as a whole grows, by enough to hold this gain and not far more.
func (f frame) confirms(bytes float64) bool { return alike(bytes, f.heapGain, 3) }
