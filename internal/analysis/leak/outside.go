package leak

import (
	"slices"

	"github.com/heapspy/heapspy/internal/analysis/nativeheap"
	"github.com/heapspy/heapspy/internal/analysis/trend"
)

// examineOutside looks for growth of a process that no site explains, and says in which part of its RSS that is.
func examineOutside(j *judgement) {
	rss := j.seriesOf(trend.RSS)
	if rss == nil {
		return
	}
	before := len(j.rulings)
	inUse, free := j.seriesOf(trend.MallocInUse), j.seriesOf(trend.MallocFree)
	if inUse != nil && free != nil {
		j.examineMalloc(inUse, free)
	}
	for _, part := range rss.PartSeries {
		j.examinePart(&part, inUse != nil)
	}
	// A browser's RSS has no parts.
	if rss.PartSeries == nil && j.mayHideGrowth(j.less(rss.Floor, trend.JSHeapTotal, trend.External), rss.Last) {
		j.ruleOnSeries(Inconclusive, GrowsOutside, rss)
	}
	if len(j.rulings) == before {
		j.explain(FollowsHeap, trend.RSS, trend.MallocInUse, trend.MallocFree)
	}
}

func (j *judgement) examineMalloc(inUse, free *trend.Series) {
	isNamed := slices.ContainsFunc(j.leaks, func(sites []Site) bool { return slices.ContainsFunc(sites, Site.HasNative) })
	if isNamed {
		return
	}
	if stretch := j.fragmenting(inUse, free); stretch != nil {
		j.rule(Fragmentation, Reason{Code: MallocFragmented, Rate: risePerMinute(stretch)})
	} else if j.risesSteadily(j.readingsOf(inUse), inUse.Last, outsidePerStep) {
		j.examineUnnamedUse(inUse)
	}
}

// fragmenting returns the readings over which malloc's heap grows by free space, or nil. V8's snapshot leaves
// enough free space to hide that afterwards. The program then cuts it into ever more holes.
func (j *judgement) fragmenting(inUse, free *trend.Series) []trend.Point {
	if j.fileEnds != nil {
		// Between any two readings of a suite heapspy reads its scripts, which leaves free space too.
		return nil
	}
	size := slices.Clone(free.Floor)
	for k := range min(len(size), len(inUse.Floor)) {
		size[k].Value += inUse.Floor[k].Value
	}
	stretch := size
	grows := j.risesSteadily(size, free.Last, fragmentsPerStep) && j.keepsRising(size) && j.outgrowsWarmUp(size)
	if !grows {
		stretch = j.undisturbed(size)
		holes := nativeheap.TalliesOf(j.history, nativeheap.TypeHoles, j.Name)
		holes = holes[min(len(stretch), len(holes)):]
		keepsCutting := len(holes) >= minSteps/2 && j.usualRise(holes) >= holesPerStep
		grows = keepsCutting && j.usualRise(stretch) >= fragmentsPerStep && j.outgrowsWarmUp(stretch)
	}
	if !grows || j.usualRise(inUse.Floor) > j.usualRise(stretch)/sameOrder {
		return nil
	}
	return stretch
}

// outgrowsWarmUp tells fragmentation from arenas that are finding their size, which they do in uneven steps and by a few MiB.
func (j *judgement) outgrowsWarmUp(size []trend.Point) bool {
	if j.clock == Seconds {
		return lastOf(size).Value-size[len(size)/2].Value >= arenasSettleBytes
	}
	steps := j.sortedSteps(size)
	return len(steps) >= MinHeaps && j.usualRise(size) >= slowingPace*steps[len(steps)*3/4]
}

// examineUnnamedUse is for a steady rise in what malloc has in use, to which no samples point.
func (j *judgement) examineUnnamedUse(inUse *trend.Series) {
	reason := Reason{Code: MallocRises, Subject: inUse.Metric, Rate: risePerMinute(inUse.Floor)}
	js, keeper := j.profile(JSHeap), j.largestJSLeak()
	switch {
	case js != nil && j.mayBeSamplers(inUse, js):
	case keeper != nil && js != nil:
		// V8's sampler has a block for each object that it follows, so a rise of the leak's own order may be heapspy's.
		w := window{j.clock, js.Checkpoints}
		gained := w.gainIn(inUse.Floor)
		if j.profile(NativeHeap) == nil && gained > max(nodeBytes, sameOrder*float64(keeper.Bytes)) {
			j.addNative(keeper, gained, w.span())
		}
	case j.profile(NativeHeap) != nil:
		reason.Code = NoFunction
		j.rule(Inconclusive, reason)
	case j.whyMayEnd() != nil || !j.keepsRising(j.readingsOf(inUse)):
		j.rule(Inconclusive, reason)
	default:
		j.rule(Leak, reason)
	}
}

// mayBeSamplers reports a rise in malloc that began when V8's sampler became fine, and is no more than its samples can take.
func (j *judgement) mayBeSamplers(inUse *trend.Series, js *Profile) bool {
	w := window{j.clock, js.Checkpoints}
	first, last := js.Checkpoints[0], lastOf(js.Checkpoints)
	warmUp := slices.DeleteFunc(slices.Clone(inUse.Floor), func(p trend.Point) bool { return p.Second > first.Second })
	roseBefore := j.usualRise(warmUp) >= j.usualRise(inUse.Floor)/2 && len(warmUp) >= MinHeaps
	return !roseBefore && w.gainIn(inUse.Floor) <= (last.Work-first.Work)*sampleCost
}

