package leak

import (
	"math"
	"testing"

	"github.com/heapspy/heapspy/internal/trend"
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
