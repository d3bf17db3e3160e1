package leak

import (
	"cmp"
	"math"
	"slices"

	"github.com/heapspy/heapspy/internal/analysis/trend"
)

// examiners each weigh one kind of evidence about one isolate, in this order. An examiner adds leaks and rulings,
// and explains the metrics that it has found harmless. A metric that grows and that none explains rules out NoLeak.
var examiners = []func(*judgement){
	examineJavaScript,
	examineWasm,
	examineNative,
	examineCounts,
	nameAdders,
	examineOutside,
	listHarmlessSites,
	checkUnexplainedMetrics,
}

// judgement gathers the verdict on one isolate.
type judgement struct {
	*Isolate
	clock   Clock
	isSuite bool
	// fileEnds is set if the cycles are test files.
	fileEnds []CycleEnd
	history  *trend.History
	// series are the isolate's own.
	series []trend.Series

	// leaks has the sites of each leak or uncertain growth, and harmless all others.
	leaks     [][]Site
	harmless  []Site
	dismissed []Dismissed
	rulings   []ruling
	explained []Reason
	// unsteadyRate is that of the fastest growth that was set aside, for its uneven pace or for lack of a holder.
	unsteadyRate float64
	// listed are the functions that have been told of, and leaked the bytes that each function has in leaks.
	listed map[Function]bool
	leaked map[Function]float64
}

// ruling is a verdict that rests on no site.
type ruling struct {
	verdict Verdict
	Reason
}

// Judge gives the verdict on a run.
func Judge(e *Evidence) *Findings {
	f := &Findings{Sites: []Site{}, Unseen: append([]string{}, e.Run.Unseen...), Via: viaNone, CutShort: e.Run.CutShort, Files: e.Run.Files}
	f.TestSuite = e.Run.TestSuite
	if e.Run.Clock == Cycles {
		f.Cycles = e.Run.Cycles
	}
	isolates := slices.SortedStableFunc(slices.Values(e.Isolates), func(a, b *Isolate) int { return cmp.Compare(a.Number, b.Number) })
	// Where isolates come and go, one that is young at the end is no gap.
	turnover := slices.ContainsFunc(e.History.Targets(), func(t trend.Target) bool { return t.Gone })
	all, series := &judgement{}, e.History.Series()
	for _, isolate := range isolates {
		j := &judgement{Isolate: isolate, clock: e.Run.Clock, isSuite: e.Run.TestSuite, history: e.History}
		j.listed, j.leaked = map[Function]bool{}, map[Function]float64{}
		if j.isSuite && j.clock == Cycles {
			j.fileEnds = e.Run.CycleEnds
		}
		j.series = slices.DeleteFunc(slices.Clone(series), func(s trend.Series) bool { return s.Target != isolate.Name })
		for _, examine := range examiners {
			examine(j)
		}
		if all.leaksWorkers() {
			// Such a worker is itself the leak, so only a leak of its own would be news.
			j.harmless = nil
			if isolate.Late {
				continue
			}
		}
		if isolate != isolates[0] && !j.sawEnough() && !j.OutOfMemory {
			j.forgetDoubts()
			if !isolate.Ended && (!isolate.Late || !turnover) {
				f.Unseen = append(f.Unseen, isolate.Name+" could be read too seldom for a verdict")
			}
		}
		all.add(j)
		f.noteHeaps(isolate)
	}
	tooShort := whyTooShort(e.Run, isolates)
	f.list(all, tooShort)
	f.decide(all.rulings, tooShort)
	switch f.Verdict {
	case NoLeak:
		f.Explained = all.explained
		f.LeastRate = max(leastRate(e.Run, isolates), all.unsteadyRate)
	case Inconclusive:
		f.Needs = f.needs(e)
	default:
	}
	return f
}

// IsClear reports findings that more cycles would not change: a leak that cannot be a cache, or heaps that stand still.
func IsClear(e *Evidence, f *Findings) bool {
	if f.Verdict == Leak {
		mayLevelOff := func(s Site) bool { return s.Verdict == Growing && (!s.IsLeak() || s.Kind.MayBeCache()) }
		return f.Culprit() != nil && f.Culprit().Function != unknownFunction && !slices.ContainsFunc(f.Sites, mayLevelOff)
	}
	mayGrow := func(i *Isolate) bool {
		return !i.Ended && (i.heapCount() < MinHeaps || gainOf(i.Heaps.Program) >= doubtfulBytes)
	}
	mayYetCount := func(d Dismissed) bool { return d.Code == Stopped || d.Code == Unsteady || d.Code == LibrarysOwn }
	return f.Verdict == NoLeak && !slices.ContainsFunc(e.Isolates, mayGrow) && !slices.ContainsFunc(f.Dismissed, mayYetCount)
}

func (j *judgement) add(other *judgement) {
	j.leaks = append(j.leaks, other.leaks...)
	j.harmless = append(j.harmless, other.harmless...)
	j.dismissed = append(j.dismissed, other.dismissed...)
	j.rulings = append(j.rulings, other.rulings...)
	j.explained = append(j.explained, other.explained...)
	j.unsteadyRate = max(j.unsteadyRate, other.unsteadyRate)
}

