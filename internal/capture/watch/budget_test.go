package watch

import (
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestPausesStayUnderTwoPercent(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		began := time.Unix(0, 0)
		b := budget{share: DefaultBudget, updated: began}
		heap, growth := rapid.Float64Range(2, 500).Draw(t, "MiB"), rapid.Float64Range(0, 0.002).Draw(t, "growth")
		perMiB := rapid.Float64Range(0.1, 1).Draw(t, "cost") * float64(pausePerMiB)
		var paused time.Duration
		for elapsed := time.Second; elapsed <= 10*time.Minute; elapsed += time.Second {
			if heap *= 1 + growth; b.allows(began.Add(elapsed), heap*(1<<20)) {
				pause := time.Duration(heap * perMiB)
				b.spend(began.Add(elapsed), pause, heap*(1<<20))
				paused += pause
			}
			if paused > elapsed/50 {
				t.Fatalf("paused for %s of %s", paused, elapsed)
			}
		}
		if paused == 0 {
			t.Error("nothing was ever collected")
		}
	})
}
