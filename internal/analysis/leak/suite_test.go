package leak

import (
	"cmp"
	"math"
	"testing"

	"github.com/heapspy/heapspy/internal/analysis/trend"
)

// suiteOf is a healthy suite that was read after these files, but for what a part of its RSS holds after each.
func suiteOf(t *testing.T, files []int, part string, bytesAfter func(files float64) float64, bySnapshots bool) *Evidence {
	e := evidenceAt(t, files[len(files)-MaxHeaps:], "", unchanging)
	e.Run = Run{Clock: Cycles, Cycles: lastOf(files), TestSuite: true}
	for _, file := range files {
		bytes := map[string]float64{trend.PartOther: 5 << 20, trend.MallocInUse: 4 << 20, trend.MallocFree: 20 << 20}
		bytes[part] += bytesAfter(float64(file))
		reading := trend.Reading{Values: []trend.Value{
			{Metric: trend.RSS, Value: 100 << 20, Parts: []trend.Part{{Name: trend.PartOther, Bytes: bytes[trend.PartOther]}}},
			{Metric: trend.MallocInUse, Value: bytes[trend.MallocInUse]},
			{Metric: trend.MallocFree, Value: bytes[trend.MallocFree]},
		}}
		_, _ = e.History.Append(trend.Event{Type: trend.TypeReading, Second: float64(file), Target: "main"}, reading)
		if bySnapshots && file > 1 {
			_, _ = e.History.Append(trend.Event{Type: trend.TypeDisturbance, Second: float64(file)}, nil)
		}
		e.Run.CycleEnds = append(e.Run.CycleEnds, CycleEnd{file, float64(file)})
	}
	return e
}

func TestGrowthOutsideJavaScriptIsJudgedByTheTestFile(t *testing.T) {
	short, long := []int{1, 2, 3, 5}, []int{1, 2, 3, 5, 8, 12, 18, 27, 41, 62, 93}
	for name, c := range map[string]struct {
		files      []int
		bytesAfter func(float64) float64
		verdict    Verdict
	}{
		"the runner keeps a little": {long, func(files float64) float64 { return files * (80 << 10) }, NoLeak},
		"a warm-up fades":           {long, func(files float64) float64 { return math.Log(files) * (2 << 20) }, NoLeak},
		"a large warm-up fades":     {short, func(files float64) float64 { return -(8 << 20) / files }, Inconclusive},
		"V8's tables grow in jumps": {long[:5], func(files float64) float64 { return min(files, 5) * (8 << 20) }, NoLeak},
		"a short suite leaks":       {short, func(files float64) float64 { return files * (1 << 20) }, Leak},
		"a long suite leaks":        {long, func(files float64) float64 { return files * (300 << 10) }, Leak},
	} {
		for _, part := range []string{trend.PartOther, trend.MallocInUse} {
			for _, bySnapshots := range []bool{false, true} {
				if f := Judge(suiteOf(t, c.files, part, c.bytesAfter, bySnapshots)); f.Verdict != c.verdict {
					t.Errorf("%s in %s, snapshots %t: got %s %+v", name, part, bySnapshots, f.Verdict, f.Grounds)
				}
			}
		}
	}
}

func TestASuiteIsNotCalledFragmented(t *testing.T) {
	files := []int{1, 2, 3, 5, 8, 12, 18, 27}
	if f := Judge(suiteOf(t, files, trend.MallocFree, func(files float64) float64 { return files * (1 << 20) }, false)); f.Verdict != NoLeak {
		t.Errorf("got %s %+v", f.Verdict, f.Grounds)
	}
}

func TestASuitesLeastRateAllowsForWhatIsSetAside(t *testing.T) {
	f := Judge(suiteOf(t, []int{2, 3, 5, 10}, trend.PartOther, func(float64) float64 { return 0 }, false))
	if f.LeastRate != 128<<10 {
		t.Errorf("under 1 MiB in 8 files is the runner's, but the least rate is %.0f", f.LeastRate)
	}
}

