package field

import "time"

const (
	maxReleases = 20
	maxWaiting  = 256
	// turn is the least time between two changes of a full table. Each change costs Prometheus new series.
	turn = 5 * time.Minute
)

// releases chooses the releases that get a label of their own. Anyone can make a name up, and a
// site deploys for ever, so a place is neither unlimited nor for good: the busiest names hold them.
type releases struct {
	// held and waiting count recent beacons. The counts halve each turn.
	held, waiting map[string]int
	turnStart     time.Time
	changed       bool
}

func newReleases(now time.Time) *releases {
	return &releases{held: map[string]int{}, waiting: map[string]int{}, turnStart: now}
}

// admit counts a beacon. It returns the beacon's label, and the release that lost its place, if any.
func (r *releases) admit(name string, now time.Time) (label, evicted string) {
	r.age(now)
	if name == otherRelease {
		return name, ""
	}
	if _, held := r.held[name]; held || len(r.held) < maxReleases {
		r.held[name]++
		return name, ""
	}
	count := r.wait(name)
	if r.changed {
		return otherRelease, ""
	}
	// Or a stream of made-up names would use up each turn's one change.
	for _, beacons := range r.waiting {
		if beacons > count {
			return otherRelease, ""
		}
	}
	least := count
	for other, beacons := range r.held {
		if beacons < least {
			evicted, least = other, beacons
		}
	}
	if evicted == "" {
		return otherRelease, ""
	}
	delete(r.held, evicted)
	delete(r.waiting, name)
	r.held[name] = count
	r.changed = true
	return name, evicted
}

// wait is Misra and Gries's count: a frequent name stays in the table however many rare ones pass.
func (r *releases) wait(name string) int {
	if r.waiting[name] > 0 || len(r.waiting) < maxWaiting {
		r.waiting[name]++
		return r.waiting[name]
	}
	for other := range r.waiting {
		r.waiting[other]--
		if r.waiting[other] == 0 {
			delete(r.waiting, other)
		}
	}
	return 0
}

func (r *releases) age(now time.Time) {
	turns := now.Sub(r.turnStart) / turn
	if turns <= 0 {
		return
	}
	r.turnStart = now
	r.changed = false
	for name := range r.held {
		r.held[name] >>= turns
	}
	for name := range r.waiting {
		r.waiting[name] >>= turns
		if r.waiting[name] == 0 {
			delete(r.waiting, name)
		}
	}
}
