package report

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"

	"github.com/heapspy/heapspy/internal/analysis/ranking"
	"github.com/heapspy/heapspy/internal/heap"
	"github.com/heapspy/heapspy/internal/units"
)

// functionColumn is a column of a ranking, with the way to fill it.
type functionColumn struct {
	Column
	cell func(*ranking.Function) string
}

func functionColumns(profile *heap.Heap, total ranking.Amount) (columns []functionColumn) {
	add := func(column Column, cell func(*ranking.Function) string) {
		columns = append(columns, functionColumn{column, cell})
	}
	add(numeric("bytes"), func(f *ranking.Function) string { return units.Bytes(f.Bytes) })
	add(numeric("share"), func(f *ranking.Function) string { return units.Share(f.Bytes, total.Bytes) })
	if profile.Mode == heap.Timeline || profile.Mode == heap.Snapshot {
		add(numeric("objects"), func(f *ranking.Function) string { return units.Count(f.LiveObjects) })
	} else {
		if profile.Duration > 0 {
			add(optional("rate"), func(f *ranking.Function) string { return rate(f.Bytes, profile) })
		}
		add(numeric("error"), func(f *ranking.Function) string { return relativeError(f.Error()) })
	}
	if total.AllocObjects > 0 {
		add(numeric("allocated"), func(f *ranking.Function) string { return units.Bytes(f.AllocBytes) })
		add(optional("allocations"), func(f *ranking.Function) string { return units.Count(f.AllocObjects) })
	}
	if profile.Mode == heap.Snapshot {
		add(Column{Name: "holder"}, func(f *ranking.Function) string { return f.Name })
		return columns
	}
	add(Column{Name: "function"}, func(f *ranking.Function) string { return f.Name })
	add(Column{Name: "where"}, func(f *ranking.Function) string { return Where(*f.Function) })
	return columns
}

func numeric(name string) Column  { return Column{Name: name, Numeric: true} }
func optional(name string) Column { return Column{Name: name, Numeric: true, Optional: true} }

func relativeError(value float64) string {
	switch {
	case math.IsNaN(value):
		return "?"
	case value == 0:
		return "exact"
	}
	return fmt.Sprintf("±%.0f%%", math.Ceil(value*100))
}

func functionTable(profile *heap.Heap, ranked ranking.Ranking, top int) (table Table) {
	columns := functionColumns(profile, ranked.Total)
	for _, column := range columns {
		table.Columns = append(table.Columns, column.Column)
	}
	var rest, restBytes int64
	for _, f := range ranked.Functions {
		switch {
		case f.Bytes == 0 && f.AllocBytes == 0:
		case len(table.Rows) == top:
			rest++
			restBytes += f.Bytes
		default:
			row := make([]string, len(columns))
			for i, column := range columns {
				row[i] = column.cell(f)
			}
			table.Rows = append(table.Rows, row)
		}
	}
	if rest > 0 {
		table.Note = fmt.Sprintf("and %s more with %s (report --top N shows them)", units.Count(rest), units.Bytes(restBytes))
	}
	return table
}

// causeTable leads from a ranking that is full of libraries and Node to the code that the user can change.
func causeTable(profile *heap.Heap, ranked ranking.Ranking) Table {
	const rows, worthShowing = 5, 0.2
	table := Table{Title: "Your own code, with the libraries that it calls:"}
	table.Columns = []Column{numeric("bytes"), numeric("share"), {Name: "function"}, {Name: "where"}}
	causes := slices.Clone(ranked.Functions)
	slices.SortStableFunc(causes, func(a, b *ranking.Function) int { return cmp.Compare(b.Caused, a.Caused) })
	var indirect int64
	for _, f := range causes[:min(len(causes), rows)] {
		if f.Caused > ranked.Total.Bytes/100 {
			indirect += f.Caused - f.Bytes
			share := units.Share(f.Caused, ranked.Total.Bytes)
			table.Rows = append(table.Rows, []string{units.Bytes(f.Caused), share, f.Name, Where(*f.Function)})
		}
	}
	if profile.Mode == heap.Snapshot || float64(indirect) < worthShowing*float64(ranked.Total.Bytes) {
		return Table{}
	}
	return table
}

func targetTable(ranked ranking.Ranking, top int) Table {
	table := Table{Title: "By target:", Columns: []Column{numeric("bytes"), numeric("share"), numeric("pid"), {Name: "target"}}}
	for _, t := range ranked.Targets[:min(len(ranked.Targets), top)] {
		pid, name := "-", t.Name
		if t.PID != 0 {
			pid = strconv.Itoa(t.PID)
		}
		name += map[string]string{"wasm": " (Wasm)", "native": " (native)"}[t.Heap]
		table.Rows = append(table.Rows, []string{units.Bytes(t.Bytes), units.Share(t.Bytes, ranked.Total.Bytes), pid, name})
	}
	table.Note = "(--only TARGET records one alone)"
	if rest := len(ranked.Targets) - top; rest > 0 {
		table.Note = fmt.Sprintf("and %s more %s", units.Count(rest), table.Note)
	}
	return table
}

// allocationChart spreads each window's bytes over its length, since windows differ in length.
func allocationChart(profile *heap.Heap) Chart {
	chart := Chart{Title: "Allocated per second", Format: func(v float64) string { return units.Bytes(v) + "/s" }}
	if profile.Mode != heap.Alloc {
		return chart
	}
	windows := map[heap.Labels]map[int]int64{}
	for _, sample := range profile.Samples {
		if isolate := (heap.Labels{Target: sample.Target, PID: sample.PID, Heap: sample.Heap}); sample.Timed {
			if windows[isolate] == nil {
				windows[isolate] = map[int]int64{}
			}
			windows[isolate][sample.Second] += sample.AllocBytes
		}
	}
	// steps holds, by second, the change in the total rate.
	steps := map[int]float64{}
	end := int(math.Ceil(profile.Duration.Seconds()))
	for _, bytes := range windows {
		starts := slices.Sorted(maps.Keys(bytes))
		for i, start := range starts {
			next := max(end, start+1)
			if i+1 < len(starts) {
				next = starts[i+1]
			}
			perSecond := float64(bytes[start]) / float64(next-start)
			steps[start] += perSecond
			steps[next] -= perSecond
		}
	}
	var level float64
	for i, second := range slices.Sorted(maps.Keys(steps)) {
		if i > 0 {
			chart.Points = append(chart.Points, Point{Second: float64(second), Value: max(level, 0)})
		}
		level += steps[second]
		if i < len(steps)-1 {
			chart.Points = append(chart.Points, Point{Second: float64(second), Value: max(level, 0)})
		}
	}
	return chart
}
