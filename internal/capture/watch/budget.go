package watch

import "time"

const (
	// Until one has been timed, a collection is taken to cost this much, as it does with small objects.
	leastPause  = 2 * time.Millisecond
	pausePerMiB = 1500 * time.Microsecond
	// savings is the most time whose budget is kept, so that a quiet hour buys no burst of pauses.
	savings = 20 * time.Second
	// mostGrowth is the most by which a pause is expected to outlast the one before.
	mostGrowth = 2
)

// budget spaces out forced collections. A pause is earned before it is spent, so the share holds
// whenever the run ends.
type budget struct {
	share   float64
	updated time.Time
	earned  time.Duration
	// pause is what the last collection took, and heap what it left.
	pause time.Duration
	heap  float64
	// growth is by what factor the heap grew between the last two collections.
	growth float64
}

// allows reports whether a collection can be afforded now, in a heap of that size with its garbage.
func (b *budget) allows(now time.Time, heap float64) bool {
	expected := leastPause + time.Duration(heap/(1<<20)*float64(pausePerMiB))
	if b.pause > 0 {
		expected = time.Duration(float64(b.pause) * b.growth)
	}
	b.earn(now)
	b.earned = min(b.earned, max(expected, time.Duration(b.share*float64(savings))))
	return b.earned >= expected
}

// isInDebt reports that a collection was taken before it was earned, and is not yet paid off.
func (b *budget) isInDebt() bool { return b.earned < 0 }

// spend notes a collection, and the heap that it left.
func (b *budget) spend(now time.Time, pause time.Duration, heap float64) {
	b.earn(now)
	b.growth = 1
	if b.heap > 0 {
		b.growth = min(max(heap/b.heap, 1), mostGrowth)
	}
	b.earned -= pause
	b.pause = pause
	b.heap = heap
}

func (b *budget) earn(now time.Time) {
	b.earned += time.Duration(b.share * float64(now.Sub(b.updated)))
	b.updated = now
}