func (i *Isolate) heapCount() int {
	if i.Heaps == nil {
		return 0
	}
	return len(i.Heaps.Checkpoints)
}

// sawEnough is false for an isolate that was there too briefly, or did not answer.
func (i *Isolate) sawEnough() bool {
	return i.Readings >= trend.MinReadings || i.heapCount() >= MinHeaps
}

// forgetDoubts keeps a worker that was there only briefly from spoiling the verdict on the rest.
func (j *judgement) forgetDoubts() {
	j.rulings = slices.DeleteFunc(j.rulings, func(r ruling) bool { return r.verdict == Inconclusive })
	j.leaks = slices.DeleteFunc(j.leaks, func(sites []Site) bool { return !sites[0].IsLeak() })
}

func (f *Findings) noteHeaps(isolate *Isolate) {
	f.Snapshots = max(f.Snapshots, isolate.heapCount())
	f.LongestPause = max(f.LongestPause, isolate.LongestPause)
	if f.Via == viaNone {
		f.Via = cmp.Or(isolate.Via, viaNone)
	}
}

func whyTooShort(run Run, isolates []*Isolate) *Reason {
	readings, hasHeaps := 0, false
	for _, i := range isolates {
		readings = max(readings, i.Readings)
		if i.heapCount() >= MinHeaps && lastOf(i.Heaps.Checkpoints).At >= minSeconds {
			hasHeaps = true
		}
	}
	// The time that heapspy took over the heaps does not make up for a run that was meant to be short.
	hasHeaps = hasHeaps && (run.Planned == 0 || run.Planned >= minSeconds)
	switch {
	case run.Clock == Files, slices.ContainsFunc(isolates, func(i *Isolate) bool { return i.OutOfMemory }):
	case len(isolates) == 0:
		return &Reason{Code: NoEvidence}
	case readings == 0:
		return &Reason{Code: NothingRead}
	case run.TestSuite && run.Clock == Cycles:
		if run.Cycles < MinCycles && !slices.ContainsFunc(isolates, (*Isolate).sawEnough) {
			return &Reason{Code: FewFiles, Limit: minFiles}
		}
	case run.Clock == Cycles && run.Cycles < MinCycles:
		return &Reason{Code: FewCycles, Amount: float64(run.Cycles), Limit: MinCycles}
	case run.Clock != Cycles && readings < trend.MinReadings && !hasHeaps:
		return &Reason{Code: FewReadings, Amount: float64(readings), Limit: trend.MinReadings}
	}
	return nil
}

// list ranks the sites.
func (f *Findings) list(all *judgement, tooShort *Reason) {
	weight := func(sites []Site) (sum float64) {
		for _, s := range sites {
			sum += s.Rate()
		}
		return sum
	}
	slices.SortStableFunc(all.leaks, func(a, b []Site) int {
		return cmp.Or(compareBool(b[0].IsLeak(), a[0].IsLeak()), cmp.Compare(weight(b), weight(a)))
	})
	for number, sites := range all.leaks {
		for _, s := range sites {
			s.Leak = number + 1
			s.Uncertain = cmp.Or(s.Uncertain, tooShort)
			f.Sites = append(f.Sites, s)
		}
	}
	slices.SortStableFunc(all.harmless, func(a, b Site) int {
		return cmp.Or(cmp.Compare(a.Verdict, b.Verdict), cmp.Compare(b.Bytes, a.Bytes))
	})
	f.Sites = append(f.Sites, all.harmless...)
	f.Dismissed = all.dismissed
}

// decide takes the gravest of all grounds. Of those with one verdict, the first in this function counts.
func (f *Findings) decide(rulings []ruling, tooShort *Reason) {
	if tooShort != nil {
		f.Verdict, f.Grounds = Inconclusive, tooShort
		return
	}
	grounds := slices.DeleteFunc(slices.Clone(rulings), func(r ruling) bool { return r.Code != OutOfMemory })
	if culprit := f.Culprit(); culprit != nil {
		grounds = append(grounds, ruling{Leak, Reason{Code: PilesUp, Subject: culprit.Name}})
	} else if len(f.Sites) > 0 && f.Sites[0].Verdict == Growing {
		grounds = append(grounds, ruling{Inconclusive, Reason{Code: SiteUncertain}})
	}
	grounds = append(grounds, rulings...)
	if len(f.Unseen) > 0 {
		grounds = append(grounds, ruling{Inconclusive, Reason{Code: PartUnseen}})
	}
	if f.CutShort == ActionFailed {
		grounds = append(grounds, ruling{Inconclusive, Reason{Code: ActionFailed}})
	}
	grounds = append(grounds, ruling{NoLeak, Reason{Code: NothingGrows}})
	gravity := []Verdict{Leak, Fragmentation, Inconclusive, NoLeak}
	gravest := slices.MinFunc(grounds, func(a, b ruling) int { return slices.Index(gravity, a.verdict) - slices.Index(gravity, b.verdict) })
	f.Verdict, f.Grounds = gravest.verdict, &gravest.Reason
}

