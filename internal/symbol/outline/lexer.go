package outline

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

// What an open bracket resumes when it closes.
type mode byte

const (
	inCode mode = iota
	inTemplate
	inTag      // between a JSX element's < and >
	inChildren // between a JSX element's tags
)

type bracket struct {
	token  int
	closer byte
	mode   mode // the mode inside it
	resume mode
}

// A lexer splits text into tokens and pairs the brackets. A substitution in a
// template or in JSX becomes a pair of parentheses.
type lexer struct {
	tokens
	dialect
	pos     int
	newline bool
	open    []bracket
	braces  int // how many of open a '}' closes
	// noRegexpBefore saves searching a long line again after one search failed.
	noRegexpBefore int
}

func tokenize(src string, d dialect) tokens {
	const usualTokenBytes = 6
	l := lexer{tokens: tokens{src, make([]token, 0, len(src)/usualTokenBytes)}, dialect: d}
	if strings.HasPrefix(src, "#!") {
		l.skipLine()
	}
	for l.pos < len(src) {
		current := inCode
		if len(l.open) > 0 {
			current = l.open[len(l.open)-1].mode
		}
		switch current {
		case inTag:
			l.tag()
		case inChildren:
			l.children()
		default:
			l.code()
		}
	}
	for _, b := range l.open {
		l.list[b.token].match = int32(len(l.list))
	}
	return l.tokens
}

func (l *lexer) emit(kind byte, length int) {
	end := min(l.pos+length, len(l.src))
	l.list = append(l.list, token{kind: kind, newline: l.newline, start: int32(l.pos), end: int32(end)})
	l.pos = end
	l.newline = false
}

func (l *lexer) peek(n int) byte {
	if l.pos+n < len(l.src) {
		return l.src[l.pos+n]
	}
	return 0
}

func (l *lexer) ahead(length int) string { return l.src[l.pos:min(l.pos+length, len(l.src))] }

func (l *lexer) code() {
	switch c := l.src[l.pos]; c {
	case '\n', '\r':
		l.newline = true
		l.pos++
	case ' ', '\t', '\v', '\f':
		l.pos++
		for l.peek(0) == ' ' {
			l.pos++
		}
	case '"', '\'':
		l.emit(tString, l.stringLength())
	case '`':
		l.template(1)
	case '(':
		l.push(c, 1, bracket{closer: ')'})
	case '[':
		l.push(c, 1, bracket{closer: ']'})
	case '{':
		l.push(c, 1, bracket{closer: '}'})
	case ')', ']', '}':
		l.close(c)
	case '/':
		l.slash()
	default:
		switch n := wordLength(l.src[l.pos:]); {
		case n > 0 && isDigit(c):
			if l.peek(n) == '.' {
				n += 1 + wordLength(l.src[l.pos+n+1:])
			}
			l.emit(tNumber, n)
		case n > 0:
			l.emit(tWord, n)
		case c >= utf8.RuneSelf:
			r, size := utf8.DecodeRuneInString(l.src[l.pos:])
			l.newline = l.newline || r == '\u2028' || r == '\u2029'
			l.pos += size
		case c < ' ':
			l.pos++
		default:
			l.operator(c)
		}
	}
}

func wordLength(s string) int {
	n := 0
	for n < len(s) {
		c := s[n]
		if IsWordByte(c) {
			n++
			continue
		}
		if c >= utf8.RuneSelf {
			r, size := utf8.DecodeRuneInString(s[n:])
			if unicode.IsSpace(r) || r == '\ufeff' {
				break
			}
			n += size
			continue
		}
		startsPrivateName := c == '#' && n == 0
		if c != '\\' && !startsPrivateName {
			break
		}
		n++
	}
	return n
}

// IsWordByte tells whether c is an ASCII character of identifiers and numbers.
func IsWordByte(c byte) bool { return wordBytes[c] }

var wordBytes = func() (table [256]bool) {
	for _, c := range "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_$" {
		table[c] = true
	}
	return table
}()

// lowerCaseBit turns an ASCII capital into its small letter.
const lowerCaseBit = 0x20

func isDigit(c byte) bool { return c >= '0' && c <= '9' }

