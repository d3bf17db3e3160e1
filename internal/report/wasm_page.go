package report

import (
	"cmp"
	"fmt"

	"github.com/heapspy/heapspy/internal/analysis/trend"
	"github.com/heapspy/heapspy/internal/analysis/wasmheap"
	"github.com/heapspy/heapspy/internal/units"
)

const shownParts = 12

var partKinds = map[string]string{
	wasmheap.PartJS:      "JavaScript heap",
	wasmheap.PartBuffers: "array buffers",
	wasmheap.PartWasm:    "Wasm memory",
}

// pageTables break down each page's total, and the browser's own figure beside it.
func (r *WatchJSON) pageTables() (blocks []Block) {
	for _, total := range r.Series {
		if total.Metric != trend.PageTotal {
			continue
		}
		blocks = append(blocks, partTable("The whole page", total))
		for _, measured := range r.Series {
			if measured.Metric == trend.PageMeasured && measured.Target == total.Target {
				table := partTable("The browser's own figure", measured)
				table.Note = r.difference(total, measured)
				blocks = append(blocks, table)
			}
		}
	}
	return blocks
}

func partTable(title string, s trend.Series) Table {
	table := Table{
		Title:   fmt.Sprintf("%s: %s in %s, by %s", title, units.Bytes(s.Last), s.Target, s.Method),
		Columns: []Column{numeric("bytes"), numeric("share"), {Name: "kind"}, {Name: "where"}},
	}
	for _, part := range s.Parts[:min(len(s.Parts), shownParts)] {
		kind := cmp.Or(partKinds[part.Kind], part.Kind)
		table.Rows = append(table.Rows, []string{units.Bytes(part.Bytes), units.Share(part.Bytes, s.Last), kind, part.Name})
	}
	return table
}

// difference says why the two figures of a page are not the same.
func (r *WatchJSON) difference(total, measured trend.Series) string {
	var unshared, shared float64
	for _, part := range total.Parts {
		if part.Kind == wasmheap.PartWasm {
			unshared += part.Bytes
		}
		for _, h := range r.Wasm {
			if h.Shared && part.Name == h.Target+": "+h.Instance {
				unshared -= part.Bytes
				shared += part.Bytes
			}
		}
	}
	return fmt.Sprintf("That is %s beside page_total. The browser leaves out unshared Wasm memory (%s here), "+
		"counts shared memory (%s here) again in each realm that holds it, and adds the DOM and its own overhead.",
		units.BytesDelta(measured.Last-total.Last), units.Bytes(unshared), units.Bytes(shared))
}
