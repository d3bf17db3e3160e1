package outline

// TypeScript's types are skipped, because (x: T) => U in a type is no function.

// maxLookahead bounds a guess that may have to be taken back.
const maxLookahead = 512

// typeKeyword skips the declaration or the cast that the word at token i starts.
func (w *walker) typeKeyword(i int, word string) int {
	named := w.kind(i+1) == tWord && !w.at(i+1).newline
	isCast := word == "as" || word == "satisfies"
	switch {
	case isCast && w.endsValue(i-1) && !declares(w.word(i-1)):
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
		for w.is(next, tWord, '.', ',', '<') {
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
	case w.is(end, '(', tLiteral, '{'), w.word(end) == "extends", end == w.top().end:
		return end
	}
	return i + 1
}

// skipAngles returns the token after the ">" that closes a "<" at i, or i.
func (w *walker) skipAngles(i int) int {
	if w.kind(i) != '<' {
		return i
	}
	depth := 0
	for next, n := i, 0; n < maxLookahead; next, n = next+1, n+1 {
		switch w.kind(next) {
		case '<':
			depth++
		case '>':
			depth--
			if depth == 0 {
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
		case kind == '|', kind == '&', word == "is" && !w.at(i).newline:
		case word == "extends":
			conditions++
		case kind == '?' && conditions > 0:
			conditions--
			branches++
		case kind == ':' && branches > 0:
			branches--
		default:
			w.typeEnd = i
			return i
		}
		i++
	}
}

// skipTypePrefixes skips what may stand before a type's operand, such as keyof or a function's parameters and arrow.
func (w *walker) skipTypePrefixes(i int) int {
	for {
		switch {
		case w.skipAngles(i) > i:
			i = w.skipAngles(i)
		case w.kind(i) == '(' && w.kind(w.match(i)+1) == tArrow && w.holdsParameters(i, true):
			i = w.match(i) + 2
		case w.is(i, '|', '&', '-'), w.isTypePrefix(i):
			i++
		default:
			return i
		}
	}
}

func (w *walker) skipTypeOperand(i int) int {
	i = w.skipTypePrefixes(i)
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
		return w.is(i+1, tWord, '(', '[', '{', '<')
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
	isOptional := w.kind(after) == '?' && w.kind(after+1) == ':'
	if w.kind(after) == ':' || isOptional {
		return true
	}
	return untyped && w.is(after, ',', ')', '?')
}

// skipDecorator skips the name of the decorator at token i and enters its arguments.
func (w *walker) skipDecorator(i int) int {
	i++
	for w.kind(i) == tWord && w.kind(i+1) == '.' {
		i += 2
	}
	if w.kind(i) == tWord {
		i++
	}
	i = w.skipAngles(i)
	if w.kind(i) == '(' {
		w.enter(parens, i)
		return i + 1
	}
	return i
}
