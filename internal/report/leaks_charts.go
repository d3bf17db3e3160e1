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
func leakCharts(r *WatchJSON, history *trend.History, warmUp leak.Checkpoint) (blocks []Block) {
	marks, _ := history.Marks()
	for _, s := range r.Series {
		if len(blocks) == shownCharts || s.Peak == 0 {
			continue
		}
		chart := chartWithMarks(s, marks)
		chart.WarmUp = warmUp.Second
		if r.cycles != nil {
			r.cycles.redraw(&chart, s)
		}
		blocks = append(blocks, PageOnly{chart})
	}
	return blocks
}

// cycleClock turns the seconds of a recording into cycles.
type cycleClock struct {
	ends   []leak.CycleEnd
	warmUp float64
}

func cycleClockOf(run leak.Run, warmUp leak.Checkpoint) *cycleClock {
	if run.Clock != leak.Cycles || len(run.CycleEnds) == 0 {
		return nil
	}
	return &cycleClock{run.CycleEnds, warmUp.At}
}

// slopeOf gives the pace after the warm-up, for a series that grows or had too few readings to say.
func (c *cycleClock) slopeOf(s trend.Series) string {
	points := slices.DeleteFunc(leak.ByCycle(s.Floor, c.ends), func(p Point) bool { return p.Second < c.warmUp })
	isTelling := s.Verdict == trend.Growing || s.Reason == trend.TooFewReadings
	if len(points) < 2 || !isTelling {
		return noSlope
	}
	first, last := points[0], points[len(points)-1]
	return signed(formatOf(s), (last.Value-first.Value)/(last.Second-first.Second))
}

// redraw drops the marks, which lie within cycles and are left to their table.
func (c *cycleClock) redraw(chart *Chart, s trend.Series) {
	chart.Points = leak.ByCycle(s.Outline, c.ends)
	chart.Marks = nil
	chart.InCycles = true
	chart.WarmUp = c.warmUp
	switch slope := c.slopeOf(s); {
	case slope == noSlope:
	case s.Verdict == trend.Growing:
		chart.Caption = "growing, " + slope + " a cycle"
	default:
		chart.Caption = slope + " a cycle"
		chart.Tone = Neutral
	}
}
