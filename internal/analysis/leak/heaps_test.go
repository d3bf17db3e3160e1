package leak

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/heapspy/heapspy/internal/analysis/nativeheap"
	"github.com/heapspy/heapspy/internal/analysis/trend"
	"github.com/heapspy/heapspy/internal/format/heapgraph"
)

func growing(cycle int) []ref { return []ref{{"sessions", list(0, 10*cycle, session)}} }

func TestVerdictsOnBuiltHeaps(t *testing.T) {
	upTo := func(counts ...int) func(int) []ref {
		return func(cycle int) []ref {
			return []ref{{"sessions", list(0, counts[slices.Index([]int{12, 21, 27, 30}, cycle)], session)}}
		}
	}
	for _, c := range []struct {
		name, source string
		heap         func(cycle int) []ref
		verdict      Verdict
		// code is why the growth is uncertain or dismissed.
		code Code
	}{
		{"a steady gain", "", growing, Leak, ""},
		{"a gain at random", "", upTo(118, 203, 275, 297), Leak, ""},
		{"one tiny entry a cycle", "", func(cycle int) []ref {
			return []ref{{"guards", list(0, cycle, func(int) *thing { return instance("Guard", 16) })}}
		}, Leak, ""},
		{"many tiny entries", "", func(cycle int) []ref {
			return []ref{{"guards", list(0, 7*cycle/2, func(int) *thing { return instance("Guard", 16) })}}
		}, Inconclusive, TooSmall},
		{"a few entries that settle", "", upTo(10, 11, 12, 14), NoLeak, ""},
		{"a full cache", "", func(cycle int) []ref { return []ref{{"sessions", list(10*cycle, 10*cycle+100, session)}} }, NoLeak, ""},
		{"a table built once", "", upTo(0, 500, 500, 500), NoLeak, ""},
		{"a pool that has filled", "", upTo(120, 210, 270, 270), NoLeak, Stopped},
		{"a cache that slows", "", upTo(1000, 1400, 1530, 1580), Inconclusive, Slowing},
		{"a small cache that slows", "", upTo(100, 126, 135, 138), NoLeak, Unsteady},
		{"a random leak whose pace dips", "", upTo(40, 76, 90, 95), Leak, ""},
		{"a random leak whose pace drops", "", upTo(44, 90, 103, 108), Inconclusive, Slowing},
		{"a rare leak that misses the last cycles", "", upTo(11, 22, 28, 28), Inconclusive, Slowing},
		{"a pool that gains one a cycle until it is full", "", upTo(12, 21, 27, 27), NoLeak, Stopped},
		{"a memo that has keys left", "", upTo(92, 125, 142, 148), Inconclusive, Slowing},
		{"a random leak in a holder that was well filled", "", upTo(1092, 1125, 1142, 1148), Leak, ""},
		{"a late start", "", upTo(100, 100, 220, 280), Inconclusive, BeganLate},
		{"requests in flight", "", func(cycle int) []ref {
			return []ref{{"requests", list(1000*cycle, 1000*cycle+cycle*cycle/20, session)}}
		}, NoLeak, ""},
		{"a queue whose items move on", "", func(cycle int) []ref {
			return []ref{{"done", list(0, 10*cycle, session)}, {"waiting", list(10*cycle, 400, session)}}
		}, NoLeak, ""},
		{"a bound in the source", "const KEPT = 1_000; function logIn(s) { sessions.push(s); if (sessions.length > KEPT) sessions.shift(); }",
			growing, Inconclusive, Filling},
		{"a bound that is passed", "function logIn(s) { sessions.push(s); if (sessions.length > 50) sessions.shift(); }", growing, Leak, ""},
		{"a size that trims nothing", "function warn() { if (sessions.length > 1000) log(); } function leave() { sessions.pop(); }", growing, Leak, ""},
		{"a sweep", "setInterval(() => { while (isOld(sessions[0])) sessions.shift(); }, 5000);", growing, Inconclusive, Expires},
		{"a timer that adds", "setInterval(() => { sessions.push(s); if (failed) sessions.pop(); }, 20);", growing, Leak, ""},
		{"a timer that adds and flushes", "setInterval(() => { sessions.push(s); if (due < Date.now()) sessions.length = 0; }, 20);",
			growing, Inconclusive, Expires},
		{"a removal that never runs", `response.on("finished", () => sessions.pop());`, growing, Leak, ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			f := Judge(evidenceOf(t, c.source, c.heap))
			var code Code
			if len(f.Dismissed) > 0 {
				code = f.Dismissed[0].Code
			} else if len(f.Sites) > 0 && f.Sites[0].Uncertain != nil {
				code = f.Sites[0].Uncertain.Code
			}
			if f.Verdict != c.verdict || code != c.code {
				t.Errorf("got %s %q, want %s %q: %+v", f.Verdict, code, c.verdict, c.code, f)
			}
		})
	}
}

