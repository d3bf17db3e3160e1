package leak

import (
	"math"
	"testing"

	"github.com/heapspy/heapspy/internal/analysis/trend"
)

// read gives a gauge one reading a second, in which RSS and the heap gain these MiB a second.
func (g *gauge) read(from, to int, rss, heap float64) {
	for second := float64(from); second <= float64(to); second++ {
		g.note(second, &trend.Reading{Values: []trend.Value{
			{Metric: trend.RSS, Value: (80 + rss*second) * (1 << 20)},
			{Metric: trend.JSHeapTotal, Value: (20 + heap*second) * (1 << 20)},
		}})
	}
}

func TestRSSCountsAfterAMinuteOverALevelHeap(t *testing.T) {
	var native, brief, heap, disturbed, long gauge
	native.read(0, 60, 1, 0)
	brief.read(0, 30, 1, 0)
	heap.read(0, 90, 1, 1)
	disturbed.read(0, 45, 1, 0)
	disturbed.disturb()
	disturbed.read(46, 90, 1, 0)
	long.read(0, 5000, 1, 0)
	long.disturb()
	for name, c := range map[string]struct {
		*gauge
		want float64
	}{"native": {&native, 60}, "brief": {&brief, 0}, "heap": {&heap, 0}, "disturbed": {&disturbed, 0}, "long, then disturbed": {&long, 60}} {
		if got := c.provenRise().perMinute / (1 << 20); math.Abs(got-c.want) > 0.01 {
			t.Errorf("%s: %v MiB a minute, want %v", name, got, c.want)
		}
	}
}

func TestOneFallOfRSSHidesNoRise(t *testing.T) {
	for at := 15; at <= 60; at++ {
		var g gauge
		for second := range 61 {
			rss := 44 + 0.75*float64(second)
			if second >= at {
				rss -= 13
			}
			g.note(float64(second), &trend.Reading{Values: []trend.Value{{Metric: trend.RSS, Value: rss * (1 << 20)}}})
		}
		if got := g.provenRise().perMinute / (1 << 20); math.Abs(got-45) > 5 {
			t.Errorf("with a fall at %d s: %.0f MiB a minute, want 45", at, got)
		}
	}
}

func TestARiseThatASnapshotCutShortIsKept(t *testing.T) {
	var g gauge
	g.read(0, 15, 1, 0)
	g.disturb()
	if g.read(16, 19, 1, 0); g.briefRise().seconds != 15 || g.provenRise().perMinute != 0 {
		t.Errorf("want a hint of 15 s and no proof: %+v, %+v", g.briefRise(), g.provenRise())
	}
	g.disturb()
	if g.read(20, 90, 0, 0); g.briefRise().perMinute != 0 {
		t.Errorf("a level minute overrules the hint: %+v", g.briefRise())
	}
}
