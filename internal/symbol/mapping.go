package symbol

import (
	"context"
	"slices"

	"github.com/heapspy/heapspy/internal/symbol/outline"
	"github.com/heapspy/heapspy/internal/symbol/sourcemap"
)

// A mapping takes a script's functions back to the files that they were compiled from.
//
// A map's own names cannot say which class a method is in, and many maps have none. So the
// map only leads to a place in the original text, and that text's outline gives the name.
type mapping struct {
	*sourcemap.Map
	unit      *unit
	at        location
	reader    reader
	originals map[int32]*original
	parents   map[int]family
	// namesakes lists sources by module, and owners by the full name of each of their functions.
	// qualified is parallel to owners.
	namesakes, owners map[string][]int32
	qualified         map[string][]string
	// samples holds some positions in each source, and renamed the script's functions under
	// the map's names. Only a map without its sources' text needs them.
	samples [][]position
	renamed *outline.Names
}

func newMapping(u *unit, decoded *sourcemap.Map, at location, from reader) *mapping {
	return &mapping{Map: decoded, unit: u, at: at, reader: from, originals: map[int32]*original{}, parents: map[int]family{}}
}

// A match is a function of an original, by its index in the outline: -1 is the top level.
type match struct {
	*original
	index int
}

// site names a frame by its original. It fails for code that the bundler added.
func (m *mapping) site(ctx context.Context, f frame) (site, bool) {
	i := m.unit.find(f)
	var found match
	switch {
	case f.at.Line < 0:
	case !f.isTopLevel():
		found = m.match(ctx, f.at, i)
		if found.original == nil && i >= 0 {
			found = m.byParent(ctx, i)
		}
	case len(m.Sources) == 1 && m.Sources[0].URL != "":
		return site{file: m.original(ctx, 0).file, name: topLevel, line: 1}, true
	}
	if found.original == nil {
		return site{}, false
	}
	if found.code == nil {
		return m.withoutText(found.original, f, i)
	}
	c, g := found.code, found.index
	if g >= 0 && c.funcs[g].Class && f.initializer() == "" {
		// A class that was compiled to a function maps to its own start, and not to its constructor's.
		if own := slices.IndexFunc(c.funcs.Children(g), func(i int) bool { return c.funcs[i].Constructor }); own >= 0 {
			g = c.funcs.Children(g)[own]
		}
	}
	s := site{file: found.file, name: c.name(g), line: c.line(g), qualifier: m.qualifier(found.original, c.name(g))}
	if g >= 0 {
		s.name = member(s.name, c.funcs[g], f)
	}
	return s, true
}

// match finds the original of the function at a position, which has index i in the script's outline.
func (m *mapping) match(ctx context.Context, at position, i int) match {
	header, body := m.segments(at, i)
	for _, s := range header {
		// What a bundler wraps around a file also maps to the file's start.
		if s.Original == (position{}) && len(body) > 0 {
			continue
		}
		if o := m.original(ctx, s.Source); o.code != nil {
			offset := o.code.offset(s.Original)
			if g := o.code.funcs.Around(offset); g >= 0 && offset <= o.code.funcs[g].Body {
				return match{o, g}
			}
		}
	}
	if found := m.byLine(ctx, at, i); found.original != nil {
		return found
	}
	// A function that the compiler made, as for async, belongs to the one whose code it holds.
	// One that holds the code of several files is the bundle's own.
	own := append(body, header...)
	spansFiles := len(body) > 0 && body[0].Source != body[len(body)-1].Source
	if len(own) == 0 || spansFiles {
		return match{}
	}
	o := m.original(ctx, own[0].Source)
	if o.code == nil {
		return match{o, -1}
	}
	return match{o, o.code.funcs.Around(o.code.offset(own[0].Original))}
}

// byLine serves maps that have one segment a line: the nth function of a line is the nth of its original.
func (m *mapping) byLine(ctx context.Context, at position, i int) match {
	s, ok := m.Lookup(at)
	if !ok || i < 0 || len(m.Between(position{Line: at.Line}, position{Line: at.Line + 1, Column: -1})) != 1 {
		return match{}
	}
	o := m.original(ctx, s.Source)
	if o.code == nil || int(s.Original.Line) >= len(o.code.lines) {
		return match{}
	}
	onLine := func(c *code, line int32) (first, end int) {
		return c.funcs.Within(int(c.lines[line].offset), c.lineEnd(line))
	}
	first, end := onLine(m.unit.code, at.Line)
	originalFirst, originalEnd := onLine(o.code, s.Original.Line)
	if end-first != originalEnd-originalFirst || i < first || i >= end {
		return match{}
	}
	return match{o, originalFirst + i - first}
}

