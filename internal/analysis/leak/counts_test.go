package leak

import (
	"testing"

	"github.com/heapspy/heapspy/internal/analysis/trend"
)

// judgeObjectURLs gives a page one reading after each of 18 cycles, and one more at the end.
func judgeObjectURLs(t *testing.T, countAfter func(cycle float64) float64) *Findings {
	history := trend.NewHistory(trend.Header{})
	for cycle := 1.0; cycle <= 19; cycle++ {
		urls := countAfter(cycle)
		value := trend.Value{Metric: trend.ObjectURLs, Value: urls, Parts: []trend.Part{{Name: trend.PartBlobs, Bytes: 1000 * urls}}}
		event := trend.Event{Type: trend.TypeReading, Second: cycle, Target: "tab"}
		if _, err := history.Append(event, trend.Reading{Values: []trend.Value{value}}); err != nil {
			t.Fatal(err)
		}
	}
	heaps := &Heaps{Program: make([]float64, 3), Engine: make([]float64, 3)}
	for _, cycle := range []float64{8, 13, 18} {
		heaps.Checkpoints = append(heaps.Checkpoints, Checkpoint{At: cycle, Second: cycle})
	}
	tab := &Isolate{Name: "tab", Runtime: Browser, Readings: 19, Heaps: heaps}
	return Judge(&Evidence{Run: Run{Clock: Cycles, Cycles: 18}, Isolates: []*Isolate{tab}, History: history})
}

func TestObjectURLsLeakOnlyIfTheyKeepRisingAndStay(t *testing.T) {
	kept := judgeObjectURLs(t, func(cycle float64) float64 { return 2 * cycle })
	if s := kept.Culprit(); s == nil || s.Heap != BrowserHeap || s.Rate() != 2000 || s.Counted.Rate != 2 {
		t.Errorf("two more in each cycle give %+v", kept)
	}
	for name, countAfter := range map[string]func(float64) float64{
		"a page that keeps the last ten": func(cycle float64) float64 { return min(cycle, 10) },
		"a page that revokes them later": func(cycle float64) float64 { return float64(int(cycle) % 19) },
	} {
		if found := judgeObjectURLs(t, countAfter); found.Verdict == Leak {
			t.Errorf("%s is accused: %+v", name, found)
		}
	}
}
