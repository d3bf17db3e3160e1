package report

import (
	"fmt"
	"slices"
	"strings"

	"github.com/heapspy/heapspy/internal/analysis/trend"
)

// WatchScreen is the report so far, as the lines of a screen of that size. The status comes last.
func WatchScreen(history *trend.History, status string, width, height int) []string {
	d := Watch(history)
	tables := liveTables(d)
	head := wrap(Printable(d.Headline), width)
	foot := []string{Printable(status)}
	if n := len(d.Warnings); n > 0 {
		foot = slices.Insert(foot, 0, "warning: "+Printable(d.Warnings[n-1]))
	}
	tables, spaced := fit(tables, height-len(head)-len(foot))
	t := &textWriter{}
	for _, table := range tables {
		if spaced {
			t.line("")
		}
		// A row that is too wide is cut, since the screen has no line to spare.
		t.line(table.Title)
		layout := table.layout()
		for _, row := range layout.rows {
			t.line(layout.align(row))
		}
	}
	if spaced {
		t.line("")
	}
	body := strings.Split(t.String(), "\n")
	lines := slices.Concat(head, body[:len(body)-1], foot)
	for i, line := range lines {
		lines[i] = Clip(line, width)
	}
	return lines[:min(len(lines), height)]
}

// liveTables are the report's tables without what a screen has no room for.
func liveTables(d *Document) (tables []Table) {
	for _, block := range d.Blocks {
		table, ok := block.(Table)
		if !ok {
			continue
		}
		if isParts(table) {
			table.Rows = slices.DeleteFunc(table.Rows, func(row []string) bool { return !slices.Contains(row, string(trend.Growing)) })
		}
		if len(table.Rows) > 0 {
			tables = append(tables, table)
		}
	}
	return tables
}

func isSeries(table Table) bool { return table.Columns[0].Name == "metric" }
func isParts(table Table) bool  { return table.Columns[0].Name == "part" }

// fit cuts tables down to a number of lines, and tells whether there is room for space between them.
// Long tables lose rows first, and then the less important targets go.
func fit(tables []Table, room int) (_ []Table, spaced bool) {
	const fewRows = 3
	isOther := func(table Table) bool { return !isSeries(table) }
	stages := []struct {
		of   func(Table) bool
		keep int
	}{{isOther, fewRows}, {isSeries, 2 * fewRows}, {isOther, 1}, {isSeries, 1}}
	for _, stage := range stages {
		for heightOf(tables) > room {
			longest := longestOf(tables, stage.of)
			if longest == nil || len(longest.Rows) <= stage.keep {
				break
			}
			dropRow(longest)
		}
	}
	for last := slices.IndexFunc(tables, isOther) - 1; last > 0 && heightOf(tables) > room; last-- {
		tables = slices.Delete(tables, last, last+1)
	}
	return tables, heightOf(tables)+len(tables) < room
}

func heightOf(tables []Table) (lines int) {
	const headLines = 2
	for _, table := range tables {
		lines += headLines + len(table.Rows)
	}
	return lines
}

func longestOf(tables []Table, matches func(Table) bool) (longest *Table) {
	for i, table := range tables {
		if matches(table) && (longest == nil || len(table.Rows) > len(longest.Rows)) {
			longest = &tables[i]
		}
	}
	return longest
}

func dropRow(table *Table) {
	last := len(table.Rows) - 1
	// RSS says least about a leak, but it is what gets a process killed.
	if isSeries(*table) && last > 1 && table.Rows[last][0] == trend.RSS {
		last--
	}
	table.Rows = slices.Delete(table.Rows, last, last+1)
}

func wrap(text string, width int) []string {
	var lines []string
	for word := range strings.FieldsSeq(text) {
		last := len(lines) - 1
		if last >= 0 && Width(lines[last]+word) < width {
			lines[last] += " " + word
		} else {
			lines = append(lines, word)
		}
	}
	return lines
}

// WatchLine is one event as a line of a log, or "" for an event that has none.
func WatchLine(history *trend.History, event trend.Event) string {
	var words []string
	switch event.Type {
	case trend.TypeReading:
		var reading trend.Reading
		_ = event.Decode(&reading) // The History has checked it.
		for _, value := range reading.Values {
			words = append(words, strings.TrimSpace(value.Metric+" "+value.Instance)+" "+formatOfMetric(value.Metric)(value.Value))
		}
		for _, t := range history.Targets() {
			if t.Name == event.Target && t.GCs > 0 {
				words = append(words, fmt.Sprintf("gc %d in %s", t.GCs, milliseconds(t.GCPauseMS)))
			}
		}
		if slices.ContainsFunc(reading.Values, func(v trend.Value) bool { return v.Metric == trend.JSHeap && v.BeforeGC }) {
			words = append(words, "(before GC)")
		}
	case trend.TypeMark:
		var mark trend.Mark
		_ = event.Decode(&mark)
		words = []string{"mark " + mark.Name}
	case trend.TypeGone:
		words = []string{"ended"}
	default:
		return ""
	}
	return Printable(fmt.Sprintf("%7.1fs  %s  %s", event.Second, event.Target, strings.Join(words, "  ")))
}
