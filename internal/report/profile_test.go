package report

import (
	"testing"

	"github.com/heapspy/heapspy/profile"
)

func TestTheCulpritOfAFullHeapIsNotWhoAllocatedLongBefore(t *testing.T) {
	sample := func(name string, second int, samples int64) profile.Sample {
		return profile.Sample{
			Stack:  []*profile.Function{{Name: name, File: "app.js"}},
			Labels: profile.Labels{Target: "main", Second: second, Timed: true},
			Values: profile.Values{Samples: samples, AllocBytes: samples << 17},
		}
	}
	heap := &profile.Heap{Mode: profile.Alloc, Interval: 1 << 17, Samples: []profile.Sample{
		sample("app.churn", 0, 9000), sample("app.hoard", 10, 800), sample("app.straggler", 20, 3),
	}}
	if _, entry := outOfMemory(heap, profile.Labels{Target: "main"}); entry.Culprit != "app.hoard" {
		t.Errorf("got %+v", entry)
	}
}
