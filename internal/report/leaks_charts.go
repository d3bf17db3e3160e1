package report

import (
	"slices"

	"github.com/heapspy/heapspy/internal/analysis/leak"
	"github.com/heapspy/heapspy/internal/analysis/trend"
)

// withoutLeakedWorkers keeps the readings of one such worker, since the rest say the same.
func (r *LeaksJSON) withoutLeakedWorkers() *WatchJSON {
	leaksWorkers := func(s leak.Site) bool { return s.Counted != nil && s.Counted.Metric == trend.Workers }
	if !slices.ContainsFunc(r.Sites, leaksWorkers) {
		return r.WatchJSON
	}
	shown := *r.WatchJSON
	first := slices.IndexFunc(r.Targets, leak.IsWorker)
	shown.Targets = slices.DeleteFunc(slices.Clone(r.Targets), func(t trend.Target) bool {
		hasOwnLeak := slices.ContainsFunc(r.Sites, func(s leak.Site) bool { return s.Target == t.Name && s.Verdict == leak.Growing })
		return leak.IsWorker(t) && t.Name != r.Targets[first].Name && !hasOwnLeak
	})
	shown.Series = slices.DeleteFunc(slices.Clone(r.Series), func(s trend.Series) bool {
		return !slices.ContainsFunc(shown.Targets, func(t trend.Target) bool { return t.Name == s.Target })
	})
	// The isolate that starts them comes first.
	rank := func(s trend.Series) int {
		return slices.IndexFunc(shown.Targets, func(t trend.Target) bool { return t.Name == s.Target })
	}
	slices.SortStableFunc(shown.Series, func(a, b trend.Series) int { return rank(a) - rank(b) })
	return &shown
}

// leakCharts marks the warm-up. A run in cycles is drawn by them, since snapshots would bend a line that goes by time.
func leakCharts(r *WatchJSON, history *trend.History) (blocks []Block) {
	marks, _ := history.Marks()
	evidence, err := leak.ReadEvidence(history)
	if err != nil {
		return r.charts(marks)
	}
	warmUp := evidence.WarmUp()
	for _, s := range r.Series {
		if len(blocks) == shownCharts || s.Peak == 0 {
			continue
		}
		chart := chartOf(s)
		chart.WarmUp = warmUp.Second
		for _, mark := range marks {
			if mark.Target == s.Target {
				chart.Marks = append(chart.Marks, Mark{mark.Second, mark.Name})
			}
		}
		if evidence.Run.Clock == leak.Cycles && len(evidence.Run.CycleEnds) > 0 {
			chart = inCycles(chart, evidence.Run.CycleEnds, warmUp.At)
			chart.captionByCycle(s)
		}
		blocks = append(blocks, PageOnly{chart})
	}
	return blocks
}

// inCycles keeps the last reading of each cycle. Marks lie within cycles, and are left to their table.
func inCycles(chart Chart, ends []leak.CycleEnd, warmUp float64) Chart {
	var points []Point
	rest := chart.Points
	for _, end := range ends {
		taken := 0
		for taken < len(rest) && rest[taken].Second <= end.Second {
			taken++
		}
		if taken > 0 {
			points = append(points, Point{float64(end.Cycle), rest[taken-1].Value})
		}
		rest = rest[taken:]
	}
	chart.Points = points
	chart.Marks = nil
	chart.InCycles = true
	chart.WarmUp = warmUp
	return chart
}

// captionByCycle gives the pace after the warm-up, for a series that grows or had too few readings to say.
func (c *Chart) captionByCycle(s trend.Series) {
	settled := slices.IndexFunc(c.Points, func(p Point) bool { return p.Second >= c.WarmUp })
	if settled < 0 || settled == len(c.Points)-1 {
		return
	}
	first, last := c.Points[settled], c.Points[len(c.Points)-1]
	pace := signed(c.Format, (last.Value-first.Value)/(last.Second-first.Second)) + " a cycle"
	if s.Verdict == trend.Growing {
		c.Caption = "growing, " + pace
	} else if s.Reason == trend.TooFewReadings {
		c.Caption = pace
		c.Tone = Neutral
	}
}
