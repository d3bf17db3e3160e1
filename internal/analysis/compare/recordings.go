package compare

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/heapspy/heapspy/internal/analysis/trend"
)

type seriesID struct{ target, metric, instance string }

// Recordings compares the levels at which two recordings end, by target and metric. It refuses
// figures that were measured in different ways.
func Recordings(before, after *trend.History, budget Budget) (*Result, error) {
	if a, b := before.Header.Kind, after.Header.Kind; a != b {
		return nil, fmt.Errorf("the old recording was made by %s and the new one by %s, which measure in different ways; "+
			"make both with one command", a, b)
	}
	result := &Result{Budget: budget, Total: Change{Name: "the JavaScript heap"}}
	result.inherit(before.Warnings(), after.Warnings())
	renamed := pairTargets(before.Targets(), after.Targets())
	unmatched := map[seriesID][]trend.Series{}
	for _, s := range before.Series() {
		id := seriesID{cmp.Or(renamed[s.Target], s.Target), s.Metric, s.Instance}
		unmatched[id] = append(unmatched[id], s)
	}
	matches := 0
	for _, s := range after.Series() {
		id := seriesID{s.Target, s.Metric, s.Instance}
		candidates := unmatched[id]
		if len(candidates) == 0 {
			result.addSeries(id, nil, &s)
			continue
		}
		i := max(0, slices.IndexFunc(candidates, func(old trend.Series) bool { return old.Method == s.Method }))
		old := candidates[i]
		if methodOf(old) != methodOf(s) {
			return nil, fmt.Errorf("%s of %s has different methods, %s in the old recording and %s in the new one; "+
				"record both in the same way, with --every", s.Metric, s.Target, methodOf(old), methodOf(s))
		}
		unmatched[id] = slices.Delete(candidates, i, i+1)
		result.addSeries(id, &old, &s)
		matches++
	}
	if matches == 0 {
		return nil, errors.New("the recordings have no target and metric in common; compare two runs of one program")
	}
	for id, left := range unmatched {
		for _, old := range left {
			result.addSeries(id, &old, nil)
		}
	}
	result.judge()
	result.warnIfUnlike(before.Seconds(), after.Seconds())
	return result, nil
}

func methodOf(s trend.Series) string {
	if s.BeforeGC {
		return s.Method + " before GC"
	}
	return s.Method
}

// pairTargets gives the new name of each target that was renamed, as when two builds are served under
// two paths: the only one of its kind on each side that the other side lacks.
func pairTargets(before, after []trend.Target) map[string]string {
	unpaired := func(targets, others []trend.Target) map[string][]string {
		byKind := map[string][]string{}
		for _, t := range targets {
			if !slices.ContainsFunc(others, func(other trend.Target) bool { return other.Name == t.Name }) {
				byKind[t.Kind] = append(byKind[t.Kind], t.Name)
			}
		}
		return byKind
	}
	renamed, added := map[string]string{}, unpaired(after, before)
	for kind, names := range unpaired(before, after) {
		if len(names) == 1 && len(added[kind]) == 1 {
			renamed[names[0]] = added[kind][0]
		}
	}
	return renamed
}

// addSeries adds the change of one series, which one of the sides may lack.
func (r *Result) addSeries(id seriesID, before, after *trend.Series) {
	c := Change{Name: strings.TrimSpace(id.target + " " + id.metric + " " + id.instance), Target: id.target, Metric: id.metric}
	c.IsCount = trend.IsCount(id.metric)
	var oldError, newError float64
	if before != nil {
		c.Old, oldError = before.Level()
		c.OldVerdict = string(before.Verdict)
	}
	if after != nil {
		c.New, newError = after.Level()
		c.NewVerdict = string(after.Verdict)
	}
	c.StandardError = max(math.Hypot(oldError, newError), betweenRuns(id.metric, c.Old)/Sigmas)
	switch {
	case cmp.Or(before, after).BeforeGC:
		c.Ungated = withGarbage
	case before == nil:
		c.Ungated = "only in new"
	case after == nil:
		c.Ungated = "only in old"
	case id.metric == trend.JSHeapTotal:
		c.Ungated = "V8's reserve"
	case id.metric == trend.MallocFree:
		c.Ungated = "malloc's reserve"
	}
	r.Changes = append(r.Changes, c)
	if id.metric == trend.JSHeap {
		r.Total.Old += c.Old
		r.Total.New += c.New
		r.Total.StandardError = math.Hypot(r.Total.StandardError, c.StandardError)
		if c.Ungated == withGarbage {
			r.Total.Ungated = withGarbage
		}
	}
}

const withGarbage = "before GC"

// betweenRuns is how far two runs of one program differ in ways that neither shows by itself: what
// was compiled, and how far V8 and the allocator happened to expand.
func betweenRuns(metric string, level float64) float64 {
	switch metric {
	case trend.RSS, trend.JSHeapTotal, trend.MallocFree:
		return max(48<<20, level/2)
	case trend.MallocInUse:
		return max(4<<20, level/4)
	case trend.JSHeap, trend.External, trend.PageTotal, trend.PageMeasured:
		return 384 << 10
	}
	return trend.Material(metric, level)
}

func (r *Result) warnIfUnlike(before, after float64) {
	if slices.ContainsFunc(r.Changes, func(c Change) bool { return c.Ungated == withGarbage }) {
		r.Warnings = append(r.Warnings, "some figures were read with their garbage, and no budget applies to them; record with --every")
	}
	grows := func(c Change) bool {
		return c.OldVerdict == string(trend.Growing) || c.NewVerdict == string(trend.Growing)
	}
	if unequal(before, after) && slices.ContainsFunc(r.Changes, grows) {
		r.Warnings = append(r.Warnings, fmt.Sprintf("the recordings cover %.0f s and %.0f s, "+
			"and what grows compares only after the same work", before, after))
	}
}
