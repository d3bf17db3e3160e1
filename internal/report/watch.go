package report

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/heapspy/heapspy/internal/analysis/trend"
	"github.com/heapspy/heapspy/internal/analysis/wasmheap"
	"github.com/heapspy/heapspy/internal/units"
)

// WatchJSON is the result of watch, and the part of leaks' that the two share.
type WatchJSON struct {
	Envelope
	Seconds   float64           `json:"seconds"`
	Series    []trend.Series    `json:"series"`
	Targets   []trend.Target    `json:"targets"`
	Marks     []trend.MarkTotal `json:"marks"`
	Functions []HeldBy          `json:"functions"`
	Events    []map[string]any  `json:"events"`
	// EventsOmitted counts those from the middle of a long run that only the recording has.
	EventsOmitted int               `json:"events_omitted,omitempty"`
	Wasm          []wasmheap.Judged `json:"wasm"`
	// GrowingSide is javascript, wasm, both, neither or inconclusive. It is set for a page, and wherever there is Wasm.
	GrowingSide string `json:"growing_side,omitempty"`
}

// HeldBy is what one function allocated in one target while it was watched, and is still alive.
type HeldBy struct {
	Target string `json:"target"`
	trend.Function
	// Error is the relative half-width of the 95% interval around Bytes.
	Error float64 `json:"error"`
}

// listedEvents are the types that events[] has besides marks.
var listedEvents = []string{trend.TypeGC, wasmheap.TypeGrow}

// Watch reports on a recording. The document's JSON is a *WatchJSON.
func Watch(history *trend.History) *Document { return watchWith(history, false) }

// watchWith takes the word of leaks that JavaScript grows, which snapshots show before the series do.
func watchWith(history *trend.History, jsLeaks bool) *Document {
	result := &WatchJSON{
		Envelope:  NewEnvelope("watch", history.Warnings()),
		Seconds:   history.Seconds(),
		Series:    history.Series(),
		Targets:   history.Targets(),
		Marks:     history.MarkTotals(),
		Functions: heldBy(history),
	}
	result.judgeWasm(history, jsLeaks)
	slices.SortStableFunc(result.Series, byImportance)
	marks, omitted := history.Marks()
	result.EventsOmitted = omitted
	result.listEvents(history, marks)

	d := &Document{Warnings: result.Warnings, Command: history.Header.Command, Versions: history.Header.Versions, JSON: result}
	d.Headline, d.Tone = result.headline()
	d.Blocks = slices.Concat(result.seriesTables(), result.charts(marks), result.wasmBlocks(history), result.gcTable(), result.markTable(), result.functionTable())
	return d
}

// metricOrder puts first the metrics that say most about a leak.
var metricOrder = []string{
	trend.JSHeap, trend.WasmInUse, trend.WasmMemory, trend.DOMNodes, trend.Listeners, trend.ArrayBuffers, trend.External,
	trend.WasmCounter, trend.PageTotal, trend.PageMeasured, trend.RSS, trend.JSHeapTotal,
}

func byMetric(a, b trend.Series) int { return byMetricName(a.Metric, b.Metric) }

func byMetricName(a, b string) int {
	// As unsigned, the -1 of an unknown metric comes last.
	return cmp.Compare(uint(slices.Index(metricOrder, a)), uint(slices.Index(metricOrder, b))) //nolint:gosec // See above.
}

func byImportance(a, b trend.Series) int {
	switch aGrows, bGrows := a.Verdict == trend.Growing, b.Verdict == trend.Growing; {
	case aGrows && bGrows:
		return cmp.Or(byMetric(a, b), cmp.Compare(b.PerMinute, a.PerMinute))
	case aGrows:
		return -1
	case bGrows:
		return 1
	}
	return byMetric(a, b)
}

func heldBy(history *trend.History) []HeldBy {
	all := []HeldBy{}
	for _, event := range history.Latest(trend.TypeFunctions) {
		var ranked trend.Functions
		_ = event.Decode(&ranked) // The History has checked it.
		for _, function := range ranked.Functions {
			relativeError := 1.96 * math.Sqrt(float64(max(ranked.Interval, 0))/float64(max(function.Bytes, 1)))
			all = append(all, HeldBy{event.Target, function, math.Round(relativeError*1000) / 1000})
		}
	}
	slices.SortStableFunc(all, func(a, b HeldBy) int { return cmp.Compare(b.Bytes, a.Bytes) })
	return all
}

