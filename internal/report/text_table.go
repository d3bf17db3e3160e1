package report

import (
	"math"
	"slices"
	"strings"
)

const (
	columnGap = 2
	// In a table that is too wide, a column is padded to no more than a width between these two.
	// A longer cell pushes out only its own row.
	widestColumn, narrowestColumn = 40, 16
)

// A tableLayout is a table's printable cells, its header first, with the width of each column.
type tableLayout struct {
	columns []Column
	rows    [][]string
	widths  []int
}

func (b Table) writeText(t *textWriter) {
	t.titled(b.Title)
	layout := b.layout()
	if !layout.fits() {
		layout = b.withoutOptional().layout()
		layout.narrow()
	}
	for _, row := range layout.rows {
		layout.writeRow(t, row)
	}
	if b.Note != "" {
		t.paragraph(indentStep, b.Note)
	}
}

func (b Table) withoutOptional() Table {
	kept := Table{Rows: make([][]string, len(b.Rows))}
	for i, column := range b.Columns {
		if column.Optional {
			continue
		}
		kept.Columns = append(kept.Columns, column)
		for r, row := range b.Rows {
			if i < len(row) {
				kept.Rows[r] = append(kept.Rows[r], row[i])
			}
		}
	}
	return kept
}

func (b Table) layout() tableLayout {
	l := tableLayout{columns: b.Columns, widths: make([]int, len(b.Columns))}
	if slices.ContainsFunc(b.Columns, func(c Column) bool { return c.Name != "" }) {
		var header []string
		for _, column := range b.Columns {
			header = append(header, strings.ToUpper(column.Name))
		}
		l.rows = append(l.rows, header)
	}
	for _, row := range b.Rows {
		printable := make([]string, len(row))
		for i, cell := range row {
			printable[i] = Printable(cell)
		}
		l.rows = append(l.rows, printable)
	}
	l.measure(math.MaxInt)
	return l
}

// measure makes each column as wide as its widest cell, but for text that is over a limit.
func (l tableLayout) measure(limit int) {
	clear(l.widths)
	for _, row := range l.rows {
		for i, cell := range row {
			if Width(cell) <= limit || l.columns[i].Numeric {
				l.widths[i] = max(l.widths[i], Width(cell))
			}
		}
	}
}

// narrow pads the columns as widely as it can while the most rows stay on one line.
func (l tableLayout) narrow() {
	if l.fits() {
		return
	}
	best, fewest := widestColumn, math.MaxInt
	for limit := widestColumn; limit >= narrowestColumn; limit-- {
		l.measure(limit)
		if flaws := l.flaws(limit); flaws < fewest {
			best, fewest = limit, flaws
		}
	}
	l.measure(best)
}

// flaws counts the rows that take two lines or are out of line with the rest.
func (l tableLayout) flaws(limit int) (count int) {
	for _, row := range l.rows {
		pushed := len(row) > 0 && slices.ContainsFunc(row[:len(row)-1], func(cell string) bool { return Width(cell) > limit })
		if pushed || Width(l.align(row)) > lineWidth {
			count++
		}
	}
	return count
}

// start is where a column begins.
func (l tableLayout) start(column int) int {
	at := columnGap
	for _, width := range l.widths[:column] {
		at += width + columnGap
	}
	return at
}

func (l tableLayout) fits() bool { return l.start(len(l.widths))-columnGap <= lineWidth }

// writeRow loses nothing of a row that is too wide: if its last cell is text, that wraps or goes on the next line.
func (l tableLayout) writeRow(t *textWriter, row []string) {
	for len(row) > 0 && row[len(row)-1] == "" {
		row = row[:len(row)-1]
	}
	whole := l.align(row)
	last := len(row) - 1
	if Width(whole) <= lineWidth || l.columns[last].Numeric {
		t.line(whole)
		return
	}
	words := strings.Split(row[last], " ")
	before := strings.TrimSuffix(whole, row[last])
	if len(words) > 1 && Width(before) <= lineWidth/2 {
		t.wrap(before, strings.Repeat(" ", Width(before)), words)
		return
	}
	t.line(before)
	// It stands under the first text of its row, or as far left as it must to fit.
	firstText := slices.IndexFunc(l.columns, func(c Column) bool { return !c.Numeric })
	start := min(l.start(firstText)+columnGap, lineWidth-Width(row[last]))
	indent := strings.Repeat(" ", max(start, 2*columnGap))
	t.wrap(indent, indent, words)
}

func (l tableLayout) align(row []string) string {
	line := ""
	for i, cell := range row {
		start := l.start(i)
		if l.columns[i].Numeric {
			start += l.widths[i] - Width(cell)
		}
		line += strings.Repeat(" ", max(start-Width(line), columnGap)) + cell
	}
	return line
}
