package leak

import (
	"slices"
	"testing"
)

var secondsOfCopies = []int{12, 21, 27, 30}

// inFlight is so many sessions in each of the four heaps. No two heaps share one.
func inFlight(second int, counts ...int) *thing {
	return list(10_000*second, 10_000*second+counts[slices.Index(secondsOfCopies, second)], session)
}

func joined(a, b *thing) *thing { return instance("Array", 16, slices.Concat(a.refs, b.refs)...) }

func TestVerdictsOnCopiesOfAProgramAtWork(t *testing.T) {
	unsampled := func(size uint64, counts ...int) func(int) *thing {
		return func(second int) *thing {
			return list(0, counts[slices.Index(secondsOfCopies, second)], func(int) *thing { return instance("Listener", size) })
		}
	}
	for name, c := range map[string]struct {
		held    func(second int) *thing
		verdict Verdict
	}{
		"a leak beside a lull at the end": {func(s int) *thing { return joined(list(0, 10*s, session), inFlight(s, 0, 40, 60, 0)) }, Leak},
		"a leak beside a rush at first":   {func(s int) *thing { return joined(list(0, 10*s, session), inFlight(s, 100, 0, 30, 10)) }, Leak},
		"a full cache beside a rush":      {func(s int) *thing { return joined(list(10*s, 10*s+200, session), inFlight(s, 0, 40, 20, 60)) }, NoLeak},
		"a cache that has just filled":    {func(s int) *thing { return list(max(0, 10*s-250), 10*s, session) }, NoLeak},
		"connections that idle for seconds": {func(s int) *thing {
			return map[int]*thing{12: list(0, 4, session), 21: list(4, 9, session), 27: list(8, 30, session), 30: list(8, 60, session)}[s]
		}, Inconclusive},
		"old sockets on a new chain":      {unsampled(1024, 0, 14, 31, 44), NoLeak},
		"a great deal of them":            {unsampled(16<<10, 0, 14, 31, 44), Inconclusive},
		"a few small listeners by chance": {unsampled(16, 12, 27, 36, 45), NoLeak},
		"an even rise with no samples":    {unsampled(1024, 24, 42, 54, 60), Leak},
	} {
		f := Judge(evidenceBy(t, Seconds, secondsOfCopies, "", func(second int) []ref { return []ref{{"orders", c.held(second)}} }))
		if f.Verdict != c.verdict {
			t.Errorf("%s: got %+v", name, f)
		}
	}
}

func TestTheLeastRateAllowsForWhatComesAndGoes(t *testing.T) {
	f := Judge(evidenceBy(t, Seconds, secondsOfCopies, "", func(second int) []ref {
		return []ref{{"orders", inFlight(second, 20, 90, 30, 20)}}
	}))
	if f.Verdict != NoLeak || f.LeastRate != 90*1024*60/18 {
		t.Errorf("got %+v", f)
	}
}

func TestARequestInFlightDoesNotTakeOverAChain(t *testing.T) {
	f := Judge(evidenceBy(t, Seconds, secondsOfCopies, "", func(second int) []ref {
		timers := list(0, 10*second, session)
		globals := []ref{{"runtime", instance("Runtime", 16, ref{"lists", instance("Lists", 16, ref{"timers", timers})})}}
		if second%2 == 0 {
			globals = append(globals, ref{"call", instance("Generator", 16, ref{to: timers})})
		}
		return globals
	}))
	want := []string{"global", "runtime (Runtime)", "lists (Lists)", "timers (Array)", "Session"}
	if f.Verdict != Leak || !slices.Equal(f.Sites[0].RetainedBy, want) {
		t.Errorf("got %+v", f)
	}
}