func TestTheLeastRateAllowsForUnsteadyGrowth(t *testing.T) {
	counts := map[int]int{12: 100, 21: 126, 27: 135, 30: 138}
	f := Judge(evidenceOf(t, "", func(cycle int) []ref { return []ref{{"sessions", list(0, counts[cycle], session)}} }))
	if f.Verdict != NoLeak || f.LeastRate != math.Round(38*1024/18.0) {
		t.Errorf("got %+v", f)
	}
}

func TestALeakInBurstsIsNotSlowing(t *testing.T) {
	e := evidenceOf(t, "", func(cycle int) []ref { return []ref{{"sessions", list(0, 100*((cycle+4)/5), session)}} })
	e.Isolates[0].Heaps.Growths[0].LongestGap = 1
	if f := Judge(e); f.Verdict != Leak {
		t.Errorf("got %+v", f)
	}
}

func TestALeakIsToldInFull(t *testing.T) {
	f := Judge(evidenceOf(t, "function keep(s) {\n  sessions.push(s);\n}", growing))
	got, want := f.Sites[0], []string{"global", "sessions (Array)", "Session"}
	if got.Name != "app.logIn" || got.AddedBy.Name != "app.keep" || got.Rate() != 10*1024 || got.Entries != 180 {
		t.Errorf("got %+v", got)
	}
	if !slices.Equal(got.RetainedBy, want) || got.Holder != want[1] || got.Class != "Session" || got.Kind != Array || got.Stack[0].Name != got.Name {
		t.Errorf("got %+v", got.Holding)
	}
}

func TestAStrayObjectInALeakHidesNoHarmlessFunction(t *testing.T) {
	e := evidenceOf(t, "", growing)
	heaps := e.Isolates[0].Heaps
	profile := &Profile{Heap: JSHeap, Checkpoints: heaps.Checkpoints, AllocatedIn: 5}
	for name, made := range map[string]struct{ inLeak, live, allocated float64 }{
		"app.cache":     {inLeak: 40_000, live: 7 << 20},
		"app.churn":     {inLeak: 1000, live: 5000, allocated: 40 << 20},
		"app.partOfIt":  {inLeak: 40_000, live: 70_000},
		"app.alsoLeaks": {inLeak: 40_000, live: 40_000, allocated: 40 << 20},
	} {
		function := Function{Name: name, File: "app.js"}
		heaps.Growths[0].Makers = append(heaps.Growths[0].Makers, Maker{Function: function, Samples: 1, Bytes: made.inLeak})
		live := slices.Repeat([]float64{made.live}, MaxHeaps)
		profile.Sites = append(profile.Sites, &SampledSite{Function: function, Live: live, Variance: live, Allocated: made.allocated})
	}
	e.Isolates[0].Profiles = []*Profile{profile}
	var told []string
	for _, s := range Judge(e).Sites {
		told = append(told, fmt.Sprint(s.Name, " ", s.Verdict))
	}
	if want := []string{"app.logIn growing", "app.cache plateau", "app.churn short-lived"}; !slices.Equal(told, want) {
		t.Errorf("got %q, want %q", told, want)
	}
}

// The names include those that the runtime's own bounded buffers have.
func TestRenamingHidesNoLeak(t *testing.T) {
	names := []string{
		"UndoStack", "blink::UndoStack", "Monitoring", "LRUCache", "Table", "Memory", "FreeList", "FastTimer", "Timeout", "PerformanceResourceTiming",
		"NavigationHistoryEntry", "resourceTimingBuffer", "fastTimers", "list", "heapspy", "heapspyNotes", "HeapspyLog", "WeakRef", "queue", "max",
	}
	name := rapid.OneOf(rapid.SampledFrom(names), rapid.StringMatching(`[a-zA-Z_$][a-zA-Z_$]{2,12}`))
	rapid.Check(t, func(t *rapid.T) {
		variable, class, field, entry := name.Draw(t, "variable"), name.Draw(t, "class"), name.Draw(t, "field"), name.Draw(t, "entry")
		f := Judge(evidenceOf(t, "", func(cycle int) []ref {
			entries := list(0, 2*cycle, func(number int) *thing {
				made := session(number)
				made.class = entry
				return made
			})
			return []ref{{variable, instance(class, 32, ref{field, entries})}}
		}))
		if f.Verdict != Leak || f.Sites[0].Entries != 36 {
			t.Fatalf("got %+v", f)
		}
	})
}

