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
		if s.Metric == trend.WasmInUse {
			agreeWithHeap(&r.Series[i], r.heapOf(s))
		}
	}
	if len(r.Wasm) > 0 || slices.ContainsFunc(r.Series, func(s trend.Series) bool { return s.Metric == trend.PageTotal }) {
		r.GrowingSide = r.growingSide(jsLeaks)
	}
}

// agreeWithHeap corrects the verdict on what is in use by the one on the whole heap, which knows more.
func agreeWithHeap(inUse *trend.Series, h wasmheap.Judged) {
	switch {
	case inUse.Verdict == trend.Growing && h.Verdict == wasmheap.Fragmenting:
		inUse.Verdict, inUse.Reason = trend.Plateau, "level beside the heap's growth"
		inUse.SecondsToLimit = nil
	case inUse.Verdict == trend.Inconclusive && h.Verdict == wasmheap.Leak:
		inUse.Verdict, inUse.Reason = trend.Growing, "rises from reading to reading"
		inUse.PerMinute = h.PerMinute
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
	growth := fmt.Sprintf("the heap of %s in %s grows by %s a minute while %s stays in use",
		h.Instance, h.Target, units.Bytes(h.PerMinute), units.Bytes(h.InUse))
	scatter := fmt.Sprintf("the largest of its %s free is %s", units.Bytes(h.Free), units.Bytes(h.LargestFree))
	return fmt.Sprintf("Fragmenting: %s; %s (%s)", growth, scatter, units.Plural(len(h.Checkpoints), "reading")), true
}

func (r *WatchJSON) growingSide(jsLeaks bool) string {
	sideOf := map[string]string{
		trend.JSHeap: "javascript", trend.ArrayBuffers: "javascript", trend.WasmMemory: "wasm", trend.WasmInUse: "wasm",
	}
	grows := map[string]bool{"javascript": jsLeaks}
	var level, uncertain bool
	for _, s := range r.Series {
		switch side := sideOf[s.Metric]; {
		case side == "":
		case s.Verdict == trend.Growing, r.heapOf(s).Verdict == wasmheap.Fragmenting:
			grows[side] = true
		case s.Verdict == trend.Plateau && !s.BeforeGC:
			level = true
		case s.Verdict == trend.Inconclusive && r.mayBeGrowing(s):
			uncertain = true
		}
	}
	switch {
	case grows["javascript"] && grows["wasm"]:
		return "both"
	case grows["javascript"]:
		return "javascript"
	case grows["wasm"]:
		return "wasm"
	case level && !uncertain:
		return "neither"
	}
	return "inconclusive"
}

// mayBeGrowing tells an inconclusive series that matters from that of a short-lived worker, which was hardly read.
func (r *WatchJSON) mayBeGrowing(s trend.Series) bool {
	rose := s.Last-s.First > trend.Material(s.Metric, s.Last)
	lastedLong := s.Seconds > r.Seconds/2
	if s.Readings >= trend.MinReadings {
		return true
	}
	return rose && lastedLong
}

// sideWords say each growing_side in a sentence.
var sideWords = map[string]string{
	"javascript":   "JavaScript, and not Wasm.",
	"wasm":         "Wasm, and not JavaScript.",
	"both":         "both JavaScript and Wasm.",
	"neither":      "neither JavaScript nor Wasm.",
	"inconclusive": "too early to say.",
}

// wasmBlocks show the Wasm memories and the pages of a recording.
func (r *WatchJSON) wasmBlocks(history *trend.History) []Block {
	blocks := slices.Concat(r.memoryTable(), r.heapMaps(), growthTable(history), r.pageTables())
	if side := sideWords[r.GrowingSide]; side != "" {
		blocks = slices.Insert(blocks, 0, Block(Text{Lines: []string{"Which side grows: " + side}}))
	}
	return blocks
}

func (r *WatchJSON) memoryTable() []Block {
	table := Table{Title: "WebAssembly memories", Columns: []Column{
		numeric("reserved"), numeric("in use"), numeric("free"), numeric("largest free"), {Name: "verdict"}, {Name: "memory"},
	}}
	limits := Table{Title: "Their limits", Columns: []Column{numeric("maximum"), numeric("static"), numeric("stack"), {Name: "memory"}}}
	for _, h := range r.Wasm[:min(len(r.Wasm), shownMemories)] {
		name := h.Instance + " in " + h.Target
		if h.Shared {
			name += " (shared)"
		}
		inside := []string{"-", "-", "-"}
		if h.Allocator != nil {
			inside = []string{units.Bytes(h.InUse), units.Bytes(h.Free), units.Bytes(h.LargestFree)}
		} else {
			table.Note = "What is in use shows under --wasm, in a heap of dlmalloc or emmalloc."
		}
		table.Rows = append(table.Rows, slices.Concat([]string{units.Bytes(h.Memory)}, inside, []string{string(h.Verdict), name}))
		if h.Maximum > 0 || h.StaticData > 0 || h.StackSize > 0 {
			limits.Rows = append(limits.Rows, []string{bytesOrDash(h.Maximum), bytesOrDash(h.StaticData), stackUse(h.Heap), name})
		}
	}
	return slices.Concat(unlessEmpty(table), unlessEmpty(limits))
}

func bytesOrDash(size int64) string {
	if size == 0 {
		return "-"
	}
	return units.Bytes(size)
}

func stackUse(h wasmheap.Heap) string {
	use := "-"
	if h.StackPeak != nil {
		use = units.Bytes(*h.StackPeak)
	}
	if h.StackSize > 0 {
		use += " of " + units.Bytes(h.StackSize)
	}
	return use
}

// growthTable shows the latest growths, each beside the mark that came before it.
func growthTable(history *trend.History) []Block {
	events, omitted := history.Events(wasmheap.TypeGrow)
	marks, _ := history.Marks()
	table := Table{Title: "Growth of WebAssembly memories", Columns: []Column{
		numeric("at"), numeric("by"), numeric("to"), {Name: "memory"}, {Name: "after mark"}, {Name: "stack"},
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
		table.Rows = append(table.Rows, []string{
			units.Seconds(event.Second), units.BytesDelta(grow.Bytes), units.Bytes(grow.To),
			grow.Instance + " in " + event.Target, mark, stack,
		})
	}
	return unlessEmpty(table)
}
