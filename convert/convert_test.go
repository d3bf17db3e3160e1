package convert_test

import (
	"bytes"
	"fmt"
	"io"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"pgregory.net/rapid"

	"github.com/heapspy/heapspy/convert"
	"github.com/heapspy/heapspy/internal/heap"
)

var heaps = rapid.Custom(func(t *rapid.T) *heap.Heap {
	text, amount := rapid.StringN(0, 8, -1), rapid.Int64Range(0, 1<<50)
	profile := &heap.Heap{
		Mode:     rapid.SampledFrom([]heap.Mode{heap.Alloc, heap.Live, heap.Timeline, heap.Snapshot}).Draw(t, "mode"),
		Interval: amount.Draw(t, "interval"), Duration: time.Duration(amount.Draw(t, "duration")),
		Start: time.Unix(0, 1+amount.Draw(t, "start")), Warnings: rapid.SliceOf(text).Draw(t, "warnings"),
	}
	if rapid.Bool().Draw(t, "died") {
		profile.OutOfMemory = []heap.Labels{{Target: text.Draw(t, "victim"), PID: 42}}
	}
	var functions []*heap.Function
	for i := range 5 {
		function := &heap.Function{Name: fmt.Sprint(text.Draw(t, "name"), i), File: text.Draw(t, "file"), Line: i}
		function.Package = rapid.SampledFrom([]string{"", "axios@1.15.1", "vue"}).Draw(t, "package")
		functions = append(functions, function)
	}
	for range rapid.IntRange(0, 12).Draw(t, "samples") {
		s := heap.Sample{Stack: rapid.SliceOf(rapid.SampledFrom(functions)).Draw(t, "stack"), Labels: heap.Labels{
			Target: text.Draw(t, "target"), Heap: text.Draw(t, "heap"), Mark: text.Draw(t, "mark"), Class: text.Draw(t, "class"),
			PID: rapid.IntRange(0, 99999).Draw(t, "pid"), Interval: amount.Draw(t, "own interval"), Timed: rapid.Bool().Draw(t, "timed"),
		}}
		if s.Timed {
			s.Second = rapid.IntRange(0, 3).Draw(t, "second")
		}
		for _, value := range map[heap.Mode][]*int64{
			heap.Alloc: {&s.Samples, &s.AllocBytes}, heap.Live: {&s.Samples, &s.LiveBytes}, heap.Snapshot: {&s.LiveObjects, &s.LiveBytes},
			heap.Timeline: {&s.AllocObjects, &s.AllocBytes, &s.LiveObjects, &s.LiveBytes},
		}[profile.Mode] {
			*value = amount.Draw(t, "value")
		}
		profile.Samples = append(profile.Samples, s)
	}
	return profile
})

func TestPprofKeepsTheWholeHeap(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := heaps.Draw(t, "heap")
		var file bytes.Buffer
		if err := convert.WritePprof(&file, want); err != nil {
			t.Fatal(err)
		}
		got, err := convert.ReadPprof(&file)
		if err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
			t.Fatal(diff)
		}
	})
}

func TestInvalidHeapIsNotWritten(t *testing.T) {
	for name, profile := range map[string]*heap.Heap{
		"no mode":      {},
		"nil function": {Mode: heap.Live, Samples: []heap.Sample{{Stack: []*heap.Function{nil}}}},
		"negative":     {Mode: heap.Live, Samples: []heap.Sample{{Values: heap.Values{LiveBytes: -1}}}},
	} {
		var file bytes.Buffer
		if err := convert.WritePprof(&file, profile); err == nil || file.Len() > 0 {
			t.Errorf("%s: wrote %d bytes: %v", name, file.Len(), err)
		}
	}
}

func FuzzReadPprof(f *testing.F) {
	for seed := range 3 {
		var file bytes.Buffer
		_ = convert.WritePprof(&file, heaps.Example(seed))
		f.Add(file.Bytes())
	}
	f.Fuzz(func(t *testing.T, file []byte) {
		if profile, err := convert.ReadPprof(bytes.NewReader(file)); err == nil {
			if err := convert.WritePprof(io.Discard, profile); err != nil {
				t.Errorf("what was read cannot be written: %v", err)
			}
		}
	})
}
