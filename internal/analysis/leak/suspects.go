package leak

import (
	"cmp"
	"math"
	"slices"
)

// maxSuspects bounds the work of naming them. The smallest are left out.
const maxSuspects = 24

// suspect is a place that gained, with all that hangs from it.
type suspect struct {
	place  uint32
	course course
	// bytes and entries are its gain from the first look to the last, and held its entries at the last.
	bytes         float64
	entries, held int
	// evicts is set if some of its entries died.
	evicts bool
	// wanes is set if a steady course may be a slowing one.
	wanes bool
}

// suspects finds the topmost places that gain, the largest gain first.
func (a *atlas) suspects(f frame) []suspect {
	var found []suspect
	balances := a.balances()
	// settled marks the places whose growth is that of a place above them.
	settled := make([]bool, len(a.places))
	taken := make([]bool, len(a.places))
	hasEntries := map[uint32]bool{}
	for i := uint32(1); i < uint32(len(a.places)); i++ {
		p, parent := &a.places[i], a.places[i].parent
		taken[i] = taken[parent]
		if settled[i] = taken[i] || p.isEngines || settled[parent] && a.follows(p); settled[i] || p.role.isPlumbing() {
			continue
		}
		s, ok := a.byCount(i, f, balances)
		if settled[i] = ok || a.gain(p) > 0 && a.moved(p, balances); ok {
			taken[i], hasEntries[parent] = s.course == steady, true
			found = append(found, s)
		}
	}
	for i := uint32(1); i < uint32(len(a.places)); i++ {
		if p := &a.places[i]; !settled[i] && !hasEntries[p.parent] {
			if s, ok := a.bySize(i, f); ok {
				found = append(found, s)
			}
		}
	}
	// A small gain is kept for now: a listener is worth a verdict at any size.
	found = slices.DeleteFunc(found, func(s suspect) bool { return s.bytes < f.material()/8 })
	slices.SortStableFunc(found, func(a, b suspect) int { return cmp.Compare(b.bytes, a.bytes) })
	return found[:min(len(found), maxSuspects)]
}

func (a *atlas) gain(p *place) float64 { return float64(p.count[a.last()] - p.count[0]) }

func (a *atlas) counts(p *place) []float64 {
	counts := make([]float64, len(a.surveys))
	for k := range counts {
		counts[k] = float64(p.count[k])
	}
	return counts
}

// follows reports whether p gains no more than its parent's new objects would bring with them.
func (a *atlas) follows(p *place) bool {
	parent := &a.places[p.parent]
	return parent.count[0] == 0 || a.gain(p) <= 2*float64(p.count[0])*a.gain(parent)/float64(parent.count[0]) ||
		parent.isEngines && a.gain(parent) > 0
}

// balance is about the objects of one shape: what the places lost that lose throughout, and what all places gained.
type balance struct{ lost, net float64 }

func (a *atlas) balances() map[word]balance {
	balances := map[word]balance{}
	for i := range a.places {
		if p := &a.places[i]; !p.isEngines {
			b := balances[p.shape]
			if b.net += a.gain(p); p.count[1] < p.count[0] && (a.last() == 1 || p.count[a.last()] < p.count[1]) {
				b.lost -= a.gain(p)
			}
			balances[p.shape] = b
		}
	}
	return balances
}

// moved reports whether other places lose about as many objects of the same shape as p gains, as the
// two halves of a queue do, or as many as p and its like gain together.
func (a *atlas) moved(p *place, balances map[word]balance) bool {
	b, gain := balances[p.shape], a.gain(p)
	return alike(b.lost, gain, 1.5) || b.lost > gain && math.Abs(b.net) < gain/4
}

