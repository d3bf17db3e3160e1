package sidecar

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/heapspy/heapspy/internal/heap"
	"github.com/heapspy/heapspy/internal/symbol"
)

func TestTotalsAreBoundedAndLoseNothing(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		const limit = 5
		sums, added := newTotals(limit), int64(0)
		for range rapid.IntRange(1, 100).Draw(t, "samples") {
			var stack []*heap.Function
			for _, n := range rapid.SliceOfN(rapid.IntRange(0, 20), 1, 3).Draw(t, "stack") {
				stack = append(stack, &heap.Function{Name: fmt.Sprint("f", n), File: "app.js"})
			}
			before, size := slices.Clone(sums.samples), rapid.Int64Range(1, 1000).Draw(t, "size")
			sums.add(stack, heap.Labels{Heap: "js", PID: rapid.IntRange(1, 3).Draw(t, "pid")}, heap.Values{AllocBytes: size})
			added += size
			for i, old := range before {
				if now := sums.samples[i]; now.AllocBytes < old.AllocBytes || !slices.Equal(now.Stack, old.Stack) {
					t.Fatalf("a sum moved: %v became %v", old, now)
				}
			}
		}
		for _, sample := range sums.samples {
			added -= sample.AllocBytes
		}
		if added != 0 || len(sums.samples) > 2*limit+1 || sums.cut != (len(sums.samples) > limit) {
			t.Fatalf("%d bytes lost, %d stacks, cut is %t", added, len(sums.samples), sums.cut)
		}
	})
}

func TestLabelsStayFew(t *testing.T) {
	l, seen := newLabels(), map[string]bool{}
	for n := range 10_000 {
		pooled, _ := l.take(fmt.Sprintf("worker pool.js #%d", n+2), "thread")
		other, _ := l.take(fmt.Sprintf("worker job-%d.js", n), "thread")
		if pooled != "worker pool.js" {
			t.Fatalf("a replaced worker is %q", pooled)
		}
		seen[other] = true
		l.release(pooled)
		l.release(other)
	}
	if len(seen) > maxNames || !seen["thread"] {
		t.Errorf("%d labels", len(seen))
	}
	clear(seen)
	for range 2 * maxInUse {
		if label, ok := l.take("worker pool.js", "thread"); ok {
			seen[label] = true
		}
	}
	if len(seen) != maxInUse {
		t.Errorf("%d labels at one time", len(seen))
	}
}

func TestNamesNeverChangeAndFilesAreFetchedOnce(t *testing.T) {
	fetches := 0
	frame := func(url string, line int) symbol.Frame {
		script := &symbol.Script{URL: url, Remote: true, Source: "function load() {}\nfunction save() {}\n//# sourceMappingURL=store.js.map"}
		script.Fetch = func(_ context.Context, wanted string) ([]byte, error) {
			if wanted == "http://app.test/a/store.js.map" {
				fetches++
			}
			return nil, errors.New("not found")
		}
		return symbol.Frame{Script: script, Name: []string{"load", "save"}[line], Line: line, Column: 13}
	}
	n := newNames(symbol.Options{Root: t.TempDir()})
	n.resolve(t.Context(), []symbol.Frame{frame("http://app.test/a/store.js", 0)})
	var got []string
	later := []symbol.Frame{frame("http://app.test/b/store.js", 0), frame("http://app.test/a/store.js", 0), frame("http://app.test/a/store.js", 1)}
	for _, function := range n.resolve(t.Context(), later).Functions {
		got = append(got, function.Name)
	}
	if want := []string{"store.load_2", "store.load", "store.save"}; !slices.Equal(got, want) || fetches != 1 {
		t.Errorf("got %v after %d fetches, want %v after 1", got, fetches, want)
	}
}

func TestLastingAddress(t *testing.T) {
	for address, want := range map[string]string{
		"ws://127.0.0.1:4000/0f2c936f-b1cd-4ac9-aab3-f63b0f33d55e":           "http://127.0.0.1:4000",
		"ws://127.0.0.1:4000/devtools/page/0F2C936FB1CD4AC9AAB3F63B0F33D55E": "ws://127.0.0.1:4000/devtools/page/0F2C936FB1CD4AC9AAB3F63B0F33D55E",
		"4000": "4000",
	} {
		if got := lasting(address); got != want {
			t.Errorf("%s became %s", address, got)
		}
	}
}
