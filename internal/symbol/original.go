package symbol

import (
	"context"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/heapspy/heapspy/internal/symbol/outline"
)

// An original is one source of a map.
type original struct {
	source int32
	file   *file
	// code is nil when the text is lost, or in a language that cannot be outlined.
	code *code
}

// urlOf takes a # for part of a name, since bundlers write paths as they are.
func (m *mapping) urlOf(source int32) string {
	return strings.ReplaceAll(m.Sources[source].URL, "#", "%23")
}

func (m *mapping) locate(source int32) location {
	at := m.at.resolve(m.urlOf(source))
	// What a library was built from is the library's, wherever its map says that it was.
	if folder, name, _, ok := splitPackage(m.unit.at.path); ok && !isLibrary(at.path) && !strings.HasPrefix(name, ".") {
		inPackage := path.Clean("/" + splitQuery(locate(m.urlOf(source)).path).path)
		return location{origin: m.unit.at.origin, path: path.Join(folder, inPackage)}
	}
	return at
}

func (m *mapping) original(ctx context.Context, source int32) *original {
	if o := m.originals[source]; o != nil {
		return o
	}
	s, at := m.Sources[source], m.locate(source)
	f := &file{at: at, ignored: s.Ignored}
	if isLibrary(m.unit.at.path) {
		f.installed = &m.unit.reader
	}
	if !path.IsAbs(s.URL) && !urlOrigin.MatchString(s.URL) && at.isFile() {
		f.short = splitQuery(m.urlOf(source)).path
	}
	var t *text
	if s.Content != nil && *s.Content != "" {
		t = newText(strings.TrimPrefix(*s.Content, "\ufeff"))
	}
	for _, place := range m.places(at) {
		if t == nil {
			t = m.readSource(ctx, source, place)
		}
		isLocalFile := place.isFile() && m.reader.local
		if t != nil && isLocalFile && holds(place.disk(), t.string) {
			f.disk = place.disk()
			break
		}
	}
	o := &original{source: source, file: f}
	if t != nil {
		f.text = t.string
		if outline.Reads(at.path) {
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
	isFrontPage := at.isWeb() && doctype.Match(data)
	if err != nil || isFrontPage {
		return nil
	}
	if m.samples == nil {
		m.samples = m.sampleOriginals()
	}
	t := newText(string(data))
	if !t.fits(m.samples[source]) {
		m.unit.warn("%s has changed since %s was built; its lines are those of the build", shorten(path.Base(at.path)), m.unit.title())
		return nil
	}
	return t
}

var doctype = regexp.MustCompile(`^(?i)<!doctype`)

// sampleOriginals picks some positions in each source.
func (m *mapping) sampleOriginals() [][]position {
	// Once a sample is full, one segment in so many replaces an earlier one, so that a change at the end shows too.
	const stride = 16
	samples := make([][]position, len(m.Sources))
	for i, s := range m.Segments {
		switch {
		case s.Source < 0:
		case len(samples[s.Source]) < fitSample:
			samples[s.Source] = append(samples[s.Source], s.Original)
		case i%stride == 0:
			samples[s.Source][i/stride%fitSample] = s.Original
		}
	}
	return samples
}

// qualifier gives the folders that tell a function from those of its name in the bundle's other
// files. It asks the whole bundle, so that a name does not depend on what a profile happens to hold.
func (m *mapping) qualifier(o *original, name string) string {
	if m.namesakes == nil {
		m.namesakes = map[string][]int32{}
		m.owners = map[string][]int32{}
		m.qualified = map[string][]string{}
		for i, s := range m.Sources {
			if at := m.locate(int32(i)); s.Content != nil && outline.Reads(at.path) && !isLibrary(at.path) {
				m.namesakes[moduleOf(at.path)] = append(m.namesakes[moduleOf(at.path)], int32(i))
			}
		}
	}
	module := moduleOf(o.file.at.path)
	if group := m.namesakes[module]; len(group) > 1 {
		delete(m.namesakes, module)
		for _, source := range group {
			c := newCode(newText(*m.Sources[source].Content), m.locate(source).path)
			for i := -1; i < len(c.funcs); i++ {
				full := module + "." + c.name(i)
				m.owners[full] = append(m.owners[full], source)
			}
		}
	}
	full := module + "." + name
	at, found := slices.BinarySearch(m.owners[full], o.source)
	if !found {
		return ""
	}
	if m.qualified[full] == nil {
		var paths []string
		for _, source := range m.owners[full] {
			paths = append(paths, m.locate(source).path)
		}
		m.qualified[full] = qualifiers(paths)
	}
	return m.qualified[full][at]
}
