package wasm

import (
	"cmp"
	"context"
	_ "embed"
	"slices"
	"strings"
	"time"

	"github.com/heapspy/heapspy/internal/analysis/trend"
	"github.com/heapspy/heapspy/internal/analysis/wasmheap"
	"github.com/heapspy/heapspy/internal/mask"
	"github.com/heapspy/heapspy/internal/target"
)

//go:embed measure.js
var measureScript string

// The methods of a page's series.
const (
	methodTotal    = "Runtime.getHeapUsage + Wasm memories"
	methodMeasured = "performance.measureUserAgentSpecificMemory"
)

const (
	// maxTabReadings is how often the tab may be read before a silent worker's old figures have to do.
	maxTabReadings = 3
	// The browser's measure waits for a collection, and can hang after a navigation.
	measureTimeout = time.Minute
	lastMeasure    = 3 * time.Second
)

// page sums a tab, its frames and its workers. Each is read on its own clock, so there is a new
// total once all of them have been read again.
type page struct {
	tab         *target.Isolate
	shares      map[*target.Isolate]*share
	tabReadings int
	total       trend.Value
	// measuring is closed when the browser's own measure that is under way has ended.
	measuring chan struct{}
}

// share is one isolate's part of a page.
type share struct {
	js, wasm []trend.Part
	// collected is set if js was read after a collection, and fresh if it is not in a total yet.
	collected, fresh bool
}

// noteShare takes an isolate's reading into its page's total.
func (t *Tracker) noteShare(i *target.Isolate, reading *trend.Reading, collected bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	tab := i.Top()
	if t.pages[tab] == nil {
		t.pages[tab] = &page{tab: tab, shares: map[*target.Isolate]*share{}}
	}
	p := t.pages[tab]
	s := cmp.Or(p.shares[i], &share{})
	p.shares[i] = s
	s.fresh = true
	s.wasm = nil
	var js []trend.Part
	for _, value := range reading.Values {
		switch value.Metric {
		case trend.JSHeap:
			js = append(js, trend.Part{Name: i.Name(), Kind: wasmheap.PartJS, Bytes: value.Value})
		case trend.ArrayBuffers:
			js = append(js, trend.Part{Name: i.Name(), Kind: wasmheap.PartBuffers, Bytes: value.Value})
		case trend.WasmMemory:
			s.wasm = append(s.wasm, trend.Part{Name: i.Name() + ": " + value.Instance, Kind: wasmheap.PartWasm, Bytes: value.Value})
		}
	}
	if collected || !s.collected {
		s.js, s.collected = js, collected
	}
	if i == tab {
		p.tabReadings++
		if collected && !t.options.NoEvents {
			t.measure(p)
		}
	}
	t.total(p, p.tabReadings >= maxTabReadings)
}

// total records a page's total if all its isolates have been read again, or if it is overdue. It needs t.mu.
func (t *Tracker) total(p *page, overdue bool) {
	total := trend.Value{Metric: trend.PageTotal, Method: methodTotal}
	living := map[*target.Isolate]*share{}
	anyFresh := false
	for _, f := range t.followers {
		if f.host != f.isolate || f.isolate.Top() != p.tab || f.isolate.Session.Err() != nil {
			continue
		}
		s := p.shares[f.isolate]
		if (s == nil || !s.fresh) && !overdue {
			return
		}
		if s != nil {
			living[f.isolate] = s
			anyFresh = anyFresh || s.fresh
			total.Parts = slices.Concat(total.Parts, s.js, s.wasm)
			total.BeforeGC = total.BeforeGC || !s.collected
		}
	}
	p.shares = living
	p.tabReadings = 0
	for _, s := range living {
		s.fresh = false
	}
	if anyFresh && living[p.tab] != nil {
		p.total = t.recordSum(p, total)
	}
}

// PageTotal gives the latest total of the page if the isolate is its tab, and else nothing.
func (t *Tracker) PageTotal(i *target.Isolate) []trend.Value {
	t.mu.Lock()
	defer t.mu.Unlock()
	p := t.pages[i]
	if p == nil {
		return nil
	}
	t.total(p, true)
	if p.total.Metric == "" {
		return nil
	}
	return []trend.Value{p.total}
}

func (t *Tracker) recordSum(p *page, sum trend.Value) trend.Value {
	sum.Parts = slices.DeleteFunc(sum.Parts, func(part trend.Part) bool { return part.Bytes == 0 })
	slices.SortStableFunc(sum.Parts, func(a, b trend.Part) int { return cmp.Compare(b.Bytes, a.Bytes) })
	for _, part := range sum.Parts {
		sum.Value += part.Bytes
	}
	t.recorder.Add(trend.TypeReading, p.tab.Name(), trend.Reading{Values: []trend.Value{sum}})
	return sum
}

// measure asks the browser for its own figure, which it gives at the next collections. It needs t.mu.
func (t *Tracker) measure(p *page) {
	if p.measuring != nil || p.tab.Kind != target.Tab {
		return
	}
	done := make(chan struct{})
	p.measuring = done
	t.spawn(func() {
		defer close(done)
		ctx, cancel := context.WithTimeout(t.ctx, measureTimeout)
		defer cancel()
		var breakdown []measuredPart
		err := p.tab.Await(ctx, target.Invocation(measureScript, "measurePage"), &breakdown)
		measured := trend.Value{Metric: trend.PageMeasured, Method: methodMeasured}
		for _, entry := range breakdown {
			measured.Parts = append(measured.Parts, entry.part(t.options.Mask))
		}
		t.mu.Lock()
		defer t.mu.Unlock()
		p.measuring = nil
		if err == nil && len(breakdown) > 0 {
			t.recordSum(p, measured)
		}
	})
}

// measuredPart is one entry of the browser's own breakdown.
type measuredPart struct {
	Bytes       float64
	Types       []string
	Attribution []struct{ URL, Scope string }
}

func (m measuredPart) part(policy mask.Policy) trend.Part {
	var places []string
	for _, place := range m.Attribution {
		places = append(places, place.Scope+" "+policy.URL(place.URL))
	}
	return trend.Part{Name: cmp.Or(strings.Join(places, ", "), "not attributed"), Kind: strings.Join(m.Types, ", "), Bytes: m.Bytes}
}

// finishPages records the last totals, and gives a measure that is under way the collections that it waits for.
func (t *Tracker) finishPages() {
	ctx, cancel := context.WithTimeout(t.ctx, lastMeasure)
	defer cancel()
	t.mu.Lock()
	waiting := map[chan struct{}][]*target.Isolate{}
	for _, p := range t.pages {
		t.total(p, true)
		for i := range p.shares {
			if p.measuring != nil {
				waiting[p.measuring] = append(waiting[p.measuring], i)
			}
		}
	}
	t.mu.Unlock()
	for done, isolates := range waiting {
		collectUntil(ctx, done, isolates)
	}
}

func collectUntil(ctx context.Context, done <-chan struct{}, isolates []*target.Isolate) {
	const tries = 10
	for ticks := time.Tick(lastMeasure / tries); ; {
		select {
		case <-done:
			return
		case <-ctx.Done():
			return
		case <-ticks:
			for _, i := range isolates {
				_ = i.Session.Call(ctx, "HeapProfiler.collectGarbage", nil, nil)
			}
		}
	}
}
