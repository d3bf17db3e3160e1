package outline

import "slices"

// member handles the start of a member of a class or an object.
func (w *walker) member(start int) int {
	if w.kind(start) == '@' {
		return w.skipDecorator(start)
	}
	i, prefix := w.skipModifiers(start)
	key, next := w.key(i)
	if next == i {
		return w.keylessMember(i)
	}
	if w.is(next, '?', '!') {
		next++
	}
	s := w.top()
	label := append(slices.Clip(s.label), key)
	params, body := w.signature(next)
	switch {
	case w.kind(body) == '{':
		f := Func{Label: label, prefix: prefix}
		f.Wrapper = s.kind == object && (s.wraps || w.isModuleKey(i))
		f.Constructor = s.kind == classBody && key.Text == "constructor" && w.word(start) != "static"
		if !f.Constructor && w.kind(i) == tWord {
			f.Declared = key.Text
		}
		return w.add(f, start, params, body)
	case params >= 0:
		return body // an overload or an abstract method
	case s.kind == object:
		return w.property(i, next, label)
	}
	return w.field(next, label)
}

// skipModifiers returns the token after them, and what a getter's or a setter's name starts with.
func (w *walker) skipModifiers(i int) (next int, prefix string) {
	for ; w.isModifier(i); i++ {
		if text := w.text(i); text == "get" || text == "set" {
			prefix = text + "_"
		}
	}
	return i, prefix
}

func (w *walker) isModifier(i int) bool {
	switch w.text(i) {
	case "*", "static", "async", "get", "set", "accessor",
		"public", "private", "protected", "readonly", "override", "abstract", "declare":
		return w.is(i+1, tWord, tString, tNumber, '[', '*')
	}
	return false
}

func (w *walker) keylessMember(i int) int {
	if s := w.top(); s.kind == object && !w.is(i, ',', '}', ']') {
		s.atMember = false // a spread, or JSX's children
		return i
	}
	if w.kind(i) == '{' {
		w.enter(block, i) // a static block
	}
	return i + 1
}

// property handles what follows the key of an object's member that is no method.
func (w *walker) property(key, next int, label []Word) int {
	s := w.top()
	s.atMember = false
	if w.kind(next) != ':' {
		return next
	}
	if w.kind(key) == tString && w.isModuleKey(key) {
		s.wraps = true
	}
	w.valueAt = next + 1
	w.binding = binding{value: next + 1, label: label}
	return next + 1
}

// field handles what follows the name of a class's field.
func (w *walker) field(next int, label []Word) int {
	if w.kind(next) == ':' {
		next = w.skipType(next + 1)
	}
	if w.kind(next) != '=' {
		return next
	}
	w.binding = binding{value: next + 1, label: label}
	w.stack = append(w.stack, scope{kind: expression, end: w.top().end, owner: w.top().owner})
	return next + 1
}
