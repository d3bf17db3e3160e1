package leak

import (
	"math"
	"slices"

	"github.com/heapspy/heapspy/internal/symbol/stacks"
)

// V8's snapshot does not say which object a sample is. But the sampler holds each by a weak handle, so a snapshot
// shows which objects are sampled, and a profile which stacks made them. Both sides know an object's
// size, and between which two heaps it was born. Linking finds the assignment of objects to stacks
// that fits these counts, and that spreads each stack over the fewest growths.

// trait is what both sides know of a sampled object.
type trait struct {
	cohort uint8
	size   float64
}

// A bin is the sampled objects of one growth that cannot be told apart. Growth 0 is all the rest.
type bin struct {
	growth, cohort uint8
	// size is the object's own, and joint that with a store which may have been allocated in one piece with it.
	size, joint uint32
	// near marks the holder's own entries and store, as against what hangs from them.
	near bool
}

// A stream is the samples of one stack that cannot be told apart.
type stream struct {
	stack stacks.Stack
	trait
}

const (
	// misfit is the weight of a pair whose sizes disagree. Optimised code allocates several objects as
	// one sample, and a DOM node's size is not its wrapper's.
	misfit = 0.005
	// slack takes the handles that are not the sampler's, and the samples whose objects have just died.
	slack = 0.001
	// sharpen settles a tie between stacks that make objects of one size, in favour of the likelier.
	sharpen    = 1.08
	linkRounds = 150
)

// sampleSize is the size that V8 reports for an allocation.
func sampleSize(size, interval float64) float64 {
	return size * math.Floor(1/chance(size, interval)+0.5)
}

// linker holds the two sides in flat lists. The number of a bin's objects that a stream made is
// bin.scale × stream.scale × affinity × fit, and the rounds adjust the scales until the counts add up.
type linker struct {
	bins    []linkedBin
	streams []linkedStream
	stacks  []stacks.Stack
	// affinity is by growth and stack: the share of the stack's samples that the growth has.
	affinity [][]float64
	// Slots number the traits. The first MaxHeaps stand for a whole cohort, whatever the size.
	slots int
}

type linkedBin struct {
	amount
	growth, cohort int
	fits           []int
	scale          float64
}

type linkedStream struct {
	stack, cohort, slot int
	count, scale        float64
}

// link returns for each of groups growths, counting 0, the samples and bytes that each stack gave it.
func link(bins map[bin]amount, streams map[stream]float64, groups int, interval float64) []tally {
	l := newLinker(bins, streams, groups, interval)
	for round := range linkRounds {
		l.scaleBins()
		shares := l.scaleStreams()
		if round%3 == 2 {
			l.affinity = shares
		}
	}
	l.scaleBins()
	linked := make([]tally, groups)
	counts := l.offers(func(linkedBin) float64 { return 1 })
	bytes := l.offers(func(b linkedBin) float64 { return b.bytes / b.count })
	near := l.offers(func(b linkedBin) float64 { return b.near / b.count })
	for g := range linked {
		linked[g] = tally{}
		for _, s := range l.streams {
			weight := s.scale * l.affinity[g][s.stack]
			if count := weight * s.fit(counts[g]); count > 1e-3 {
				stack := l.stacks[s.stack]
				linked[g][stack] = linked[g][stack].plus(amount{count, weight * s.fit(bytes[g]), weight * s.fit(near[g])})
			}
		}
	}
	return linked
}

