package trend

import (
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func addHeap(r *History, second float64, target string, bytes float64) {
	_, _ = r.Append(Event{Type: TypeReading, Second: second, Target: target},
		Reading{Values: []Value{{Metric: JSHeap, Method: "m", Value: bytes, Limit: 1000 * mib}}})
}

func addMark(r *History, second float64, name string) {
	_, _ = r.Append(Event{Type: TypeMark, Second: second, Target: "main"}, Mark{name})
}

func TestHistoryIsBounded(t *testing.T) {
	r := NewHistory(Header{})
	const readings = 5000
	for i := range readings {
		second := float64(i)
		addHeap(r, second, "main", float64(i%10*100*mib+i*1024))
		addMark(r, second, fmt.Sprint("request ", i))
		_, _ = r.Append(Event{Type: "novel", Second: second, Key: fmt.Sprint(i % 3)}, nil)
		if i%4 == 0 {
			addHeap(r, second, fmt.Sprint("worker ", i), 1)
		}
	}
	marks, omitted := r.Marks()
	events, _ := r.Events("novel")
	if len(r.series) != maxSeries || len(r.targets) != maxTargets || len(marks) != 2*keptEvents || omitted != readings-len(marks) ||
		len(events) != 2*keptEvents || len(r.Latest("novel")) != 3 || len(r.MarkTotals()) != maxMarkNames {
		t.Errorf("%d series, %d targets, %d marks, %d events", len(r.series), len(r.targets), len(marks), len(events))
	}
	s := r.byKey[seriesKey{"main", JSHeap, "", "m"}].series()
	if len(s.Floor) > maxBuckets || s.Readings != readings || s.Peak != s.Last || s.Verdict != Growing || s.PerMinute != 60*1024 {
		t.Errorf("the leak under the teeth is lost: %d points, %s, %g a minute", len(s.Floor), s.Verdict, s.PerMinute)
	}
}

func TestGarbageIsNotGrowth(t *testing.T) {
	r := NewHistory(Header{})
	add := func(i int, beforeGC bool) {
		_, _ = r.Append(Event{Type: TypeReading, Second: float64(i)}, Reading{Values: []Value{{Metric: External, Value: float64(i * mib), BeforeGC: beforeGC}}})
	}
	for i := range 30 {
		add(i, true)
	}
	if s := r.Series()[0]; s.Verdict != Inconclusive || !s.BeforeGC || s.Last != 29*mib {
		t.Errorf("got %+v", s)
	}
	add(30, false)
	add(31, true)
	if s := r.Series()[0]; s.Readings != 1 || s.BeforeGC || s.Last != 30*mib {
		t.Errorf("values with and without garbage are mixed: %+v", s)
	}
}

func TestReadingsBeforeARestartAreNotJudged(t *testing.T) {
	r := NewHistory(Header{})
	for i := range 30 {
		addHeap(r, float64(i), "main", float64(i*mib))
	}
	addHeap(r, 30, "ended", mib)
	_, _ = r.Append(Event{Type: TypeRestart, Second: 30}, nil)
	addHeap(r, 31, "main", 31*mib)
	addHeap(r, 32, "main", 31*mib)
	series := r.Series()
	if main := series[0]; main.Readings != 2 || main.First != 31*mib || main.Verdict == Growing || series[1].Last != mib {
		t.Errorf("got %+v", series)
	}
}

func TestChangeAfterEachMark(t *testing.T) {
	r := NewHistory(Header{})
	addHeap(r, 0, "main", 100)
	addMark(r, 1, "open")
	addHeap(r, 2, "main", 150)
	addHeap(r, 3, "main", 170)
	addMark(r, 4, "click")
	addMark(r, 5, "close")
	addHeap(r, 6, "main", 110)
	want := []MarkTotal{{"main", "open", 1, 1, 70}, {"main", "close", 1, 1, -60}, {"main", "click", 1, 0, 0}}
	if diff := cmp.Diff(want, r.MarkTotals()); diff != "" {
		t.Error(diff)
	}
	if marks, _ := r.Marks(); *marks[0].Change != 70 || marks[1].Change != nil {
		t.Errorf("got %+v", marks)
	}
}
