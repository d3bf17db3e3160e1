package symbol

import (
	"context"
	"path"
	"strings"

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
	// modules holds the name of each source's module.
	modules []string
	// samples holds some positions in each source, and renamed the script's functions under
	// the map's names. Only a map without its sources' text needs them.
	samples [][]position
	renamed *outline.Names
}

// An original's code is nil when its text is lost, or in a language that cannot be outlined.
type original struct {
	file *file
	code *code
}

func newMapping(u *unit, decoded *sourcemap.Map, at location, from reader) *mapping {
	m := &mapping{Map: decoded, unit: u, at: at, reader: from, originals: map[int32]*original{}}
	paths := make([]string, len(m.Sources))
	for i := range paths {
		paths[i] = m.locate(int32(i)).path
	}
	m.modules = modulesOf(paths)
	return m
}

func (m *mapping) locate(source int32) location {
	at := m.at.resolve(m.Sources[source].URL)
	// What a library was built from is the library's, wherever its map says that it was.
	if folder, name, _, ok := splitPackage(m.unit.at.path); ok && !isLibrary(at.path) && !strings.HasPrefix(name, ".") {
		return location{origin: m.unit.at.origin, path: path.Join(folder, path.Clean("/"+splitQuery(locate(m.Sources[source].URL).path).path))}
	}
	return at
}

func (m *mapping) original(ctx context.Context, source int32) *original {
	if o := m.originals[source]; o != nil {
		return o
	}
	s, at := m.Sources[source], m.locate(source)
	f := &file{at: at, module: m.modules[source]}
	if !path.IsAbs(s.URL) && !urlOrigin.MatchString(s.URL) && at.isFile() {
		f.short = splitQuery(s.URL).path
	}
	var t *text
	if s.Content != nil && *s.Content != "" {
		t = newText(strings.TrimPrefix(*s.Content, "\ufeff"))
	}
	for _, place := range m.places(at) {
		if t != nil && place.isFile() && m.reader.local && holds(place.disk(), t.string) {
			f.disk = place.disk()
			break
		}
		if t == nil {
			if t = m.readSource(ctx, source, place); t != nil && place.isFile() && m.reader.local {
				f.disk = place.disk()
				break
			}
		}
	}
	o := &original{file: f}
	if t != nil {
		if f.text = t.string; outline.Reads(at.path) {
			o.code = newCode(t, at.path)
		}
	}
	m.originals[source] = o
	return o
}

// places lists where a source may be. A path such as webpack://app/./src/a.js is
// relative to a project, which is somewhere above the map.
func (m *mapping) places(at location) []location {
	if at.isFile() || at.isWeb() || !m.at.isFile() {
		return []location{at}
	}
	var places []location
	for dir := m.at.path; dir != path.Dir(dir); {
		dir = path.Dir(dir)
		places = append(places, location{path: path.Join(dir, at.path)})
	}
	return places
}

// readSource reads a source that the map does not carry, unless it has changed since the build.
func (m *mapping) readSource(ctx context.Context, source int32, at location) *text {
	data, err := m.reader.read(ctx, at)
	// A server may answer any path with its front page.
	if err != nil || at.isWeb() && strings.HasPrefix(strings.ToLower(string(data[:min(len(data), 9)])), "<!doctype") {
		return nil
	}
	if m.samples == nil {
		m.samples = make([][]position, len(m.Sources))
		for i, s := range m.Segments {
			if s.Source < 0 {
				continue
			}
			// Later segments replace earlier ones, so that a change at the end shows too.
			if sample := m.samples[s.Source]; len(sample) < fitSample {
				m.samples[s.Source] = append(sample, s.Original)
			} else if i%16 == 0 {
				sample[i/16%fitSample] = s.Original
			}
		}
	}
	t := newText(string(data))
	if !t.fits(m.samples[source]) {
		m.unit.warn("%s has changed since %s was built; its lines are those of the build", shorten(path.Base(at.path)), m.unit.title())
		return nil
	}
	return t
}

