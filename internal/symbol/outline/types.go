package outline

// TypeScript's types are skipped, because (x: T) => U in a type is no function.

// maxLookahead bounds a guess that may have to be taken back.
const maxLookahead = 512

// typeKeyword skips the declaration or the cast that the word at token i starts.
func (w *walker) typeKeyword(i int, word string) int {
	named := w.kind(i+1) == tWord && !w.at(i+1).newline
	switch {
	case (word == "as" || word == "satisfies") && w.endsValue(i-1) && !declares(w.word(i-1)):
		return w.skipType(i + 1)
	case word == "type" && named:
		next := i + 2
		if w.kind(next) == '<' {
			next = w.skipAngles(next)
		}
		if w.kind(next) == '=' {
			return w.skipType(next + 1)
		}
	case word == "interface" && named:
		next := i + 2
		for w.kind(next) == tWord || w.kind(next) == '.' || w.kind(next) == ',' || w.kind(next) == '<' {
			next = max(w.skipAngles(next), next+1)
		}
		if w.kind(next) == '{' {
			return w.match(next) + 1
		}
		return next
	}
	return i + 1
}

// angle handles a "<" in code: type arguments, a generic arrow, a cast or a comparison.
func (w *walker) angle(i int) int {
	if !w.types {
		return i + 1
	}
	end := w.skipAngles(i)
	switch {
	case end == i:
		return i + 1
	case !w.endsValue(i-1) || w.word(i-1) == "async":
		if w.kind(end) == '(' {
			if body := w.arrowBody(end); body > 0 {
				return w.arrow(i, end, body)
			}
		}
		w.passBinding(i, end)
		return end
	case w.kind(end) == '(' || w.kind(end) == tLiteral || w.kind(end) == '{' || w.kind(end) == tWord && w.word(end) == "extends" || end == w.top().end:
		return end
	}
	return i + 1
}

// skipAngles returns the token after the ">" that closes a "<" at i, or i.
func (w *walker) skipAngles(i int) int {
	if w.kind(i) != '<' {
		return i
	}
	for next, depth, n := i, 0, 0; n < maxLookahead; next, n = next+1, n+1 {
		switch w.kind(next) {
		case '<':
			depth++
		case '>':
			if depth--; depth == 0 {
				return next + 1
			}
		case '(', '[', '{':
			next = w.match(next)
		case tOperator:
			if w.text(next) != "<<" {
				return i
			}
			depth += 2
		case tWord, tString, tNumber, tLiteral, tArrow, ',', '.', '|', '&', '?', ':', '=', '-':
		default:
			return i
		}
	}
	return i
}

// skipType returns the token after the type that starts at i.
func (w *walker) skipType(i int) int {
	conditions, branches := 0, 0
	for {
		i = w.skipTypeOperand(i)
		switch kind, word := w.kind(i), w.word(i); {
		case kind == '|' || kind == '&' || word == "is" && !w.at(i).newline:
		case word == "extends":
			conditions++
		case kind == '?' && conditions > 0:
			conditions, branches = conditions-1, branches+1
		case kind == ':' && branches > 0:
			branches--
		default:
			w.typeEnd = i
			return i
		}
		i++
	}
}

func (w *walker) skipTypeOperand(i int) int {
	for ; ; i++ {
		kind := w.kind(i)
		if kind == '<' && w.skipAngles(i) > i {
			i = w.skipAngles(i) - 1
		} else if kind == '(' && w.kind(w.match(i)+1) == tArrow && w.holdsParameters(i, true) {
			i = w.match(i) + 1
		} else if kind != '|' && kind != '&' && kind != '-' && !w.isTypePrefix(i) {
			break
		}
	}
	switch w.kind(i) {
	case '(', '[', '{':
		i = w.match(i) + 1
	case tWord, tString, tNumber, tLiteral:
		i++
	default:
		return i
	}
	for !w.at(i).newline || w.kind(i) == '.' {
		switch kind := w.kind(i); {
		case kind == '.' && w.kind(i+1) == tWord:
			i += 2
		case kind == '[', kind == '(' && w.word(i-1) == "import":
			i = w.match(i) + 1
		case kind == '(' && w.kind(i-1) == tLiteral:
			i = w.match(i) + 2
		case kind == '<' && w.skipAngles(i) > i:
			i = w.skipAngles(i)
		default:
			return i
		}
	}
	return i
}

func (w *walker) isTypePrefix(i int) bool {
	switch w.word(i) {
	case "keyof", "typeof", "readonly", "infer", "unique", "new", "abstract", "asserts":
		next := w.kind(i + 1)
		return next == tWord || next == '(' || next == '[' || next == '{' || next == '<'
	}
	return false
}

// holdsParameters tells the "(" of parameters from one around a type or a
// value. Untyped parameters count only if untyped is set.
func (w *walker) holdsParameters(i int, untyped bool) bool {
	after := i + 2
	switch w.kind(i + 1) {
	case ')', tSpread:
		return true
	case '{', '[':
		after = w.match(i+1) + 1
	case tWord:
	default:
		return false
	}
	kind := w.kind(after)
	return kind == ':' || kind == '?' && w.kind(after+1) == ':' || untyped && (kind == ',' || kind == ')' || kind == '?')
}

// skipDecorator skips the name of the decorator at token i and enters its arguments.
func (w *walker) skipDecorator(i int) int {
	for i++; w.kind(i) == tWord; i++ {
		if i++; w.kind(i) != '.' {
			break
		}
	}
	if i = w.skipAngles(i); w.kind(i) == '(' {
		w.enter(parens, i)
		return i + 1
	}
	return i
}
