package watch

import (
	"context"
	_ "embed"
	"maps"
	"slices"

	"github.com/heapspy/heapspy/internal/analysis/trend"
	"github.com/heapspy/heapspy/internal/mask"
	"github.com/heapspy/heapspy/internal/target"
)

//go:embed counts.js
var countsScript string

// The methods of the counts.
const (
	byIsolates       = "attached workers"
	byObjectURLs     = "URL.createObjectURL"
	byStyleSheets    = "document.styleSheets"
	byEventListeners = "DOMDebugger.getEventListeners"
)

const (
	// peaksToRise is more new highs than a type sets that only comes and goes with a screen.
	peaksToRise = 4
	// maxKnownTypes and maxRisingTypes are for a page that makes up its events' names.
	maxKnownTypes  = 1000
	maxRisingTypes = 20
	// maxSearchedNodes bounds the document whose listeners are listed, which walks all of it.
	maxSearchedNodes = 50_000
)

// pageCounts is what counts.js answers.
type pageCounts struct{ ObjectURLs, BlobBytes, CSSRules float64 }

// counts remembers an isolate's counts from one reading to the next.
type counts struct {
	// begun has the metrics that were once above zero. Most programs have no workers, and need no row to say so.
	begun map[string]bool
	// listeners is the renderer's total when the types were last listed.
	listeners float64
	// latest and peaks are by instance, such as "resize on window". rising lists those that have a series.
	latest map[string]float64
	peaks  map[string]peak
	rising []string
}

// peak is the highest count so far, and how many readings have set one.
type peak struct {
	count float64
	times int
}

// addCounts adds the things whose cost no heap shows.
func (m *meter) addCounts(ctx context.Context, found *measurement, reading *trend.Reading) {
	if m.counts.begun == nil {
		m.counts = counts{begun: map[string]bool{}, peaks: map[string]peak{}}
	}
	add := func(value trend.Value) {
		if value.Value > 0 || m.counts.begun[value.Metric] {
			m.counts.begun[value.Metric] = true
			reading.Values = append(reading.Values, value)
		}
	}
	// At the end the workers are let go first, although they run on.
	if slices.Contains(m.allMeters(), m) {
		add(trend.Value{Metric: trend.Workers, Method: byIsolates, Value: float64(m.isolate.Workers())})
	}
	if found.state != nil && found.state.Page != nil {
		page := found.state.Page
		blobs := []trend.Part{{Name: trend.PartBlobs, Bytes: page.BlobBytes}}
		add(trend.Value{Metric: trend.ObjectURLs, Method: byObjectURLs, Value: page.ObjectURLs, Parts: blobs})
		add(trend.Value{Metric: trend.CSSRules, Method: byStyleSheets, Value: page.CSSRules})
	}
	if found.dom == nil {
		return
	}
	if found.dom.JSEventListeners != m.counts.listeners {
		m.counts.listeners = found.dom.JSEventListeners
		m.counts.noteListeners(listenersByType(ctx, m.isolate, found.dom.Nodes))
	}
	for _, instance := range m.counts.rising {
		value := trend.Value{Metric: trend.Listeners, Instance: instance, Method: byEventListeners, Value: m.counts.latest[instance]}
		reading.Values = append(reading.Values, value)
	}
}

// noteListeners gives a type a series once it has risen. A framework listens for a hundred that never change.
func (c *counts) noteListeners(latest map[string]float64) {
	if latest == nil {
		return
	}
	c.latest = latest
	for _, instance := range slices.Sorted(maps.Keys(latest)) {
		before := c.peaks[instance]
		isOneTooMany := before.times == 0 && len(c.peaks) >= maxKnownTypes
		if latest[instance] <= before.count || isOneTooMany {
			continue
		}
		c.peaks[instance] = peak{latest[instance], before.times + 1}
		if before.times+1 == peaksToRise && len(c.rising) < maxRisingTypes {
			c.rising = append(c.rising, instance)
		}
	}
}

// listenersByType counts those of the window, and of the document with its elements. It is nil if the page does not answer.
func listenersByType(ctx context.Context, isolate *target.Isolate, nodes float64) map[string]float64 {
	const group = "heapspy-listeners"
	defer isolate.Session.Send("Runtime.releaseObjectGroup", map[string]string{"objectGroup": group})
	byType := map[string]float64{}
	for owner, suffix := range map[string]string{"window": " on window", "document": " in document"} {
		var object struct{ ObjectID string }
		if target.Evaluate(isolate.Session, target.Evaluation{Expression: owner, ObjectGroup: group})(ctx, &object) != nil {
			return nil
		}
		params := map[string]any{"objectId": object.ObjectID}
		if nodes <= maxSearchedNodes {
			params["depth"] = -1
		}
		var reply struct{ Listeners []struct{ Type string } }
		if isolate.Session.Call(ctx, byEventListeners, params, &reply) != nil {
			return nil
		}
		for _, listener := range reply.Listeners {
			byType[mask.Policy{}.Key(listener.Type)+suffix]++
		}
	}
	return byType
}
