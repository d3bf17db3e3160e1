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
	w.stack = append(w.stack, scope{kind: kind, end: w.match(opener), owner: w.top().owner, atMember: kind == object || kind == classBody})
	return w.top()
}

func (w *walker) walk() {
	w.stack = []scope{{end: len(w.list), owner: -1}}
	w.binding.value, w.valueAt, w.typeEnd = -1, -1, -1
	for i := 0; len(w.stack) > 0; {
		switch s := w.top(); {
		case i >= s.end || s.kind == expression && w.endsExpression(i):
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
	s.owner, s.ends = owner, true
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
		word := w.word(i)
		return t.newline && (w.endsValue(i-1) || i == w.typeEnd) && word != "in" && word != "instanceof"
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
		if next := w.kind(i + 1); next != ':' && next != ',' && next != ')' && next != '=' {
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
	if k := w.kind(name); k == '}' || k == ']' {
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
		return declares(word) || takesOperand(word) && word != "do" && word != "else"
	}
	return true
}

// add records a function and enters its parameters.
func (w *walker) add(f Func, start, params, body int) int {
	f.Start, f.Params, f.Body, f.Parent = w.offset(start), w.offset(params), w.offset(body), w.top().owner
	w.funcs = append(w.funcs, f)
	owner := len(w.funcs) - 1
	if w.kind(params) != '(' {
		return w.enterBody(owner, body)
	}
	s := w.enter(parens, params)
	s.owner, s.body = owner, body
	return params + 1
}

// signature reads from the type parameters or the "(" at i on. It returns the
// "(", and the token after the return type, or -1 twice.
func (w *walker) signature(i int) (params, after int) {
	if w.types && w.kind(i) == '<' {
		i = w.skipAngles(i)
	}
	if w.kind(i) != '(' {
		return -1, -1
	}
	after = w.match(i) + 1
	if w.types && w.kind(after) == ':' {
		after = w.skipType(after + 1)
	}
	return i, after
}

// withAsync returns the first token of the function whose next token is i.
func (w *walker) withAsync(i int) int {
	if w.word(i-1) == "async" && !w.at(i).newline {
		return i - 1
	}
	return i
}

func (w *walker) function(i int) int {
	start, next := w.withAsync(i), i+1
	var f Func
	if w.kind(next) == '*' {
		next++
	}
	name := -1
	if w.kind(next) == tWord {
		name, next = next, next+1
	}
	params, body := w.signature(next)
	if w.kind(body) != '{' {
		return max(body, i+1) // an overload, or no function at all
	}
	invoked := w.isCall(w.match(body)+1) && w.word(start-1) != "new" || w.inCalledParens(start)
	if !invoked {
		f.Label = w.boundTo(start)
	}
	if name >= 0 {
		f.Declared = w.text(name)
		f.Label = withLast(f.Label, w.wordAt(name))
	} else {
		f.Wrapper = invoked || w.top().wraps
	}
	return w.add(f, start, params, body)
}

// arrowBody returns the first token of the body, if the "(" at i starts an arrow function.
func (w *walker) arrowBody(i int) int {
	after := w.match(i) + 1
	if w.types && w.kind(after) == ':' && (w.top().conditions == 0 || w.holdsParameters(i, false)) &&
		(!w.endsValue(i-1) || w.word(i-1) == "async" || w.at(i).newline) && w.word(i-1) != "case" {
		after = w.skipType(after + 1)
	}
	if w.kind(after) == tArrow {
		return after + 1
	}
	return 0
}

func (w *walker) arrow(first, params, body int) int {
	start := w.withAsync(first)
	var f Func
	invoked := w.inCalledParens(start)
	if !invoked {
		f.Label = w.boundTo(start)
	}
	f.Wrapper = invoked || w.top().wraps
	return w.add(f, start, params, body)
}

func (w *walker) class(i int) int {
	f, body := Func{Class: true, Label: w.boundTo(i)}, i+1
	if word := w.word(body); word != "" && word != "extends" && word != "implements" {
		// Bundlers write "var Cart = class _Cart".
		if n := len(f.Label); n == 0 || word != "_"+f.Label[n-1].Text {
			f.Label = withLast(f.Label, w.wordAt(body))
		}
	}
	for n := 0; w.kind(body) != '{'; n++ {
		switch k := w.kind(body); {
		case n == maxLookahead:
			return i + 1
		case k == '(' || k == '[':
			body = w.match(body) + 1
		case k == '<' && w.types:
			body = max(w.skipAngles(body), body+1)
		case k == tWord || k == '.' || k == ',' && w.types:
			body++
		default:
			return i + 1
		}
	}
	f.Start, f.Params, f.Body, f.Parent = w.offset(i), w.offset(i), w.offset(body), w.top().owner
	w.funcs = append(w.funcs, f)
	// The heritage is walked as parameters are, for the functions of mixins.
	w.stack = append(w.stack, scope{kind: parens, end: body, owner: len(w.funcs) - 1, body: body})
	return i + 1
}

// member handles the start of a member of a class or an object.
func (w *walker) member(i int) int {
	s := w.top()
	if w.kind(i) == '@' {
		return w.skipDecorator(i)
	}
	var f Func
	start := i
	for ; w.isModifier(i); i++ {
		if text := w.text(i); text == "get" || text == "set" {
			f.prefix = text + "_"
		}
	}
	key, next := w.key(i)
	if next == i {
		if k := w.kind(i); s.kind == object && k != ',' && k != '}' && k != ']' {
			s.atMember = false // a spread, or JSX's children
			return i
		} else if k == '{' {
			w.enter(block, i) // a static block
		}
		return i + 1
	}
	if k := w.kind(next); k == '?' || k == '!' {
		next++
	}
	label := append(s.label[:len(s.label):len(s.label)], key)
	if params, body := w.signature(next); w.kind(body) == '{' {
		f.Label, f.Wrapper = label, s.kind == object && (s.wraps || w.isModuleKey(i))
		if f.Constructor = s.kind == classBody && key.Text == "constructor" && w.word(start) != "static"; !f.Constructor && w.kind(i) == tWord {
			f.Declared = key.Text
		}
		return w.add(f, start, params, body)
	} else if params >= 0 {
		return body // an overload or an abstract method
	}
	if s.kind == object {
		s.atMember = false
		if w.kind(next) != ':' {
			return next
		}
		s.wraps = s.wraps || w.isModuleKey(i) && w.kind(i) == tString
		w.binding, w.valueAt = binding{value: next + 1, label: label}, next+1
		return next + 1
	}
	if w.kind(next) == ':' {
		next = w.skipType(next + 1)
	}
	if w.kind(next) != '=' {
		return next
	}
	w.binding = binding{value: next + 1, label: label}
	w.stack = append(w.stack, scope{kind: expression, end: s.end, owner: s.owner})
	return next + 1
}

func (w *walker) isModifier(i int) bool {
	switch w.text(i) {
	case "*", "static", "async", "get", "set", "accessor", "public", "private", "protected", "readonly", "override", "abstract", "declare":
		next := w.kind(i + 1)
		return next == tWord || next == tString || next == tNumber || next == '[' || next == '*'
	}
	return false
}