// examinePart judges the parts that no other examiner has a series for.
func (j *judgement) examinePart(part *trend.Series, knowsMalloc bool) {
	readings := j.readingsOf(part)
	reason := Reason{Code: PartRises, Subject: part.Instance, Rate: risePerMinute(part.Floor)}
	rises := j.risesSteadily(readings, part.Last, outsidePerStep)
	switch {
	case part.Instance == trend.PartOther && !knowsMalloc:
		if j.mayHideGrowth(readings, part.Last) {
			reason.Code = GrowsOutside
			j.rule(Inconclusive, reason)
		}
	case !rises || !slices.Contains([]string{trend.PartOther, trend.PartStacks, trend.PartFiles}, part.Instance):
	// The pages of a file come in as it is used, as Node's own do in any warm-up. Only new mappings have no bound.
	case part.Instance == trend.PartFiles && !j.keepsMappingFiles():
	case !j.keepsRising(readings):
		j.rule(Inconclusive, reason)
	default:
		j.rule(Leak, reason)
	}
}

func (j *judgement) keepsMappingFiles() bool {
	mapped := nativeheap.TalliesOf(j.history, nativeheap.TypeMappedFiles, j.Name)
	return len(mapped) > 0 && j.risesSteadily(mapped, lastOf(mapped).Value, outsidePerStep)
}

func (j *judgement) seriesOf(metric string) *trend.Series {
	if i := slices.IndexFunc(j.series, func(s trend.Series) bool { return s.Metric == metric }); i >= 0 {
		return &j.series[i]
	}
	return nil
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
func (j *judgement) risesSteadily(points []trend.Point, level, leastStep float64) bool {
	if j.fileEnds != nil {
		return j.risesByTheFile(points)
	}
	if len(points) <= minSteps {
		return false
	}
	if j.clock == Seconds {
		isCalm := lastOf(points).Second-points[0].Second >= calmSeconds
		return isCalm && trend.Judge(points, trend.Material(trend.RSS, level)).Rises()
	}
	return j.usualRise(points) >= leastStep
}

// mayHideGrowth is risesSteadily for a figure that includes malloc's free space. A leak fills unseen what
// V8's snapshot leaves of that, so the readings before the first are also judged alone.
func (j *judgement) mayHideGrowth(points []trend.Point, level float64) bool {
	before := j.undisturbed(points)
	risesAtFirst := j.clock == Cycles && len(before) >= minSteps && j.usualRise(before) >= fragmentsPerStep
	return risesAtFirst || j.risesSteadily(points, level, outsidePerStep) || j.risesSteadily(before, level, outsidePerStep)
}

// usualRise is what three steps in four gain. By the clock, where readings can come faster than the work, it is what half do.
func (j *judgement) usualRise(points []trend.Point) float64 {
	steps := j.sortedSteps(points)
	switch {
	case len(steps) == 0:
		return 0
	case j.clock == Seconds:
		return steps[len(steps)/2]
	}
	return steps[len(steps)/4]
}

func (j *judgement) undisturbed(points []trend.Point) []trend.Point {
	snapshots, _ := j.history.Events(trend.TypeDisturbance)
	return slices.DeleteFunc(slices.Clone(points), func(p trend.Point) bool { return len(snapshots) > 0 && p.Second > snapshots[0].Second })
}

// keepsRising reports points whose last third gains about as fast as their middle one. They rise steadily.
func (j *judgement) keepsRising(points []trend.Point) bool {
	if j.fileEnds != nil {
		gains := j.gainsPerFile(points)
		return lastOf(gains) >= slowingPace*gains[len(gains)-2]
	}
	third := len(points) / 3
	middle, last := points[third:2*third+1], points[2*third:]
	pace := func(stretch []trend.Point) float64 {
		if j.clock == Seconds {
			return risePerMinute(stretch)
		}
		return j.sortedSteps(stretch)[(len(stretch)-1)/2]
	}
	return pace(last) > 0 && pace(last) >= slowingPace*pace(middle)
}

func (j *judgement) sortedSteps(points []trend.Point) (steps []float64) {
	if j.fileEnds != nil {
		return slices.Sorted(slices.Values(j.gainsPerFile(points)))
	}
	for k := 1; k < len(points); k++ {
		steps = append(steps, points[k].Value-points[k-1].Value)
	}
	slices.Sort(steps)
	return steps
}

func risePerMinute(points []trend.Point) float64 {
	first, last := points[0], lastOf(points)
	return perMinute(last.Value-first.Value, last.Second-first.Second)
}

// gainIn is what a series gained between its readings at the window's first and last checkpoint.
func (w window) gainIn(points []trend.Point) float64 {
	valueAt := func(c Checkpoint) float64 {
		after := slices.IndexFunc(points, func(p trend.Point) bool { return p.Second > c.Second })
		if after < 0 {
			return lastOf(points).Value
		}
		return points[max(after-1, 0)].Value
	}
	return valueAt(lastOf(w.checkpoints)) - valueAt(w.checkpoints[0])
}
