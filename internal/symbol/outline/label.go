package outline

import (
	"slices"
	"strings"
)

// maxLabel bounds the words in a label: the last ones say most.
const maxLabel = 4

func (w *walker) wordAt(i int) Word {
	text := w.text(i)
	if w.kind(i) == tString {
		text = strings.Trim(text, `"'`)
	}
	return Word{text, w.offset(i)}
}

// withLast puts a function's own name in place of the name it was assigned to.
func withLast(label []Word, name Word) []Word {
	return append(slices.Clone(label[:max(len(label)-1, 0)]), name)
}

// key reads a member's name. It returns the token after it, which is i if there is none.
func (w *walker) key(i int) (Word, int) {
	switch w.kind(i) {
	case tWord, tString, tNumber:
		return w.wordAt(i), i + 1
	case '[':
		return Word{w.src[w.at(i).end:w.offset(w.match(i))], w.offset(i)}, w.match(i) + 1
	}
	return Word{}, i
}

// passBinding hands the name that waits for the value at from to the one at to.
func (w *walker) passBinding(from, to int) {
	if w.binding.value == from {
		w.binding.value = to
	}
}

// passThroughWrapper names the f of const Row = memo(f) as if it stood alone. Other calls do not
// hand on their name: in const sum = items.reduce(f), f is not the sum.
func (w *walker) passThroughWrapper(i int) {
	if w.binding.value != i {
		return
	}
	callee := i
	if w.kind(i+1) == '.' {
		callee += 2
	}
	switch w.text(callee) {
	case "memo", "forwardRef", "useCallback", "observer", "debounce", "throttle", "memoize", "once", "promisify", "__name":
		if open := w.skipAngles(callee + 1); w.kind(open) == '(' {
			w.binding.value = open
		}
	}
}

// boundTo returns the name that the value starting at token i is given.
func (w *walker) boundTo(i int) []Word {
	switch {
	case w.word(i-1) == "default" && w.word(i-2) == "export":
		return []Word{w.wordAt(i - 1)}
	case w.binding.value != i:
		return nil
	case w.binding.label != nil:
		return w.binding.label[max(len(w.binding.label)-maxLabel, 0):]
	}
	label := w.target(w.binding.target)
	if len(label) == 0 && w.text(w.binding.target) == "exports" {
		return []Word{w.wordAt(w.binding.target)}
	}
	return label
}

// target reads backwards a path such as Cart.prototype.total that ends at token
// i, and leaves out the words that say nothing.
func (w *walker) target(i int) []Word {
	var label []Word
	for range maxLabel + 2 {
		var word Word
		switch w.kind(i) {
		case tWord:
			word = w.wordAt(i)
			i--
		case ']':
			// Only a constant index names a function: handlers[i] names many.
			open := w.match(i)
			isIndex := w.kind(open) == '[' && w.endsValue(open-1)
			isConstant := w.kind(open+1) == tString || w.text(open+1) == "Symbol"
			if !isIndex || !isConstant {
				return label
			}
			word, _ = w.key(open)
			label = slices.Insert(label, 0, word)
			i = open - 1
			continue
		default:
			return label
		}
		isRoot := w.kind(i) != '.'
		switch word.Text {
		case "prototype":
		case "exports", "module", "this", "self", "window", "global", "globalThis":
			if len(label) == 0 && !isRoot && word.Text != "exports" {
				label = append(label, word)
			}
		default:
			label = slices.Insert(label, 0, word)
		}
		if isRoot {
			break
		}
		i--
	}
	return label
}

// objectLabel names the object that opens at token i, also in
// Object.assign(Cart.prototype, {…}).
func (w *walker) objectLabel(i int) []Word {
	if w.kind(i-1) == ',' && w.text(i-2) == "prototype" {
		return w.target(i - 2)
	}
	label := w.boundTo(i)
	if len(label) == 1 && (label[0].Text == "exports" || label[0].Text == "default") {
		return nil
	}
	return label
}

// isCall tells whether the value before token i is called there.
func (w *walker) isCall(i int) bool {
	if w.kind(i) == '.' {
		return (w.text(i+1) == "call" || w.text(i+1) == "apply") && w.kind(i+2) == '('
	}
	return w.kind(i) == '(' && !w.at(i).newline
}

// inCalledParens tells whether the function at token i is the f of (f)().
func (w *walker) inCalledParens(i int) bool {
	isArgument := w.endsValue(i-2) && w.kind(i-2) != '}' && !w.at(i-1).newline
	return w.kind(i-1) == '(' && !isArgument && w.isCall(w.match(i-1)+1)
}

// takesModules tells whether the "(" at token i holds the arguments of a module
// loader: a bundler's helper, or the anonymous function that UMD starts with.
func (w *walker) takesModules(i int) bool {
	switch w.word(i - 1) {
	case "__commonJS", "__commonJSMin", "__esm", "__esmMin", "define":
		return true
	}
	last := i - 1
	if w.kind(last) == ')' {
		last--
	}
	if w.kind(last) != '}' {
		return false
	}
	f := w.funcs.Around(w.offset(last))
	return f >= 0 && w.funcs[f].Wrapper && w.funcs[f].End == int(w.at(last).end)
}

// isModuleKey recognises the keys of webpack's table of modules: a file or a number.
func (w *walker) isModuleKey(i int) bool {
	text := w.wordAt(i).Text
	if w.kind(i) == tString {
		return strings.HasPrefix(text, "./") || strings.HasPrefix(text, "../")
	}
	return w.kind(i) == tNumber
}
