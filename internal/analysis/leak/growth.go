package leak

import (
	"cmp"
	"math"
	"slices"
)

// Heaps is the evidence from comparing two or more heaps of one isolate.
type Heaps struct {
	Checkpoints []Checkpoint `json:"checkpoints"`
	// Program is what the program holds in each heap, and Engine what V8 does for its own ends, mostly compiled code.
	Program []float64 `json:"program"`
	Engine  []float64 `json:"engine"`
	// Rising is set if the readings showed the whole heap growing.
	Rising bool `json:"rising,omitempty"`
	// Interval is the sampler's if the growths have Survivors. Turnover is then the most bytes that one heap had and the last lacks.
	Interval float64 `json:"interval,omitempty"`
	Turnover float64 `json:"turnover,omitempty"`
	// Growths are the retaining paths that gained.
	Growths []*Growth `json:"growths"`
}

// Measure is what a Growth gains in.
type Measure string

// The measures.
const (
	// Entries is more objects.
	Entries Measure = "entries"
	// Size is a string, a buffer or an array that is replaced by a larger one.
	Size Measure = "size"
	// Capacity is a larger store of a collection whose entries are numbers, or objects that lie elsewhere.
	Capacity Measure = "capacity"
)

// Growth is one retaining path that gained, with all that hangs from it. Its lists are by heap.
type Growth struct {
	Measure Measure   `json:"measure"`
	Counts  []float64 `json:"counts"`
	Bytes   []float64 `json:"bytes"`
	// Died counts the objects of each earlier heap that the last one lacks. It is nil if nothing tells.
	Died []float64 `json:"died,omitempty"`
	// Survivors is set for copies of a program that is at work.
	Survivors *Survivors `json:"survivors,omitempty"`
	// Lengths are those of the collection, or 0 where it was not asked.
	Lengths []float64 `json:"lengths,omitempty"`
	// ShapeLost is what the paths that lose throughout lost in objects of this shape, and ShapeGain what all paths gained.
	ShapeLost float64 `json:"shape_lost,omitempty"`
	ShapeGain float64 `json:"shape_gain,omitempty"`

	Description
	Blame
	Probed

	path path
}

func (h *Heaps) isWhole() bool {
	heaps := len(h.Checkpoints)
	if heaps < 2 || len(h.Program) != heaps || len(h.Engine) != heaps {
		return false
	}
	return areInOrder(h.Checkpoints) && !slices.ContainsFunc(h.Growths, func(g *Growth) bool { return g == nil || !g.isWhole(heaps) })
}

func (g *Growth) isWhole(heaps int) bool {
	hasAmounts := len(g.Counts) == heaps && len(g.Bytes) == heaps
	optionalsFit := slices.Contains([]int{0, heaps - 1}, len(g.Died)) && slices.Contains([]int{0, heaps}, len(g.Lengths))
	survivorsFit := g.Survivors == nil || heaps >= MinHeaps && len(g.Survivors.Bytes) == heaps-1 && len(g.Died) == heaps-1
	return hasAmounts && optionalsFit && survivorsFit && len(g.RetainedBy) > 0
}

// gain is what the numbers of a Growth amount to.
type gain struct {
	// course is level unless the rise is clear of chance.
	course course
	// bytes and entries are gained from the first heap to the last, and held are the entries at the last.
	bytes, entries, held float64
	// exact is set if it gains the same number of entries in every cycle.
	exact bool
}

// gainOf weighs a growth by its numbers alone.
func (h *Heaps) gainOf(clock Clock, g *Growth) gain {
	w := window{clock, h.Checkpoints}
	found := gain{bytes: gainOf(g.Bytes)}
	// The whole heap confirms a gain if it grows by enough to hold it, and not by far more.
	isRising := h.Rising || clock == Files && len(h.Program) >= MinHeaps && rises(h.Program)
	confirmed := isRising && alike(found.bytes, gainOf(h.Program), sameOrder)
	switch g.Measure {
	case Entries:
		found.entries = gainOf(g.Counts)
		found.held = lastOf(g.Counts)
		found.exact = isExact(clock, w.at(), g.Counts)
		if !g.onlyMoved() && (found.exact || g.isClearOfTurnover(w, confirmed)) {
			found.course = w.courseOf(g.Counts)
		}
		if g.Survivors != nil && h.pilesUpBesideTurnover(w, g) {
			found.course = steady
		}
	case Size:
		if g.keepsGettingLarger(w, confirmed) {
			found.course = steady
		}
	case Capacity:
		return g.gainInLength(w)
	}
	return found
}

