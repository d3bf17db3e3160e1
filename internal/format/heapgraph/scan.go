package heapgraph

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

const (
	bufferSize = 256 << 10

	// These bound the work that a hostile or damaged file can cause.
	maxNesting = 1000
	maxBlanks  = 16 << 20
	maxString  = 1 << 30
	maxLiteral = 400
)

var errTruncated = errors.New("the file ends early: it was cut short, or is still being written")

// scanner reads JSON from a stream. Its first error sticks, and makes every
// later call do nothing, so that callers check once per section.
type scanner struct {
	source  io.Reader
	buf     []byte // buf[pos:] is unread
	pos     int
	passed  int64 // bytes of the input before buf
	ended   error // what the source said when it had no more
	err     error
	scratch []byte
	batches []uint64
	commas  [maxBlocks*blockSize + 8]uint32
}

func newScanner(source io.Reader) *scanner {
	return &scanner{source: source, buf: make([]byte, 0, bufferSize+wordSize)}
}

func (s *scanner) fail(err error) {
	if s.err == nil {
		s.err = err
	}
	s.pos = len(s.buf)
}

func (s *scanner) failf(format string, args ...any) { s.fail(fmt.Errorf(format, args...)) }

// unexpected fails at the byte that is next.
func (s *scanner) unexpected(wanted string) {
	if s.pos == len(s.buf) {
		s.failAtEnd()
		return
	}
	s.failf("byte %d is %q, where %s should be", s.passed+int64(s.pos), s.buf[s.pos], wanted)
}

func (s *scanner) failAtEnd() {
	if errors.Is(s.ended, io.EOF) || errors.Is(s.ended, io.ErrUnexpectedEOF) {
		s.fail(errTruncated)
	}
	s.fail(s.ended)
}

// need reports whether n unread bytes are in the buffer, reading more if not.
func (s *scanner) need(n int) bool { return len(s.buf)-s.pos >= n || s.refill(n) }

func (s *scanner) refill(n int) bool {
	if s.err != nil || s.ended != nil {
		return false
	}
	s.passed += int64(s.pos)
	kept := copy(s.buf, s.buf[s.pos:])
	s.pos = 0
	for kept < n && s.ended == nil {
		var read int
		read, s.ended = s.source.Read(s.buf[kept:bufferSize])
		kept += read
	}
	s.buf = s.buf[:kept]
	return kept >= n
}

// peek skips blanks and returns the next byte, or 0 at the end.
func (s *scanner) peek() byte {
	for blanks := 0; s.need(1); blanks++ {
		switch c := s.buf[s.pos]; c {
		case '\n', ' ', '\r', '\t':
			s.pos++
		default:
			return c
		}
		if blanks == maxBlanks {
			s.failf("more than %d MiB of blanks in a row", maxBlanks>>20)
		}
	}
	return 0
}

func (s *scanner) accept(c byte) bool {
	if s.peek() != c {
		return false
	}
	s.pos++
	return true
}

func (s *scanner) expect(c byte) {
	if !s.accept(c) {
		s.unexpected(strconv.QuoteRune(rune(c)))
	}
}

// each calls item at the start of every item of a list or an object.
func (s *scanner) each(opener, closer byte, item func()) {
	s.expect(opener)
	if s.accept(closer) {
		return
	}
	for s.err == nil {
		item()
		if !s.accept(',') {
			s.expect(closer)
			return
		}
	}
}

// members calls value with each key of an object, at the start of its value.
func (s *scanner) members(value func(key string)) {
	s.each('{', '}', func() {
		key := string(s.text())
		s.expect(':')
		if s.err == nil {
			value(key)
		}
	})
}

// text reads a string, and returns up to maxStringKept bytes of it. They are
// valid until the scanner's next call.
func (s *scanner) text() []byte {
	s.expect('"')
	rest := s.buf[s.pos:]
	if n := bytes.IndexByte(rest, '"'); n >= 0 && n <= maxStringKept && bytes.IndexByte(rest[:n], '\\') < 0 {
		s.pos += n + 1
		return rest[:n]
	}

	text := s.scratch[:0]
	for start := s.passed; s.need(1); {
		s.pos++
		switch c := s.buf[s.pos-1]; c {
		case '"':
			s.scratch = text
			return text[:min(len(text), maxStringKept)]
		case '\\':
			text = utf8.AppendRune(text, s.escape())
		default:
			text = append(text, c)
		}
		if len(text) > maxStringKept {
			text = text[:maxStringKept]
			if s.passed-start > maxString {
				s.failf("a string is longer than %d GiB", maxString>>30)
			}
		}
	}
	s.failAtEnd()
	return nil
}

// escape reads what follows a backslash.
func (s *scanner) escape() rune {
	if !s.need(1) {
		s.failAtEnd()
		return 0
	}
	if i := bytes.IndexByte([]byte(`"\/bfnrt`), s.buf[s.pos]); i >= 0 {
		s.pos++
		return rune("\"\\/\b\f\n\r\t"[i])
	}
	if !s.need(5) {
		s.failAtEnd()
		return 0
	}
	unit, ok := codeUnit(s.buf[s.pos:])
	if !ok {
		s.unexpected("an escape")
		return 0
	}
	s.pos += 5
	if utf16.IsSurrogate(unit) && s.need(6) && s.buf[s.pos] == '\\' {
		low, _ := codeUnit(s.buf[s.pos+1:])
		if pair := utf16.DecodeRune(unit, low); pair != utf8.RuneError {
			s.pos += 6
			return pair
		}
	}
	return unit
}

// codeUnit decodes the uXXXX at the start of text.
func codeUnit(text []byte) (rune, bool) {
	unit, err := strconv.ParseUint(string(text[1:5]), 16, 16)
	return rune(unit), err == nil && text[0] == 'u'
}

// skip reads past one value of any kind.
func (s *scanner) skip(depth int) {
	if depth > maxNesting {
		s.failf("its values nest more than %d deep", maxNesting)
		return
	}
	switch s.peek() {
	case '{':
		s.members(func(string) { s.skip(depth + 1) })
	case '[':
		s.each('[', ']', func() { s.skip(depth + 1) })
	case '"':
		s.text()
	default:
		length := 0
		for ; length < maxLiteral && s.need(1) && inLiteral(s.buf[s.pos]); length++ {
			s.pos++
		}
		if length == 0 {
			s.unexpected("a value")
		}
	}
}

// inLiteral reports whether c can be part of a number, true, false or null.
func inLiteral(c byte) bool { return strings.IndexByte("0123456789+-.eEtrufalsn", c) >= 0 }

// smallValue returns the JSON of the next value, which must fit the buffer.
func (s *scanner) smallValue() []byte {
	s.peek()
	s.need(bufferSize)
	part := scanner{buf: s.buf, pos: s.pos, passed: s.passed, ended: s.ended}
	if part.ended == nil {
		part.ended = fmt.Errorf("it is longer than %d KiB", bufferSize>>10)
	}
	part.skip(0)
	if part.err != nil {
		s.fail(part.err)
		return nil
	}
	value := s.buf[s.pos:part.pos]
	s.pos = part.pos
	return value
}