func TestOneLeakForEachHolder(t *testing.T) {
	f := Judge(evidenceOf(t, "", func(cycle int) []ref {
		jobs := list(0, 10*cycle, session)
		index := list(0, 10*cycle, func(number int) *thing { return instance("Entry", 32, ref{"job", jobs.refs[number].to}) })
		return []ref{{"jobs", jobs}, {"index", index}, {"marks", list(5000, 5000+5*cycle, session)}}
	}))
	var told []string
	for _, s := range f.Sites {
		told = append(told, fmt.Sprint(s.Leak, s.Holder, s.OtherChains))
	}
	want := []string{"1jobs (Array)[[global index (Array) Entry]]", "2marks (Array)[]"}
	if !slices.Equal(told, want) {
		t.Errorf("got %q, want %q", told, want)
	}
}

func TestTwoHeapsNameAHolderAndProveNothing(t *testing.T) {
	e := evidenceAt(t, []int{12, 30}, "", growing)
	if f := Judge(e); f.Verdict != Inconclusive || f.Sites[0].Uncertain.Code != TwoHeaps || f.Sites[0].Holder != "sessions (Array)" {
		t.Errorf("got %+v", f)
	}
	e.Isolates[0].OutOfMemory = true
	if f := Judge(e); f.Verdict != Leak || f.Culprit().Name != "app.logIn" {
		t.Errorf("after running out of memory: %+v", f)
	}
}

func TestTinyEntriesOfALibrarysOwnAreDismissed(t *testing.T) {
	e := evidenceOf(t, "", func(cycle int) []ref {
		return []ref{{"pending", list(0, cycle, func(int) *thing { return instance("Update", 40) })}}
	})
	caller, library := Function{Name: "app.onFocus", File: "app.js"}, Function{Name: "ui.dispatch", File: "ui.js", Package: "ui@1.0.0"}
	for verdict, stack := range map[Verdict][]Function{NoLeak: {library, caller}, Leak: {caller, library}} {
		e.Isolates[0].Heaps.Growths[0].Makers = []Maker{{Function: caller, Stack: stack, Samples: 9, Bytes: 720}}
		if f := Judge(e); f.Verdict != verdict || IsClear(e, f) {
			t.Errorf("want %s, which more cycles may change, got %+v", verdict, f)
		}
	}
}

func TestAChainThatChangesHidesNoLeakAndMakesNone(t *testing.T) {
	for entriesAt, verdict := range map[*int]Verdict{new(0): NoLeak, new(10): Leak} {
		f := Judge(evidenceOf(t, "", func(cycle int) []ref {
			socket := instance("Socket", 64, ref{"buffered", list(0, 100+*entriesAt*cycle, session)})
			idle, busy := instance("Array", 16), instance("Array", 16)
			if cycle == 12 || cycle == 27 {
				busy.refs = []ref{{to: socket}}
			} else {
				idle.refs = []ref{{to: socket}}
			}
			return []ref{{"idle", idle}, {"busy", busy}}
		}))
		if f.Verdict != verdict || verdict == Leak && f.Sites[0].Entries != 180 {
			t.Errorf("want %s, got %+v", verdict, f)
		}
	}
}

func TestFieldsWithDigitsAreHoldersOfTheirOwn(t *testing.T) {
	f := Judge(evidenceOf(t, "", func(cycle int) []ref {
		caches := instance("Object", 16, ref{"top10", list(0, 10*cycle, session)}, ref{"s3Jobs", list(5000, 5000+5*cycle, session)})
		byUser := instance("Object", 16)
		for number := range cycle {
			byUser.refs = append(byUser.refs, ref{fmt.Sprint("user", 10+number), session(9000 + number)})
		}
		return []ref{{"caches", caches}, {"byUser", byUser}}
	}))
	var told []string
	for _, s := range f.Sites {
		told = append(told, fmt.Sprint(s.Holder, " ", s.Entries))
	}
	if want := []string{"top10 (Array) 180", "s3Jobs (Array) 90", "byUser (Object) 18"}; !slices.Equal(told, want) {
		t.Errorf("got %q, want %q", told, want)
	}
}

