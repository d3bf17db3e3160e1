package report

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/heapspy/heapspy/internal/analysis/trend"
	"github.com/heapspy/heapspy/internal/units"
)

func (r *WatchJSON) headline() (string, Tone) {
	if len(r.Series) == 0 {
		return "Inconclusive: there are no readings", Unsure
	}
	if text, ok := r.outOfMemoryHeadline(); ok {
		return text, Bad
	}
	if text, ok := r.fragmentingHeadline(); ok {
		return text, Unsure
	}
	top := r.Series[0]
	if top.Verdict == trend.Growing && !growsWithChurn(top) {
		return "Growing: " + risesBy(top) + looked(top), Bad
	}
	if text, ok := r.mallocFragmentsHeadline(); ok {
		return text, Unsure
	}
	if doubt, ok := r.doubt(); ok {
		return inconclusiveHeadline(doubt), Unsure
	}
	if top.Verdict == trend.Growing {
		return "The heap after GC is level, but " + risesBy(top) + r.inWhichPart(top) + looked(top), Unsure
	}
	for _, s := range r.Series {
		if s.Verdict == trend.Plateau {
			level := fmt.Sprintf("%s of %s is at %s", seriesName(s), s.Target, formatOf(s)(s.Last))
			return "Plateau: nothing keeps growing; " + level + looked(s), Good
		}
	}
	return "Inconclusive: too few readings" + looked(top), Unsure
}

func (r *WatchJSON) outOfMemoryHeadline() (string, bool) {
	dead := slices.IndexFunc(r.Targets, func(t trend.Target) bool { return t.OutOfMemory })
	if dead < 0 {
		return "", false
	}
	target := r.Targets[dead]
	text := fmt.Sprintf("Leak: %s filled its heap and died after %s", target.Name, units.Seconds(target.Seconds))
	for _, f := range r.Functions {
		if f.Target == target.Name && f.Error < widestError {
			return fmt.Sprintf("%s; %s (%s) held the most", text, f.Name, Place(f.File, f.Line)), true
		}
	}
	return text, true
}

// markFullHeaps calls the heap of a target that died of it growing, however few its readings.
func (r *WatchJSON) markFullHeaps() {
	for i := range r.Series {
		s := &r.Series[i]
		died := slices.ContainsFunc(r.Targets, func(t trend.Target) bool { return t.OutOfMemory && t.Name == s.Target })
		if died && s.Metric == trend.JSHeap {
			s.Verdict = trend.Growing
			s.Reason = "rose until it was full"
			s.SecondsToLimit = nil
		}
	}
}

func risesBy(s trend.Series) string {
	text := fmt.Sprintf("%s of %s rises by %s a minute", seriesName(s), s.Target, formatOf(s)(s.PerMinute))
	if s.SecondsToLimit != nil {
		text += ", and at that rate reaches its limit in " + roughly(*s.SecondsToLimit)
	}
	return text
}

func inconclusiveHeadline(s trend.Series) string {
	text := fmt.Sprintf("Inconclusive: %s of %s", seriesName(s), s.Target)
	if s.Last-s.First > trend.Material(s.Metric, s.Last) {
		text += fmt.Sprintf(" went from %s to %s", formatOf(s)(s.First), formatOf(s)(s.Last))
	}
	return text + ": " + s.Reason + looked(s)
}

// growsWithChurn is true of the metrics that speak only if all others are level.
func growsWithChurn(s trend.Series) bool {
	return s.Metric == trend.RSS || s.Metric == trend.JSHeapTotal || s.Metric == trend.MallocFree
}

// doubt is the series that most stands in the way of saying that nothing grows, if any does.
func (r *WatchJSON) doubt() (weightiest trend.Series, found bool) {
	for _, s := range r.Series {
		if s.Verdict != trend.Inconclusive || !r.decides(s) {
			continue
		}
		risesMore := s.Metric == weightiest.Metric && s.Last-s.First > weightiest.Last-weightiest.First
		if !found || risesMore {
			weightiest = s
			found = true
		}
	}
	return weightiest, found
}

// decides reports whether a doubt about a series is a doubt about the run. A worker that came and went gives none.
func (r *WatchJSON) decides(s trend.Series) bool {
	if growsWithChurn(s) {
		return false
	}
	longest := slices.MaxFunc(r.Targets, func(a, b trend.Target) int { return cmp.Compare(a.Seconds, b.Seconds) })
	lasted := slices.ContainsFunc(r.Targets, func(t trend.Target) bool { return t.Name == s.Target && t.Seconds >= longest.Seconds/2 })
	isLastingHeap := lasted && s.Metric == trend.JSHeap
	return s.Readings >= trend.MinReadings || isLastingHeap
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