func TestWhatARunnerMayKeepIsToldFromALeak(t *testing.T) {
	const KiB, MiB = 1 << 10, 1 << 20
	own := Function{Name: "app.start", File: "app.js"}
	of := func(pkg string) Function { return Function{Name: "lib.work", File: "index.js", Package: pkg} }
	ipc := Function{Name: "node.serialization.parse", File: "node:internal/child_process/serialization"}
	for name, c := range map[string]struct {
		perFile       uint64
		class, holder string
		// stack has the innermost function first.
		stack   []Function
		verdict Verdict
	}{
		"a little of the program's":            {perFile: 10 * KiB, stack: []Function{own}, verdict: NoLeak},
		"much of the program's":                {perFile: 100 * KiB, stack: []Function{own}, verdict: Leak},
		"the program's, held by a library":     {perFile: 100 * KiB, holder: "prom-client@15.0.0", stack: []Function{own}, verdict: Leak},
		"buffers, which have no samples":       {perFile: 100 * KiB, class: "Buffer", verdict: Leak},
		"results from the runner's workers":    {perFile: 100 * KiB, stack: []Function{ipc}, verdict: NoLeak},
		"a little of an unknown tool's":        {perFile: 100 * KiB, stack: []Function{of("swc@1.0.0")}, verdict: NoLeak},
		"much of a library's":                  {perFile: 2 * MiB, stack: []Function{of("pg@8.0.0")}, verdict: Leak},
		"the runner's compiled modules":        {perFile: 2 * MiB, stack: []Function{of("@jest/transform@30.0.0")}, verdict: NoLeak},
		"source maps decoded within a test":    {perFile: 2 * MiB, holder: "vite-node@3.2.4", stack: []Function{of("vite-node@3.2.4"), own}, verdict: NoLeak},
		"mocks":                                {perFile: 100 * KiB, holder: "@vitest/spy@3.2.7", stack: []Function{own}, verdict: NoLeak},
		"much of the program's, held by mocks": {perFile: 2 * MiB, holder: "@vitest/spy@3.2.7", stack: []Function{own}, verdict: Leak},
	} {
		files := []int{18, 27, 41, 62}
		e := evidenceAt(t, files, "", func(file int) []ref {
			return []ref{{"kept", list(0, file, func(int) *thing { return instance(cmp.Or(c.class, "Entry"), c.perFile) })}}
		})
		e.Run = Run{Clock: Cycles, Cycles: lastOf(files), TestSuite: true}
		g := e.Isolates[0].Heaps.Growths[0]
		g.Package = c.holder
		if c.stack != nil {
			g.Sampled = gainOf(g.Bytes)
			g.Makers = []Maker{{Function: siteOf(c.stack), Stack: c.stack, Samples: 20, Bytes: g.Sampled}}
		}
		if f := Judge(e); f.Verdict != c.verdict {
			t.Errorf("%s: got %s %+v", name, f.Verdict, f.Grounds)
		}
	}
}

func TestATimerForEachFileIsFoundInAShortSuite(t *testing.T) {
	e := evidenceAt(t, []int{2, 3, 5}, "", func(files int) []ref {
		ring := []*thing{instance("TimersList", 64)}
		for range files {
			ring = append(ring, instance("Timeout", 128, ref{"app", instance("Buffer", 4<<20)}))
		}
		for i, link := range ring {
			next := ring[(i+1)%len(ring)]
			link.refs = append(link.refs, ref{"_idleNext", next})
			next.refs = append(next.refs, ref{"_idlePrev", link})
		}
		return []ref{{"timers", ring[0]}}
	})
	e.Run = Run{Clock: Cycles, Cycles: 6, TestSuite: true}
	if culprit := Judge(e).Culprit(); culprit == nil || culprit.Kind != Timer || culprit.Rate() != 4<<20+128 {
		t.Errorf("want a timer and its 4 MiB for each file, got %+v", culprit)
	}
}

func TestAHolderThatIsMadeOnFirstUseHasItsAdder(t *testing.T) {
	e := evidenceOf(t, "function keep(s) { (globalThis.sessions ??= []).push(s); }", growing)
	if adder := e.Isolates[0].Heaps.Growths[0].Adder; adder == nil || adder.Name != "app.keep" {
		t.Errorf("got %+v", adder)
	}
}

func TestAdviceIsAboutTheCallbackAndNotWhatItRefersTo(t *testing.T) {
	own := &Function{Name: "app.start.func1", File: "app.js"}
	patch := &Function{Name: "nock.request", File: "intercept.js", Package: "nock@13.5.6"}
	loader := Function{Name: "app.toplevel", File: "app.js"}
	for name, c := range map[string]struct {
		closure      *Function
		realms       int
		lead, owner  string
		namesRelease bool
	}{
		"an own listener":                       {closure: own, lead: loader.Name},
		"a library's listener":                  {closure: patch, lead: loader.Name, namesRelease: true},
		"an own listener that keeps files":      {closure: own, realms: 9, lead: own.Name},
		"a library's listener that keeps files": {closure: patch, realms: 9, lead: patch.Name, owner: patch.Package},
	} {
		e := evidenceOf(t, "", func(cycle int) []ref {
			return []ref{{"listeners", list(0, cycle, func(int) *thing { return instance("Entry", 1<<20) })}}
		})
		e.Run.TestSuite = true
		g := e.Isolates[0].Heaps.Growths[0]
		g.Closure, g.Realms, g.Sampled = c.closure, c.realms, gainOf(g.Bytes)
		g.Makers = []Maker{{Function: loader, Stack: []Function{loader}, Samples: 20, Bytes: g.Sampled / 3}}
		g.Kept = []Kept{{Release: Release{Method: "destroy", Variable: "logger"}, In: own}}
		s := Judge(e).Culprit()
		if s == nil || s.Name != c.lead || s.HolderOwner != c.owner || (s.Release != nil) != c.namesRelease || s.Rate() < 1<<20 {
			t.Errorf("%s: got %+v", name, s)
		}
	}
}
