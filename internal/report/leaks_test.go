package report

import (
	"strings"
	"testing"

	"github.com/heapspy/heapspy/internal/analysis/leak"
	"github.com/heapspy/heapspy/internal/analysis/trend"
)

func TestLeaksText(t *testing.T) {
	listener := leak.Site{Function: leak.Function{Name: "app.useSize", File: "app.js", Line: 7}, Heap: "js", Verdict: leak.Growing, Bytes: 36 << 10, PerCycle: new(2048.0), Leak: 1, Holding: leak.Holding{
		Class: "Ig", Entries: 18, Kind: leak.Listener, RetainedBy: []string{"window", "f (mb)", "Function f", "Ig"},
		Callback: &leak.Function{Name: "app.useSize.fit", File: "app.js", Line: 8}, OriginalNames: map[string]string{"mb": "Store", "f": "fit", "Ig": "Fiber"},
	}}
	suspect := leak.Site{Function: leak.Function{Name: "app.log"}, Heap: "js", Verdict: leak.Growing, PerMinute: new(1024.0), Leak: 1, Doubt: "it slows"}
	cache := leak.Site{Function: leak.Function{Name: "app.cache"}, Verdict: leak.Plateau, Bytes: 3 << 20}
	sharer := listener
	sharer.Name, sharer.PerCycle = "app.useScroll", new(1024.0)
	another := sharer
	another.Leak = 2
	for _, c := range []struct {
		findings leak.Findings
		want     []string
	}{
		{leak.Findings{Verdict: leak.Leak, Cycles: 30, Snapshots: 4, LongestPause: 2.5, Sites: []leak.Site{listener, cache}}, []string{
			"Leak: app.useSize leaks 2.0 KiB a cycle", "paused it for up to 2.5s", "mostly Fiber, in 18 more entries", "app.useSize.fit  app.js:8",
			"window → f (Store) → Function fit → Fiber", "3.0 MiB held",
		}},
		{leak.Findings{Verdict: leak.Leak, Cycles: 30, Sites: []leak.Site{listener, sharer, another}}, []string{
			"Leak: app.useSize leaks 2.0 KiB a cycle, of 3.0 KiB that one holder gains, with",
		}},
		{leak.Findings{Verdict: leak.Inconclusive, Reason: "app.log grows", Advice: "run it longer", Sites: []leak.Site{suspect}}, []string{
			"Inconclusive: app.log grows", "For a verdict, run it longer.", "Suspect 1: app.log", "1.0 KiB a minute", "it slows",
		}},
	} {
		history := trend.NewHistory(trend.Header{Kind: "leaks"})
		_, _ = history.Append(trend.Event{Type: "findings"}, c.findings)
		d, err := Leaks(history)
		var text strings.Builder
		if err != nil || d.WriteText(&text) != nil {
			t.Fatal(err)
		}
		for _, want := range c.want {
			if !strings.Contains(text.String(), want) {
				t.Errorf("no %q in\n%s", want, &text)
			}
		}
	}
}

func TestFixGoesByWhatIsCounted(t *testing.T) {
	for metric, want := range map[string]string{trend.Workers: "terminate()", trend.ObjectURLs: "revokeObjectURL()", trend.CSSRules: "CSS rule"} {
		site := leak.Site{Heap: leak.JSHeap, Holding: leak.Holding{Kind: leak.Listener}, Cause: leak.Cause{Counted: &leak.Counted{Metric: metric}}}
		if fix := fixOf(site); !strings.Contains(fix, want) {
			t.Errorf("a listener that comes with %s gets the advice %q", metric, fix)
		}
	}
}
