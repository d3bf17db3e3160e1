package leaks

import (
	"cmp"
	"context"
	"maps"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/heapspy/heapspy/internal/analysis/leak"
	"github.com/heapspy/heapspy/internal/symbol"
	"github.com/heapspy/heapspy/internal/symbol/stacks"
)

// naming is what is known of an isolate's functions and their source.
type naming struct {
	// names is nil while some stacks have none.
	names    *leak.Names
	resolved symbol.Result
	sources  map[*symbol.Script]ownSource
}

type ownSource struct {
	*leak.Source
	// fromTarget is set once the text is the isolate's own, and not that of a file.
	fromTarget bool
}

// publish writes what is true of the whole run.
func (r *Run) publish(cutShort leak.Code) {
	run := leak.Run{Clock: r.clock(), Cycles: int(r.cycles.Load()), CycleEnds: r.cycleEnds, CutShort: cutShort}
	run.TestSuite = r.runsTests.Load()
	run.Planned = r.options.Plan.Duration.Seconds()
	for _, unseen := range r.target.Unseen() {
		run.Unseen = append(run.Unseen, unseen.String())
	}
	r.recorder.Add(leak.TypeRun, "", run)
	if r.options.OnEvidence != nil && r.schedule.open && cutShort == leak.Unfinished {
		r.options.OnEvidence()
	}
}

// publish writes all the evidence about the isolate, in place of what it wrote before.
func (t *tracker) publish(ctx context.Context, final bool) {
	if t.names == nil && (final || t.isolate.Scripts.Remote()) {
		t.loadScripts(ctx)
	}
	now := t.levels()
	evidence := &leak.Isolate{
		Number: t.number, Runtime: t.runtime(), PID: t.isolate.PID, Ended: !t.alive(), OutOfMemory: t.outOfMemory, Late: t.late,
		Readings: now.readings, Limit: now.limit, LongestPause: t.longestStall.Round(time.Millisecond).Seconds(), Heaps: t.heaps,
	}
	if t.heaps != nil {
		evidence.Via = string(t.via)
	}
	js := leak.Sampling{Heap: leak.JSHeap, Readings: t.readings, Churn: t.churned, ChurnSpan: t.churnSpan}
	if len(t.earlier) > 0 {
		js.WarmUp = t.earlier[len(t.earlier)-1].Usage
	}
	// If the run ended early, the warm-up's readings must do.
	if len(t.readings) < 2 && len(t.earlier) > 0 {
		js.Readings = t.earlier
	}
	samplings := []leak.Sampling{js}
	for _, other := range t.run.options.Samplers {
		samplings = append(samplings, leak.Sampling{Heap: other.Heap, Readings: t.others[other.Heap]})
		if other.Describe != nil {
			other.Describe(evidence)
		}
	}
	for _, sampling := range samplings {
		if len(sampling.Readings) > 0 {
			evidence.Profiles = append(evidence.Profiles, sampling.Profile(t.resolve(ctx), t.ownSources()))
		}
	}
	t.run.recorder.Add(leak.TypeEvidence, t.isolate.Name(), evidence)
}

// resolve names every stack that the isolate has so far.
func (t *tracker) resolve(ctx context.Context) *leak.Names {
	if t.names == nil {
		named := t.stacks.Names(stacks.Resolver(ctx, t.run.options.Names))
		t.names = leak.NewNames(named.Of)
		t.resolved = named.Result
	}
	return t.names
}

func (t *tracker) scriptRefs() []symbol.ScriptRef {
	return slices.SortedFunc(maps.Keys(t.scripts), func(a, b symbol.ScriptRef) int {
		return cmp.Or(cmp.Compare(a.ID, b.ID), cmp.Compare(b.URL, a.URL))
	})
}

// loadScripts reads their text from the isolate. That takes its debugger, whose start walks the whole heap, so a
// large service's scripts are read from its disk.
func (t *tracker) loadScripts(ctx context.Context) {
	if !t.alive() || t.run.sparing.Load() {
		return
	}
	if t.testFiles.Load() > 1 {
		// A runner compiles what it runs, so the disk would give wrong lines. Its Wasm is only slower for a moment.
		defer t.isolate.Scripts.LiftBar()()
	}
	t.isolate.Scripts.Load(ctx, t.scriptRefs())
}

// ownSources are the program's own scripts among those that allocated.
func (t *tracker) ownSources() (own []*leak.Source) {
	if t.sources == nil {
		t.sources = map[*symbol.Script]ownSource{}
	}
	for _, ref := range t.scriptRefs() {
		script := t.isolate.Scripts.Script(ref)
		if script == nil || symbol.OriginOfURL(script.URL) != symbol.Own {
			continue
		}
		known := t.sources[script]
		hasBetterText := !known.fromTarget && script.Source != ""
		if known.Source == nil || hasBetterText {
			known = ownSource{leak.NewSource(script, textOf(script)), script.Source != ""}
			t.sources[script] = known
		}
		if !slices.Contains(own, known.Source) {
			own = append(own, known.Source)
		}
	}
	return own
}

func textOf(script *symbol.Script) string {
	if script.Source != "" || script.Remote {
		return script.Source
	}
	path := script.URL
	if parsed, err := url.Parse(path); err == nil && strings.HasPrefix(path, "file:") {
		path = parsed.Path
	}
	text, _ := os.ReadFile(path) // Without the text, a bound in it is missed.
	return string(text)
}
