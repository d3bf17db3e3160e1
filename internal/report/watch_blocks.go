package report

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/heapspy/heapspy/internal/analysis/trend"
	"github.com/heapspy/heapspy/internal/units"
)

// How much of a recording is shown. The JSON has the rest.
const (
	shownTargets   = 12
	shownCharts    = 24
	shownMarks     = 10
	shownFunctions = 10
	trendWidth     = 12
	// widestError leaves out a function with only one or two samples of small objects, which are chance.
	widestError = 1.25
	// shortestForSlope is the least number of seconds that is scaled up to a minute for what does not grow.
	shortestForSlope = 20
)

const noSlope = "-"

func seriesName(s trend.Series) string {
	name := s.Metric
	if s.Instance != "" {
		name += " " + s.Instance
	}
	if s.BeforeGC {
		name += " (before GC)"
	}
	return name
}

func formatOf(s trend.Series) func(float64) string { return formatOfMetric(s.Metric) }

func formatOfMetric(metric string) func(float64) string {
	if trend.IsCount(metric) {
		return func(n float64) string { return units.Count(int64(math.Round(n))) }
	}
	return units.Bytes[float64]
}

func signed(format func(float64) string, change float64) string {
	change = math.Round(change)
	switch {
	case change > 0:
		return "+" + format(change)
	case change == 0:
		return format(0)
	}
	return format(change)
}

// seriesTables gives a table for each target, first those in which something grows.
func (r *WatchJSON) seriesTables() (blocks []Block) {
	var names []string
	byTarget := map[string][]trend.Series{}
	for _, s := range r.Series {
		if byTarget[s.Target] == nil {
			names = append(names, s.Target)
		}
		byTarget[s.Target] = append(byTarget[s.Target], s)
	}
	for _, name := range names[:min(len(names), shownTargets)] {
		table := Table{Title: r.describe(name), Columns: []Column{
			{Name: "metric"}, {Name: "last", Numeric: true}, {Name: "peak", Numeric: true, Optional: true},
			r.slopeColumn(), {Name: "trend", TextOnly: true}, {Name: "verdict"},
		}}
		slices.SortStableFunc(byTarget[name], byMetric)
		for _, s := range byTarget[name] {
			format := formatOf(s)
			table.Rows = append(table.Rows,
				[]string{seriesName(s), format(s.Last), format(s.Peak), r.slopeOf(s), trendLine(s), r.verdictOf(s)})
		}
		blocks = append(blocks, table)
	}
	if len(names) > shownTargets {
		blocks = append(blocks, Text{Lines: []string{fmt.Sprintf("and %d more targets, which --json lists", len(names)-shownTargets)}})
	}
	return blocks
}

// slopeColumn is not by the minute in a run of cycles, whose pace is heapspy's and not the program's.
func (r *WatchJSON) slopeColumn() Column {
	if r.cycles != nil {
		return Column{Name: "per cycle", Numeric: true}
	}
	return Column{Name: "per minute", Numeric: true}
}

// slopeOf leaves out a few seconds of noise, which scaled up to a minute would contradict the verdict beside it.
func (r *WatchJSON) slopeOf(s trend.Series) string {
	if r.cycles != nil {
		return r.cycles.slopeOf(s)
	}
	telling := s.Verdict == trend.Growing || s.Seconds >= shortestForSlope || s.PerMinute == 0
	if s.Readings < 3 || !telling {
		return noSlope
	}
	return signed(formatOf(s), s.PerMinute)
}

func (r *WatchJSON) describe(name string) string {
	for _, target := range r.Targets {
		if target.Name != name {
			continue
		}
		if target.PID != 0 {
			name += fmt.Sprintf(" · pid %d", target.PID)
		}
		if target.Gone {
			name += " · ended"
		}
		break
	}
	return name
}

// verdictOf adds the reason where that says more than the verdict does.
func (r *WatchJSON) verdictOf(s trend.Series) string {
	switch {
	case s.SecondsToLimit != nil && r.cycles == nil:
		return fmt.Sprintf("%s: limit in %s", s.Verdict, roughly(*s.SecondsToLimit))
	case slices.Contains([]string{trend.Level, trend.RisesSteadily, trend.TooFewReadings}, s.Reason):
		return string(s.Verdict)
	}
	return string(s.Verdict) + ": " + s.Reason
}

// trendLine draws from the lowest value up, or a leak would not show on a large heap.
func trendLine(s trend.Series) string {
	low := slices.MinFunc(s.Floor, func(a, b trend.Point) int { return cmp.Compare(a.Value, b.Value) }).Value
	values := make([]float64, len(s.Floor))
	for i, point := range s.Floor {
		values[i] = point.Value - low
	}
	return sparkline(values, trendWidth, max(slices.Max(values), leastSpan(s)))
}

