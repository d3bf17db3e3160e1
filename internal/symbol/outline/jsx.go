package outline

import "strings"

// startsElement tells JSX from a comparison, and from the type parameters of <T,>(x: T) => x.
func (l *lexer) startsElement() bool {
	if !l.jsx || !l.expectsOperand() {
		return false
	}
	rest := l.src[l.pos+1:]
	n := wordLength(rest)
	if n == 0 {
		return l.peek(1) == '>'
	}
	if !l.types {
		return true
	}
	const window = 1024
	name, after := rest[:n], strings.TrimLeft(rest[n:min(len(rest), n+window)], " ")
	if strings.HasPrefix(after, ">(") {
		return strings.Contains(after, "</"+name)
	}
	continuesAsType := strings.HasPrefix(after, ",") || strings.HasPrefix(after, "=") || strings.HasPrefix(after, "extends ")
	return name != "const" && !continuesAsType && l.word(len(l.list)-1) != "function"
}

// tag reads one piece of an opening tag. It turns onClick={f} into the tokens
// of onClick: (f), so that f is named as in the object that it compiles to.
func (l *lexer) tag() {
	switch c := l.peek(0); {
	case c == '{':
		l.push('(', 1, bracket{closer: '}', resume: inTag})
	case c == '"' || c == '\'':
		text, _, _ := strings.Cut(l.src[l.pos+1:], string(c))
		l.emit(',', len(text)+2)
	case c == '/' && l.skipComment():
	case c == '/' && l.peek(1) == '>':
		l.endElement(2)
	case c == '<':
		l.skipTypeArguments()
	case c == '>':
		l.open[len(l.open)-1].mode = inChildren
		l.pos++
	default:
		n := wordLength(l.src[l.pos:])
		if n > 0 && l.peek(n) == '=' {
			l.emit(tWord, n)
			l.emit(':', 1)
		} else {
			l.pos += max(n, 1)
		}
	}
}

func (l *lexer) skipTypeArguments() {
	for depth := 0; l.pos < len(l.src); {
		c := l.peek(0)
		l.pos++
		if c == '<' {
			depth++
		} else if c == '>' && l.src[l.pos-2] != '=' {
			depth--
			if depth == 0 {
				return
			}
		}
	}
}

func (l *lexer) children() {
	switch c := l.peek(0); {
	case c == '{':
		l.push('(', 1, bracket{closer: '}', resume: inChildren})
	case c == '<' && l.peek(1) == '/':
		name, _, _ := strings.Cut(l.src[l.pos:], ">")
		l.endElement(len(name) + 1)
	case c == '<':
		l.push(tElement, 1, bracket{mode: inTag})
	default:
		l.pos++
	}
}

func (l *lexer) endElement(length int) {
	b := l.pop()
	l.emit(']', length)
	l.list[len(l.list)-1].match = int32(b.token)
}

// scriptsOnly blanks all of a page or a component but its scripts, keeping offsets.
func scriptsOnly(src string) string {
	lower := []byte(src)
	for i, c := range lower {
		if c >= 'A' && c <= 'Z' {
			lower[i] = c | lowerCaseBit
		}
	}
	out := []byte(strings.Repeat(" ", len(src)))
	for rest := string(lower); ; {
		_, tag, found := strings.Cut(rest, "<script")
		if !found {
			return string(out)
		}
		_, body, _ := strings.Cut(tag, ">")
		start := len(src) - len(body)
		body, rest, _ = strings.Cut(body, "</script")
		end := start + len(body)
		copy(out[start:], src[start:end])
		if end < len(out) {
			out[end] = '\n'
		}
	}
}
