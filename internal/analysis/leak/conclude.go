package leak

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/heapspy/heapspy/internal/analysis/trend"
	"github.com/heapspy/heapspy/internal/target"
)

const (
	// enoughSeconds gets a verdict from snapshots where collections are too slow for many readings.
	enoughSeconds = 9
	// quickSnapshot is one that is worth waiting for after Ctrl-C.
	quickSnapshot = 5 * time.Second
	// idleBytes a second is what a program allocates when it does nothing but answer heapspy.
	idleBytes = 16 << 10
)

// Conclude takes a last look if the run was cut short, judges, and adds the findings to the recording.
// The target must not be closed yet. If ctx ends, it judges by what it has.
func (h *Hunt) Conclude(ctx context.Context, t *target.Target) *Findings {
	if !h.schedule.done() {
		h.lastLook(ctx)
	}
	h.each(func(t *tracker) { t.investigate(ctx) })
	t.Finish()
	trackers := h.allTrackers()
	named := h.resolve(ctx, trackers)
	var judgements []*judgement
	for i, t := range trackers {
		j := t.judge(named)
		// A worker that came late or has gone is no reason to doubt the rest.
		if i > 0 && (!t.alive() || t.gauge.get().readings < trend.MinReadings) && len(t.window()) < minSurveys {
			j.doubt = ""
		}
		judgements = append(judgements, j)
		t.warnOfGaps(i == 0)
	}
	findings := h.sum(trackers, judgements)
	if h.cutShort != "" && !h.schedule.open {
		h.recorder.Warn("the run was cut short: " + h.cutShort)
	}
	for _, warning := range t.Warnings() {
		h.recorder.Warn(warning)
	}
	h.recorder.Add(findingsEvent, "", findings)
	return findings
}

// Sources is the text, by file, of the sites that are not on disk.
func (h *Hunt) Sources(findings *Findings) map[string][]byte {
	sources := map[string][]byte{}
	for _, s := range findings.Sites {
		if text, ok := h.sources[s.File]; ok {
			sources[s.File] = text
		}
	}
	return sources
}

func (h *Hunt) lastLook(ctx context.Context) {
	h.schedule.looks = nil
	defer h.watcher.Pause()()
	h.eachAlive(func(t *tracker) {
		surveyed := t.surveyedLooks()
		if n := len(surveyed); n > 0 && t.newLook().at > surveyed[n-1].at && (t.longestPause < quickSnapshot || h.schedule.open) {
			t.look(ctx, 0)
		} else {
			t.glance(ctx)
		}
	})
}

// investigate does all that needs the live isolate.
func (t *tracker) investigate(ctx context.Context) {
	t.hunt.status.Store("comparing")
	t.examine(ctx)
	sources := t.loadSources(ctx)
	var rest time.Duration
	for _, c := range t.cases {
		t.findKeeper(c, sources)
		rest = max(rest, t.weigh(ctx, c, sources))
	}
	doubtExpiring(t.cases)
	if rest > 0 && t.hunt.inCycles.Load() {
		t.rest(ctx, rest)
	}
}

func (t *tracker) warnOfGaps(isFirst bool) {
	name, surveys := t.isolate.Name(), len(t.window())
	switch {
	case t.whyNoSnapshot != "" && surveys < minSurveys && (isFirst || t.gauge.get().readings >= trend.MinReadings):
		t.warn("%s was judged without snapshots, because %s. Retainer chains and classes are missing, a small leak can be missed, "+
			"and a cache that is still filling can be taken for one", name, t.whyNoSnapshot)
	case t.whyNoSnapshot != "" && surveys >= minSurveys:
		t.warn("the last snapshots of %s were left out, because %s", name, t.whyNoSnapshot)
	}
	if n := len(t.looks); isFirst && n > 1 && !t.hunt.inCycles.Load() && t.looks[n-1].mark > 0 && len(t.hunt.allTrackers()) == 1 &&
		t.churn.total().bytes == 0 && t.looks[n-1].mark*t.interval < idleBytes*(t.looks[n-1].at-t.looks[0].at) {
		t.warn("%s was all but idle, and a leak shows only while the code that has it runs; put it under load, or give --eval or --exec", name)
	}
}

