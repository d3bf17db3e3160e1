package report

import (
	"fmt"
	"slices"
	"strings"

	"github.com/heapspy/heapspy/internal/analysis/trend"
	"github.com/heapspy/heapspy/internal/analysis/wasmheap"
	"github.com/heapspy/heapspy/internal/units"
)

// How much of a recording's Wasm is shown. The JSON has the rest.
const (
	shownMemories = 12
	shownMaps     = 4
	shownGrowths  = 8
	shownCallers  = 3
)

// judgeWasm fills in the result's verdicts on Wasm heaps. It comes before the series are ranked.
func (r *WatchJSON) judgeWasm(history *trend.History, jsLeaks bool) {
	r.Wasm = wasmheap.Judge(history)
	for i, s := range r.Series {
		if s.Metric == trend.WasmInUse && s.Verdict == trend.Growing && r.heapOf(s).Verdict == wasmheap.Fragmenting {
			r.Series[i].Verdict, r.Series[i].Reason, r.Series[i].SecondsToLimit = trend.Plateau, "level beside the heap's growth", nil
		} else if h := r.heapOf(s); s.Metric == trend.WasmInUse && s.Verdict == trend.Inconclusive && h.Verdict == wasmheap.Leak {
			r.Series[i].Verdict, r.Series[i].Reason, r.Series[i].PerMinute = trend.Growing, "rises from reading to reading", h.PerMinute
		}
	}
	if len(r.Wasm) > 0 || slices.ContainsFunc(r.Series, func(s trend.Series) bool { return s.Metric == trend.PageTotal }) {
		r.GrowingSide = r.growingSide(jsLeaks)
	}
}

func (r *WatchJSON) heapOf(s trend.Series) wasmheap.Judged {
	if i := slices.IndexFunc(r.Wasm, func(h wasmheap.Judged) bool { return h.Target == s.Target && h.Instance == s.Instance }); i >= 0 {
		return r.Wasm[i]
	}
	return wasmheap.Judged{}
}

// fragmentingHeadline is the headline if a heap fragments, and nothing worse is going on.
func (r *WatchJSON) fragmentingHeadline() (string, bool) {
	leaks := slices.ContainsFunc(r.Series, func(s trend.Series) bool {
		return s.Verdict == trend.Growing && byMetricName(s.Metric, trend.WasmMemory) < 0
	})
	if leaks || len(r.Wasm) == 0 || r.Wasm[0].Verdict != wasmheap.Fragmenting {
		return "", false
	}
	h := r.Wasm[0]
	return fmt.Sprintf("Fragmenting: the heap of %s in %s grows by %s a minute while %s stays in use; the largest of its %s free is %s (%s)",
		h.Instance, h.Target, units.Bytes(h.PerMinute), units.Bytes(h.InUse), units.Bytes(h.Free), units.Bytes(h.LargestFree), units.Plural(len(h.Checkpoints), "reading")), true
}

func (r *WatchJSON) growingSide(jsLeaks bool) string {
	sideOf := map[string]string{
		trend.JSHeap: "javascript", trend.ArrayBuffers: "javascript", trend.WasmMemory: "wasm", trend.WasmInUse: "wasm",
	}
	grows, level, doubtful := map[string]bool{"javascript": jsLeaks}, false, false
	for _, s := range r.Series {
		if side := sideOf[s.Metric]; side != "" {
			grows[side] = grows[side] || s.Verdict == trend.Growing || r.heapOf(s).Verdict == wasmheap.Fragmenting
			level = level || s.Verdict == trend.Plateau && !s.BeforeGC
			doubtful = doubtful || s.Verdict == trend.Inconclusive && (s.Readings >= trend.MinReadings || s.Last-s.First > trend.Material(s.Metric, s.Last) && s.Seconds > r.Seconds/2)
		}
	}
	switch {
	case grows["javascript"] && grows["wasm"]:
		return "both"
	case grows["javascript"]:
		return "javascript"
	case grows["wasm"]:
		return "wasm"
	case level && !doubtful:
		return "neither"
	}
	return "inconclusive"
}

