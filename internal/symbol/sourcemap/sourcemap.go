// Package sourcemap decodes source maps as ECMA-426 defines them, plain and
// indexed, in time and memory proportional to their size.
package sourcemap

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"sort"
	"strings"
)

// A Position counts lines and UTF-16 columns from 0.
type Position struct{ Line, Column int32 }

func (p Position) compare(q Position) int {
	return cmp.Or(cmp.Compare(p.Line, q.Line), cmp.Compare(p.Column, q.Column))
}

// A Segment says where the generated code from one position on came from.
type Segment struct {
	Generated, Original Position
	// Source and Name index Map.Sources and Map.Names, and are -1 when absent.
	Source, Name int32
}

// A Source is one original file.
type Source struct {
	// URL has the map's sourceRoot in front, and may be relative to the map.
	URL string
	// Content is nil when the map does not carry the text.
	Content *string
	// Ignored marks code that the map's maker regards as someone else's.
	Ignored bool
}

// A Map is a decoded source map. The sections of an index map are joined into one.
type Map struct {
	Sources []Source
	Names   []string
	// Segments are ordered by generated position.
	Segments []Segment
}

type document struct {
	Version        float64   `json:"version"`
	File           string    `json:"file"` // unused, but of a checked type
	SourceRoot     string    `json:"sourceRoot"`
	Sources        []string  `json:"sources"`
	SourcesContent []*string `json:"sourcesContent"`
	Names          []string  `json:"names"`
	IgnoreList     []int     `json:"ignoreList"`
	OldIgnoreList  []int     `json:"x_google_ignoreList"`
	Mappings       *string   `json:"mappings"`
	Sections       []section `json:"sections"`
}

type section struct {
	Offset struct {
		Line   *int32 `json:"line"`
		Column *int32 `json:"column"`
	} `json:"offset"`
	Map *document `json:"map"`
}

// Parse decodes a map, and refuses one that the standard calls invalid.
func Parse(data []byte) (*Map, error) {
	// A server may put this line first, so that the map cannot run as a script.
	if bytes.HasPrefix(data, []byte(")]}'")) {
		_, data, _ = bytes.Cut(data, []byte("\n"))
	}
	var doc document
	if err := json.Unmarshal(data, &doc); err != nil {
		if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
			return nil, fmt.Errorf("%s has the wrong type", cmp.Or(wrong.Field, "the document"))
		}
		return nil, fmt.Errorf("not JSON: %w", err)
	}
	m := new(Map)
	if err := m.add(&doc, Position{}); err != nil {
		return nil, err
	}
	return m, nil
}

func (m *Map) add(doc *document, offset Position) error {
	switch {
	case doc.Version != 3:
		return errors.New("version is not 3")
	case doc.Sections != nil && doc.Mappings != nil:
		return errors.New("it has both sections and mappings")
	case doc.Sections != nil:
		return m.addSections(doc.Sections, offset)
	case doc.Mappings == nil:
		return errors.New("mappings is missing")
	case doc.Sources == nil:
		return errors.New("sources is missing")
	}
	if err := m.addMappings(doc, offset); err != nil {
		return err
	}
	root := doc.SourceRoot
	if root != "" && !strings.HasSuffix(root, "/") {
		root += "/"
	}
	if len(root) > maxSourceRoot {
		return errors.New("sourceRoot is too long")
	}
	first := len(m.Sources)
	for i, url := range doc.Sources {
		if url != "" && !strings.Contains(url, "://") {
			url = root + url
		}
		source := Source{URL: url}
		if i < len(doc.SourcesContent) {
			source.Content = doc.SourcesContent[i]
		}
		m.Sources = append(m.Sources, source)
	}
	ignored := doc.IgnoreList
	if ignored == nil {
		ignored = doc.OldIgnoreList
	}
	for _, i := range ignored {
		if i < 0 || i >= len(doc.Sources) {
			return errors.New("ignoreList names a source that does not exist")
		}
		m.Sources[first+i].Ignored = true
	}
	m.Names = append(m.Names, doc.Names...)
	return nil
}

// maxSourceRoot bounds what is copied once for each source.
const maxSourceRoot = 1024

func (m *Map) addSections(sections []section, base Position) error {
	previous, first := base, len(m.Segments)
	for _, s := range sections {
		if s.Map == nil || s.Offset.Line == nil || s.Offset.Column == nil {
			return errors.New("a section lacks its map or its offset")
		}
		offset, ok := shift(base, int64(*s.Offset.Line), int64(*s.Offset.Column))
		if !ok {
			return errors.New("a section's offset is out of range")
		}
		repeatsOffset := offset == previous && len(m.Segments) > first
		if offset.compare(previous) < 0 || repeatsOffset {
			return errors.New("sections overlap or are out of order")
		}
		// Turbopack's sections run a little into the next, which the standard lets a reader accept.
		m.Segments = m.Segments[:m.after(Position{offset.Line, offset.Column - 1})]
		previous = offset
		first = len(m.Segments)
		if err := m.add(s.Map, offset); err != nil {
			return err
		}
	}
	return nil
}

// shift gives the position in the whole script of one within a section.
func shift(base Position, line, column int64) (Position, bool) {
	if line < 0 || column < 0 {
		return Position{}, false
	}
	if line == 0 {
		column += int64(base.Column)
	}
	line += int64(base.Line)
	return Position{int32(line), int32(column)}, line <= math.MaxInt32 && column <= math.MaxInt32
}

// Lookup finds the segment that covers a generated position.
func (m *Map) Lookup(p Position) (Segment, bool) {
	i := m.after(p)
	if i == 0 || m.Segments[i-1].Generated.Line != p.Line {
		return Segment{}, false
	}
	return m.Segments[i-1], m.Segments[i-1].Source >= 0
}

// Between returns the segments that start from one position to another, both included.
// A WebAssembly module's map has one line, with byte offsets for columns.
func (m *Map) Between(from, to Position) []Segment {
	first, _ := slices.BinarySearchFunc(m.Segments, from, func(s Segment, p Position) int { return s.Generated.compare(p) })
	return m.Segments[first:max(first, m.after(to))]
}

func (m *Map) after(p Position) int {
	return sort.Search(len(m.Segments), func(i int) bool { return m.Segments[i].Generated.compare(p) > 0 })
}
