package sampler

import (
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestWindowsBoundTheSamplesAndTheCost(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		p := pace{
			bytesPerSecond: rapid.Float64Range(0, 5e9).Draw(t, "rate"),
			cost:           time.Duration(rapid.Int64Range(0, int64(10*time.Second)).Draw(t, "cost")),
			elapsed:        time.Duration(rapid.Int64Range(0, int64(24*time.Hour)).Draw(t, "elapsed")),
		}
		base := rapid.Int64Range(1, MaxInterval).Draw(t, "interval")
		interval := p.interval(base)
		if interval < base || interval > MaxInterval {
			t.Fatalf("%d widens to %d", base, interval)
		}
		length := p.window(Config{Interval: interval})
		if samples := p.bytesPerSecond * length.Seconds() / float64(interval); length > longestWindow || (samples > windowSamples+1 && length > shortestWindow) {
			t.Fatalf("a window of %s holds %.0f samples", length, samples)
		}
		if live := p.window(Config{Interval: interval, Live: true}); live < p.cost*costShare {
			t.Fatalf("a read of %s comes every %s", p.cost, live)
		}
	})
}

func TestLiveModeSparesALargeHeapItsEarlyPause(t *testing.T) {
	live := Config{Interval: DefaultInterval, Live: true}
	small, large := pace{cost: expectedCost(20 << 20)}, pace{cost: expectedCost(280 << 20)}
	if small.firstWindow(live) != firstWindow || large.firstWindow(live) < time.Minute {
		t.Errorf("the first reads come after %s and %s", small.firstWindow(live), large.firstWindow(live))
	}
}
