package leak

import (
	"math"
	"slices"
)

// course is how an amount ran over the checkpoints.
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

// window is the checkpoints of one isolate that are compared.
type window struct {
	clock       Clock
	checkpoints []Checkpoint
}

func (w window) last() int { return len(w.checkpoints) - 1 }

func (w window) butLast() window { return window{w.clock, w.checkpoints[:w.last()]} }

func (w window) span() float64 { return w.checkpoints[w.last()].At - w.checkpoints[0].At }

func (w window) seconds() float64 { return w.checkpoints[w.last()].Second - w.checkpoints[0].Second }

func (w window) column(of func(Checkpoint) float64) (values []float64) {
	for _, c := range w.checkpoints {
		values = append(values, of(c))
	}
	return values
}

func (w window) at() []float64 { return w.column(func(c Checkpoint) float64 { return c.At }) }

// material is the least gain in bytes that is worth a verdict.
func (w window) material() float64 {
	switch w.clock {
	case Cycles:
		return max(materialInCycles, materialPerCycle*w.span())
	case Seconds:
		return max(materialByClock, materialPerMinute*w.span()/60)
	default:
		return materialByClock
	}
}

// courseOf judges amounts, one for each checkpoint, that come in whole units such as objects or samples.
func (w window) courseOf(amounts []float64) course {
	switch w.clock {
	case Cycles:
		return courseBy(w.at(), amounts)
	case Seconds:
		work := w.column(func(c Checkpoint) float64 { return c.Work })
		if rises(work) {
			return max(courseBy(w.at(), amounts), courseBy(work, amounts))
		}
		return courseBy(w.at(), amounts)
	default:
		// A pace means nothing between files, so any rise is as good as another.
		return courseBy(clockOf(amounts), amounts)
	}
}

// clockOf is the clock by which amounts rise most evenly.
func clockOf(amounts []float64) []float64 {
	at := make([]float64, len(amounts))
	for k := 1; k < len(at); k++ {
		step := amounts[k] - amounts[k-1]
		if step <= 0 {
			step = math.Abs(gainOf(amounts))
		}
		at[k] = at[k-1] + step
	}
	return at
}

func courseBy(at, amounts []float64) course {
	last := len(at) - 1
	gain := func(from, to int) float64 { return amounts[to] - amounts[from] }
	rate := func(from, to int) float64 { return gain(from, to) / (at[to] - at[from]) }
	hasFinalStretch := last >= MinHeaps
	switch {
	case gain(0, last) < minGain:
		return level
	case last == 1:
		return steady
	case gain(1, last) <= 0:
		return level
	case gain(0, 1) <= 0:
		if hasFinalStretch && alike(rate(1, last-1), rate(last-1, last), 2) {
			return late
		}
		return level
	}
	// The short stretch at the end tells a cache that has just filled, if more than one entry was due in it.
	due := rate(0, last-1) * (at[last] - at[last-1])
	if hasFinalStretch && due > 1 && gain(last-1, last) <= stoppedPace*due {
		return stopped
	}
	pace, zScore := slowdown(at, amounts)
	switch {
	case zScore > slowdownCertain && pace < stoppedPace:
		return stopped
	case zScore > slowdownCertain && pace < slowingPace:
		return slowing
	}
	return steady
}

// slowdown gives the pace after the first stretch as a share of that within it, and by how many standard
// deviations the first stretch gained more than it would at a steady pace.
func slowdown(at, amounts []float64) (pace, zScore float64) {
	first, total := amounts[1]-amounts[0], gainOf(amounts)
	share := (at[1] - at[0]) / gainOf(at)
	pace = (total - first) / (1 - share) / (first / share)
	return pace, (first - total*share) / math.Sqrt(total*share*(1-share))
}

// mayBeSlowing reports amounts that lose pace, but in too few units to rule out chance. A memo whose keys run
// out does that, and now and then a leak that strikes at random.
func (w window) mayBeSlowing(amounts []float64) bool {
	if w.clock != Cycles || len(amounts) < MinHeaps {
		return false
	}
	pace, zScore := slowdown(w.at(), amounts)
	return zScore > slowdownPossible && pace < slowingPace
}