// byParent serves maps with gaps, as webpack's have. A function that is not mapped at all is the
// nth in its parent's original if the two have equally many, and otherwise counts as its parent.
func (m *mapping) byParent(ctx context.Context, i int) match {
	c := m.unit.code
	f := c.funcs[i]
	if f.Parent < 0 {
		return match{}
	}
	parent, known := m.parents[f.Parent]
	if !known {
		parent = m.familyOf(ctx, f.Parent)
		m.parents[f.Parent] = parent
	}
	if parent.children == nil {
		return match{}
	}
	if len(parent.children) == len(parent.originals) && len(m.segmentsIn(f.Start, f.End)) == 0 {
		n, _ := slices.BinarySearch(parent.children, i)
		return match{parent.original, parent.originals[n]}
	}
	return parent.match
}

// A family is a function's match, with the functions directly in each of the two.
type family struct {
	match
	children, originals []int
}

func (m *mapping) familyOf(ctx context.Context, i int) family {
	c := m.unit.code
	found := family{match: m.match(ctx, c.position(c.funcs[i].Params), i)}
	if found.original == nil {
		found.match = m.byParent(ctx, i)
	}
	if found.original != nil && found.code != nil && found.index >= 0 {
		found.children = c.funcs.Children(i)
		found.originals = found.code.funcs.Children(found.index)
	}
	return found
}

// segmentsIn returns the segments that start from one offset of the script up to another, or at the first.
func (m *mapping) segmentsIn(start, end int) []sourcemap.Segment {
	return m.Between(m.unit.code.position(start), m.unit.code.position(max(end-1, start)))
}

// maxSegments bounds how much of one function is looked at.
const maxSegments = 16

// segments returns those of a function's header, and the first and last of its body that are not
// in an inner function. Without the script's outline, the header is what lies at the frame.
func (m *mapping) segments(at position, i int) (header, body []sourcemap.Segment) {
	if i < 0 {
		near := position{Line: at.Line, Column: at.Column + 1}
		if s, ok := m.Lookup(at); ok && m.Sources[s.Source].URL != "" && m.unit.code == nil {
			header = append(header, s)
		}
		return m.mapped(header, m.Between(at, near)), nil
	}
	c := m.unit.code
	function := c.funcs[i]
	header = m.mapped(nil, m.segmentsIn(function.Start, function.Body))
	from := function.Body
	var last []sourcemap.Segment
	for from < function.End {
		to, next := function.End, function.End
		if inner, end := c.funcs.Within(from, function.End); inner < end && inner != i {
			to = c.funcs[inner].Start
			next = max(c.funcs[inner].End, from+1)
		}
		if to > from {
			own := m.segmentsIn(from, to)
			body = m.mapped(body, own)
			if tail := m.mapped(nil, own[max(len(own)-2, 0):]); len(tail) > 0 {
				last = tail
			}
		}
		from = next
	}
	return header, append(body, last...)
}

// mapped appends the first segments that have a source.
func (m *mapping) mapped(to, segments []sourcemap.Segment) []sourcemap.Segment {
	for _, s := range segments[:min(len(segments), maxSegments)] {
		if s.Source >= 0 && m.Sources[s.Source].URL != "" && len(to) < maxSegments {
			to = append(to, s)
		}
	}
	return to
}

// withoutText names a function from the script's own outline and the map's names.
func (m *mapping) withoutText(o *original, f frame, i int) (site, bool) {
	header, body := m.segments(f.at, i)
	own := append(header, body...)
	if len(own) == 0 {
		return site{}, false
	}
	s := own[0]
	found := site{file: o.file, line: int(s.Original.Line) + 1}
	if i < 0 {
		if s.Name >= 0 && f.name != "" {
			f.name = m.Names[s.Name]
		}
		found.name = fromV8(f)
		found.guessed = true
		found.column = s.Original.Column
		return found, true
	}
	if m.renamed == nil {
		m.renamed = m.unit.code.funcs.Names(m)
	}
	found.name = member(m.renamed.Of(i), m.unit.code.funcs[i], f)
	return found, true
}

// File implements outline.Bundle.
func (m *mapping) File(f outline.Func) (index int, wraps bool) {
	all := m.segmentsIn(f.Start, f.End)
	first := m.mapped(nil, all)
	if len(first) == 0 {
		return -1, false
	}
	last := all[len(all)-1].Source
	spansFiles := last >= 0 && last != first[0].Source
	if spansFiles && f.Parent < 0 && len(f.Label) == 0 {
		return -1, true
	}
	return int(first[0].Source), len(f.Label) == 0 && first[0].Original == position{}
}

// Original implements outline.Bundle.
func (m *mapping) Original(w outline.Word) string {
	at := m.unit.code.position(w.Offset)
	for _, s := range m.Between(at, at) {
		if s.Name >= 0 {
			return m.Names[s.Name]
		}
	}
	return w.Text
}
