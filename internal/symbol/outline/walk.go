package outline

type scopeKind byte

const (
	block scopeKind = iota
	parens
	object
	classBody
	// An expression is an arrow's body or a field's value, which no bracket closes.
	expression
)

type scope struct {
	kind  scopeKind
	end   int // the token at which it is over, at the latest
	owner int // the function or class that holds it, or -1
	// ends says that the owner is over when this scope is.
	ends bool
	// body is the token of the owner's body, when this scope holds its parameters.
	body int
	// label is the name of an object, which its methods' names start with.
	label      []Word
	atMember   bool
	conditions int // each ? whose : is yet to come
	// wraps says that the functions directly inside are modules.
	wraps bool
}

// A binding is a name that the value starting at a token gets.
type binding struct {
	value int
	// target is the last token of what is assigned to, when label is yet to be read.
	target int
	label  []Word
}

type walker struct {
	tokens
	dialect
	funcs   Outline
	stack   []scope
	binding binding
	// valueAt is the token after the last colon that a value follows, and not a statement.
	valueAt int
	// typeEnd is the token after the last type.
	typeEnd int
}

func (w *walker) top() *scope { return &w.stack[len(w.stack)-1] }

func (w *walker) enter(kind scopeKind, opener int) *scope {
	hasMembers := kind == object || kind == classBody
	w.stack = append(w.stack, scope{kind: kind, end: w.match(opener), owner: w.top().owner, atMember: hasMembers})
	return w.top()
}

func (w *walker) walk() {
	w.stack = []scope{{end: len(w.list), owner: -1}}
	w.binding.value = -1
	w.valueAt = -1
	w.typeEnd = -1
	for i := 0; len(w.stack) > 0; {
		switch s := w.top(); {
		case i >= s.end, s.kind == expression && w.endsExpression(i):
			i = w.leave(i)
		case s.atMember:
			i = w.member(i)
		default:
			i = w.step(i)
		}
	}
}

func (w *walker) leave(i int) int {
	s := *w.top()
	w.stack = w.stack[:len(w.stack)-1]
	switch {
	case s.body > 0:
		return w.enterBody(s.owner, max(s.body, i))
	case s.ends && s.kind == expression:
		w.funcs[s.owner].End = max(int(w.at(i-1).end), w.funcs[s.owner].Body)
	case s.ends:
		w.funcs[s.owner].End = int(w.at(s.end).end)
	}
	return i
}

func (w *walker) enterBody(owner, i int) int {
	if w.kind(i) != '{' {
		w.stack = append(w.stack, scope{kind: expression, end: w.top().end, owner: owner, ends: true})
		return i
	}
	kind := block
	if w.funcs[owner].Class {
		kind = classBody
	}
	s := w.enter(kind, i)
	s.owner = owner
	s.ends = true
	return i + 1
}

func (w *walker) endsExpression(i int) bool {
	switch t := w.at(i); t.kind {
	case ',', ';':
		return true
	case ':':
		return w.top().conditions == 0
	case tWord, tString, tNumber, tStep, '@', '{', '!':
		// Where a semicolon is implied.
		followsEnd := w.endsValue(i-1) || i == w.typeEnd
		return t.newline && followsEnd && !w.isWord(i, "in", "instanceof")
	}
	return false
}

// step handles the token at i, and returns the next one to handle.
func (w *walker) step(i int) int {
	s := w.top()
	switch w.kind(i) {
	case tWord:
		return w.keyword(i)
	case '(':
		if body := w.arrowBody(i); body > 0 {
			return w.arrow(i, i, body)
		}
		w.passBinding(i, i+1)
		w.enter(parens, i).wraps = w.takesModules(i)
	case '[':
		w.enter(parens, i)
	case tElement:
		w.enter(object, i)
	case '{':
		if !w.startsObject(i) {
			w.enter(block, i)
			break
		}
		label, wraps := w.objectLabel(i), s.wraps
		s = w.enter(object, i)
		s.label, s.wraps = label, wraps
	case '=':
		if w.binding.value != i+1 {
			w.binding = binding{value: i + 1, target: i - 1}
		}
	case ',':
		s.atMember = s.kind == object
	case ';':
		s.conditions = 0
	case '?':
		if !w.is(i+1, ':', ',', ')', '=') { // Before those, it marks something as optional.
			s.conditions++
		}
	case ':':
		return w.colon(i)
	case '<':
		return w.angle(i)
	}
	return i + 1
}

func (w *walker) keyword(i int) int {
	if w.kind(i+1) == tArrow {
		return w.arrow(i, i, i+2)
	}
	w.passThroughWrapper(i)
	switch word := w.word(i); {
	case word == "function":
		return w.function(i)
	case word == "class":
		return w.class(i)
	case w.types:
		return w.typeKeyword(i, word)
	}
	return i + 1
}

func (w *walker) colon(i int) int {
	s := w.top()
	if s.conditions > 0 {
		s.conditions--
		w.valueAt = i + 1
		return i + 1
	}
	if !w.types {
		return i + 1
	}
	name := i - 1
	if w.kind(name) == '!' {
		name--
	}
	before := name - 1
	if w.is(name, '}', ']') {
		before = w.match(name) - 1
	}
	if s.kind != parens && !declares(w.word(before)) && w.kind(before) != ',' {
		return i + 1 // a label or a case
	}
	end := w.skipType(i + 1)
	w.binding = binding{value: end + 1, target: name}
	if w.kind(end) != '=' {
		w.binding.value = -1
	}
	return end
}

func declares(word string) bool { return word == "const" || word == "let" || word == "var" }

func (w *walker) startsObject(i int) bool {
	switch w.kind(i - 1) {
	case tEnd, ')', ']', '}', '{', ';', tString, tNumber, tLiteral, tStep:
		return false
	case ':':
		return i == w.valueAt
	case tWord:
		word := w.word(i - 1)
		if word == "do" || word == "else" {
			return false
		}
		return declares(word) || takesOperand(word)
	}
	return true
}