// keepsGettingLarger tells a value that grows from one that happens to be larger each time.
func (g *Growth) keepsGettingLarger(w window, confirmed bool) bool {
	isLarge := gainOf(g.Bytes) >= lastOf(g.Bytes)/5
	if w.isStraight(g.Bytes) {
		isLargeInCycles := isLarge && w.clock != Seconds
		return confirmed || isLargeInCycles
	}
	isOneValue := lastOf(g.Counts) == 1 && slices.IsSorted(g.Bytes)
	risesInFiles := w.clock == Files && rises(g.Bytes)
	isConfirmed := confirmed || risesInFiles
	return isOneValue && isLarge && isConfirmed
}

// onlyMoved reports objects that other paths lose while the heap as a whole gains none, as between the two ends of a queue.
func (g *Growth) onlyMoved() bool {
	half := gainOf(g.Counts) / 2
	return g.ShapeLost >= half && math.Abs(g.ShapeGain) < half
}

// isClearOfTurnover is for a path where objects come and go, as in a cache or among requests in flight. Its count
// wanders by itself, and one request can bring hundreds of objects at once.
func (g *Growth) isClearOfTurnover(w window, confirmed bool) bool {
	gained, died := gainOf(g.Counts), g.leastDied()
	if died == nil {
		// At worst all were replaced. Only a gain of the same order then counts.
		return gained >= clearOfNoise*math.Sqrt(2*g.Counts[0]) && (confirmed || gained >= g.Counts[0]/5)
	}
	dead := slices.Max(died)
	isTooEvenForChance := w.clock == Cycles && w.isStraight(g.Counts) && gained >= dead/10
	if dead == 0 || isTooEvenForChance {
		return true
	}
	// Of what it gained in the first stretch, most must still be there.
	firstGainStays := len(died) > 1 && died[1]-died[0] <= (g.Counts[1]-g.Counts[0])/2
	accumulates := firstGainStays && gained >= dead/2 && gained+died[0] > lastOf(died)
	return gained >= clearOfNoise*math.Sqrt(2*dead) && (accumulates || confirmed)
}

// leastDied adds to Died what a fall in the count proves, since samples miss the deaths of a few small objects.
func (g *Growth) leastDied() (died []float64) {
	for k, seen := range g.Died {
		died = append(died, max(seen, g.Counts[k]-slices.Min(g.Counts[k+1:])))
	}
	return died
}

// gainInLength is for a store, which grows in steps and long before it is full. Its length says more than its size.
func (g *Growth) gainInLength(w window) gain {
	found := gain{bytes: gainOf(g.Bytes)}
	var at, lengths []float64
	for k, length := range g.Lengths {
		if length > 0 {
			at = append(at, w.checkpoints[k].At)
			lengths = append(lengths, length)
		}
	}
	if len(lengths) < 2 {
		if len(g.Bytes) >= MinHeaps && rises([]float64{g.Bytes[0], g.Bytes[1], lastOf(g.Bytes)}) && found.bytes >= lastOf(g.Bytes)/3 {
			found.course = steady
		}
		return found
	}
	found.held = lastOf(lengths)
	found.entries = math.Round(gainOf(lengths) / gainOf(at) * w.span())
	byLength := math.Round(lastOf(g.Bytes) * found.entries / found.held)
	found.bytes = min(cmp.Or(found.bytes, byLength), byLength)
	found.exact = isExact(w.clock, at, lengths)
	if found.entries > found.held/20 || found.exact {
		found.course = courseBy(at, lengths)
	}
	return found
}

// evicts reports whether entries died in the last stretch.
func (g *Growth) evicts() bool { return len(g.Died) > 0 && lastOf(g.Died) > 0 }
