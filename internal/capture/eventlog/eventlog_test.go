package eventlog

import (
	"bytes"
	"encoding/json"
	"errors"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"pgregory.net/rapid"

	"github.com/heapspy/heapspy/internal/analysis/trend"
)

const mib = 1 << 20

func start() (*Recorder, *bytes.Buffer) {
	r, file := New(trend.Header{Kind: "watch"}), &bytes.Buffer{}
	_ = r.WriteHeader(file)
	r.SaveTo(file)
	return r, file
}

func addHeap(r *Recorder, second float64, target string, bytes float64) {
	r.AddEvent(trend.Event{Type: trend.TypeReading, Second: second, Target: target},
		trend.Reading{Values: []trend.Value{{Metric: trend.JSHeap, Method: "m", Value: bytes, Limit: 1000 * mib}}})
}

func addMark(r *Recorder, second float64, name string) {
	r.AddEvent(trend.Event{Type: trend.TypeMark, Second: second, Target: "main"}, trend.Mark{Name: name})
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
				r.AddEvent(trend.Event{Type: trend.TypeGC, Second: second, Target: "main"}, trend.GC{Kind: "minor", Count: 3, PauseMS: second})
			default:
				addHeap(r, second, rapid.SampledFrom([]string{"main", "a\nworker"}).Draw(t, "target"), rapid.Float64Range(0, 1e9).Draw(t, "bytes"))
			}
		}
		_ = r.End()
		read, err := trend.Read(file)
		if err != nil {
			t.Fatal(err)
		}
		all := func(h *trend.History) []any {
			marks, _ := h.Marks()
			return []any{h.Header, h.Series(), h.Targets(), marks, h.MarkTotals(), h.Warnings(), h.Latest(trend.TypeGC)}
		}
		if diff := cmp.Diff(all(r.History), all(read), cmpopts.IgnoreUnexported(trend.Target{})); diff != "" {
			t.Fatal(diff)
		}
	})
}

func TestCutAnywhereKeepsEveryWholeLine(t *testing.T) {
	whole := leaking(20)
	rapid.Check(t, func(t *rapid.T) {
		cut := whole[:rapid.IntRange(bytes.IndexByte(whole, '\n'), len(whole)-2).Draw(t, "length")]
		history, err := trend.Read(strings.NewReader(string(cut) + rapid.SampledFrom([]string{"", "\n", "\x00\x00"}).Draw(t, "rest")))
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
		history, err := trend.Read(strings.NewReader(text))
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
		"upgrade heapspy":   strings.Replace(clean, `"version":`, `"version":9`, 1),
		"not the header":    clean[strings.Index(clean, "\n"):],
		"line 3 is damaged": strings.Replace(clean, `"second":1,`, `"second":1`, 1),
		"second recording":  clean + clean,
		"out of range":      strings.Replace(clean, `"value":0`, `"value":1e300`, 1),
	} {
		if _, err := trend.Read(strings.NewReader(text)); err == nil || !strings.Contains(err.Error(), want) {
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
	r, disk := New(trend.Header{Kind: "watch"}), &smallDisk{room: 1000}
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

func FuzzRead(f *testing.F) {
	f.Add(leaking(14))
	f.Add([]byte(`{"heapspy":"recording","version":1}` + "\n" + `{"type":"mark","name":"a"}` + "\n{\n\"type\":\"gc\"\n}\n"))
	f.Fuzz(func(t *testing.T, data []byte) {
		if history, err := trend.Read(bytes.NewReader(data)); err == nil {
			if _, err := json.Marshal([]any{history.Series(), history.Targets(), history.MarkTotals()}); err != nil {
				t.Error(err)
			}
		}
	})
}
