package leak

import (
	"slices"

	"github.com/heapspy/heapspy/internal/analysis/trend"
)

// examineOutside looks for growth that JavaScript's memory does not explain.
func examineOutside(j *judgement) {
	for _, s := range j.series {
		points := s.Floor
		switch s.Metric {
		case trend.RSS:
			points = j.less(points, trend.JSHeapTotal, trend.External)
		case trend.MallocInUse, trend.MallocFree:
		default:
			continue
		}
		if j.risesSteadily(points, s.Last) {
			j.ruleOnSeries(Inconclusive, GrowsOutside, &s)
		} else {
			j.explain(FollowsHeap, s.Metric)
		}
	}
}

// less subtracts from each point what other metrics had at that time.
func (j *judgement) less(points []trend.Point, metrics ...string) []trend.Point {
	points = slices.Clone(points)
	for _, s := range j.series {
		for k := 0; slices.Contains(metrics, s.Metric) && k < min(len(points), len(s.Floor)); k++ {
			points[k].Value -= s.Floor[k].Value
		}
	}
	return points
}

// risesSteadily tells a leak, which gains at nearly every step, from a warm-up, which does so in a few lumps.
// V8's snapshot leaves free memory that a leak then fills unseen, so the readings before the first are also judged alone.
func (j *judgement) risesSteadily(points []trend.Point, level float64) bool {
	undisturbed := points
	if snapshots, _ := j.history.Events(trend.TypeDisturbance); len(snapshots) > 0 {
		undisturbed = slices.DeleteFunc(slices.Clone(points), func(p trend.Point) bool { return p.Second > snapshots[0].Second })
	}
	return slices.ContainsFunc([][]trend.Point{points, undisturbed}, func(stretch []trend.Point) bool {
		if len(stretch) <= minSteps {
			return false
		}
		if j.clock == Seconds {
			isCalm := lastOf(stretch).Second-stretch[0].Second >= calmSeconds
			return isCalm && trend.Judge(stretch, trend.Material(trend.RSS, level)).Rises()
		}
		var steps []float64
		for k := 1; k < len(stretch); k++ {
			steps = append(steps, stretch[k].Value-stretch[k-1].Value)
		}
		slices.Sort(steps)
		return steps[len(steps)/4] >= outsidePerStep
	})
}
