package outline

// record adds a function or a class to the outline, and returns its index.
func (w *walker) record(f Func, start, params, body int) int {
	f.Start = w.offset(start)
	f.Params = w.offset(params)
	f.Body = w.offset(body)
	f.Parent = w.top().owner
	w.funcs = append(w.funcs, f)
	return len(w.funcs) - 1
}

// add records a function and enters its parameters.
func (w *walker) add(f Func, start, params, body int) int {
	owner := w.record(f, start, params, body)
	if w.kind(params) != '(' {
		return w.enterBody(owner, body)
	}
	s := w.enter(parens, params)
	s.owner = owner
	s.body = body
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
		name = next
		next++
	}
	params, body := w.signature(next)
	if w.kind(body) != '{' {
		return max(body, i+1) // an overload, or no function at all
	}
	calledAtOnce := w.isCall(w.match(body)+1) && w.word(start-1) != "new"
	invoked := calledAtOnce || w.inCalledParens(start)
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
	if w.types && w.kind(after) == ':' && w.mayHaveReturnType(i) {
		after = w.skipType(after + 1)
	}
	if w.kind(after) == tArrow {
		return after + 1
	}
	return 0
}

// mayHaveReturnType tells whether the colon after the parentheses at i can start a type. It cannot if it
// belongs to a condition or a case, or if the parentheses are a call's.
func (w *walker) mayHaveReturnType(i int) bool {
	endsBranch := w.top().conditions > 0 && !w.holdsParameters(i, false)
	isCall := w.endsValue(i-1) && w.word(i-1) != "async" && !w.at(i).newline
	return !endsBranch && !isCall && w.word(i-1) != "case"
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
		case k == tWord, k == '.', k == ',' && w.types:
			body++
		default:
			return i + 1
		}
	}
	owner := w.record(f, i, i, body)
	// The heritage is walked as parameters are, for the functions of mixins.
	w.stack = append(w.stack, scope{kind: parens, end: body, owner: owner, body: body})
	return i + 1
}
