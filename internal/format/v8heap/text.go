package v8heap

import (
	"encoding/binary"
	"iter"
	"slices"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/heapspy/heapspy/internal/format/heapgraph"
)

// The bits of a string's type.
const (
	representationMask = 7
	flatString         = 0
	consString         = 1
	externalString     = 2
	slicedString       = 3
	thinString         = 5 // stands for an equal string
	oneByteBit         = 8
)

const (
	stringLengthAt = 12
	firstPartAt    = 16 // of a cons, sliced or thin string
	secondPartAt   = 24 // or the offset of a slice
	externalDataAt = 24 // absent if the characters may move

	// maxNameLength is where V8's snapshots cut strings.
	maxNameLength = 1024
)

func characterSize(t instanceType) int { return 1 + oneIf(t&oneByteBit == 0) }

func (o object) stringLength() int { return o.number(stringLengthAt, 4) }

// A piece is characters of one or two bytes each.
type piece struct {
	data  []byte
	width int
}

func (p piece) length() int { return len(p.data) / p.width }

func (p piece) at(i int) rune {
	if p.width == 1 {
		return rune(p.data[i])
	}
	return rune(binary.LittleEndian.Uint16(p.data[2*i:]))
}

// pieces yields up to limit characters from the start of a string. It ends early where they cannot be read.
func (w *walker) pieces(s object, limit int) iter.Seq[piece] {
	const maxSteps = 1 << 16
	return func(yield func(piece) bool) {
		pending := []object{s}
		for steps := 0; len(pending) > 0 && limit > 0 && steps < maxSteps; steps++ {
			next := pending[len(pending)-1]
			pending = pending[:len(pending)-1]
			if next.has(formString) && next.typ&representationMask == consString {
				pending = append(pending, w.child(next.fields, secondPartAt), w.child(next.fields, firstPartAt))
				continue
			}
			p, ok := w.flatPiece(next, limit)
			if !ok || !yield(p) {
				return
			}
			limit -= p.length()
		}
	}
}

func (w *walker) flatPiece(s object, limit int) (piece, bool) {
	length, skip := min(limit, s.stringLength()), 0
	if s.has(formString) && s.typ&representationMask == slicedString {
		skip = s.smi(secondPartAt)
		s = w.child(s.fields, firstPartAt)
	}
	if s.has(formString) && s.typ&representationMask == thinString {
		s = w.child(s.fields, firstPartAt)
	}
	if !s.has(formString) || skip < 0 || skip+length > s.stringLength() {
		return piece{}, false
	}
	width := characterSize(s.typ)
	switch s.typ & representationMask {
	case flatString:
		start, end := itemsAt+skip*width, itemsAt+(skip+length)*width
		if end <= len(s.fields) {
			return piece{s.fields[start:end], width}, true
		}
	case externalString:
		data := w.whole.Bytes(s.word(externalDataAt)+uint64(skip*width), length*width)
		return piece{data, width}, data != nil
	}
	return piece{}, false
}

// appendString appends the start of a string as UTF-8. It appends nothing for any other object.
func (w *walker) appendString(text []byte, s object) []byte {
	if p, ok := w.flatPiece(s, maxNameLength); ok {
		return p.appendTo(text)
	}
	for p := range w.pieces(s, maxNameLength) {
		text = p.appendTo(text)
	}
	return text
}

func (p piece) appendTo(text []byte) []byte {
	if p.width == 1 && !slices.ContainsFunc(p.data, func(c byte) bool { return c >= utf8.RuneSelf }) {
		return append(text, p.data...)
	}
	for i := 0; i < p.length(); i++ {
		r := p.at(i)
		if utf16.IsSurrogate(r) && i+1 < p.length() {
			if pair := utf16.DecodeRune(r, p.at(i+1)); pair != utf8.RuneError {
				r = pair
				i++
			}
		}
		text = utf8.AppendRune(text, r)
	}
	return text
}

func (w *walker) text(text string) heapgraph.Text { return w.graph.Text([]byte(text)) }

func (w *walker) textOf(s object) heapgraph.Text {
	w.buffer = w.appendString(w.buffer[:0], s)
	return w.graph.Text(w.buffer)
}

const symbolDescriptionAt = 16

// keyText names a property, whose key is a string or a symbol. A private field's is a symbol that is described as #name.
func (w *walker) keyText(key object) heapgraph.Text {
	if !key.is("Symbol") {
		return w.textOf(key)
	}
	switch description := string(w.appendString(nil, w.child(key.fields, symbolDescriptionAt))); {
	case description == "":
		return w.text("<symbol>")
	case description[0] == '#':
		return w.text(description)
	default:
		return w.text("<symbol " + description + ">")
	}
}
