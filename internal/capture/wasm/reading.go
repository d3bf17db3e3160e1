package wasm

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/heapspy/heapspy/internal/analysis/trend"
	"github.com/heapspy/heapspy/internal/analysis/wasmheap"
	"github.com/heapspy/heapspy/internal/target"
	"github.com/heapspy/heapspy/internal/units"
)

const (
	// maxLabels is how many memories of an isolate get series of their own. The rest are summed.
	maxLabels   = 32
	othersLabel = "others"
	// stackAlarm is the share of its stack at which a module is near overflow.
	stackAlarm = 0.8
)

// The methods of this package's series.
const (
	methodMemory  = "Memory.buffer.byteLength"
	methodCounter = "export"
)

// Read is a watch.Source. It adds an isolate's Wasm series to its reading, and records the state of
// each heap and the total of the page.
func (t *Tracker) Read(ctx context.Context, i *target.Isolate, reading *trend.Reading, collected bool) {
	reading.Values = append(reading.Values, t.values(ctx, i)...)
	if !i.Kind.InNode() && !t.options.NoPages {
		t.noteShare(i, reading, collected)
	}
}

// values reads a shared memory only in the isolate that made it.
func (t *Tracker) values(ctx context.Context, i *target.Isolate) (values []trend.Value) {
	others := trend.Value{Metric: trend.WasmMemory, Instance: othersLabel, Method: methodMemory}
	for _, f := range t.followersIn(i) {
		realms := f.refresh(ctx, t.options.Inspect)
		t.mu.Lock()
		for _, r := range realms {
			for _, number := range slices.Sorted(maps.Keys(r.heaps)) {
				switch h := r.heaps[number]; {
				case !h.Owned:
				case f.labelOf(h) == othersLabel:
					others.Value += float64(h.Size)
				default:
					values = append(values, f.valuesOf(h)...)
				}
			}
		}
		t.mu.Unlock()
	}
	if others.Value > 0 {
		values = append(values, others)
	}
	return values
}

// labelOf names a memory after its module, with the lowest number that no living one has. It needs f.mu.
func (f *follower) labelOf(h *memory) string {
	if h.label != "" {
		return h.label
	}
	taken := map[string]bool{}
	for _, other := range f.followers {
		for _, r := range other.realms {
			for _, h := range r.heaps {
				if other.host == f.host && h.label != "" {
					taken[h.label] = true
				}
			}
		}
	}
	name := f.nameOf(h)
	h.label = name
	for n := 2; taken[h.label]; n++ {
		h.label = fmt.Sprintf("%s #%d", name, n)
	}
	if len(taken) >= maxLabels {
		h.label = othersLabel
	}
	return h.label
}

// valuesOf needs f.mu.
func (f *follower) valuesOf(h *memory) []trend.Value {
	state := f.stateOf(h)
	limit := float64(state.Maximum)
	values := []trend.Value{{Metric: trend.WasmMemory, Instance: h.label, Method: methodMemory, Value: float64(h.Size), Limit: limit}}
	if f.options.Inspect {
		h.walks++
	}
	if w := h.Walk; w != nil {
		h.walked++
		method := "walk of " + w.Allocator + "'s heap"
		values = append(values, trend.Value{
			Metric: trend.WasmInUse, Instance: h.label, Method: method, Value: float64(w.InUse), Limit: limit,
		})
	}
	for _, name := range slices.Sorted(maps.Keys(h.Counters)) {
		if value := h.Counters[name]; value != nil {
			f.counted[name] = true
			instance := h.label + " " + name
			values = append(values, trend.Value{Metric: trend.WasmCounter, Instance: instance, Method: methodCounter, Value: *value})
		}
	}
	if state.StackSize > 0 && state.StackPeak != nil && float64(*state.StackPeak) >= stackAlarm*float64(state.StackSize) {
		f.warn("the stack of %s in %s is near overflow: over %.0f%% of its %s has been used; "+
			"link it with a larger one (-sSTACK_SIZE, or -z stack-size)",
			h.label, f.isolate.Name(), 100*stackAlarm, units.Bytes(state.StackSize))
	}
	if !f.options.NoEvents && !h.MidChange {
		f.recorder.AddEvent(trend.Event{Type: wasmheap.TypeHeap, Second: f.recorder.Now(), Target: f.host.Name(), Key: h.label}, state)
	}
	return values
}

func (f *follower) stateOf(h *memory) wasmheap.Heap {
	state := wasmheap.Heap{Instance: h.label, Memory: h.Size, Shared: h.Shared, StackPeak: h.StackPeak}
	if m := f.moduleOf(h); m != nil {
		state.Maximum = m.layout.Maximum
		state.StackSize = m.layout.StackSize
		state.StaticData = m.layout.DataEnd - m.layout.DataStart
	}
	// An imported memory may have a lower maximum than the module allows.
	if h.Maximum != nil {
		state.Maximum = *h.Maximum
	}
	if w := h.Walk; w != nil {
		state.Allocator = &wasmheap.Allocator{
			Name: w.Allocator, InUse: w.InUse, Free: w.Free, LargestFree: w.LargestFree, Map: w.cellMap(), CellSize: w.CellSize,
		}
	}
	return state
}

func (w *walk) cellMap() string {
	cells := make([]byte, len(w.Cells))
	for n, percent := range w.Cells {
		switch {
		case percent >= 0:
			// Rounding up keeps 0 for a cell that is wholly free.
			cells[n] = "0123456789"[min((percent*9+99)/100, 9)]
		case int64(n)*w.CellSize < w.Start:
			cells[n] = wasmheap.CellStatic
		default:
			cells[n] = wasmheap.CellUnused
		}
	}
	return string(cells)
}

// warnUnwalked needs f.mu.
func (f *follower) warnUnwalked(h *memory) {
	if h.walks > 0 && h.walked == 0 {
		f.advise("only the size of %s in %s is known: no heap of dlmalloc or emmalloc was found in it; "+
			"--wasm-counter follows a figure that the module exports", f.moduleNameOf(h), f.isolate.Name())
	}
}