// wasmBlocks show the Wasm memories and the pages of a recording.
func (r *WatchJSON) wasmBlocks(history *trend.History) []Block {
	blocks := slices.Concat(r.memoryTable(), r.heapMaps(), growthTable(history), r.pageTables())
	if side := map[string]string{
		"javascript": "JavaScript, and not Wasm.", "wasm": "Wasm, and not JavaScript.", "both": "both JavaScript and Wasm.",
		"neither": "neither JavaScript nor Wasm.", "inconclusive": "too early to say.",
	}[r.GrowingSide]; side != "" {
		blocks = slices.Insert(blocks, 0, Block(Text{Lines: []string{"Which side grows: " + side}}))
	}
	return blocks
}

func (r *WatchJSON) memoryTable() []Block {
	table := Table{Title: "WebAssembly memories"}
	for _, name := range []string{"reserved", "maximum", "in use", "free", "largest free", "static", "stack"} {
		table.Columns = append(table.Columns, Column{Name: name, Numeric: true})
	}
	table.Columns = append(table.Columns, Column{Name: "verdict"}, Column{Name: "memory"}, Column{Name: "target"})
	orDash := func(size int64) string {
		if size == 0 {
			return "-"
		}
		return units.Bytes(size)
	}
	for _, h := range r.Wasm[:min(len(r.Wasm), shownMemories)] {
		inside, stack, name := []string{"-", "-", "-"}, "-", h.Instance
		if h.Allocator != nil {
			inside = []string{units.Bytes(h.InUse), units.Bytes(h.Free), units.Bytes(h.LargestFree)}
		} else {
			table.Note = "What is in use shows under --wasm, in a heap of dlmalloc or emmalloc."
		}
		if h.StackPeak != nil {
			stack = units.Bytes(*h.StackPeak)
		}
		if h.StackSize > 0 {
			stack += " of " + units.Bytes(h.StackSize)
		}
		if h.Shared {
			name += " (shared)"
		}
		table.Rows = append(table.Rows, slices.Concat(
			[]string{units.Bytes(h.Memory), orDash(h.Maximum)}, inside, []string{orDash(h.StaticData), stack, string(h.Verdict), name, h.Target}))
	}
	return unlessEmpty(table)
}

// growthTable shows the latest growths, each beside the mark that came before it.
func growthTable(history *trend.History) []Block {
	events, omitted := history.Events(wasmheap.TypeGrow)
	marks, _ := history.Marks()
	table := Table{Title: "Growth of WebAssembly memories", Columns: []Column{
		{Name: "at", Numeric: true}, {Name: "by", Numeric: true}, {Name: "to", Numeric: true}, {Name: "memory"}, {Name: "after mark"}, {Name: "stack"},
	}}
	if total := len(events) + omitted; total > shownGrowths {
		table.Note = fmt.Sprintf("These are the last of %s; --json lists more, with whole stacks.", units.Plural(total, "growth"))
	}
	for _, event := range events[max(len(events)-shownGrowths, 0):] {
		var grow wasmheap.Grow
		if event.Decode(&grow) != nil {
			continue
		}
		mark := "-"
		for _, m := range marks {
			if m.Second <= event.Second {
				mark = m.Name
			}
		}
		callers := grow.Stack[max(slices.Index(grow.Stack, grow.Caller), 0):]
		stack := strings.Join(callers[:min(len(callers), shownCallers)], " ← ")
		if stack == "" {
			stack = "(the module's own memory.grow)"
		}
		table.Rows = append(table.Rows, []string{units.Seconds(event.Second), units.BytesDelta(grow.Bytes), units.Bytes(grow.To), grow.Instance + " in " + event.Target, mark, stack})
	}
	return unlessEmpty(table)
}
