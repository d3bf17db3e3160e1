package watch

import (
	"context"
	"slices"
	"time"

	"github.com/heapspy/heapspy/internal/analysis/nativeheap"
	"github.com/heapspy/heapspy/internal/analysis/trend"
	"github.com/heapspy/heapspy/internal/capture/rss"
	"github.com/heapspy/heapspy/internal/target"
)

const (
	byMallocWalk = "glibc's chunks"
	// Looking into a process does not stop it, but costs heapspy up to half a second for each GiB of malloc's heap.
	// The readings that the clock takes do so no more often than this, for each GiB.
	splitEveryPerGiB = 5 * time.Second
)

// addRSSParts notes a Node isolate's share of its process. To a main thread's reading, it adds the parts of RSS.
func (m *meter) addRSSParts(ctx context.Context, found *measurement, reading *trend.Reading) {
	if found.state == nil || found.state.Memory == nil {
		return
	}
	memory := found.state.Memory
	m.share.Store(&rss.Known{HeapUsed: found.usage.UsedSize, HeapTotal: found.usage.TotalSize, Buffers: memory.ArrayBuffers})
	if m.isolate.Kind != target.Process || time.Now().Before(m.splitDue) {
		return
	}
	split := m.splitRSS(ctx, memory.RSS)
	if split.Unknown != nil {
		m.recordUnknown(split.Unknown.Error())
		// A walk that failed this once would show as a jump in the parts.
		if split.IsPassing() {
			return
		}
	} else {
		reading.Values = append(reading.Values,
			trend.Value{Metric: trend.MallocInUse, Method: byMallocWalk, Value: split.MallocInUse, BeforeGC: !found.collected},
			trend.Value{Metric: trend.MallocFree, Method: byMallocWalk, Value: split.MallocFree, BeforeGC: !found.collected})
	}
	if m.options.Manual {
		m.recorder.Add(nativeheap.TypeHoles, m.name, nativeheap.Tally{Count: split.Holes})
		m.recorder.Add(nativeheap.TypeMappedFiles, m.name, nativeheap.Tally{Count: split.MappedFiles})
	}
	// The kernel's figure of a moment later replaces the one that Node read, so that the parts sum to it.
	total := &reading.Values[slices.IndexFunc(reading.Values, func(v trend.Value) bool { return v.Metric == trend.RSS })]
	total.Value = split.Total
	total.Parts = split.Parts
}

func (m *meter) splitRSS(ctx context.Context, resident float64) rss.Split {
	known := m.sharesOfProcess()
	known.RSS = resident
	if !m.isolate.Local {
		return rss.Estimate(known)
	}
	split := rss.Read(ctx, m.isolate.PID, known)
	if !m.options.Manual && m.options.Every == 0 {
		walked := max(resident-known.HeapTotal, 0) / (1 << 30)
		m.splitDue = time.Now().Add(time.Duration(walked*float64(splitEveryPerGiB)) - usualPace)
	}
	return split
}

// sharesOfProcess adds up what the main thread and its workers last reported.
func (m *meter) sharesOfProcess() rss.Known {
	sum := *m.share.Load()
	for _, other := range m.allMeters() {
		share := other.share.Load()
		if other != m && other.isolate.Top() == m.isolate && share != nil {
			sum.HeapUsed += share.HeapUsed
			sum.HeapTotal += share.HeapTotal
			sum.Buffers += share.Buffers
		}
	}
	return sum
}

func (m *meter) recordUnknown(reason string) {
	if reason != m.mallocUnknown {
		m.mallocUnknown = reason
		m.recorder.Add(nativeheap.TypeUnknown, m.name, nativeheap.Unknown{Reason: reason})
	}
}
