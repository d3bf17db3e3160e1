package report

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/heapspy/heapspy/internal/analysis/leak"
	"github.com/heapspy/heapspy/internal/analysis/trend"
	"github.com/heapspy/heapspy/internal/heap"
	"github.com/heapspy/heapspy/internal/symbol"
	"github.com/heapspy/heapspy/internal/units"
)

// shownChains is how many of a leak's other holders a terminal lists.
const shownChains = 2

// leakBlocks tell one leak: the line to change and the fix first, and then the grounds.
func (r *LeaksJSON) leakBlocks(sites []leak.Site) []Block {
	s := sites[0]
	blocks := []Block{Excerpt{Title: titleOf(s), Call: s.Adder()}, r.factsOf(sites)}
	if len(s.RetainedBy) > 0 {
		links := inOriginalNames(s.RetainedBy, s.OriginalNames)
		if at := slices.Index(s.RetainedBy, s.Holder); at >= 0 {
			links[at] += " [grows]"
		}
		blocks = append(blocks, Chain{Title: "Held by", Links: links})
	}
	for i, chain := range s.OtherChains {
		var block Block = Chain{Title: "And by", Links: chain}
		if i >= shownChains {
			block = PageOnly{block}
		}
		blocks = append(blocks, block)
	}
	if len(s.AddedAt) > 0 {
		blocks = append(blocks, Stack{Title: "Added at", Calls: s.AddedAt})
	}
	var made []leak.Call
	for _, function := range s.Stack {
		made = append(made, leak.Call{Function: function})
	}
	switch stack := (Stack{Title: "Allocated at", Calls: made}); {
	case len(made) < 2:
	case len(s.AddedAt) > 0:
		blocks = append(blocks, PageOnly{stack})
	default:
		blocks = append(blocks, stack)
	}
	return blocks
}

func titleOf(s leak.Site) string {
	word := "Leak"
	if !s.IsLeak() {
		word = "Suspect"
	}
	if s.File == "" && s.Holder != "" && s.Name == leak.UnknownName {
		return fmt.Sprintf("%s %d: %s, from an unknown function", word, s.Leak, s.Holder)
	}
	return fmt.Sprintf("%s %d: %s  %s", word, s.Leak, s.Name, placeOf(s))
}

// placeOf is the line that adds to the holder, or else the function's first.
func placeOf(s leak.Site) string {
	if call := s.Adder(); call != nil {
		return Where(heap.Function(call.Function))
	}
	return Where(heap.Function(s.Function))
}

func (r *LeaksJSON) factsOf(sites []leak.Site) Table {
	s := sites[0]
	table := Table{Columns: make([]Column, 2)}
	row := func(name, text string) {
		if text != "" {
			table.Rows = append(table.Rows, []string{name, text})
		}
	}
	functionRow := func(name string, f *leak.Function) {
		if f != nil {
			row(name, f.Name+"  "+Where(heap.Function(*f)))
		}
	}
	row("but", s.Doubt)
	row("fix", s.Fix)
	// A method that releases an object takes it from all its holders.
	fixesOneHolder := s.Fix != "" && s.Release == nil && s.Counted == nil
	if fixesOneHolder && len(s.OtherChains) > 0 {
		row("and", "the objects stay until what is listed under And by lets go of them too")
	}
	if call := s.Adder(); call != nil {
		row("function", call.Role)
	}
	if s.HolderOwner == "" {
		row("likely", kindTitles[s.Kind])
	}
	row("grows", r.growthOf(s))
	table.Rows = append(table.Rows, nativeRows(s)...)
	row("objects", objectsOf(s))
	for _, other := range sites[1:] {
		row("along with", fmt.Sprintf("%s from %s  %s", r.rateOf(other), other.Name, placeOf(other)))
	}
	for _, call := range s.AlsoAddedAt {
		functionRow("also added by", &call.Function)
	}
	functionRow("added by", s.AddedBy)
	functionRow("made by", s.MadeBy)
	functionRow("callback", s.Callback)
	if len(r.Targets) > 1 {
		row("in", s.Target)
	}
	if s.Heap != leak.JSHeap {
		row("heap", s.Heap)
	}
	row("note", s.Note)
	return table
}

var countedNouns = map[string]string{trend.Workers: "worker", trend.ObjectURLs: "object URL", trend.CSSRules: "CSS rule"}

// rateOf leaves out the bytes of things whose size is not known.
func rateOf(s leak.Site) string {
	unit := " a minute"
	if s.PerCycle != nil {
		unit = " a cycle"
	}
	if s.Counted != nil && s.Rate() == 0 {
		return countOf(*s.Counted) + unit
	}
	return units.Bytes(s.Rate()) + unit
}

func (r *LeaksJSON) rateOf(s leak.Site) string {
	if len(r.Files) > 0 {
		return units.Bytes(s.Rate()) + " a snapshot"
	}
	return rateOf(s)
}

