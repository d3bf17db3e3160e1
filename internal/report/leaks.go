package report

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/heapspy/heapspy/internal/analysis/leak"
	"github.com/heapspy/heapspy/internal/analysis/trend"
	"github.com/heapspy/heapspy/internal/units"
)

// shownLeaks is how many a terminal tells in full.
const shownLeaks = 6

// LeaksJSON is the result of leaks.
type LeaksJSON struct {
	*leak.Findings
	*WatchJSON
	SavedHeap *SavedHeap `json:"saved_heap,omitempty"`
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
	result := &LeaksJSON{Findings: findings, WatchJSON: d.JSON.(*WatchJSON)} //nolint:forcetypeassert // Watch says so.
	result.Kind, d.JSON = "leaks", result
	result.Warnings = append(result.Warnings, warnings...)
	d.Warnings = result.Warnings
	d.Headline, d.Tone = result.verdictLine()
	result.adoptFindings()
	explainSeries(result.Series, findings.Explained)
	var warmUp leak.Checkpoint
	if evidence, err := leak.ReadEvidence(history); err == nil {
		warmUp = evidence.WarmUp()
		result.cycles = cycleClockOf(evidence.Run, warmUp)
	}
	shown := result.withoutLeakedWorkers()
	readings := slices.Concat(shown.seriesTables(), leakCharts(shown, history, warmUp), result.nativeBlocks())
	if len(result.Wasm) > 0 {
		// A page's breakdown says nothing here without a second side.
		readings = append(readings, result.wasmBlocks(history)...)
	}
	d.Blocks = slices.Concat(result.advice(), result.allLeakBlocks(), result.innocentTable(), readings, shown.gcTable(), result.markTable())
	return d
}

// effort says what the verdict rests on, and what that cost the target.
func (r *LeaksJSON) effort() string {
	if len(r.Files) > 0 {
		return units.Plural(len(r.Files), "snapshot")
	}
	text := units.Seconds(r.Seconds)
	if r.Cycles > 0 {
		text = units.Plural(r.Cycles, cycleNoun(r.Findings)) + " in " + text
	}
	if r.Via == "copy" {
		return fmt.Sprintf("%s, %d copies of its heap that paused it for up to %s", text, r.Snapshots, milliseconds(r.LongestPause*1000))
	}
	text += ", " + units.Plural(r.Snapshots, "snapshot")
	if r.LongestPause > 0 {
		text += " that paused it for up to " + milliseconds(r.LongestPause*1000)
	}
	return text
}

func (r *LeaksJSON) verdictLine() (string, Tone) {
	looked := " (" + r.effort() + ")"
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
	text := fmt.Sprintf("Leak: %s leaks %s", first.Name, r.rateOf(first))
	if len(r.Files) > 0 {
		text = fmt.Sprintf("Leak: %s gains %s a snapshot", first.Holder, units.Bytes(first.Rate()))
	}
	if whole := leak.Total(r.leaks()[0]).Rate(); whole > first.Rate() {
		text += ", of " + units.Bytes(whole) + " that one holder gains"
	}
	if r.Grounds != nil && r.Grounds.Code == leak.OutOfMemory {
		text += ", and " + r.Reason
	}
	if others := len(slices.DeleteFunc(r.leaks(), func(sites []leak.Site) bool { return !sites[0].IsLeak() })) - 1; others > 0 {
		text += ", with " + units.Plural(others, "smaller leak")
	}
	return text + looked, Bad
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
		least := units.Bytes(r.LeastRate) + unit
		return []Block{Text{Lines: []string{"A leak of under " + least + " in JavaScript's objects would take a longer run to show."}}}
	}
	if r.Advice == "" || r.Verdict != leak.Inconclusive {
		return nil
	}
	return []Block{Text{Lines: []string{"For a verdict, " + r.Advice + "."}}}
}

// allLeakBlocks lists the leaks if there are several, so that the first screen has them all, and then tells of each.
func (r *LeaksJSON) allLeakBlocks() (blocks []Block) {
	list := Table{Columns: []Column{
		{Name: "leak", Numeric: true}, {Name: "rate", Numeric: true}, {Name: "function"}, {Name: "holder", Optional: true},
	}}
	for i, sites := range r.leaks() {
		s := sites[0]
		number := strconv.Itoa(s.Leak)
		if !s.IsLeak() {
			number += "?"
		}
		list.Rows = append(list.Rows, []string{number, r.rateOf(leak.Total(sites)), s.Name, s.Holder})
		for _, block := range r.leakBlocks(sites) {
			if _, is := block.(PageOnly); i >= shownLeaks && !is {
				block = PageOnly{block}
			}
			blocks = append(blocks, block)
		}
	}
	if slices.ContainsFunc(r.leaks(), func(sites []leak.Site) bool { return sites[0].Target != r.Sites[0].Target }) {
		list.Columns = append(list.Columns, Column{Name: "in"})
		for i, sites := range r.leaks() {
			list.Rows[i] = append(list.Rows[i], sites[0].Target)
		}
	}
	if len(list.Rows) > shownLeaks {
		list.Note = fmt.Sprintf("A terminal shows the first %d in full. --html and --json have them all.", shownLeaks)
	}
	if len(list.Rows) > 1 {
		blocks = slices.Insert(blocks, 0, Block(list))
	}
	isProven := r.Grounds != nil && r.Grounds.Code == leak.OutOfMemory
	if r.Verdict == leak.Leak && !isProven && (len(r.Sites) == 0 || mayBeCache(r.Sites[0])) {
		const caveat = "A cache whose bound heapspy cannot see looks the same until it is full. If this may be one, run for longer."
		blocks = append(blocks, Text{Lines: []string{caveat}})
	}
	return blocks
}

// mayBeCache is false for what waits to be released.
func mayBeCache(s leak.Site) bool { return s.Kind.MayBeCache() && s.Release == nil && s.Counted == nil }

func (r *LeaksJSON) innocentTable() []Block {
	table := Table{Title: "Large or busy, but no leak", Columns: []Column{
		{Name: "verdict"}, {Name: "bytes", Numeric: true}, {Name: "function"}, {Name: "place", Optional: true}, {},
	}}
	for _, s := range r.Sites {
		amount, name := units.Bytes(s.Bytes)+" held", s.Name
		if s.Verdict == leak.ShortLived {
			amount = r.rateOf(s)
		}
		if len(r.Targets) > 1 {
			name += " in " + s.Target
		}
		if s.Verdict != leak.Growing {
			table.Rows = append(table.Rows, []string{string(s.Verdict), amount, name, placeOf(s), s.Note})
		}
	}
	return unlessEmpty(table)
}