func (r *WatchJSON) charts(marks []trend.MarkEvent) (blocks []Block) {
	for _, s := range r.Series {
		if len(blocks) == shownCharts || s.Peak == 0 {
			continue
		}
		blocks = append(blocks, PageOnly{chartWithMarks(s, marks)})
	}
	return blocks
}

func chartWithMarks(s trend.Series, marks []trend.MarkEvent) Chart {
	chart := chartOf(s)
	for _, mark := range marks {
		if mark.Target == s.Target {
			chart.Marks = append(chart.Marks, Mark{mark.Second, mark.Name})
		}
	}
	return chart
}

func chartOf(s trend.Series) Chart {
	chart := Chart{Title: seriesName(s) + " of " + s.Target, Caption: string(s.Verdict), Points: s.Outline, Format: formatOf(s), Zoom: leastSpan(s)}
	switch s.Verdict {
	case trend.Growing:
		chart.Tone = Bad
		chart.Caption = "growing, " + signed(chart.Format, s.PerMinute) + " a minute"
	case trend.Inconclusive:
		chart.Tone = Unsure
	case trend.Plateau:
	}
	return chart
}

// leastSpan is a few times the least rise that counts. On an axis of less, creep would look like a leak.
func leastSpan(s trend.Series) float64 { return 3 * trend.Material(s.Metric, s.Last) }

func milliseconds(ms float64) string {
	if ms >= 1000 {
		return units.Seconds(ms / 1000)
	}
	return fmt.Sprintf("%.0fms", ms)
}

func (r *WatchJSON) gcTable() []Block {
	table := Table{Title: "Garbage collection", Columns: []Column{
		{Name: "own", Numeric: true}, {Name: "paused", Numeric: true}, {Name: "longest", Numeric: true},
		{Name: "forced", Numeric: true}, {Name: "paused", Numeric: true}, {Name: "longest", Numeric: true},
		{Name: "of its time", Numeric: true}, {Name: "target"},
	}}
	targets := slices.Clone(r.Targets)
	slices.SortStableFunc(targets, func(a, b trend.Target) int { return cmp.Compare(b.GCPauseMS+b.ForcedMS, a.GCPauseMS+a.ForcedMS) })
	for _, t := range targets[:min(len(targets), shownTargets)] {
		if t.GCs+t.Forced > 0 {
			// Without Chrome's trace, a tab's own collections go unseen.
			own := []string{"-", "-", "-"}
			if t.GCs > 0 {
				own = []string{units.Count(t.GCs), milliseconds(t.GCPauseMS), milliseconds(t.LongestMS)}
			}
			share := units.Share(t.ForcedMS, max(t.Seconds*1000, t.ForcedMS))
			table.Rows = append(table.Rows, append(own, units.Count(t.Forced), milliseconds(t.ForcedMS), milliseconds(t.LongestForcedMS), share, t.Name))
		}
	}
	return unlessEmpty(table)
}

func (r *WatchJSON) markTable() []Block {
	table := Table{Title: "Heap after each mark", Columns: []Column{
		{Name: "change", Numeric: true}, {Name: "each", Numeric: true}, {Name: "times", Numeric: true}, {Name: "mark"}, {Name: "target"},
	}}
	for _, mark := range r.Marks[:min(len(r.Marks), shownMarks)] {
		change, each := "-", "-"
		if mark.Measured > 0 {
			change = units.BytesDelta(mark.Change)
			each = units.BytesDelta(mark.Change / float64(mark.Count))
		}
		if mark.Measured < mark.Count {
			table.Note = "Where marks come faster than collections, the last one before a collection gets the whole change."
		}
		table.Rows = append(table.Rows, []string{change, each, units.Count(mark.Count), mark.Name, mark.Target})
	}
	return unlessEmpty(table)
}

func (r *WatchJSON) functionTable() []Block {
	table := Table{Title: "Allocated while watching, and still alive", Columns: []Column{
		{Name: "bytes", Numeric: true}, {Name: "error", Numeric: true}, {Name: "function"}, {Name: "place"}, {Name: "target"},
	}}
	for _, f := range r.Functions[:min(len(r.Functions), shownFunctions)] {
		if f.Error < widestError {
			margin := fmt.Sprintf("±%.0f%%", 100*f.Error)
			table.Rows = append(table.Rows, []string{units.Bytes(f.Bytes), margin, f.Name, Place(f.File, f.Line), f.Target})
		}
	}
	return unlessEmpty(table)
}

func unlessEmpty(table Table) []Block {
	if len(table.Rows) == 0 {
		return nil
	}
	return []Block{table}
}
