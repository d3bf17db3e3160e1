package report

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/heapspy/heapspy/internal/analysis/query"
	"github.com/heapspy/heapspy/internal/format/heapgraph"
	"github.com/heapspy/heapspy/internal/units"
)

// How much of each ranking is shown. The JSON has every class.
const (
	classesShown = 15
	holdersShown = 8
	chainsShown  = 8
	stringsShown = 15
	nameWidth    = 56
)

// SnapshotOptions says what to tell of a heap snapshot.
type SnapshotOptions struct {
	File string
	// Why is a class or an @id whose retainer chains are wanted, or "".
	Why string
	// Strings asks for the duplicated strings.
	Strings bool
	// Top is the length of each ranking, or 0 for the usual one.
	Top int
	// Series lists the files that were taken together, if they just were.
	Series   []string
	Warnings []string
}

type snapshotJSON struct {
	Envelope
	File  string `json:"file"`
	Nodes int    `json:"nodes"`
	Bytes uint64 `json:"bytes"`
	*whyJSON
	Holders  []holderJSON   `json:"holders"`
	Detached []detachedJSON `json:"detached"`
	*stringsJSON
	Classes []query.Class `json:"classes"`
}

type holderJSON struct {
	ID         uint32   `json:"id"`
	Class      string   `json:"class"`
	Retained   uint64   `json:"retained"`
	Objects    int      `json:"objects"`
	Alike      int      `json:"alike"`
	RetainedBy []string `json:"retained_by"`
}

type detachedJSON struct {
	ID         uint32   `json:"id"`
	Trees      int      `json:"trees"`
	Elements   int      `json:"elements"`
	Retained   uint64   `json:"retained"`
	RetainedBy []string `json:"retained_by"`
}

type stringsJSON struct {
	Wasted  uint64          `json:"strings_wasted"`
	Strings []duplicateJSON `json:"strings"`
}

type duplicateJSON struct {
	Text       string   `json:"text"`
	Cut        bool     `json:"cut"`
	Count      int      `json:"count"`
	Wasted     uint64   `json:"wasted"`
	RetainedBy []string `json:"retained_by"`
}

// Snapshot tells what is in a heap and what holds it. It fails if Why names nothing in it.
func Snapshot(a *heapgraph.Analysis, options SnapshotOptions) (*Document, error) {
	result := &snapshotJSON{
		Envelope: NewEnvelope("snapshot", options.Warnings), File: options.File,
		Nodes: a.Graph().NodeCount(), Bytes: a.Bytes, Classes: []query.Class{},
	}
	for _, c := range a.Classes {
		result.Classes = append(result.Classes, query.ClassOf(c))
	}
	d := &Document{Warnings: options.Warnings, JSON: result}
	d.Headline = fmt.Sprintf("The heap holds %s in %s.", units.Bytes(a.Bytes), units.Plural(result.Nodes, "object"))

	// A question gets its answer alone; the overview is one command away.
	if options.Why != "" {
		if err := explainWhy(d, result, a, options); err != nil {
			return nil, err
		}
	}
	if options.Strings {
		d.Blocks = append(d.Blocks, duplicatesTable(result, a, cmp.Or(options.Top, stringsShown)))
	}
	overview := slices.Concat([]Block{classTable(a, cmp.Or(options.Top, classesShown))},
		holdersTable(result, a, cmp.Or(options.Top, holdersShown)), detachedTable(result, a, cmp.Or(options.Top, chainsShown)))
	if len(d.Blocks) > 0 {
		for _, block := range overview {
			d.Blocks = append(d.Blocks, PageOnly{block})
		}
		return d, nil
	}

	d.Blocks = overview
	if len(result.Holders) > 0 && len(result.Holders[0].RetainedBy) > 0 {
		top := result.Holders[0]
		d.Headline += fmt.Sprintf(" The largest holder, with %s, is %s.", units.Share(top.Retained, a.Bytes), lastSteps(top.RetainedBy))
	}
	d.Next = seriesSteps(options.Series)
	if class := classToAskAbout(a.Classes); class != "" {
		d.Next = append(d.Next, Step{[]string{"heapspy", "report", options.File, "--why", class}, "what holds a class, or an @id"})
	}
	if len(result.Holders) > 0 {
		d.Next = append(d.Next, objectStep(options.File, result.Holders[0].ID, "what the largest holder has"))
	}
	d.Next = append(d.Next, Step{[]string{"heapspy", "report", options.File, "--strings"}, "duplicated strings"}, viewStep(options.File))
	return d, nil
}

func viewStep(file string) Step {
	return Step{[]string{"heapspy", "view", file}, "explore the heap in a browser"}
}

// SavedSnapshot tells of a snapshot that was taken and not read back.
func SavedSnapshot(size int64, options SnapshotOptions) *Document {
	return &Document{
		Headline: fmt.Sprintf("Saved a heap snapshot of %s.", units.Bytes(size)), Warnings: options.Warnings,
		Next: append(seriesSteps(options.Series), Step{[]string{"heapspy", "report", options.File}, "classes, holders and detached DOM"}),
		JSON: struct {
			Envelope
			File string `json:"file"`
		}{NewEnvelope("snapshot", options.Warnings), options.File},
	}
}

func seriesSteps(files []string) []Step {
	if len(files) < 2 {
		return nil
	}
	return []Step{{append([]string{"heapspy", "diff"}, files[max(0, len(files)-3):]...), "what came between them, and stayed"}}
}

