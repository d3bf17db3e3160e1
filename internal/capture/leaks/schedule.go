package leaks

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/heapspy/heapspy/internal/analysis/leak"
)

const (
	// DefaultCycles is the most that an action runs if nothing else is said. It may stop at earlyEnd.
	DefaultCycles, earlyEnd = 30, 18
	// The end of the warm-up measures churn, for which V8's one sampler must be in another mode. The target
	// then keeps every sample, so that is bounded, in cycles or seconds.
	churnShare, longestChurn = 0.6, 10
	// openWindow is how long a run without an end is taken to last, to choose the sampler's interval.
	openWindow = 300
	// A run aims for aimedReadings, and settles for fewReadings where collections are slow.
	aimedReadings, fewReadings = 50, 24
	quickestPace, slowestPace  = 200 * time.Millisecond, 10 * time.Second
)

// schedule says when to measure churn and when to take heaps, in cycles or in seconds that the program ran.
type schedule struct {
	churnAt float64
	heapsAt []float64
	// open is set if the end is not known. Heaps then get further apart, and the last few decide.
	open bool
	// inFiles is set if it counts the files of a test suite.
	inFiles bool
	// earliest keeps an open run's heaps to a tenth of the target's time, and to half of heapspy's.
	earliest float64
}

// scheduleOfCycles takes 0 for a run that may end early.
func scheduleOfCycles(cycles int) schedule {
	s := scheduleOfSeconds(float64(cmp.Or(cycles, DefaultCycles)))
	if cycles == 0 {
		s.heapsAt = append([]float64{earlyEnd - 10, earlyEnd - 5, earlyEnd}, s.heapsAt[2:]...)
	}
	for i, at := range s.heapsAt {
		s.heapsAt[i] = max(1, math.Round(at))
	}
	s.heapsAt = slices.Compact(s.heapsAt)
	s.churnAt = min(math.Round(churnStart(s.heapsAt[0])), s.heapsAt[0]-1)
	return s
}

func scheduleOfSeconds(seconds float64) schedule {
	if seconds == 0 {
		return schedule{churnAt: 1, heapsAt: []float64{2}, open: true}
	}
	var s schedule
	for _, share := range leak.HeapShares {
		s.heapsAt = append(s.heapsAt, share*seconds)
	}
	s.churnAt = churnStart(s.heapsAt[0])
	return s
}

func churnStart(warmUp float64) float64 { return max(churnShare*warmUp, warmUp-longestChurn) }

// takeChurn reports, once, that it is time to measure churn.
func (s *schedule) takeChurn(at float64) bool {
	due := at >= s.churnAt
	if due {
		s.churnAt = math.Inf(1)
	}
	return due
}

// takeHeap reports whether a heap is due, and takes it off the schedule.
func (s *schedule) takeHeap(at float64) bool {
	due := len(s.heapsAt) > 0 && at >= s.heapsAt[0]
	if due {
		s.heapsAt = s.heapsAt[1:]
	}
	return due
}

// extend plans an open run's next heap.
func (s *schedule) extend(at, stalled, took float64) {
	const factor, idleShare = 1.7, 9
	const factorInFiles = 1.5
	if s.inFiles {
		s.heapsAt = []float64{math.Ceil(at * factorInFiles)}
	} else if s.open {
		s.earliest = at + max(idleShare*stalled, took)
		s.heapsAt = []float64{max(at*factor, s.earliest)}
	}
}

// hasten brings an open run's next heap forward.
func (s *schedule) hasten(at float64) {
	if s.open {
		s.heapsAt[0] = min(s.heapsAt[0], max(at, s.earliest))
	}
}

// next is when something is due.
func (s *schedule) next() float64 {
	if s.done() {
		return math.Inf(1)
	}
	return min(s.churnAt, s.heapsAt[0])
}

func (s *schedule) done() bool { return len(s.heapsAt) == 0 }

// ahead is how much of the run is left.
func (s *schedule) ahead(at float64) float64 {
	if s.open || s.done() {
		return openWindow
	}
	return s.heapsAt[len(s.heapsAt)-1] - at
}

// readingPace keeps forced collections to a twentieth of the time. If that gives too few readings for a verdict,
// they may take up to a fifth. With no length, readings get further apart, so that the recording of a week is small.
func readingPace(length, ran, pause time.Duration) time.Duration {
	usual := min(length/aimedReadings, slowestPace)
	if length == 0 {
		length = 2 * ran
		usual = length / aimedReadings
	}
	return max(max(usual, quickestPace)-pause, min(19*pause, length/fewReadings-pause), 4*pause)
}