func TestKeysAreOneHolderAndAreMasked(t *testing.T) {
	f := Judge(evidenceOf(t, "", func(cycle int) []ref {
		inboxes := instance("Object", 16)
		for number := range 5 * cycle {
			inboxes.refs = append(inboxes.refs, ref{fmt.Sprintf("pat%d@example.com", number), session(number)})
		}
		return []ref{{"inboxes", inboxes}}
	}))
	if f.Verdict != Leak || f.Sites[0].Kind != Map || strings.Contains(fmt.Sprintf("%+v", f), "example.com") {
		t.Errorf("got %+v", f)
	}
}

func unchanging(int) []ref { return []ref{{"sessions", list(0, 100, session)}} }

func TestADictionarysKeysAndValuesAreOneLeak(t *testing.T) {
	f := Judge(evidenceOf(t, "", func(cycle int) []ref {
		keys := list(0, 10*cycle, func(int) *thing { return &thing{kind: heapgraph.String, class: "key", size: 512} })
		keys.kind, keys.class = heapgraph.Array, "(object properties)"
		inboxes := instance("Object", 16, ref{to: keys})
		for number := range 10 * cycle {
			inboxes.refs = append(inboxes.refs, ref{fmt.Sprintf("user%d", 100+number), session(number)})
		}
		return []ref{{"inboxes", inboxes}}
	}))
	if len(f.Sites) != 1 || f.Sites[0].Entries != 180 || f.Sites[0].Rate() != 10*(1024+512) {
		t.Errorf("got %+v", f.Sites)
	}
}

func TestNoLeakMeansThatAllWasSeen(t *testing.T) {
	addSeries := func(metric string, step float64) func(*Evidence) {
		return func(e *Evidence) {
			for k := range 30 {
				reading := trend.Reading{Values: []trend.Value{{Metric: metric, Value: 50<<20 + float64(k)*step}}}
				_, _ = e.History.Append(trend.Event{Type: trend.TypeReading, Second: float64(k), Target: "main"}, reading)
			}
		}
	}
	addFilePages := func(mappedStep int64) func(*Evidence) {
		return func(e *Evidence) {
			for k := range 30 {
				resident := 50<<20 + float64(k<<20)
				rss := trend.Value{Metric: trend.RSS, Value: resident, Parts: []trend.Part{{Name: trend.PartFiles, Bytes: resident}}}
				event := trend.Event{Type: trend.TypeReading, Second: float64(k), Target: "main"}
				_, _ = e.History.Append(event, trend.Reading{Values: []trend.Value{rss}})
				event.Type = nativeheap.TypeMappedFiles
				_, _ = e.History.Append(event, nativeheap.Tally{Count: 100<<20 + int64(k)*mappedStep})
			}
		}
	}
	for name, c := range map[string]struct {
		change  func(*Evidence)
		verdict Verdict
		grounds Code
	}{
		"all is level":          {addSeries(trend.RSS, 0), NoLeak, NothingGrows},
		"RSS rises":             {addSeries(trend.RSS, 1<<20), Inconclusive, GrowsOutside},
		"code is paged in":      {addFilePages(0), NoLeak, NothingGrows},
		"more files are mapped": {addFilePages(1 << 20), Leak, PartRises},
		"external memory rises": {addSeries(trend.External, 1<<20), Inconclusive, NoHolder},
		"a process is unseen":   {func(e *Evidence) { e.Run.Unseen = []string{"child process 7"} }, Inconclusive, PartUnseen},
		"a worker is silent":    {func(e *Evidence) { e.Isolates = append(e.Isolates, &Isolate{Name: "worker", Number: 1}) }, Inconclusive, PartUnseen},
		"a worker has ended":    {func(e *Evidence) { e.Isolates = append(e.Isolates, &Isolate{Number: 1, Ended: true}) }, NoLeak, NothingGrows},
		"too few cycles":        {func(e *Evidence) { e.Run.Cycles = MinCycles - 1 }, Inconclusive, FewCycles},
		"the action failed":     {func(e *Evidence) { e.Run.CutShort = ActionFailed }, Inconclusive, ActionFailed},
		"the heap is full":      {func(e *Evidence) { e.Run.Cycles, e.Isolates[0].OutOfMemory = 3, true }, Leak, OutOfMemory},
		"no holder explains the heap": {func(e *Evidence) {
			addSeries(trend.JSHeap, 1<<20)(e)
			for k, c := range e.Isolates[0].Heaps.Checkpoints {
				e.Isolates[0].Heaps.Checkpoints[k].Heap += c.At * (1 << 20)
			}
		}, Inconclusive, NoHolder},
		"dropped code dents such a rise": {func(e *Evidence) {
			addSeries(trend.JSHeap, 1<<20)(e)
			heaps := e.Isolates[0].Heaps
			for k, dropped := range []float64{0, 400 << 10, 0, 0} {
				heaps.Program[k] += float64(k * 300 << 10)
				heaps.Checkpoints[k].Heap += float64(k*300<<10) - dropped
			}
		}, Inconclusive, NoHolder},
	} {
		e := evidenceOf(t, "", unchanging)
		c.change(e)
		if f := Judge(e); f.Verdict != c.verdict || f.Grounds.Code != c.grounds {
			t.Errorf("%s: got %s %+v", name, f.Verdict, f.Grounds)
		}
	}
}

