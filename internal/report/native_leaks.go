package report

import (
	"fmt"
	"math"
	"slices"

	"github.com/heapspy/heapspy/internal/analysis/leak"
	"github.com/heapspy/heapspy/internal/analysis/nativeheap"
	"github.com/heapspy/heapspy/internal/analysis/trend"
	"github.com/heapspy/heapspy/internal/units"
)

// wordNativeReason words the codes about a process's memory outside JavaScript.
func wordNativeReason(r leak.Reason) string {
	rate := units.Bytes(r.Rate)
	switch r.Code {
	case leak.MallocFragmented:
		return fmt.Sprintf("malloc in %s keeps %s more each minute that is free, while what is in use stays level", r.Target, rate)
	case leak.PartRises:
		return fmt.Sprintf("the RSS of %s rises by %s a minute in its part %q: %s", r.Target, rate, r.Subject, partMeanings[r.Subject])
	default:
		return fmt.Sprintf("memory grows outside JavaScript: %s of %s rises by %s a minute", r.Subject, r.Target, rate)
	}
}

// adoptFindings makes the verdicts on malloc and on the parts of RSS those of leaks, which knows of cycles and samples too.
func (r *LeaksJSON) adoptFindings() {
	for i := range r.Native {
		malloc := &r.Native[i]
		leaks := slices.ContainsFunc(r.Sites, func(s leak.Site) bool {
			return s.Target == malloc.Target && s.IsLeak() && s.HasNative()
		})
		switch {
		case malloc.InUse == nil:
		case leaks, r.Verdict == leak.Leak && r.restsOn(leak.MallocRises, malloc.Target):
			malloc.Become(nativeheap.Leak)
			malloc.PerMinute = r.paceOfUse(*malloc)
			r.markGrowing(malloc.Target, trend.MallocInUse, malloc.PerMinute)
		case r.restsOn(leak.MallocFragmented, malloc.Target):
			malloc.Become(nativeheap.Fragmenting)
			malloc.PerMinute = r.Grounds.Rate
			r.markGrowing(malloc.Target, trend.MallocFree, malloc.PerMinute)
		case r.Verdict == leak.NoLeak, malloc.Verdict == nativeheap.Fragmenting:
			malloc.Become(nativeheap.Steady)
		}
	}
	if r.Grounds != nil && r.Grounds.Code == leak.PartRises {
		r.markGrowing(r.Grounds.Target, r.Grounds.Subject, r.Grounds.Rate)
	}
	for i, part := range r.RSSParts {
		if r.Verdict == leak.NoLeak && part.Verdict == trend.Growing {
			r.RSSParts[i].Verdict = trend.Plateau
		}
	}
}

// paceOfUse is that over the whole run, where the pauses for snapshots kept the series from a verdict of its own.
func (r *LeaksJSON) paceOfUse(malloc nativeheap.Judged) float64 {
	for _, s := range r.Series {
		isUse := s.Target == malloc.Target && s.Metric == trend.MallocInUse
		if isUse && s.Verdict != trend.Growing && s.Seconds > 0 {
			return math.Round((s.Floor[len(s.Floor)-1].Value - s.Floor[0].Value) / s.Seconds * 60)
		}
	}
	return malloc.PerMinute
}

func (r *LeaksJSON) restsOn(code leak.Code, target string) bool {
	return r.Grounds != nil && r.Grounds.Code == code && r.Grounds.Target == target
}

// markGrowing marks a part of RSS, and the series of that name if there is one.
func (r *LeaksJSON) markGrowing(target, name string, perMinute float64) {
	for i, part := range r.RSSParts {
		if part.Target == target && part.Name == name {
			r.RSSParts[i].Verdict = trend.Growing
			r.RSSParts[i].PerMinute = perMinute
			r.RSSParts[i].Series.Verdict = trend.Growing
			r.RSSParts[i].Series.PerMinute = perMinute
		}
	}
	for i, s := range r.Series {
		if s.Target == target && s.Metric == name && s.Verdict != trend.Growing {
			r.Series[i].Verdict = trend.Growing
			r.Series[i].Reason = trend.RisesSteadily
			r.Series[i].PerMinute = perMinute
		}
	}
}

// nativeRows are what a leak's table says of native memory.
func nativeRows(s leak.Site) (rows [][]string) {
	if s.NativeBytes > 0 {
		rows = append(rows, []string{"of that", units.Bytes(s.NativeBytes) + " is native memory that these objects keep"})
	}
	if s.Heap != leak.NativeHeap {
		return rows
	}
	if library := s.Library(); library != "" {
		rows = append(rows, []string{"library", library})
	}
	if s.CalledBy != nil && *s.CalledBy != s.Function {
		rows = append(rows, []string{"called by", s.CalledBy.Name + "  " + Place(s.CalledBy.File, s.CalledBy.Line)})
	}
	return rows
}