func newLinker(bins map[bin]amount, streams map[stream]float64, groups int, interval float64) *linker {
	l := &linker{slots: MaxHeaps}
	slotOf, stackOf := map[trait]int{}, map[stacks.Stack]int{}
	for s, count := range streams {
		if _, ok := slotOf[s.trait]; !ok {
			slotOf[s.trait] = l.slots
			l.slots++
		}
		if _, ok := stackOf[s.stack]; !ok {
			stackOf[s.stack] = len(l.stacks)
			l.stacks = append(l.stacks, s.stack)
		}
		l.streams = append(l.streams, linkedStream{stackOf[s.stack], int(s.cohort), slotOf[s.trait], count, 1})
	}
	for b, sum := range bins {
		linked := linkedBin{amount: sum, growth: int(b.growth), cohort: int(b.cohort)}
		sizes := []uint32{b.size}
		if b.joint > 0 {
			// V8 may put a note on where an array came from between the array and its store.
			sizes = append(sizes, b.joint, b.joint+8, b.joint+16)
		}
		for _, size := range sizes {
			if slot, ok := slotOf[trait{b.cohort, sampleSize(float64(size), interval)}]; ok && !slices.Contains(linked.fits, slot) {
				linked.fits = append(linked.fits, slot)
			}
		}
		l.bins = append(l.bins, linked)
	}
	l.guessAffinity(groups)
	return l
}

// guessAffinity favours a stack whose samples a growth can explain in full. A large cache of like
// objects has far more samples than a small leak has handles, and so starts with next to nothing.
func (l *linker) guessAffinity(groups int) {
	totals := make([]float64, len(l.stacks))
	for _, s := range l.streams {
		totals[s.stack] += s.count
	}
	for i := range l.bins {
		l.bins[i].scale = l.bins[i].count
	}
	l.affinity = table(groups, len(l.stacks))
	for g, room := range l.offers(func(linkedBin) float64 { return 1 }) {
		for _, s := range l.streams {
			l.affinity[g][s.stack] += max(min(s.count, room[s.slot]), min(s.count, room[s.cohort])/4) / totals[s.stack]
		}
		for i, explained := range l.affinity[g] {
			l.affinity[g][i] = explained * explained
		}
	}
}

func table(rows, columns int) [][]float64 {
	cells := make([][]float64, rows)
	for i := range cells {
		cells[i] = make([]float64, columns)
	}
	return cells
}

// offers sums the bins' scales, each times its weight, by growth and slot.
func (l *linker) offers(weight func(linkedBin) float64) [][]float64 {
	sums := table(len(l.affinity), l.slots)
	for _, b := range l.bins {
		offer := b.scale * weight(b)
		sums[b.growth][b.cohort] += offer
		for _, slot := range b.fits {
			sums[b.growth][slot] += offer
		}
	}
	return sums
}

func (s linkedStream) fit(offers []float64) float64 { return offers[s.slot] + misfit*offers[s.cohort] }

func (l *linker) scaleBins() {
	supply := table(len(l.affinity), l.slots)
	for g, affinity := range l.affinity {
		for _, s := range l.streams {
			supply[g][s.slot] += s.scale * affinity[s.stack]
			supply[g][s.cohort] += s.scale * affinity[s.stack]
		}
	}
	for i, b := range l.bins {
		total := slack + misfit*supply[b.growth][b.cohort]
		for _, slot := range b.fits {
			total += supply[b.growth][slot]
		}
		l.bins[i].scale = b.count / total
	}
}

// scaleStreams returns the share of each stack's samples that each growth then has.
func (l *linker) scaleStreams() (shares [][]float64) {
	offers := l.offers(func(linkedBin) float64 { return 1 })
	shares, totals := table(len(l.affinity), len(l.stacks)), make([]float64, len(l.stacks))
	for i, s := range l.streams {
		total := slack
		for g, affinity := range l.affinity {
			total += affinity[s.stack] * s.fit(offers[g])
		}
		l.streams[i].scale = s.count / total
		totals[s.stack] += s.count
		for g, affinity := range l.affinity {
			shares[g][s.stack] += s.count / total * affinity[s.stack] * s.fit(offers[g])
		}
	}
	for _, row := range shares {
		for i := range row {
			// The floor lets a pair that lost early win again.
			row[i] = max(math.Pow(row[i]/totals[i], sharpen), 1e-9)
		}
	}
	return shares
}
