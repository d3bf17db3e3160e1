package report

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/heapspy/heapspy/internal/analysis/trend"
)

// remarksWidth is the least width at which a series' remark fits beside it.
const remarksWidth = 99

// WatchScreen is the report so far, as the lines of a screen of that size. The status comes last.
func WatchScreen(history *trend.History, status string, width, height int) []string {
	d := Watch(history)
	var tables []Table
	for _, block := range d.Blocks {
		if table, ok := block.(Table); ok {
			table.Note = ""
			// The headline has the time to the limit too.
			if isSeries(table) && width < remarksWidth {
				for _, row := range table.Rows {
					row[len(row)-1] = ""
				}
			}
			tables = append(tables, table)
		}
	}
	head, foot := wrap(Printable(d.Headline), width), []string{Printable(status)}
	if n := len(d.Warnings); n > 0 {
		foot = slices.Insert(foot, 0, "warning: "+Printable(d.Warnings[n-1]))
	}
	tables, spaced := fit(tables, height-len(head)-len(foot))
	t := &textWriter{}
	for _, table := range tables {
		if spaced {
			t.line("")
		}
		table.writeText(t)
	}
	if spaced {
		t.line("")
	}
	body := strings.Split(t.String(), "\n")
	lines := slices.Concat(head, body[:len(body)-1], foot)
	for i, line := range lines {
		lines[i] = shorten(line, width)
	}
	return lines[:min(len(lines), height)]
}

func isSeries(table Table) bool { return table.Columns[0].Name == "metric" }

// fit cuts tables down to a number of lines, and tells whether there is room for space between them.
// Long tables lose rows first, and then the less important targets go.
func fit(tables []Table, room int) (_ []Table, spaced bool) {
	const headLines, fewestRows = 2, 3
	height := func() (lines int) {
		for _, table := range tables {
			lines += headLines + len(table.Rows)
		}
		return lines
	}
	trim := func(floor int, series bool) bool {
		longest := -1
		for i, table := range tables {
			if isSeries(table) == series && len(table.Rows) > floor && (longest < 0 || len(table.Rows) > len(tables[longest].Rows)) {
				longest = i
			}
		}
		if longest >= 0 {
			rows := tables[longest].Rows
			last := len(rows) - 1
			// RSS says least about a leak, but it is what gets a process killed.
			if series && last > 1 && rows[last][0] == trend.RSS {
				last--
			}
			tables[longest].Rows = slices.Delete(rows, last, last+1)
		}
		return longest >= 0
	}
	dropTarget := func() bool {
		last := slices.IndexFunc(tables, func(table Table) bool { return !isSeries(table) }) - 1
		if last > 0 {
			tables = slices.Delete(tables, last, last+1)
		}
		return last > 0
	}
	for height() > room {
		if !trim(fewestRows, false) && !trim(2*fewestRows, true) && !trim(1, false) && !trim(1, true) && !dropTarget() {
			break
		}
	}
	return tables, height()+len(tables) < room
}

func wrap(text string, width int) []string {
	lines := []string{""}
	for word := range strings.FieldsSeq(text) {
		switch last := &lines[len(lines)-1]; {
		case *last == "":
			*last = word
		case utf8.RuneCountInString(*last+word) < width:
			*last += " " + word
		default:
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
