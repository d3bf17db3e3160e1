package report

import (
	"fmt"
	"slices"

	"github.com/heapspy/heapspy/internal/analysis/wasmheap"
	"github.com/heapspy/heapspy/internal/units"
)

// A terminal and a page show a heap at these many columns, and at most these many checkpoints.
const (
	textMapColumns, textMapRows = 36, 12
	pageMapColumns, pageMapRows = 256, 100
)

// What a column of a map shows, where it is not a fullness from 0 to 9.
const (
	cellStatic = -1 - iota
	cellUnused
	cellBeyond
)

// heapMap draws one memory at each checkpoint, all at one scale.
type heapMap struct{ wasmheap.Judged }

func (r *WatchJSON) heapMaps() (blocks []Block) {
	for _, h := range r.Wasm {
		if len(h.Checkpoints) > 0 && len(blocks) < shownMaps {
			blocks = append(blocks, heapMap{h})
		}
	}
	return blocks
}

func (m heapMap) title() string {
	return fmt.Sprintf("Heap map of %s in %s, from address 0 to %s", m.Instance, m.Target, units.Bytes(m.width()))
}

func (m heapMap) width() (bytes int64) {
	for _, c := range m.Checkpoints {
		bytes = max(bytes, c.Memory)
	}
	return bytes
}

// rows gives the checkpoints at which the heap had changed, evenly thinned to a limit.
func (m heapMap) rows(limit int) []wasmheap.Checkpoint {
	isSame := func(a, b wasmheap.Checkpoint) bool { return a.Memory == b.Memory && a.Allocator == b.Allocator }
	changed := slices.CompactFunc(slices.Clone(m.Checkpoints), isSame)
	if len(changed) <= limit {
		return changed
	}
	rows := make([]wasmheap.Checkpoint, limit)
	for i := range rows {
		rows[i] = changed[i*(len(changed)-1)/(limit-1)]
	}
	return rows
}

func (m heapMap) columns(c wasmheap.Checkpoint, count int) []int {
	columns := make([]int, count)
	cellsWide := float64(m.width()) / float64(max(c.CellSize, 1))
	cellAt := func(column int) int {
		return int(min(max(cellsWide*float64(column)/float64(count), 0), float64(len(c.Map))))
	}
	for i := range columns {
		from := cellAt(i)
		columns[i] = fullness(c.Map[from:min(max(cellAt(i+1), from+1), len(c.Map))])
	}
	return columns
}

// fullness rounds up, so that one block in a free stretch shows.
func fullness(cells string) int {
	sum, inHeap := 0, 0
	for _, cell := range []byte(cells) {
		if cell >= '0' && cell <= '9' {
			sum += int(cell - '0')
			inHeap++
		}
	}
	switch {
	case inHeap > 0:
		return (sum + inHeap - 1) / inHeap
	case cells == "":
		return cellBeyond
	case cells[0] == wasmheap.CellStatic:
		return cellStatic
	}
	return cellUnused
}

func checkpointFigures(c wasmheap.Checkpoint) string {
	return fmt.Sprintf("%s in use, %s free", units.Bytes(c.InUse), units.Bytes(c.Free))
}

func (m heapMap) writeText(t *textWriter) {
	glyphs := []rune(" ·s_▁▂▃▄▅▆▇▇█")
	indent := t.titled(m.title())
	for _, c := range m.rows(textMapRows) {
		var row []rune
		for _, column := range m.columns(c, textMapColumns) {
			row = append(row, glyphs[column-cellBeyond])
		}
		t.line(fmt.Sprintf("%s%7s %s %s", indent, units.Seconds(c.Second), string(row), checkpointFigures(c)))
	}
	t.line(indent + "█ in use  ▁ nearly free  _ free  s static data and stack  · not yet taken")
}

func (m heapMap) html() (string, any) {
	type run struct {
		X, Width int
		Class    string
		Opacity  float64
	}
	type row struct {
		Time, Figures string
		Runs          []run
	}
	var rows []row
	for _, c := range m.rows(pageMapRows) {
		r := row{Time: units.Seconds(c.Second), Figures: checkpointFigures(c)}
		columns := m.columns(c, pageMapColumns)
		for x, column := range columns {
			// Even a nearly free stretch must show, so opacity starts at 20%.
			next := run{x, 1, "used", float64(20+column*80/9) / 100}
			switch {
			case column == cellBeyond:
				continue
			case x > 0 && column == columns[x-1]:
				r.Runs[len(r.Runs)-1].Width++
				continue
			case column <= 0:
				next.Class = map[int]string{0: "free", cellStatic: "static", cellUnused: "untaken"}[column]
				next.Opacity = 1
			}
			r.Runs = append(r.Runs, next)
		}
		rows = append(rows, r)
	}
	return "heapmap", map[string]any{"Title": m.title(), "Rows": rows, "Columns": pageMapColumns}
}
