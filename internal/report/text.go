package report

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/mattn/go-runewidth"

	"github.com/heapspy/heapspy/internal/units"
)

const (
	// lineWidth is what text is wrapped to. A word, a path or a command that is longer stays whole, so that it can be copied.
	lineWidth      = 80
	sparklineWidth = 44
	indentStep     = "  "
)

// cells measures text the same in every locale, so that a report does not depend on where it was made.
var cells = &runewidth.Condition{StrictEmojiNeutral: true}

// Width is how many columns a terminal takes to show printable text.
func Width(text string) int { return cells.StringWidth(text) }

// Clip cuts printable text to a number of columns.
func Clip(text string, width int) string { return cells.Truncate(text, width, "…") }

// WriteText writes the document for a terminal.
func (d *Document) WriteText(w io.Writer) error {
	t := &textWriter{}
	t.paragraph("", d.Headline)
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
		t.wrap("", indentStep, strings.Split("warning: "+warning, " "))
	}
	t.steps(d.Next)
	_, err := io.WriteString(w, t.String())
	return err
}

type textWriter struct{ strings.Builder }

// line is the only way out to the terminal, so no control character from a target reaches it.
func (t *textWriter) line(text string) {
	t.WriteString(strings.TrimRight(Printable(text), " "))
	t.WriteByte('\n')
}

// paragraph wraps text between its words. Later lines keep any indent that the text starts with.
func (t *textWriter) paragraph(indent, text string) {
	words := strings.TrimLeft(text, " ")
	indent += text[:len(text)-len(words)]
	t.wrap(indent, indent, strings.Split(words, " "))
}

// wrap joins pieces with spaces, and starts a new line where the next would not fit.
func (t *textWriter) wrap(firstIndent, laterIndent string, pieces []string) {
	line := firstIndent
	for i, piece := range pieces {
		piece = Printable(piece)
		switch {
		case i == 0:
			line += piece
		case Width(line)+1+Width(piece) <= lineWidth:
			line += " " + piece
		default:
			t.line(line)
			line = laterIndent + piece
		}
	}
	t.line(line)
}

// titled writes the title, if any, and returns the indent for what stands under it.
func (t *textWriter) titled(title string) string {
	if title == "" {
		return ""
	}
	t.paragraph("", title)
	return indentStep
}

// steps puts each purpose beside its command if all fit, and otherwise above it.
func (t *textWriter) steps(steps []Step) {
	if len(steps) == 0 {
		return
	}
	t.line("")
	table := Table{Title: "Next:", Columns: make([]Column, 2)}
	for _, step := range steps {
		table.Rows = append(table.Rows, []string{ShellLine(step.Command), "# " + step.Purpose})
	}
	if table.layout().fits() {
		table.writeText(t)
		return
	}
	indent := t.titled(table.Title)
	for _, row := range table.Rows {
		t.line(indent + row[1])
		t.line(indent + row[0])
	}
}

func (b Text) writeText(t *textWriter) {
	indent := t.titled(b.Title)
	for _, line := range b.Lines {
		if b.Verbatim {
			t.line(indent + line)
		} else {
			t.paragraph(indent, line)
		}
	}
}

func (b Chain) writeText(t *textWriter) {
	indent := t.titled(b.Title)
	links := slices.Clone(b.Links)
	for i := 1; i < len(links); i++ {
		links[i] = "→ " + links[i]
	}
	t.wrap(indent, indent+indentStep, links)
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
	from := units.Seconds(b.Points[0].Second)
	to := units.Seconds(b.Points[len(b.Points)-1].Second)
	t.line(fmt.Sprintf("%s%s %s %s, peak %s", indent, from, Sparkline(values, sparklineWidth), to, b.Format(slices.Max(values))))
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
	bars := make([]rune, min(width, len(values)))
	for i := range bars {
		from, to := i*len(values)/len(bars), (i+1)*len(values)/len(bars)
		level := 0
		if value := slices.Max(values[from:to]); value > 0 {
			level = int(value/peak*float64(len(levels)-1) + 0.5)
		}
		bars[i] = levels[level]
	}
	return string(bars)
}
