package leak

import (
	"math"
	"slices"
)

// The first two fifths of a run are warm-up. Its end measures churn, for which V8's one sampler must
// be in another mode. The look just before the end tells a cache that has filled from one that has not.
const churnShare = 0.25

var lookShares = []float64{0.4, 0.7, 0.9, 1}

const (
	// DefaultCycles is how often an action runs if nothing else is said.
	DefaultCycles = 30
	// minCycles is the fewest that get a verdict.
	minCycles = 10
	// While churn is measured the target keeps every sample, so that is bounded, in cycles or seconds.
	longestChurn = 10
	// openWindow is how long a run without an end is taken to last, to choose the sampler's interval.
	openWindow = 300
)

// schedule says when to measure churn and when to look, in cycles or in seconds that the program ran.
type schedule struct {
	churnAt float64
	looks   []float64
	// open is set if the end is not known. Looks then get further apart, and the last few decide.
	open bool
}

func scheduleOfCycles(cycles int) schedule {
	s := scheduleOfSeconds(float64(cycles))
	for i, at := range s.looks {
		s.looks[i] = max(1, math.Round(at))
	}
	s.looks = slices.Compact(s.looks)
	s.churnAt = min(math.Round(s.churnAt), s.looks[0]-1)
	return s
}

func scheduleOfSeconds(seconds float64) schedule {
	if seconds == 0 {
		return schedule{churnAt: 1, looks: []float64{2}, open: true}
	}
	var s schedule
	for _, share := range lookShares {
		s.looks = append(s.looks, share*seconds)
	}
	s.churnAt = max(churnShare*seconds, s.looks[0]-longestChurn)
	return s
}

// takeChurn reports, once, that it is time to measure churn.
func (s *schedule) takeChurn(at float64) bool {
	due := at >= s.churnAt
	if due {
		s.churnAt = math.Inf(1)
	}
	return due
}

// takeLook reports whether a look is due, and takes it off the schedule.
func (s *schedule) takeLook(at float64) bool {
	due := len(s.looks) > 0 && at >= s.looks[0]
	if due {
		s.looks = s.looks[1:]
	}
	return due
}

// extend plans an open run's next look. Looks take at most a tenth of the time, and less and less.
func (s *schedule) extend(at, took float64) {
	if s.open {
		factor := 1.6
		if at > 30 {
			factor = 2
		}
		s.looks = []float64{max(at*factor, at+9*took)}
	}
}

// next is when something is due.
func (s *schedule) next() float64 {
	if len(s.looks) == 0 {
		return math.Inf(1)
	}
	return min(s.churnAt, s.looks[0])
}

func (s *schedule) done() bool { return len(s.looks) == 0 }

// ahead is how much of the run is left.
func (s *schedule) ahead(at float64) float64 {
	if s.open || s.done() {
		return openWindow
	}
	return s.looks[len(s.looks)-1] - at
}
