package report

import (
	"cmp"
	"math"
	"slices"

	"github.com/heapspy/heapspy/internal/analysis/nativeheap"
	"github.com/heapspy/heapspy/internal/analysis/trend"
	"github.com/heapspy/heapspy/internal/analysis/wasmheap"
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
	EventsOmitted int                 `json:"events_omitted,omitempty"`
	Wasm          []wasmheap.Judged   `json:"wasm"`
	Native        []nativeheap.Judged `json:"native"`
	RSSParts      []nativeheap.Part   `json:"rss_parts"`
	// GrowingSide is javascript, wasm, both, neither or inconclusive. It is set for a page, and wherever there is Wasm.
	GrowingSide string `json:"growing_side,omitempty"`

	// cycles is set for a run that went by them.
	cycles *cycleClock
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
	result.markFullHeaps()
	result.judgeWasm(history, jsLeaks)
	result.judgeNative(history)
	slices.SortStableFunc(result.Series, byImportance)
	marks, omitted := history.Marks()
	result.EventsOmitted = omitted
	result.listEvents(history, marks)

	d := &Document{Warnings: result.Warnings, Command: history.Header.Command, Versions: history.Header.Versions, JSON: result}
	d.Headline, d.Tone = result.headline()
	d.Blocks = slices.Concat(
		result.seriesTables(), result.charts(marks), result.nativeBlocks(), result.wasmBlocks(history),
		result.gcTable(), result.markTable(), result.functionTable())
	return d
}

// metricOrder puts first the metrics that say most about a leak.
var metricOrder = []string{
	trend.JSHeap, trend.WasmInUse, trend.WasmMemory, trend.Workers, trend.ObjectURLs, trend.DOMNodes, trend.Listeners,
	trend.CSSRules, trend.ArrayBuffers, trend.External,
	trend.WasmCounter, trend.PageTotal, trend.PageMeasured, trend.MallocInUse, trend.RSS, trend.MallocFree, trend.JSHeapTotal,
}

func byMetric(a, b trend.Series) int { return byMetricName(a.Metric, b.Metric) }

func byMetricName(a, b string) int {
	rank := func(metric string) int {
		if i := slices.Index(metricOrder, metric); i >= 0 {
			return i
		}
		return len(metricOrder)
	}
	return cmp.Compare(rank(a), rank(b))
}

func byImportance(a, b trend.Series) int {
	aGrows := a.Verdict == trend.Growing
	bGrows := b.Verdict == trend.Growing
	switch {
	case aGrows && bGrows:
		return cmp.Or(byMetric(a, b), cmp.Compare(b.PerMinute, a.PerMinute))
	case aGrows:
		return -1
	case bGrows:
		return 1
	}
	return byMetric(a, b)
}

const deviationsIn95Percent = 1.96

func heldBy(history *trend.History) []HeldBy {
	all := []HeldBy{}
	for _, event := range history.Latest(trend.TypeFunctions) {
		var ranked trend.Functions
		_ = event.Decode(&ranked) // The History has checked it.
		for _, function := range ranked.Functions {
			relativeError := deviationsIn95Percent * math.Sqrt(float64(max(ranked.Interval, 0))/float64(max(function.Bytes, 1)))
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
				fields["second"] = event.Second
				fields["target"] = event.Target
				r.Events = append(r.Events, fields)
			}
		}
	}
	second := func(event map[string]any) float64 { value, _ := event["second"].(float64); return value }
	slices.SortStableFunc(r.Events, func(a, b map[string]any) int { return cmp.Compare(second(a), second(b)) })
}