func (l *lexer) operator(c byte) {
	switch l.ahead(3) {
	case "...":
		l.emit(tSpread, 3)
		return
	case "||=", "&&=", "??=":
		l.emit('=', 3)
		return
	case "===", "!==":
		l.emit(tOperator, 3)
		return
	}
	switch l.ahead(2) {
	case "=>":
		l.emit(tArrow, 2)
	case "++", "--":
		l.emit(tStep, 2)
	case "||", "&&", "??", "<<", "==", "!=", "<=", ">=":
		l.emit(tOperator, 2)
	case "?.":
		if isDigit(l.peek(2)) { // as in a?.5:1
			l.emit(c, 1)
		} else {
			l.emit('.', 2)
		}
	default:
		if c == '<' && l.startsElement() {
			l.push(tElement, 1, bracket{mode: inTag})
		} else {
			l.emit(c, 1)
		}
	}
}

func (l *lexer) push(kind byte, length int, b bracket) {
	b.token = len(l.list)
	l.open = append(l.open, b)
	if b.closer == '}' {
		l.braces++
	}
	l.emit(kind, length)
}

func (l *lexer) pop() bracket {
	b := l.open[len(l.open)-1]
	l.open = l.open[:len(l.open)-1]
	if b.closer == '}' {
		l.braces--
	}
	l.list[b.token].match = int32(len(l.list))
	return b
}

// close ignores a stray bracket. A brace also closes whatever was left open
// inside it, so that one mistake spoils one block at most.
func (l *lexer) close(c byte) {
	for c == '}' && l.braces > 0 && l.open[len(l.open)-1].closer != c {
		l.pop()
	}
	if len(l.open) == 0 || l.open[len(l.open)-1].closer != c {
		l.pos++
		return
	}
	b := l.pop()
	if b.resume != inCode {
		c = ')'
	}
	l.emit(c, 1)
	l.list[len(l.list)-1].match = int32(b.token)
	switch b.resume {
	case inTemplate:
		l.template(0)
	case inTag, inChildren:
		l.emit(',', 0)
	}
}

func (l *lexer) stringLength() int {
	quote := l.peek(0)
	for n := 1; l.pos+n < len(l.src); n++ {
		switch l.src[l.pos+n] {
		case quote:
			return n + 1
		case '\n':
			return n
		case '\\':
			n++
			if l.peek(n) == '\r' && l.peek(n+1) == '\n' {
				n++
			}
		}
	}
	return len(l.src) - l.pos
}

// template reads from n bytes on to the template's end or its next substitution.
func (l *lexer) template(n int) {
	for ; l.pos+n < len(l.src) && l.peek(n) != '`'; n++ {
		if l.peek(n) == '\\' {
			n++
		} else if l.peek(n) == '$' && l.peek(n+1) == '{' {
			l.emit(tLiteral, n)
			l.push('(', 2, bracket{closer: '}', resume: inTemplate})
			return
		}
	}
	l.emit(tLiteral, n+1)
}

func (l *lexer) skipLine() {
	if n := strings.IndexAny(l.src[l.pos:], "\n\r"); n >= 0 {
		l.pos += n
	} else {
		l.pos = len(l.src)
	}
}

func (l *lexer) skipComment() bool {
	switch l.peek(1) {
	case '/':
		l.skipLine()
	case '*':
		comment, _, _ := strings.Cut(l.src[l.pos+2:], "*/")
		l.newline = l.newline || strings.Contains(comment, "\n")
		l.pos = min(l.pos+len(comment)+4, len(l.src))
	default:
		return false
	}
	return true
}

func (l *lexer) slash() {
	if l.skipComment() {
		return
	}
	if l.pos >= l.noRegexpBefore && l.expectsOperand() {
		n, inClass := 1, false
		for ; l.pos+n < len(l.src) && l.peek(n) != '\n'; n++ {
			switch c := l.peek(n); {
			case c == '\\':
				n++
			case c == '[' || c == ']':
				inClass = c == '['
			case c == '/' && !inClass:
				l.emit(tLiteral, n+1+wordLength(l.src[l.pos+n+1:]))
				return
			}
		}
		l.noRegexpBefore = l.pos + n
	}
	l.emit('/', 1)
}

// expectsOperand tells a regular expression from a division, and JSX from a comparison.
func (l *lexer) expectsOperand() bool {
	last := len(l.list) - 1
	switch l.kind(last) {
	case '}':
		return true // nobody divides an object or a function
	case ')':
		return l.isWord(l.match(last)-1, "if", "while", "for", "with")
	case '!':
		// TypeScript's x! is a value.
		return !l.types || !l.endsValue(last-1) || l.at(last-1).end != l.at(last).start
	}
	return !l.endsValue(last)
}
