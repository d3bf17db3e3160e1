package report

import (
	"fmt"
	"slices"

	"github.com/heapspy/heapspy/internal/analysis/compare"
	"github.com/heapspy/heapspy/internal/units"
)

const (
	leadersShown   = 15
	othersShown    = 5
	survivorChains = 5
)

type snapshotDiffJSON struct {
	Envelope
	Old        uint64            `json:"old"`
	New        uint64            `json:"new"`
	Paired     bool              `json:"paired"`
	Budget     string            `json:"budget,omitempty"`
	OverBudget bool              `json:"over_budget"`
	Holders    []grownHolderJSON `json:"holders"`
	Changes    []classChangeJSON `json:"changes"`
}

type grownHolderJSON struct {
	ID         uint32   `json:"id"`
	Growth     int64    `json:"growth"`
	Entries    int      `json:"entries"`
	Class      string   `json:"class,omitempty"`
	RetainedBy []string `json:"retained_by"`
}

type classChangeJSON struct {
	Name       string `json:"name"`
	File       string `json:"file,omitempty"`
	Line       int    `json:"line,omitempty"`
	Old        uint64 `json:"old"`
	New        uint64 `json:"new"`
	OldCount   int    `json:"old_count"`
	NewCount   int    `json:"new_count"`
	CountDelta int    `json:"count_delta"`
	*turnoverJSON
	OverBudget bool     `json:"over_budget"`
	Retained   uint64   `json:"retained,omitempty"`
	RetainedBy []string `json:"retained_by,omitempty"`
}

type turnoverJSON struct {
	Added        int    `json:"added"`
	AddedBytes   uint64 `json:"added_bytes"`
	Deleted      int    `json:"deleted"`
	DeletedBytes uint64 `json:"deleted_bytes"`
}

// SnapshotDiff tells how the classes changed between two snapshots, or what survived among three.
func SnapshotDiff(result *compare.Classes, lastFile string) *Document {
	d := &Document{Warnings: result.Warnings, JSON: newSnapshotDiffJSON(result)}
	if result.OfThree {
		d.Headline = survivorsHeadline(result)
		d.Blocks = survivorsBlocks(result)
	} else {
		d.Headline = classesHeadline(result)
		d.Blocks = slices.Concat(grownHoldersTable(result), classChangeTable(result))
	}
	switch {
	case result.OverBudget:
		d.Headline = fmt.Sprintf("Over the budget of %s. %s", &result.Budget, d.Headline)
		d.Tone = Bad
	case result.Budget.IsSet():
		d.Headline = fmt.Sprintf("Within the budget of %s. %s", &result.Budget, d.Headline)
		d.Tone = Good
	}
	if shrank(result) {
		return d
	}
	if len(result.Holders) > 0 {
		d.Next = []Step{objectStep(lastFile, result.Holders[0].ID, "what the holder has, and what holds it")}
	}
	grew := func(c compare.ClassChange) bool { return c.Growth() > 0 && !isEngineClass(c.Name) }
	if at := slices.IndexFunc(result.Changes, grew); at >= 0 {
		d.Next = append(d.Next, Step{[]string{"heapspy", "report", lastFile, "--why", result.Changes[at].Name}, "what holds a class"})
	}
	return d
}

func objectStep(file string, id uint32, purpose string) Step {
	return Step{[]string{"heapspy", "report", file, "--object", objectID(id)}, purpose}
}

func newSnapshotDiffJSON(result *compare.Classes) *snapshotDiffJSON {
	out := &snapshotDiffJSON{
		Envelope: NewEnvelope("diff", result.Warnings), Old: result.Old, New: result.New, Paired: result.Paired,
		Budget: result.Budget.String(), OverBudget: result.OverBudget, Holders: []grownHolderJSON{}, Changes: []classChangeJSON{},
	}
	for _, h := range result.Holders {
		out.Holders = append(out.Holders, grownHolderJSON{h.ID, h.Bytes, h.Entries, h.Class, h.Words})
	}
	for _, c := range result.Changes {
		row := classChangeJSON{
			Name: c.Name, File: c.Script, Line: c.Line, Old: c.Old.Bytes, New: c.New.Bytes, OldCount: c.Old.Count, NewCount: c.New.Count,
			CountDelta: c.New.Count - c.Old.Count, OverBudget: c.OverBudget, Retained: c.Retained,
		}
		if result.Paired {
			row.turnoverJSON = &turnoverJSON{c.Added.Count, c.Added.Bytes, c.Removed.Count, c.Removed.Bytes}
		}
		if len(c.Chains) > 0 {
			row.RetainedBy = c.Chains[0].Words
		}
		out.Changes = append(out.Changes, row)
	}
	return out
}

func grownHoldersTable(result *compare.Classes) []Block {
	if len(result.Holders) == 0 || shrank(result) {
		return nil
	}
	table := Table{Title: "Holders that grew", Columns: figuresThenText(2, "growth", "id", "gained", "holder")}
	for _, h := range result.Holders {
		gained := "-"
		if h.Entries > 0 {
			gained = countDelta(h.Entries) + " " + shortName(h.Class)
		}
		table.Rows = append(table.Rows, []string{units.BytesDelta(h.Bytes), objectID(h.ID), gained, joinChain(h.Words)})
	}
	return []Block{table}
}