// Whatever a program holds, if it holds the same in every heap it does not leak, and every byte is counted once.
func TestEqualHeapsAreNoLeak(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		things := make([]*thing, rapid.IntRange(1, 60).Draw(t, "things"))
		total := 64.0
		for i := range things {
			things[i] = instance(rapid.SampledFrom([]string{"Object", "Array", "Map", "Node"}).Draw(t, "class"), rapid.Uint64Range(8, 9999).Draw(t, "size"))
			total += float64(things[i].size)
			for _, from := range rapid.SliceOfN(rapid.IntRange(0, max(i-1, 0)), 1, 3).Draw(t, "holders") {
				things[from].refs = append(things[from].refs, ref{rapid.SampledFrom([]string{"", "next", "left", "k42x"}).Draw(t, "name"), things[i]})
			}
		}
		e := evidenceOf(t, "", func(int) []ref { return []ref{{"top", things[0]}} })
		if heaps := e.Isolates[0].Heaps; Judge(e).Verdict != NoLeak || len(heaps.Growths) > 0 || heaps.Program[0]+heaps.Engine[0] != total {
			t.Fatalf("got %+v, want %v bytes", heaps, total)
		}
	})
}

// These numbers are those of one retaining path under load, where nothing is exact.
func TestVerdictsByTheClock(t *testing.T) {
	own := []string{"module app.js", "sessions (Array)"}
	growth := func(class string, entryBytes float64, chain []string, counts ...float64) *Growth {
		g := &Growth{Measure: Entries, Counts: counts, Died: make([]float64, len(counts)-1)}
		g.RetainedBy, g.Steps = chain, []Step{{Class: class}, {Class: "Array", Edge: "entries"}}
		for _, count := range counts {
			g.Bytes = append(g.Bytes, count*entryBytes)
		}
		return g
	}
	timeouts := func(seconds float64) *Growth {
		g := growth("Timeout", 4096, own, 40, 70, 90, 100)
		g.Timeout = &Timeout{Seconds: seconds}
		return g
	}
	inNode := []string{"module node:internal/util", "entries (Array)"}
	for name, c := range map[string]struct {
		growth  *Growth
		verdict Verdict
	}{
		"a count that falls on the way":         {growth("Listener", 16, own, 108, 114, 88, 122), NoLeak},
		"one that falls far less than it gains": {growth("Listener", 16, own, 100, 190, 185, 260), Leak},
		"a few small objects":                   {growth("Note", 64, own, 8, 14, 18, 20), NoLeak},
		"as few listeners":                      {growth("Listener", 64, own, 8, 14, 18, 20), Leak},
		"a table of Node's settles":             {growth("Object", 512, inNode, 40, 70, 90, 100), NoLeak},
		"one of Node's that gains much":         {growth("Object", 8192, inNode, 40, 70, 90, 100), Leak},
		"timeouts longer than the run":          {timeouts(50), Inconclusive},
		"timeouts of an hour":                   {timeouts(3600), Leak},
		"timeouts that renew":                   {timeouts(2), Leak},
		"a pace that clearly halves":            {growth("Note", 1024, own, 1000, 1400, 1530, 1580), Inconclusive},
	} {
		heaps := &Heaps{Program: c.growth.Bytes, Engine: make([]float64, MaxHeaps), Growths: []*Growth{c.growth}}
		for _, share := range HeapShares {
			heaps.Checkpoints = append(heaps.Checkpoints, Checkpoint{At: 60 * share, Second: 60 * share})
		}
		isolate := &Isolate{Readings: trend.MinReadings, Heaps: heaps}
		f := Judge(&Evidence{Run: Run{Clock: Seconds}, History: trend.NewHistory(trend.Header{}), Isolates: []*Isolate{isolate}})
		if f.Verdict != c.verdict {
			t.Errorf("%s: got %+v", name, f)
		}
	}
}