// sum makes one verdict of all isolates.
func (h *Hunt) sum(trackers []*tracker, judgements []*judgement) *Findings {
	f := &Findings{Sites: []Site{}}
	var all judgement
	// ran leaves out the time of the snapshots, in which the program stood still.
	readings, ran := 0, 0.0
	for i, j := range judgements {
		all.leaks, all.innocent = append(all.leaks, j.leaks...), append(all.innocent, j.innocent...)
		all.rising, all.doubt = cmp.Or(all.rising, j.rising), cmp.Or(all.doubt, j.doubt)
		all.fragmenting = cmp.Or(all.fragmenting, j.fragmenting)
		all.needs, all.needsSeconds = max(all.needs, j.needs), max(all.needsSeconds, j.needsSeconds)
		f.LongestPause = max(f.LongestPause, trackers[i].longestPause.Round(time.Millisecond).Seconds())
		looks := trackers[i].window()
		if len(looks) > 0 {
			ran = max(ran, looks[len(looks)-1].at)
		}
		f.Snapshots, readings = max(f.Snapshots, len(looks)), max(readings, trackers[i].gauge.get().readings)
	}
	tooShort := ""
	if h.inCycles.Load() {
		if f.Cycles = int(h.cycles.Load()); f.Cycles < minCycles {
			tooShort = fmt.Sprintf("a verdict takes at least %d cycles, and this run had %d", minCycles, f.Cycles)
		}
	} else if readings < trend.MinReadings && (ran < enoughSeconds || f.Snapshots < minSurveys) {
		tooShort = fmt.Sprintf("a verdict takes at least %d readings, and this run had %d", trend.MinReadings, readings)
	}
	f.list(&all, tooShort)

	outside, mayRise := h.outside(trackers)
	f.Verdict, f.Advice = Inconclusive, h.advice(&all)
	switch {
	case readings == 0:
		f.Reason = "nothing could be read"
	case tooShort != "":
		f.Reason = tooShort
	case f.Culprit() != nil:
		f.Verdict, f.Reason, f.Advice = Leak, "what "+f.Culprit().Name+" allocates keeps piling up", ""
	case all.rising != nil:
		f.Verdict, f.Reason, f.Advice = Leak, rises(*all.rising), ""
	case all.fragmenting != "":
		f.Reason, f.Advice = all.fragmenting, ""
	case outside != "":
		f.Reason = outside
		f.Advice = "look at native addons and the allocator's fragmentation with a native profiler, such as heaptrack; watch shows whether it levels off"
	case len(all.leaks) > 0:
		f.Reason = f.Sites[0].Name + " grows, but " + f.Sites[0].Doubt
	case all.doubt != "":
		f.Reason = all.doubt
	default:
		f.Verdict, f.Reason, f.Advice = NoLeak, "nothing keeps growing after the warm-up", ""
		if looks := trackers[0].window(); len(looks) >= minSurveys {
			f.LeastRate = trackers[0].leastRate(looks)
		}
		if mayRise != "" {
			h.recorder.Warn(mayRise)
		}
	}
	if f.Verdict == Inconclusive && h.cutShort != "" {
		f.Reason += " (" + h.cutShort + ")"
	}
	return f
}

// leastRate is the slowest leak that these looks could show.
func (t *tracker) leastRate(looks []*look) float64 {
	f := t.frameOf(looks)
	return t.newSite(unknownSite, Growing, f.material(), f.span()).Rate()
}

// list ranks the sites.
func (f *Findings) list(all *judgement, tooShort string) {
	weight := func(sites []Site) (sum float64) {
		for _, s := range sites {
			sum += s.Rate()
		}
		return sum
	}
	slices.SortStableFunc(all.leaks, func(a, b []Site) int {
		return cmp.Or(cmp.Compare(min(len(a[0].Doubt), 1), min(len(b[0].Doubt), 1)), cmp.Compare(weight(b), weight(a)))
	})
	for number, sites := range all.leaks {
		for _, s := range sites {
			s.Leak, s.Doubt = number+1, cmp.Or(s.Doubt, tooShort)
			f.Sites = append(f.Sites, s)
		}
	}
	slices.SortStableFunc(all.innocent, func(a, b Site) int { return cmp.Or(cmp.Compare(a.Verdict, b.Verdict), cmp.Compare(b.Bytes, a.Bytes)) })
	f.Sites = append(f.Sites, all.innocent...)
}

// outside words a rise of RSS over a level heap: as a finding, or as a warning if it was seen too briefly.
func (h *Hunt) outside(trackers []*tracker) (proven, brief string) {
	for _, t := range trackers {
		long, present := t.gauge.provenRise(), t.gauge.briefRise()
		switch name := t.isolate.Name(); {
		case long.perMinute == 0 && present.perMinute == 0, h.growsInside(t.isolate.PID):
		case long.perMinute > 0:
			proven = fmt.Sprintf("growth outside JavaScript: the RSS of %s rises by %s a minute over a level heap, in %.0f s of undisturbed readings",
				name, size(long.perMinute), long.seconds)
		default:
			brief = fmt.Sprintf("the RSS of %s rose for %.0f s, which is too short to mean anything; -d 2m tells whether memory grows outside JavaScript",
				name, present.seconds)
		}
	}
	return proven, brief
}

// advice says how long a run would settle the matter.
func (h *Hunt) advice(all *judgement) string {
	const tries = 4
	roundUp := func(amount float64) float64 {
		unit := math.Pow(10, math.Floor(math.Log10(amount)))
		return math.Ceil(amount/unit) * unit
	}
	var advice string
	cycles := float64(h.cycles.Load())
	switch {
	case all.needsSeconds > 0:
		advice = fmt.Sprintf("run it under steady load with -d %.0fs", roundUp(all.needsSeconds))
	case h.inCycles.Load() && cycles < minCycles:
		advice = fmt.Sprintf("run it with --cycles %d", DefaultCycles)
	case h.inCycles.Load():
		advice = fmt.Sprintf("run it with --cycles %.0f", roundUp(max(all.needs, tries*cycles)))
	default:
		advice = fmt.Sprintf("run it under load with -d %.0fs, or repeat one action with --eval or --exec and --cycles %d",
			roundUp(max(all.needs, tries*h.elapsed(), 30)), DefaultCycles)
	}
	if h.options.NoSnapshot {
		advice += ", and if possible without --no-snapshot"
	}
	return advice
}

// unfinished judges a recording that has only readings.
func unfinished(history *trend.History) *Findings {
	f := &Findings{Verdict: Inconclusive, Reason: "the recording ends before the findings", Advice: "run it again, to its end or until Ctrl-C", Sites: []Site{}}
	metrics := slices.Concat(heapMetrics, countMetrics, wasmMetrics)
	if s := fastest(slices.DeleteFunc(history.Series(), func(s trend.Series) bool { return !slices.Contains(metrics, s.Metric) })); s != nil {
		f.Reason += "; until then " + rises(*s)
	}
	return f
}