// classToAskAbout prefers a class that the program defines.
func classToAskAbout(classes []heapgraph.Class) string {
	var best heapgraph.Class
	weight := func(c heapgraph.Class) uint64 {
		const ownWeight = 20
		isOwn := c.Script != "" && !strings.HasPrefix(c.Script, "node:")
		if isOwn || strings.HasPrefix(c.Name, "Detached <") {
			return ownWeight * c.Shallow
		}
		return c.Shallow
	}
	for _, c := range classes {
		if !isEngineClass(c.Name) && weight(c) > weight(best) {
			best = c
		}
	}
	return best.Name
}

func isEngineClass(name string) bool {
	return strings.HasPrefix(name, "(") || strings.HasPrefix(name, "system / ") || strings.Contains(name, "Node / ")
}

func classTable(a *heapgraph.Analysis, top int) Table {
	table := Table{
		Title:   "Classes, by retained size: what would be freed with their objects",
		Columns: figuresThenText(4, "retained", "share", "shallow", "count", "class"),
	}
	for _, c := range a.Classes[:min(top, len(a.Classes))] {
		table.Rows = append(table.Rows, []string{
			units.Bytes(c.Retained), units.Share(c.Retained, a.Bytes), units.Bytes(c.Shallow), units.Count(c.Count),
			className(c.Name, c.Script, c.Line),
		})
	}
	table.Note = "Classes retain each other, so the shares overlap."
	if more := len(a.Classes) - top; more > 0 {
		table.Note += fmt.Sprintf(" --json has %s more.", units.Count(more))
	}
	return table
}

func className(name, script string, line int) string {
	if script == "" {
		return shortName(name)
	}
	if !strings.HasPrefix(script, "node:") {
		script = path.Base(strings.ReplaceAll(script, `\`, "/"))
	}
	return shortName(name) + "  " + Place(shortName(script), line)
}

func shortName(text string) string { return shorten(text, nameWidth) }

// figuresThenText makes columns of which the first few are numeric.
func figuresThenText(figures int, names ...string) (columns []Column) {
	for i, name := range names {
		columns = append(columns, Column{Name: name, Numeric: i < figures})
	}
	return columns
}

func objectID(id uint32) string { return "@" + strconv.FormatUint(uint64(id), 10) }

func joinChain(words []string) string {
	if len(words) == 0 {
		return "only weak references or the inspector"
	}
	return strings.Join(words, " → ")
}

// lastSteps is enough of a chain for a headline.
func lastSteps(words []string) string {
	const kept = 3
	if len(words) > kept+1 {
		words = slices.Concat(words[:1], []string{"…"}, words[len(words)-kept+1:])
	}
	return joinChain(words)
}

func chainJSON(words []string) []string { return append([]string{}, words...) }

func holdersTable(result *snapshotJSON, a *heapgraph.Analysis, top int) []Block {
	table := Table{
		Title:   "Largest single holders",
		Columns: figuresThenText(4, "retained", "share", "objects", "id", "held by"),
	}
	result.Holders = []holderJSON{}
	for _, h := range a.Holders(top) {
		id := a.Graph().ID(h.Node)
		result.Holders = append(result.Holders, holderJSON{id, a.Class(h.Node), h.Retained, h.Objects, h.Alike, chainJSON(h.Words)})
		chain := joinChain(h.Words)
		if h.Alike > 0 {
			chain += fmt.Sprintf(", and %s more like it", units.Count(h.Alike))
		}
		table.Rows = append(table.Rows, []string{
			units.Bytes(h.Retained), units.Share(h.Retained, a.Bytes), units.Count(h.Objects), objectID(id), chain,
		})
	}
	if len(table.Rows) == 0 {
		return nil
	}
	return []Block{table}
}

func detachedTable(result *snapshotJSON, a *heapgraph.Analysis, top int) []Block {
	result.Detached = []detachedJSON{}
	dom := a.DetachedDOM(top)
	if len(dom.Largest) == 0 {
		return nil
	}
	table := Table{
		Title: fmt.Sprintf("Detached DOM: %s of %s in all, which retain %s",
			units.Plural(dom.Trees, "tree"), units.Plural(dom.Elements, "element"), units.Bytes(dom.Retained)),
		Columns: figuresThenText(4, "retained", "trees", "elements", "example", "held by"),
	}
	for _, t := range dom.Largest {
		id := a.Graph().ID(t.Example)
		result.Detached = append(result.Detached, detachedJSON{id, t.Trees, t.Elements, t.Retained, t.Words})
		table.Rows = append(table.Rows, []string{
			units.Bytes(t.Retained), units.Count(t.Trees), units.Count(t.Elements), objectID(id), joinChain(t.Words),
		})
	}
	return []Block{table}
}

func duplicatesTable(result *snapshotJSON, a *heapgraph.Analysis, top int) Block {
	worst, wasted := a.Duplicates(top)
	result.stringsJSON = &stringsJSON{wasted, []duplicateJSON{}}
	if len(worst) == 0 {
		return Text{Lines: []string{"No string is duplicated."}}
	}
	table := Table{
		Title:   fmt.Sprintf("Duplicated strings waste %s, %s of the heap", units.Bytes(wasted), units.Share(wasted, a.Bytes)),
		Columns: figuresThenText(2, "wasted", "copies", "text", "mostly held by"),
	}
	for _, s := range worst {
		result.Strings = append(result.Strings, duplicateJSON{s.Text, s.Cut, s.Copies, s.Wasted, chainJSON(s.Words)})
		text := shortName(strconv.Quote(s.Text))
		if s.Cut {
			text = shortName("*" + text)
			table.Note = "* A snapshot has only the start of a long string. " +
				"These copies share that and their size, and may differ later on."
		}
		table.Rows = append(table.Rows, []string{units.Bytes(s.Wasted), units.Count(s.Copies), text, joinChain(s.Words)})
	}
	return table
}
