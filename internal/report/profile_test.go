package report

import (
	"testing"

	"github.com/heapspy/heapspy/internal/heap"
)

func TestTheCulpritOfAFullHeapIsNotWhoAllocatedLongBefore(t *testing.T) {
	sample := func(name string, second int, samples int64) heap.Sample {
		return heap.Sample{
			Stack:  []*heap.Function{{Name: name, File: "app.js"}},
			Labels: heap.Labels{Target: "main", Second: second, Timed: true},
			Values: heap.Values{Samples: samples, AllocBytes: samples << 17},
		}
	}
	profile := &heap.Heap{Mode: heap.Alloc, Interval: 1 << 17, Samples: []heap.Sample{
		sample("app.churn", 0, 9000), sample("app.hoard", 10, 800), sample("app.straggler", 20, 3),
	}}
	if _, entry := outOfMemory(profile, heap.Labels{Target: "main"}); entry.Culprit != "app.hoard" {
		t.Errorf("got %+v", entry)
	}
}