func (r *WatchJSON) listEvents(history *trend.History, marks []trend.MarkEvent) {
	r.Events = []map[string]any{}
	for _, mark := range marks {
		fields := map[string]any{"type": trend.TypeMark, "second": mark.Second, "target": mark.Target, "name": mark.Name}
		if mark.Change != nil {
			fields["change"] = *mark.Change
		}
		r.Events = append(r.Events, fields)
	}
	for _, eventType := range listedEvents {
		events, omitted := history.Events(eventType)
		r.EventsOmitted += omitted
		for _, event := range events {
			var fields map[string]any
			if event.Decode(&fields) == nil {
				fields["second"], fields["target"] = event.Second, event.Target
				r.Events = append(r.Events, fields)
			}
		}
	}
	second := func(event map[string]any) float64 { value, _ := event["second"].(float64); return value }
	slices.SortStableFunc(r.Events, func(a, b map[string]any) int { return cmp.Compare(second(a), second(b)) })
}

func (r *WatchJSON) headline() (string, Tone) {
	if len(r.Series) == 0 {
		return "Inconclusive: there are no readings", Unsure
	}
	if text, ok := r.fragmentingHeadline(); ok {
		return text, Unsure
	}
	top, doubt := r.Series[0], r.doubt()
	if top.Verdict == trend.Growing {
		text := fmt.Sprintf("%s of %s rises by %s a minute", seriesName(top), top.Target, formatOf(top)(top.PerMinute))
		if top.SecondsToLimit != nil {
			text += ", and at that rate reaches its limit in " + roughly(*top.SecondsToLimit)
		}
		switch {
		case !growsWithChurn(top):
			return "Growing: " + text + looked(top), Bad
		case doubt == nil:
			return "The heap after GC is level, but " + text + looked(top), Unsure
		}
	}
	if s := doubt; s != nil {
		text := fmt.Sprintf("Inconclusive: %s of %s", seriesName(*s), s.Target)
		if s.Last-s.First > trend.Material(s.Metric, s.Last) {
			text += fmt.Sprintf(" went from %s to %s", formatOf(*s)(s.First), formatOf(*s)(s.Last))
		}
		return text + ": " + s.Reason + looked(*s), Unsure
	}
	if i := slices.IndexFunc(r.Series, func(s trend.Series) bool { return s.Verdict == trend.Plateau }); i >= 0 {
		s := r.Series[i]
		return fmt.Sprintf("Plateau: nothing keeps growing; %s of %s is at %s%s", seriesName(s), s.Target, formatOf(s)(s.Last), looked(s)), Good
	}
	return "Inconclusive: too few readings" + looked(top), Unsure
}

// growsWithChurn is true of the metrics that speak only if all others are level.
func growsWithChurn(s trend.Series) bool {
	return s.Metric == trend.RSS || s.Metric == trend.JSHeapTotal
}

// doubt is the series that most stands in the way of saying that nothing grows, if any does.
func (r *WatchJSON) doubt() (weightiest *trend.Series) {
	// A worker that came and went is no reason to doubt the rest.
	longest := slices.MaxFunc(r.Targets, func(a, b trend.Target) int { return cmp.Compare(a.Seconds, b.Seconds) })
	lasting := map[string]bool{}
	for _, t := range r.Targets {
		lasting[t.Name] = t.Seconds >= longest.Seconds/2
	}
	for _, s := range r.Series {
		decides := !growsWithChurn(s) && (s.Readings >= trend.MinReadings || lasting[s.Target] && s.Metric == trend.JSHeap)
		if !decides || s.Verdict != trend.Inconclusive {
			continue
		}
		if weightiest == nil || s.Metric == weightiest.Metric && s.Last-s.First > weightiest.Last-weightiest.First {
			weightiest = &s
		}
	}
	return weightiest
}

func looked(s trend.Series) string {
	return fmt.Sprintf(" (%s over %s)", units.Plural(s.Readings, "reading"), units.Seconds(s.Seconds))
}

// roughly writes a forecast, which deserves no more than two figures.
func roughly(seconds float64) string {
	switch {
	case seconds < 100:
		return fmt.Sprintf("%.0f s", seconds)
	case seconds < 100*60:
		return fmt.Sprintf("%.0f min", seconds/60)
	case seconds < 48*3600:
		return fmt.Sprintf("%.0f h", seconds/3600)
	case seconds < 365*86400:
		return fmt.Sprintf("%.0f days", seconds/86400)
	}
	return "over a year"
}
