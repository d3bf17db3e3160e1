package report

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/heapspy/heapspy/internal/analysis/compare"
	"github.com/heapspy/heapspy/internal/analysis/leak"
)

const shownChanges = 20

// DiffJSON is the result of diff on profiles and recordings.
type DiffJSON struct {
	Envelope
	Old           float64          `json:"old"`
	New           float64          `json:"new"`
	StandardError float64          `json:"standard_error"`
	Budget        string           `json:"budget,omitempty"`
	OverBudget    bool             `json:"over_budget"`
	Changes       []compare.Change `json:"changes"`
	// OldVerdict and NewVerdict are set for two recordings of leaks.
	OldVerdict string `json:"old_verdict,omitempty"`
	NewVerdict string `json:"new_verdict,omitempty"`
}

// Diff reports what changed, and what is over the budget.
func Diff(result *compare.Result) *Document {
	d := &Document{Warnings: result.Warnings, JSON: &DiffJSON{
		Envelope: NewEnvelope("diff", result.Warnings),
		Old:      result.Total.Old, New: result.Total.New, StandardError: result.Total.StandardError,
		Budget: result.Budget.String(), OverBudget: result.OverBudget(), Changes: append([]compare.Change{}, result.Changes...),
	}}
	d.Headline, d.Tone = diffHeadline(result)
	d.Blocks = []Block{changeTable(result)}
	return d
}

// AddVerdicts puts the verdicts of two runs of leaks into their Diff. A small leak lies within the noise of the levels.
func AddVerdicts(d *Document, before, after *leak.Findings) {
	result := d.JSON.(*DiffJSON)
	result.OldVerdict = string(before.Verdict)
	result.NewVerdict = string(after.Verdict)
	told := func(f *leak.Findings) string {
		if culprit := f.Culprit(); culprit != nil {
			return fmt.Sprintf("leak, of %s in %s", rateOf(*culprit), culprit.Name)
		}
		return string(f.Verdict)
	}
	verdicts := Text{Title: "The verdict of leaks", Lines: []string{"old: " + told(before), "new: " + told(after)}}
	d.Blocks = slices.Insert(d.Blocks, 0, Block(verdicts))
}

// mostImportantFirst ranks changes by what a reader must see first.
func mostImportantFirst(changes []compare.Change) []compare.Change {
	rank := func(c compare.Change) int {
		switch {
		case c.OverBudget:
			return 0
		case c.Significant && c.Ungated == "":
			return 1
		}
		return 2
	}
	return slices.SortedStableFunc(slices.Values(changes), func(a, b compare.Change) int {
		// A metric that names a cause goes before one that only follows, such as RSS.
		bySize := cmp.Compare(math.Abs(b.Growth()), math.Abs(a.Growth()))
		return cmp.Or(cmp.Compare(rank(a), rank(b)), byMetricName(a.Metric, b.Metric), bySize)
	})
}

func diffHeadline(result *compare.Result) (string, Tone) {
	total, top := result.Total, compare.Change{}
	if len(result.Changes) > 0 {
		top = mostImportantFirst(result.Changes)[0]
	}
	budget := result.Budget.String()
	grew := slices.IndexFunc(result.Changes, func(c compare.Change) bool { return c.Ungated == "" && !c.IsCount && c.Growth() > 0 })
	switch {
	case top.OverBudget:
		return fmt.Sprintf("Over the budget of %s: %s", budget, movement(top)), Bad
	case total.OverBudget && grew >= 0:
		return fmt.Sprintf("Over the budget of %s: %s, most in %s", budget, movement(total), result.Changes[grew].Name), Bad
	case total.OverBudget:
		return fmt.Sprintf("Over the budget of %s: %s", budget, movement(total)), Bad
	case total.Ungated != "":
		return "Inconclusive: " + movement(total) + ", garbage included", Unsure
	case result.Budget.IsSet():
		return fmt.Sprintf("Within the budget of %s: %s", budget, movement(total)), Good
	case !top.Significant || top.Ungated != "":
		if !total.Significant {
			return "No change: " + movement(total), Neutral
		}
		top = total
	}
	if top.Growth() < 0 {
		return "Smaller: " + movement(top), Good
	}
	return "Larger: " + movement(top), Unsure
}

func movement(c compare.Change) string {
	format := formatOfMetric(c.Metric)
	if !c.Significant {
		return fmt.Sprintf("%s went from %s to %s, which is within the noise", c.Name, format(c.Old), format(c.New))
	}
	verb := "grew"
	if c.Growth() < 0 {
		verb = "fell"
	}
	return fmt.Sprintf("%s %s from %s to %s (%s)", c.Name, verb, format(c.Old), format(c.New), relativeChange(c))
}

func relativeChange(c compare.Change) string {
	switch {
	case c.Growth() == 0:
		return "0%"
	case c.Old == 0:
		return "new"
	}
	return fmt.Sprintf("%+.1f%%", 100*c.Growth()/c.Old)
}

func changeTable(result *compare.Result) Table {
	table := Table{
		Columns: []Column{
			numeric("change"), optional(""), numeric("old"), numeric("new"), numeric("noise"), {Name: "verdict"}, {Name: "name"}, {},
		},
		Note: fmt.Sprintf("Noise is %d standard errors. A smaller change never counts against a budget.", compare.Sigmas),
	}
	total := result.Total
	total.Name = "total"
	shown := mostImportantFirst(result.Changes)
	if len(shown) > shownChanges {
		table.Note += fmt.Sprintf(" --json lists %d more.", len(shown)-shownChanges)
	}
	for _, c := range append([]compare.Change{total}, shown[:min(len(shown), shownChanges)]...) {
		format, detail := formatOfMetric(c.Metric), Place(c.File, c.Line)
		if c.Metric != "" {
			detail = cmp.Or(c.Ungated, c.OldVerdict+" → "+c.NewVerdict)
		}
		table.Rows = append(table.Rows, []string{
			signed(format, c.Growth()), relativeChange(c), format(c.Old), format(c.New),
			"±" + format(compare.Sigmas*c.StandardError), verdictOfChange(c), c.Name, detail,
		})
	}
	return table
}

func verdictOfChange(c compare.Change) string {
	switch {
	case c.OverBudget:
		return "over budget"
	case !c.Significant:
		return "-"
	case c.Ungated == compare.Moved:
		return c.Ungated
	case c.Growth() > 0:
		return "larger"
	}
	return "smaller"
}
