package report

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"

	"github.com/heapspy/heapspy/internal/analysis/leak"
	"github.com/heapspy/heapspy/internal/analysis/trend"
	"github.com/heapspy/heapspy/internal/units"
)

// shownLeaks is how many are told in full. The rest are rows of a table.
const shownLeaks = 5

// LeaksJSON is the result of leaks.
type LeaksJSON struct {
	*leak.Findings
	*WatchJSON
}

// Leaks reports on a recording of leaks. The document's JSON is a *LeaksJSON.
func Leaks(history *trend.History) (*Document, error) {
	findings, err := leak.Of(history)
	if err != nil {
		return nil, err
	}
	return LeaksOf(findings, history), nil
}

// LeaksOf reports on findings, with the readings that they rest on.
func LeaksOf(findings *leak.Findings, history *trend.History, warnings ...string) *Document {
	WordFindings(findings)
	d := watchWith(history, slices.ContainsFunc(findings.Sites, func(s leak.Site) bool { return s.IsLeak() && s.Heap == leak.JSHeap }))
	result := &LeaksJSON{findings, d.JSON.(*WatchJSON)} //nolint:forcetypeassert // Watch says so.
	result.Kind, d.JSON = "leaks", result
	result.Warnings = append(result.Warnings, warnings...)
	d.Warnings = result.Warnings
	d.Headline, d.Tone = result.verdictLine()
	explainSeries(result.Series, findings.Explained)
	marks, _ := history.Marks()
	readings := slices.Concat(result.seriesTables(), result.charts(marks), result.nativeBlocks())
	if len(result.Wasm) > 0 {
		// A page's breakdown says nothing here without a second side.
		readings = append(readings, result.wasmBlocks(history)...)
	}
	d.Blocks = slices.Concat(result.advice(), result.leakBlocks(), result.innocentTable(), readings, result.gcTable(), result.markTable())
	return d
}

func (r *LeaksJSON) verdictLine() (string, Tone) {
	looked := units.Seconds(r.Seconds)
	if r.Cycles > 0 {
		looked = units.Plural(r.Cycles, "cycle") + " in " + looked
	}
	looked += ", " + units.Plural(r.Snapshots, "snapshot")
	if len(r.Files) > 0 {
		looked = units.Plural(len(r.Files), "snapshot")
	}
	if r.LongestPause >= 1 {
		looked += " that paused it for up to " + units.Seconds(r.LongestPause)
	}
	looked = " (" + looked + ")"
	switch {
	case r.Verdict == leak.NoLeak:
		return "No leak: " + r.Reason + looked, Good
	case r.Verdict == leak.Fragmentation:
		return "Fragmentation: " + r.Reason + looked, Bad
	case r.Verdict != leak.Leak:
		return "Inconclusive: " + r.Reason + looked, Unsure
	case r.Culprit() == nil:
		return "Leak: " + r.Reason + looked, Bad
	}
	first := *r.Culprit()
	text := fmt.Sprintf("Leak: %s leaks %s", first.Name, rateOf(first))
	if len(r.Files) > 0 {
		text = fmt.Sprintf("Leak: %s gains %s a snapshot", first.Holder, units.Bytes(first.Rate()))
	}
	if r.Grounds != nil && r.Grounds.Code == leak.OutOfMemory {
		text += ", and " + r.Reason
	}
	if others := len(slices.DeleteFunc(r.leaks(), func(sites []leak.Site) bool { return !sites[0].IsLeak() })) - 1; others > 0 {
		text += ", with " + units.Plural(others, "smaller leak")
	}
	return text + looked, Bad
}

func rateOf(s leak.Site) string {
	if s.PerCycle != nil {
		return units.Bytes(s.Rate()) + " a cycle"
	}
	return units.Bytes(s.Rate()) + " a minute"
}

// leaks groups the growing sites by their holder.
func (r *LeaksJSON) leaks() (groups [][]leak.Site) {
	for _, s := range r.Sites {
		if n := len(groups); s.Verdict == leak.Growing && n > 0 && groups[n-1][0].Leak == s.Leak {
			groups[n-1] = append(groups[n-1], s)
		} else if s.Verdict == leak.Growing {
			groups = append(groups, []leak.Site{s})
		}
	}
	return groups
}