// shrank reports the comparison after a fix, in which what has gone matters most.
func shrank(result *compare.Classes) bool {
	return !result.OfThree && !result.OverBudget && result.New < result.Old
}

func classesHeadline(result *compare.Classes) string {
	growth := int64(result.New) - int64(result.Old)
	if len(result.Changes) == 0 {
		return fmt.Sprintf("No class changed: the heap holds %s.", units.Bytes(result.New))
	}
	opening := fmt.Sprintf("The heap went from %s to %s (%s)", units.Bytes(result.Old), units.Bytes(result.New), units.BytesDelta(growth))
	if len(result.Holders) > 0 && !shrank(result) {
		top := result.Holders[0]
		return fmt.Sprintf("%s, with %s in %s.", opening, units.BytesDelta(top.Bytes), lastSteps(top.Words))
	}
	top := result.Changes[0]
	if over := slices.IndexFunc(result.Changes, func(c compare.ClassChange) bool { return c.OverBudget }); over >= 0 {
		top = result.Changes[over]
	} else if growth < 0 {
		top = mostShrunk(result.Changes)
	} else if !result.OverBudget {
		return opening + ", and none of the program's holders grew."
	}
	return fmt.Sprintf("%s, with %s in %s.", opening, units.BytesDelta(top.Growth()), shortName(top.Name))
}

func isProgramsData(class string) bool { return !isEngineClass(class) || class == "(string)" }

// mostShrunk prefers a class of the program's.
func mostShrunk(changes []compare.ClassChange) compare.ClassChange {
	for _, c := range slices.Backward(changes) {
		if c.Growth() < 0 && isProgramsData(c.Name) {
			return c
		}
	}
	return changes[len(changes)-1]
}

func countDelta(delta int) string {
	if delta > 0 {
		return "+" + units.Count(delta)
	}
	return units.Count(delta)
}

func classChangeTable(result *compare.Classes) []Block {
	table := Table{Title: "Classes, by the change in shallow size"}
	table.Columns = figuresThenText(4, "size delta", "count delta", "size", "count", "class")
	if result.Paired {
		table.Columns = slices.Insert(table.Columns, 2, figuresThenText(2, "new", "deleted")...)
	}
	changes := slices.Clone(result.Changes)
	if shrank(result) {
		slices.Reverse(changes)
	}
	for i, c := range changes {
		isAgainst := c.Growth() != 0 && (c.Growth() > 0) == shrank(result)
		saysSomething := c.Growth() != 0 || i == 0
		isLeader := i < leadersShown && !isAgainst && saysSomething
		isOther := isAgainst && i >= len(changes)-othersShown
		if !c.OverBudget && !isLeader && !isOther {
			continue
		}
		name := className(c.Name, c.Script, c.Line)
		if c.OverBudget {
			name += "  (over budget)"
		}
		row := []string{
			units.BytesDelta(c.Growth()), countDelta(c.New.Count - c.Old.Count), units.Bytes(c.New.Bytes), units.Count(c.New.Count), name,
		}
		if result.Paired {
			row = slices.Insert(row, 2, units.Count(c.Added.Count), units.Count(c.Removed.Count))
		}
		table.Rows = append(table.Rows, row)
	}
	if more := len(result.Changes) - len(table.Rows); more > 0 {
		table.Note = fmt.Sprintf("--json has %s more.", units.Count(more))
	}
	if len(table.Rows) == 0 {
		return nil
	}
	return []Block{table}
}

func survivorsHeadline(result *compare.Classes) string {
	var count int
	var bytes uint64
	for _, c := range result.Changes {
		count += c.New.Count
		bytes += c.New.Bytes
	}
	if !result.Paired {
		return fmt.Sprintf("Classes grew by %s (%s) between the first two snapshots, and stayed so in the third.",
			units.Plural(count, "object"), units.Bytes(bytes))
	}
	return fmt.Sprintf("Born between the first two snapshots and still alive in the third: %s, %s.",
		units.Plural(count, "object"), units.Bytes(bytes))
}

func survivorsBlocks(result *compare.Classes) []Block {
	if len(result.Changes) == 0 {
		return nil
	}
	table := Table{Columns: figuresThenText(3, "shallow", "retained", "count", "class")}
	var chains []Block
	explained := 0
	for _, c := range result.Changes[:min(leadersShown, len(result.Changes))] {
		retained := "-"
		if result.Paired {
			retained = units.Bytes(c.Retained)
		}
		table.Rows = append(table.Rows, []string{units.Bytes(c.New.Bytes), retained, units.Count(c.New.Count), shortName(c.Name)})
		// What V8 compiled meanwhile always survives, and is no leak of the program's.
		if explained == survivorChains || len(c.Chains) == 0 || !isProgramsData(c.Name) {
			continue
		}
		explained++
		for _, chain := range c.Chains {
			if chain.Count*10 >= c.Chains[0].Count {
				title := fmt.Sprintf("%s: %s held by", shortName(c.Name), countAre(chain.Count))
				chains = append(chains, Chain{Title: title, Links: chain.Words})
			}
		}
	}
	if more := len(result.Changes) - leadersShown; more > 0 {
		table.Note = fmt.Sprintf("--json has %s more.", units.Count(more))
	}
	return append([]Block{table}, chains...)
}
