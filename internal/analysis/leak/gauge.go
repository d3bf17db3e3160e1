package leak

import (
	"sync"

	"github.com/heapspy/heapspy/internal/analysis/trend"
)

const (
	// calmSeconds of undisturbed readings are needed before RSS counts: it rises for a while in any process.
	calmSeconds = 60
	// hintSeconds of them are worth a warning.
	hintSeconds = 10
	maxCalm     = 512
)

// levels are an isolate's latest figures after a collection.
type levels struct {
	readings int
	// heap and limit are V8's. buffers is what its objects hold outside of it.
	heap, limit, buffers float64
}

func (l levels) total() float64 { return l.heap + l.buffers }

// rise is growth of RSS that JavaScript's memory does not explain.
type rise struct{ perMinute, seconds float64 }

// gauge follows an isolate's readings. It is safe for concurrent use.
type gauge struct {
	mu sync.Mutex
	levels
	// rss is the readings since the last snapshot, and outside the same less all that JavaScript has.
	rss, outside []trend.Point
	// earlier is what the last long stretch before a snapshot showed, and hint the last shorter one that rose.
	earlier, hint rise
}

func (g *gauge) get() levels {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.levels
}

func (g *gauge) note(second float64, reading *trend.Reading) {
	g.mu.Lock()
	defer g.mu.Unlock()
	values := map[string]float64{}
	for _, value := range reading.Values {
		values[value.Metric] += value.Value
		if value.Metric == trend.JSHeap {
			g.limit = max(g.limit, value.Limit)
		}
	}
	g.readings++
	g.heap, g.buffers = values[trend.JSHeap], values[trend.ArrayBuffers]
	if rss := values[trend.RSS]; rss > 0 {
		g.rss = append(thinned(g.rss, maxCalm), trend.Point{Second: second, Value: rss})
		g.outside = append(thinned(g.outside, maxCalm), trend.Point{Second: second, Value: rss - values[trend.JSHeapTotal] - values[trend.External]})
	}
}

// thinned drops every other item of a list that is full.
func thinned[T any](items []T, full int) []T {
	if len(items) < full {
		return items
	}
	for i := range full / 2 {
		items[i] = items[2*i]
	}
	return items[:full/2]
}

// disturb starts a new stretch of RSS.
func (g *gauge) disturb() {
	earlier, present := g.provenRise(), g.rise()
	g.mu.Lock()
	defer g.mu.Unlock()
	if present.perMinute > 0 && present.seconds >= hintSeconds {
		g.hint = present
	}
	g.earlier, g.rss, g.outside = earlier, nil, nil
}

// rise judges the present stretch, however short. Its perMinute is 0 unless RSS rises.
func (g *gauge) rise() rise {
	g.mu.Lock()
	defer g.mu.Unlock()
	if len(g.rss) == 0 {
		return rise{}
	}
	last := g.rss[len(g.rss)-1]
	found, material := rise{seconds: last.Second - g.rss[0].Second}, trend.Material(trend.RSS, last.Value)
	rss, outside := trend.Judge(g.rss, material), trend.Judge(g.outside, material)
	if rss.Rises() && outside.Verdict != trend.Plateau && outside.Slope > rss.Slope/2 {
		found.perMinute = rss.Slope * 60
	}
	return found
}

// provenRise is that of the latest stretch that is long enough.
func (g *gauge) provenRise() rise {
	// The first and the last reading of a minute's run lie a little within it.
	if present := g.rise(); present.seconds >= calmSeconds-1 {
		return present
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.earlier
}

// briefRise is that of the present stretch, or else of one that a snapshot cut short.
func (g *gauge) briefRise() rise {
	present := g.rise()
	g.mu.Lock()
	defer g.mu.Unlock()
	if present.perMinute > 0 || max(present.seconds, g.earlier.seconds) >= calmSeconds-1 {
		return present
	}
	return g.hint
}