func countOf(c leak.Counted) string {
	text := strconv.FormatFloat(c.Rate, 'f', -1, 64) + " " + countedNouns[c.Metric]
	if c.Rate != 1 {
		text += "s"
	}
	return text
}

func (r *LeaksJSON) growthOf(s leak.Site) string {
	switch {
	case s.Counted == nil:
		return fmt.Sprintf("%s, %s since the warm-up", r.rateOf(s), units.Bytes(s.Bytes))
	case s.Rate() == 0:
		return r.rateOf(s)
	}
	return fmt.Sprintf("%s and %s, %s since the warm-up", countOf(*s.Counted), r.rateOf(s), units.Bytes(s.Bytes))
}

func objectsOf(s leak.Site) string {
	if s.Class == "" || s.Heap == leak.BrowserHeap {
		return ""
	}
	objects := "mostly " + cmp.Or(s.OriginalNames[s.Class], s.Class)
	if s.Entries > 0 {
		objects += fmt.Sprintf(", in %s more entries", units.Count(s.Entries))
	}
	if s.DOMNodes > 0 {
		objects += ", with " + units.Plural(s.DOMNodes, "DOM node")
	}
	return objects
}

// nounOfStep finds the class or the function in a step of a chain.
var nounOfStep = regexp.MustCompile(`^(.* \(|)(Function |)([\w$]+)(\)|)$`)

// inOriginalNames is for a recording of format 1, whose chains have the minified ones.
func inOriginalNames(chain []string, names map[string]string) []string {
	chain = slices.Clone(chain)
	for i, step := range chain {
		if parts := nounOfStep.FindStringSubmatch(step); parts != nil {
			chain[i] = parts[1] + parts[2] + cmp.Or(names[parts[3]], parts[3]) + parts[4]
		}
	}
	return chain
}

// Excerpt is a heading, with the source around a call if there is one.
type Excerpt struct {
	Title string
	Call  *leak.Call
}

// sourceLine is one line of an Excerpt.
type sourceLine struct {
	Number int
	Text   string
	IsCall bool
}

// Lines drops the blank lines at both ends, and the indentation that all share.
func (b Excerpt) Lines() (lines []sourceLine) {
	if b.Call == nil {
		return nil
	}
	indent := lineWidth
	for i, text := range b.Call.Source {
		text = strings.ReplaceAll(text, "\t", indentStep)
		if code := strings.TrimLeft(text, " "); code != "" {
			indent = min(indent, len(text)-len(code))
		} else if i == 0 || i == len(b.Call.Source)-1 {
			continue
		}
		lines = append(lines, sourceLine{b.Call.SourceLine + i, text, b.Call.SourceLine+i == b.Call.Line})
	}
	for i, line := range lines {
		lines[i].Text = line.Text[min(indent, len(line.Text)):]
	}
	return lines
}

func (b Excerpt) writeText(t *textWriter) {
	indent := t.titled(b.Title)
	lines := b.Lines()
	for _, line := range lines {
		marker := " "
		if line.IsCall {
			marker = ">"
		}
		digits := len(strconv.Itoa(lines[len(lines)-1].Number))
		t.line(Clip(Printable(fmt.Sprintf("%s%s %*d | %s", indent, marker, digits, line.Number, line.Text)), lineWidth))
	}
}

func (b Excerpt) html() (string, any) { return "excerpt", b }

// Stack is a list of calls, the innermost first. On a page it unfolds, and so does each call's source.
type Stack struct {
	Title string
	Calls []leak.Call
}

// stackRow is a call, or with no Place a remark between two.
type stackRow struct {
	Name, Place string
	Source      Excerpt
}

// Rows has a remark where frames were left out, and where the stack goes on in an earlier task.
func (b Stack) Rows() (rows []stackRow) {
	for i, call := range b.Calls {
		if call.Skipped > 0 {
			rows = append(rows, stackRow{Name: "… " + units.Plural(call.Skipped, "frame")})
		}
		if call.Earlier && (i == 0 || !b.Calls[i-1].Earlier) {
			rows = append(rows, stackRow{Name: "… in an earlier task:"})
		}
		rows = append(rows, stackRow{withoutPackage(call.Function), Where(heap.Function(call.Function)), Excerpt{Call: &call}})
	}
	return rows
}

// withoutPackage leaves the package and the file out of a library function's name, since its place has them.
func withoutPackage(f leak.Function) string {
	const classAndMethod = 2
	words := strings.Split(f.Name, ".")
	if f.Origin() == symbol.Own {
		return f.Name
	}
	return strings.Join(words[max(len(words)-classAndMethod, 0):], ".")
}

func (b Stack) writeText(t *textWriter) {
	indent := t.titled(b.Title)
	for _, row := range b.Rows() {
		t.wrap(indent, indent+indentStep+indentStep, []string{row.Name + " ", row.Place})
	}
}

func (b Stack) html() (string, any) { return "stack", b }