// keepsPaceOfWarmUp reports counts that gain about as fast as they did before the first heap. A memo gains far more
// slowly by then, so this shows that a dip in the pace is chance.
func (w window) keepsPaceOfWarmUp(counts []float64) bool {
	return w.clock == Cycles && alike(counts[0]/w.checkpoints[0].At, gainOf(counts)/w.span(), 1/slowingPace)
}

// mayPauseByChance reports counts that have risen at random since the run began, so rarely that a still last stretch proves nothing.
func (w window) mayPauseByChance(counts []float64) bool {
	at, last := w.at(), w.last()
	due := counts[last-1] / at[last-1] * (at[last] - at[last-1])
	return due < certainPause && w.keepsPaceOfWarmUp(counts) && !isExact(w.clock, at[:last], counts[:last])
}

// fitsAMemo reports counts that a memo could have, if it was empty when the run began and its keys are running out.
// A leak in a holder that was well filled before also gains less than its first count suggests, but at an even pace.
func (w window) fitsAMemo(counts []float64) bool {
	if w.clock != Cycles || len(counts) < MinHeaps || w.isStraight(counts) {
		return false
	}
	at := w.at()
	pace, zScore := slowdown([]float64{0, at[0], lastOf(at)}, []float64{0, counts[0], lastOf(counts)})
	if zScore <= slowdownCertain || pace >= slowingPace {
		return false
	}
	// A memo's pace decays exponentially, and the middles of the two stretches are half of the run apart.
	decay := -math.Log(pace) / (lastOf(at) / 2)
	keysLeft := func(k int) float64 { return math.Exp(-decay * at[k]) }
	logOdds := 0.0
	for k := 1; k < len(at); k++ {
		shareInMemo := (keysLeft(k-1) - keysLeft(k)) / (keysLeft(0) - keysLeft(w.last()))
		shareInLeak := (at[k] - at[k-1]) / w.span()
		logOdds += (counts[k] - counts[k-1]) * math.Log(shareInMemo/shareInLeak)
	}
	return logOdds > -math.Log(leakOdds)
}

// inBursts divides counts by the largest number that all their steps are multiples of. Chance goes by the bursts, and
// not by the entries in each.
func inBursts(counts []float64) (bursts []float64) {
	burst := 0.0
	for k := 1; k < len(counts); k++ {
		for step := math.Abs(counts[k] - counts[k-1]); step > 0; {
			burst, step = step, math.Mod(burst, step)
		}
	}
	for _, count := range counts {
		bursts = append(bursts, count/max(burst, 1))
	}
	return bursts
}

// isStraight reports amounts that rise at nearly one pace between all of three or more checkpoints.
func (w window) isStraight(amounts []float64) bool {
	overall, at := gainOf(amounts)/w.span(), w.at()
	for k := 1; k < len(amounts); k++ {
		if !alike((amounts[k]-amounts[k-1])/(at[k]-at[k-1]), overall, straightWithin) {
			return false
		}
	}
	return len(amounts) >= MinHeaps
}

// isExact reports counts that gain the same whole number in every cycle.
func isExact(clock Clock, at, counts []float64) bool {
	if clock != Cycles || len(counts) < MinHeaps {
		return false
	}
	perCycle := math.Round(gainOf(counts) / gainOf(at))
	for k := range counts {
		if counts[k]-counts[0] != perCycle*(at[k]-at[0]) {
			return false
		}
	}
	return perCycle >= 1
}

func gainOf(amounts []float64) float64 { return lastOf(amounts) - amounts[0] }

func lastOf[T any](items []T) T { return items[len(items)-1] }

// rises reports amounts of which each is above the one before.
func rises(amounts []float64) bool {
	return slices.IsSorted(amounts) && len(slices.Compact(slices.Clone(amounts))) == len(amounts)
}

// alike reports whether two amounts are positive, and within a factor of each other.
func alike(a, b, factor float64) bool { return min(a, b) > 0 && max(a, b) < factor*min(a, b) }