// site names a frame by its original. It fails for code that the bundler added.
func (m *mapping) site(ctx context.Context, f frame) (site, bool) {
	switch {
	case f.at.Line < 0:
		return site{}, false
	case f.isTopLevel():
		if len(m.Sources) != 1 || m.Sources[0].URL == "" {
			return site{}, false
		}
		return site{file: m.original(ctx, 0).file, name: topLevel, line: 1}, true
	}
	i := m.unit.find(f)
	header, body := m.segments(f, i)
	for _, s := range header {
		// What a bundler wraps around a file also maps to the file's start.
		if s.Original == (position{}) && len(body) > 0 {
			continue
		}
		if o := m.original(ctx, s.Source); o.code != nil {
			offset := o.code.offset(s.Original)
			if g := o.code.funcs.Around(offset); g >= 0 && offset <= o.code.funcs[g].Body {
				return o.site(g, f), true
			}
		}
	}
	if s, ok := m.byLine(ctx, f, i); ok {
		return s, true
	}
	// A function that the compiler made, as for async, belongs to the one whose code it holds.
	if len(body) > 0 {
		if body[0].Source != body[len(body)-1].Source {
			return site{}, false
		}
		header = append(body[:1:1], header...)
	}
	if len(header) == 0 {
		return site{}, false
	}
	s := header[0]
	o := m.original(ctx, s.Source)
	if o.code == nil {
		return m.withoutText(o, f, i), true
	}
	return o.site(o.code.funcs.Around(o.code.offset(s.Original)), f), true
}

func (o *original) site(g int, f frame) site {
	s := site{file: o.file, name: o.code.name(g), line: o.code.line(g)}
	if g >= 0 {
		s.name = member(s.name, o.code.funcs[g], f)
	}
	return s
}

// maxSegments bounds how much of one function is looked at.
const maxSegments = 16

// segments returns those of a function's header, and the first and last of its body that are not
// in an inner function. Without the script's outline, the header is what lies at the frame.
func (m *mapping) segments(f frame, i int) (header, body []sourcemap.Segment) {
	if i < 0 {
		near := position{Line: f.at.Line, Column: f.at.Column + 1}
		if s, ok := m.Lookup(f.at); ok && m.Sources[s.Source].URL != "" && m.unit.code == nil {
			header = append(header, s)
		}
		return m.mapped(header, m.Between(f.at, near)), nil
	}
	c := m.unit.code
	function := c.funcs[i]
	header = m.mapped(nil, m.Between(c.position(function.Start), c.position(max(function.Body-1, function.Start))))
	from := function.Body
	var last []sourcemap.Segment
	for from < function.End {
		to, next := function.End, function.End
		if inner, end := c.funcs.Within(from, function.End); inner < end && inner != i {
			to, next = c.funcs[inner].Start, max(c.funcs[inner].End, from+1)
		}
		if to > from {
			own := m.Between(c.position(from), c.position(to-1))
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

// byLine serves maps that have one segment a line: the nth function of a line is the nth of its original.
func (m *mapping) byLine(ctx context.Context, f frame, i int) (site, bool) {
	s, ok := m.Lookup(f.at)
	if !ok || i < 0 || len(m.Between(position{Line: f.at.Line}, position{Line: f.at.Line + 1, Column: -1})) != 1 {
		return site{}, false
	}
	o := m.original(ctx, s.Source)
	if o.code == nil || int(s.Original.Line) >= len(o.code.lines) {
		return site{}, false
	}
	onLine := func(c *code, line int32) (first, end int) {
		return c.funcs.Within(int(c.lines[line].offset), c.lineEnd(line))
	}
	first, end := onLine(m.unit.code, f.at.Line)
	originalFirst, originalEnd := onLine(o.code, s.Original.Line)
	if end-first != originalEnd-originalFirst || i < first || i >= end {
		return site{}, false
	}
	return o.site(originalFirst+i-first, f), true
}

// withoutText names a function from the script's own outline and the map's names.
func (m *mapping) withoutText(o *original, f frame, i int) site {
	header, body := m.segments(f, i)
	s := append(header, body...)[0]
	found := site{file: o.file, line: int(s.Original.Line) + 1}
	if i < 0 {
		if s.Name >= 0 && f.name != "" {
			f.name = m.Names[s.Name]
		}
		found.name, found.guessed, found.column = fromV8(f), true, s.Original.Column
		return found
	}
	if m.renamed == nil {
		m.renamed = m.unit.code.funcs.Names(m)
	}
	found.name = member(m.renamed.Of(i), m.unit.code.funcs[i], f)
	return found
}

// File implements outline.Bundle.
func (m *mapping) File(f outline.Func) (index int, wraps bool) {
	all := m.Between(m.unit.code.position(f.Start), m.unit.code.position(max(f.End-1, f.Start)))
	first := m.mapped(nil, all)
	if len(first) == 0 {
		return -1, false
	}
	if last := all[len(all)-1].Source; last >= 0 && last != first[0].Source && f.Parent < 0 && len(f.Label) == 0 {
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