// byCount judges a place by its number of objects.
func (a *atlas) byCount(i uint32, f frame, balances map[word]balance) (suspect, bool) {
	p, last := &a.places[i], a.last()
	gain := a.gain(p)
	if gain <= 0 || a.moved(p, balances) {
		return suspect{}, false
	}
	counts := a.counts(p)
	s := suspect{place: i, course: f.courseOf(counts), bytes: p.below[last] - p.below[0], entries: int(gain), held: int(p.count[last])}
	s.wanes = s.course == steady && f.wanes(counts)
	dead := float64(slices.Max(p.dead[:last]))
	s.evicts = a.knowsAges && p.dead[last-1] > 0
	if s.course == level || dead == 0 {
		return s, s.course != level
	}
	// Objects come and go here, as in a cache or among requests in flight, so the count wanders by itself.
	// One request can bring hundreds of them at once, so a large gain alone proves nothing either.
	significant := gain >= 3*math.Sqrt(2*dead)
	kept := func(k int) float64 { return float64(p.count[k] - p.dead[k]) }
	accumulates := last > 1 && kept(1)-kept(0) >= (counts[1]-counts[0])/2 && gain >= dead/2 && p.newCount > p.dead[last-1]
	return s, significant && (accumulates || f.confirms(s.bytes)) || f.inCycles && f.straight(counts) && gain >= dead/10
}

// bySize judges a place whose few objects get larger: an array of numbers, a string, a buffer.
func (a *atlas) bySize(i uint32, f frame) (suspect, bool) {
	p, last := &a.places[i], a.last()
	owner, sizes := p, p.bytes[:last+1]
	if p.label == inStore {
		owner = &a.places[p.parent]
	}
	s := suspect{place: i, course: steady, bytes: sizes[last] - sizes[0]}
	if s.bytes < f.material() || owner.count[last] == 0 || owner.isEngines || math.Abs(a.gain(owner)) > float64(owner.count[last])/10 {
		return s, false
	}
	if owner.role == blob || owner.role == collection && p != owner && owner.newCount > 0 {
		// It is replaced as it grows, and must be told from one that happens to be larger each time.
		grows := f.straight(sizes) && (f.inCycles && s.bytes >= sizes[last]/5 || f.confirms(s.bytes))
		return s, grows || slices.IsSorted(sizes) && f.confirms(s.bytes) && owner.count[last] == 1 && s.bytes >= sizes[last]/5
	}
	if owner.role != collection || p == owner || !slices.IsSorted(sizes) {
		return s, false
	}
	// A store grows in steps and long before it is full, so its length says more than its size.
	var lengths []float64
	for _, survey := range a.surveys {
		if length, ok := survey.lengths[a.surveys[last].objects[owner.example].id]; ok {
			lengths = append(lengths, float64(length))
		}
	}
	if n := len(lengths); n >= 2 && owner.count[last] == 1 {
		at := f.at[len(f.at)-n:]
		s.held, s.entries = int(lengths[n-1]), int((lengths[n-1]-lengths[0])/(at[n-1]-at[0])*f.span())
		s.bytes = min(s.bytes, sizes[last]*float64(s.entries)/lengths[n-1])
		s.course = courseBy(at, lengths)
		return s, s.course != level && s.entries > s.held/20
	}
	return s, last > 1 && sizes[0] < sizes[1] && sizes[1] < sizes[last] && s.bytes >= sizes[last]/3
}

// members gives each place the number of the suspect that it belongs to, from 1, or 0. A collection's
// store goes with its entries, since whoever adds them makes it grow.
func (a *atlas) members(suspects []suspect) []uint8 {
	member := make([]uint8, len(a.places))
	for n, s := range slices.Backward(suspects) {
		member[s.place] = uint8(n + 1)
	}
	for n, s := range suspects {
		parent := a.places[s.place].parent
		if at, ok := a.steps[step{parent, inStore}]; ok && member[at] == 0 && a.places[parent].role == collection {
			member[at] = uint8(n + 1)
		}
	}
	for i := range a.places {
		if member[i] == 0 {
			member[i] = member[a.places[i].parent]
		}
	}
	return member
}
