package report

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/heapspy/heapspy/internal/units"
)

const (
	sparklineWidth = 60
	// A column is padded to at most this width, so that one long name does not push every row out.
	widestColumn = 56
)

// WriteText writes the document for a terminal.
func (d *Document) WriteText(w io.Writer) error {
	t := &textWriter{}
	t.line(d.Headline)
	for _, block := range d.Blocks {
		if _, pageOnly := block.(PageOnly); !pageOnly {
			t.line("")
			block.writeText(t)
		}
	}
	if len(d.Warnings) > 0 {
		t.line("")
	}
	for _, warning := range d.Warnings {
		t.line("warning: " + warning)
	}
	if len(d.Next) > 0 {
		t.line("")
		next := Table{Title: "Next:", Columns: make([]Column, 2)}
		for _, step := range d.Next {
			next.Rows = append(next.Rows, []string{ShellLine(step.Command), "# " + step.Purpose})
		}
		next.writeText(t)
	}
	_, err := io.WriteString(w, t.String())
	return err
}

type textWriter struct{ strings.Builder }

// line is the only way out to the terminal, so no control character from a target reaches it.
func (t *textWriter) line(text string) {
	t.WriteString(strings.TrimRight(Printable(text), " "))
	t.WriteByte('\n')
}

// titled writes the title, if any, and returns the indent for what stands under it.
func (t *textWriter) titled(title string) string {
	if title == "" {
		return ""
	}
	t.line(title)
	return "  "
}

func (b Text) writeText(t *textWriter) {
	indent := t.titled(b.Title)
	for _, line := range b.Lines {
		t.line(indent + line)
	}
}

func (b Chain) writeText(t *textWriter) {
	t.line(t.titled(b.Title) + strings.Join(b.Links, " → "))
}

func (b Table) writeText(t *textWriter) {
	t.titled(b.Title)
	rows := b.Rows
	if slices.ContainsFunc(b.Columns, func(c Column) bool { return c.Name != "" }) {
		var header []string
		for _, column := range b.Columns {
			header = append(header, strings.ToUpper(column.Name))
		}
		rows = append([][]string{header}, rows...)
	}
	widths := make([]int, len(b.Columns))
	for _, row := range rows {
		for i, cell := range row {
			widths[i] = max(widths[i], min(utf8.RuneCountInString(Printable(cell)), widestColumn))
		}
	}
	for _, row := range rows {
		var line strings.Builder
		for i, cell := range row {
			width := -widths[i]
			if b.Columns[i].Numeric {
				width = widths[i]
			}
			fmt.Fprintf(&line, "  %*s", width, Printable(cell))
		}
		t.line(line.String())
	}
	if b.Note != "" {
		t.line("  " + b.Note)
	}
}

func (b Chart) writeText(t *textWriter) {
	indent := t.titled(b.Title)
	if len(b.Points) == 0 {
		return
	}
	values := make([]float64, len(b.Points))
	for i, point := range b.Points {
		values[i] = point.Value
	}
	first, last := b.Points[0], b.Points[len(b.Points)-1]
	t.line(fmt.Sprintf("%s%s %s %s, peak %s", indent, units.Seconds(first.Second), Sparkline(values, sparklineWidth),
		units.Seconds(last.Second), b.Format(slices.Max(values))))
}

// Sparkline draws values from zero up in at most width cells. A cell shows the largest value in it.
func Sparkline(values []float64, width int) string {
	if len(values) == 0 {
		return ""
	}
	return sparkline(values, width, slices.Max(values))
}

func sparkline(values []float64, width int, peak float64) string {
	levels := []rune("▁▂▃▄▅▆▇█")
	cells := make([]rune, min(width, len(values)))
	for i := range cells {
		level := 0
		if value := slices.Max(values[i*len(values)/len(cells) : (i+1)*len(values)/len(cells)]); value > 0 {
			level = int(value/peak*float64(len(levels)-1) + 0.5)
		}
		cells[i] = levels[level]
	}
	return string(cells)
}
