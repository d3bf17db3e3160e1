package symbol

import (
	"sort"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/heapspy/heapspy/internal/symbol/outline"
	"github.com/heapspy/heapspy/internal/symbol/sourcemap"
)

type position = sourcemap.Position

// A text converts between byte offsets and JavaScript's lines and UTF-16 columns.
// No conversion walks along a line, which in a bundle is megabytes long.
type text struct {
	string
	lines []mark // where each line starts
	wide  []mark // where each character of several bytes ends
}

// A mark is one place, counted in bytes and in UTF-16 units.
type mark struct{ offset, unit int32 }

func newText(s string) *text {
	t := &text{string: s, lines: []mark{{}}, wide: []mark{{}}}
	for i, unit := 0, 0; i < len(s); {
		r, size := rune(s[i]), 1
		if r >= utf8.RuneSelf {
			r, size = utf8.DecodeRuneInString(s[i:])
			unit += utf16.RuneLen(r) - 1
		}
		i, unit = i+size, unit+1
		if size > 1 {
			t.wide = append(t.wide, mark{int32(i), int32(unit)})
		}
		if endsLine(r, s[i:]) {
			t.lines = append(t.lines, mark{int32(i), int32(unit)})
		}
	}
	return t
}

func endsLine(r rune, rest string) bool {
	if r == '\r' {
		return !strings.HasPrefix(rest, "\n")
	}
	return r == '\n' || r == '\u2028' || r == '\u2029'
}

// offset returns -1 for a position that the text does not have.
func (t *text) offset(p position) int {
	if p.Line < 0 || p.Column < 0 || int(p.Line) >= len(t.lines) {
		return -1
	}
	unit := int(t.lines[p.Line].unit) + int(p.Column)
	from := t.wide[sort.Search(len(t.wide), func(i int) bool { return int(t.wide[i].unit) > unit })-1]
	if offset := int(from.offset) + unit - int(from.unit); offset <= t.lineEnd(p.Line) {
		return offset
	}
	return -1
}

func (t *text) lineEnd(line int32) int {
	if int(line)+1 < len(t.lines) {
		return int(t.lines[line+1].offset) - 1
	}
	return len(t.string)
}

func (t *text) position(offset int) position {
	before := func(marks []mark) int {
		return sort.Search(len(marks), func(i int) bool { return int(marks[i].offset) > offset }) - 1
	}
	line, from := before(t.lines), t.wide[before(t.wide)]
	return position{Line: int32(line), Column: from.unit + int32(offset) - from.offset - t.lines[line].unit}
}

// fits tells whether positions from a source map were made for this text: in any
// other, many lie inside a word or past the end of their line.
func (t *text) fits(positions []position) bool {
	wrong := 0
	for _, p := range positions {
		i := t.offset(p)
		if i < 0 || t.isInsideWord(i) {
			wrong++
		}
	}
	return wrong <= 1+len(positions)/10
}

func (t *text) isInsideWord(offset int) bool {
	if offset == 0 || offset == len(t.string) {
		return false
	}
	return outline.IsWordByte(t.string[offset-1]) && outline.IsWordByte(t.string[offset])
}

// code is a text with its functions.
type code struct {
	*text
	funcs outline.Outline
	names *outline.Names
}

func newCode(t *text, file string) *code {
	return &code{text: t, funcs: outline.Scan(t.string, file)}
}

// name is that of the function at an index of the outline, or of the code outside all functions.
func (c *code) name(i int) string {
	if i < 0 {
		return topLevel
	}
	if c.names == nil {
		c.names = c.funcs.Names(nil)
	}
	return c.names.Of(i)
}

// line is the first of the function at an index of the outline, counted from 1.
func (c *code) line(i int) int {
	if i < 0 {
		return 1
	}
	return int(c.position(c.funcs[i].Start).Line) + 1
}
