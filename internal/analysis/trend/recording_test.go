package trend

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"pgregory.net/rapid"
)

func start() (*Recorder, *bytes.Buffer) {
	r, file := NewRecorder(Header{Kind: "watch"}), &bytes.Buffer{}
	_ = r.WriteHeader(file)
	r.SaveTo(file)
	return r, file
}

func addHeap(r *Recorder, second float64, target string, bytes float64) {
	r.AddEvent(Event{Type: TypeReading, Second: second, Target: target},
		Reading{Values: []Value{{Metric: JSHeap, Method: "m", Value: bytes, Limit: 1000 * mib}}})
}

func addMark(r *Recorder, second float64, name string) {
	r.AddEvent(Event{Type: TypeMark, Second: second, Target: "main"}, Mark{name})
}

func leaking(readings int) []byte {
	r, file := start()
	for i := range readings {
		addHeap(r, float64(i), "main", float64(i*mib))
	}
	_ = r.End()
	return file.Bytes()
}

func TestFileGivesWhatTheLiveRunGave(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		r, file := start()
		second := 0.0
		for range rapid.IntRange(0, 80).Draw(t, "events") {
			second += rapid.Float64Range(0, 3).Draw(t, "gap")
			switch rapid.IntRange(0, 9).Draw(t, "type") {
			case 0:
				addMark(r, second, string(rapid.SliceOfN(rapid.Byte(), 0, 5).Draw(t, "name")))
			case 1:
				r.AddEvent(Event{Type: TypeGC, Second: second, Target: "main"}, GC{Kind: "minor", Count: 3, PauseMS: second})
			default:
				addHeap(r, second, rapid.SampledFrom([]string{"main", "a\nworker"}).Draw(t, "target"), rapid.Float64Range(0, 1e9).Draw(t, "bytes"))
			}
		}
		_ = r.End()
		read, err := Read(file)
		if err != nil {
			t.Fatal(err)
		}
		all := func(h *History) []any {
			marks, _ := h.Marks()
			return []any{h.Header, h.Series(), h.Targets(), marks, h.MarkTotals(), h.Warnings(), h.Latest(TypeGC)}
		}
		if diff := cmp.Diff(all(r.History), all(read), cmpopts.IgnoreUnexported(Target{})); diff != "" {
			t.Fatal(diff)
		}
	})
}

func TestCutAnywhereKeepsEveryWholeLine(t *testing.T) {
	whole := leaking(20)
	rapid.Check(t, func(t *rapid.T) {
		cut := whole[:rapid.IntRange(bytes.IndexByte(whole, '\n'), len(whole)-2).Draw(t, "length")]
		history, err := Read(strings.NewReader(string(cut) + rapid.SampledFrom([]string{"", "\n", "\x00\x00"}).Draw(t, "rest")))
		if err != nil {
			t.Fatal(err)
		}
		readings := 0
		for _, series := range history.Series() {
			readings += series.Readings
		}
		if want := bytes.Count(cut, []byte("}]}")); readings != want || len(history.Warnings()) != 1 {
			t.Errorf("got %d readings, want %d; warnings %q", readings, want, history.Warnings())
		}
	})
}

func TestReadsOtherSpellings(t *testing.T) {
	clean := leaking(20)
	var pretty bytes.Buffer
	for line := range bytes.Lines(clean) {
		_ = json.Indent(&pretty, line, "", "  ")
	}
	for name, text := range map[string]string{
		"pretty-printed": pretty.String(),
		"CRLF":           strings.ReplaceAll(string(clean), "\n", "\r\n\r\n"),
		"unknown event":  string(clean) + `{"type":"novel","second":1,"values":7}`,
	} {
		history, err := Read(strings.NewReader(text))
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		if s := history.Series()[0]; s.Readings != 20 || s.PerMinute != 60*mib || *s.SecondsToLimit != 981 || len(history.Warnings()) > 0 {
			t.Errorf("%s: got %+v, %q", name, s, history.Warnings())
		}
	}
}

func TestRefusesDamage(t *testing.T) {
	clean := string(leaking(5))
	for want, text := range map[string]string{
		"upgrade heapspy":   strings.Replace(clean, `"version":1`, `"version":2`, 1),
		"not the header":    clean[strings.Index(clean, "\n"):],
		"line 3 is damaged": strings.Replace(clean, `"second":1,`, `"second":1`, 1),
		"second recording":  clean + clean,
		"out of range":      strings.Replace(clean, `"value":0`, `"value":1e300`, 1),
	} {
		if _, err := Read(strings.NewReader(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

type smallDisk struct {
	bytes.Buffer
	room int
}

func (d *smallDisk) Write(p []byte) (int, error) {
	n, _ := d.Buffer.Write(p[:min(len(p), d.room-d.Len())])
	if n < len(p) {
		return n, errors.New("no space left on device")
	}
	return n, nil
}

func (d *smallDisk) Truncate(size int64) error {
	d.Buffer.Truncate(int(size))
	return nil
}

func TestFullDiskLeavesWholeLinesAndTheResult(t *testing.T) {
	r, disk := NewRecorder(Header{Kind: "watch"}), &smallDisk{room: 1000}
	_ = r.WriteHeader(disk)
	r.SaveTo(disk)
	for i := range 30 {
		addHeap(r, float64(i), "main", float64(i*mib))
	}
	if err := r.End(); err == nil || !strings.Contains(r.Warnings()[0], "no space") {
		t.Errorf("got %v, %q", err, r.Warnings())
	}
	if !strings.HasSuffix(disk.String(), "}]}\n") || r.Series()[0].Readings != 30 {
		t.Errorf("file %q, series %+v", disk, r.Series())
	}
}

func TestHistoryIsBounded(t *testing.T) {
	r := NewRecorder(Header{})
	const readings = 5000
	for i := range readings {
		second := float64(i)
		addHeap(r, second, "main", float64(i%10*100*mib+i*1024))
		addMark(r, second, fmt.Sprint("request ", i))
		r.AddEvent(Event{Type: "novel", Second: second, Key: fmt.Sprint(i % 3)}, nil)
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
	r := NewRecorder(Header{})
	add := func(i int, beforeGC bool) {
		r.AddEvent(Event{Type: TypeReading, Second: float64(i)}, Reading{Values: []Value{{Metric: External, Value: float64(i * mib), BeforeGC: beforeGC}}})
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

func TestChangeAfterEachMark(t *testing.T) {
	r := NewRecorder(Header{})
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

func FuzzRead(f *testing.F) {
	f.Add(leaking(14))
	f.Add([]byte(`{"heapspy":"recording","version":1}` + "\n" + `{"type":"mark","name":"a"}` + "\n{\n\"type\":\"gc\"\n}\n"))
	f.Fuzz(func(t *testing.T, data []byte) {
		if history, err := Read(bytes.NewReader(data)); err == nil {
			if _, err := json.Marshal([]any{history.Series(), history.Targets(), history.MarkTotals()}); err != nil {
				t.Error(err)
			}
		}
	})
}