func (r *LeaksJSON) advice() []Block {
	if r.LeastRate > 0 {
		unit := " a minute"
		if r.Cycles > 0 {
			unit = " a cycle"
		} else if len(r.Files) > 0 {
			unit = " a snapshot"
		}
		return []Block{Text{Lines: []string{"A leak of under " + units.Bytes(r.LeastRate) + unit + " in JavaScript's objects would take a longer run to show."}}}
	}
	if r.Advice == "" {
		return nil
	}
	return []Block{Text{Lines: []string{"For a verdict, " + r.Advice + "."}}}
}

func (r *LeaksJSON) leakBlocks() (blocks []Block) {
	rest := Table{Title: "More that grows", Columns: []Column{{Name: "rate", Numeric: true}, {Name: "function"}, {Name: "place"}, {Name: "doubt"}}}
	for i, sites := range r.leaks() {
		s := sites[0]
		if i >= shownLeaks {
			rest.Rows = append(rest.Rows, []string{rateOf(s), s.Name, Place(s.File, s.Line), s.Doubt})
			continue
		}
		blocks = append(blocks, r.leakTable(sites))
		if len(s.RetainedBy) > 0 {
			blocks = append(blocks, Chain{Title: "Held by", Links: inOriginalNames(s.RetainedBy, s.OriginalNames)})
		}
	}
	blocks = append(blocks, unlessEmpty(rest)...)
	if r.Verdict == leak.Leak && (len(r.Sites) == 0 || r.Sites[0].Kind.MayBeCache()) {
		blocks = append(blocks, Text{Lines: []string{"A cache whose bound heapspy cannot see looks the same until it is full. If this may be one, run for longer."}})
	}
	return blocks
}

// nounOfStep finds the class or the function in a step of a chain.
var nounOfStep = regexp.MustCompile(`^(.* \(|)(Function |)([\w$]+)(\)|)$`)

func inOriginalNames(chain []string, names map[string]string) []string {
	chain = slices.Clone(chain)
	for i, step := range chain {
		if parts := nounOfStep.FindStringSubmatch(step); parts != nil {
			chain[i] = parts[1] + parts[2] + cmp.Or(names[parts[3]], parts[3]) + parts[4]
		}
	}
	return chain
}

func (r *LeaksJSON) leakTable(sites []leak.Site) Table {
	s, word := sites[0], "Leak"
	if !s.IsLeak() {
		word = "Suspect"
	}
	table := Table{Title: fmt.Sprintf("%s %d: %s  %s", word, s.Leak, s.Name, Place(s.File, s.Line)), Columns: make([]Column, 2)}
	row := func(given bool, name, text string) {
		if given {
			table.Rows = append(table.Rows, []string{name, text})
		}
	}
	row(len(r.Targets) > 1, "in", s.Target)
	row(s.Heap != "js", "heap", s.Heap)
	row(true, "grows", fmt.Sprintf("%s, %s since the warm-up", rateOf(s), units.Bytes(s.Bytes)))
	for _, other := range sites[1:] {
		row(true, "along with", fmt.Sprintf("%s from %s  %s", rateOf(other), other.Name, Place(other.File, other.Line)))
	}
	objects := "mostly " + cmp.Or(s.OriginalNames[s.Class], s.Class)
	if s.Entries > 0 {
		objects += fmt.Sprintf(", in %s more entries", units.Count(s.Entries))
	}
	if s.DOMNodes > 0 {
		objects += ", with " + units.Plural(s.DOMNodes, "DOM node")
	}
	row(s.Class != "", "objects", objects)
	functionRow := func(name string, f *leak.Function) {
		if f != nil {
			row(true, name, f.Name+"  "+Place(f.File, f.Line))
		}
	}
	functionRow("added by", s.AddedBy)
	functionRow("callback", s.Callback)
	row(s.Doubt != "", "but", s.Doubt)
	row(s.Note != "", "note", s.Note)
	row(s.Kind != "", "likely", kindTitles[s.Kind])
	row(s.Fix != "", "usual fix", s.Fix)
	return table
}

func (r *LeaksJSON) innocentTable() []Block {
	table := Table{Title: "Large or busy, but no leak", Columns: []Column{{Name: "verdict"}, {Name: "bytes", Numeric: true}, {Name: "function"}, {Name: "place"}, {}}}
	for _, s := range r.Sites {
		amount, name := units.Bytes(s.Bytes)+" held", s.Name
		if s.Verdict == leak.ShortLived {
			amount = rateOf(s)
		}
		if len(r.Targets) > 1 {
			name += " in " + s.Target
		}
		if s.Verdict != leak.Growing {
			table.Rows = append(table.Rows, []string{string(s.Verdict), amount, name, Place(s.File, s.Line), s.Note})
		}
	}
	return unlessEmpty(table)
}