// leastRate is the slowest leak that would have shown in the isolate that was examined least closely.
func leastRate(run Run, isolates []*Isolate) (least float64) {
	j := judgement{clock: run.Clock}
	for _, i := range isolates {
		if p := i.profile(JSHeap); i.heapCount() >= MinHeaps {
			w := window{run.Clock, i.Heaps.Checkpoints}
			material := w.material()
			// A leak that is smaller than what comes and goes may be lost in that.
			material = max(material, i.Heaps.Turnover)
			if run.TestSuite {
				material = max(material, suiteBytes)
			}
			least = max(least, j.rate(material, w.span()))
		} else if p != nil && i.sawEnough() && len(p.Checkpoints) > 1 {
			least = max(least, j.rate(trend.Material(trend.JSHeap, 0), window{run.Clock, p.Checkpoints}.span()))
		}
	}
	return least
}

// needs is a run that would settle the matter. It is nil if a longer one would not.
func (f *Findings) needs(e *Evidence) *Span {
	const usualCycles, leastSeconds = 30, 30
	if f.Grounds.Code == PartUnseen || e.Run.Clock == Files {
		return nil
	}
	var needs Span
	for _, s := range f.Sites {
		if s.Uncertain != nil && s.Uncertain.Needs != nil {
			needs = Span{max(needs.Cycles, s.Uncertain.Needs.Cycles), max(needs.Seconds, s.Uncertain.Needs.Seconds)}
		}
	}
	switch {
	case needs.Seconds > 0:
		return &Span{Seconds: roundUp(max(needs.Seconds, e.History.Seconds()))}
	case e.Run.Clock != Cycles:
		return &Span{Seconds: roundUp(max(longerRun*e.History.Seconds(), leastSeconds))}
	case e.Run.Cycles < MinCycles:
		return &Span{Cycles: usualCycles}
	}
	return &Span{Cycles: int(roundUp(float64(max(needs.Cycles, longerRun*e.Run.Cycles))))}
}

// roundUp keeps one digit.
func roundUp(amount float64) float64 {
	unit := math.Pow(10, math.Floor(math.Log10(amount)))
	return math.Ceil(amount/unit) * unit
}

// rate is by the cycle or the file, or else by the minute.
func (j *judgement) rate(amount, span float64) float64 {
	if span <= 0 {
		return 0
	}
	if j.clock == Seconds {
		span /= 60
	}
	return math.Round(amount / span)
}

// newSite makes a Site whose bytes came about in span, or that is level if span is 0.
func (j *judgement) newSite(function Function, heap string, verdict Shape, bytes, span float64) Site {
	j.listed[function] = true
	s := Site{Function: function, Heap: heap, Target: j.Name, Verdict: verdict, Bytes: int64(bytes)}
	s.RetainedBy = []string{}
	if j.clock == Seconds {
		s.PerMinute = new(j.rate(bytes, span))
	} else {
		s.PerCycle = new(j.rate(bytes, span))
	}
	return s
}

// mayListAsHarmless allows for a few stray objects in a leak, such as a hidden class that the function was first to need.
func (j *judgement) mayListAsHarmless(function Function, held float64) bool {
	return !j.listed[function] && j.leaked[function] < minorShare*max(held, largePlateau)
}

func (j *judgement) rule(verdict Verdict, reason Reason) {
	reason.Target = j.Name
	j.rulings = append(j.rulings, ruling{verdict, reason})
}

func (j *judgement) ruleOnSeries(verdict Verdict, code Code, s *trend.Series) {
	j.rule(verdict, Reason{Code: code, Subject: s.Metric, Rate: s.PerMinute})
}

// explain says that a rise in these metrics is harmless.
func (j *judgement) explain(code Code, metrics ...string) {
	for _, metric := range metrics {
		if j.growing(metric) != nil {
			j.explained = append(j.explained, Reason{Code: code, Target: j.Name, Subject: metric})
		}
	}
}

// growing returns the fastest of the isolate's series of these metrics that grow, or nil.
func (j *judgement) growing(metrics ...string) (fastest *trend.Series) {
	for i, s := range j.series {
		isFaster := fastest == nil || s.PerMinute > fastest.PerMinute
		if s.Verdict == trend.Growing && slices.Contains(metrics, s.Metric) && isFaster {
			fastest = &j.series[i]
		}
	}
	return fastest
}

func checkUnexplainedMetrics(j *judgement) {
	for _, s := range j.series {
		isExplained := slices.ContainsFunc(j.explained, func(r Reason) bool { return r.Subject == s.Metric })
		if s.Verdict == trend.Growing && !isExplained {
			j.ruleOnSeries(Inconclusive, NoHolder, &s)
		}
	}
}
