package v8heap

import (
	"cmp"

	"github.com/heapspy/heapspy/internal/format/heapgraph"
)

// A Context holds the variables of one scope that closures captured, and its ScopeInfo has their names.
const (
	contextScopeAt    = itemsAt
	contextPreviousAt = itemsAt + wordSize
	contextExtraAt    = itemsAt + 2*wordSize // an extension object, or else the first variable

	scopeFlagsAt  = 8
	scopeLocalsAt = 24
	// With so many variables, their names are in a hash table.
	maxInlineLocals = 75

	scopeHasClassVariable bitField = 1 << 10
	scopeFunctionVariable bitField = 3 << 12
	scopeHasInferredName  bitField = 1 << 14
	variableInContext              = 2
)

// scopeParts has the offsets of a ScopeInfo's optional parts, or 0 for those that it lacks.
type scopeParts struct {
	locals                                        int // how many
	names, functionName, inferredName, start, end int
	functionIsLocal                               bool // a named function expression's own name follows the variables
}

// scopeParts leaves out a module's imports and exports at the end, which the module refers to as well.
func (h *objects) scopeParts(f fields) scopeParts {
	const positionsSize = 2 * wordSize
	flags := cmp.Or(f.number(scopeFlagsAt, 4), f.smi(scopeFlagsAt)) // a Smi up to Node 22
	p := scopeParts{locals: f.smi(scopeLocalsAt), names: h.scopeNames}
	if p.locals < 0 {
		return scopeParts{}
	}
	if p.locals > 0 && isSmi(f.word(p.names)) {
		p.names += wordSize // a module's count of variables comes first
	}
	at := p.names + wordSize*p.locals
	if p.locals >= maxInlineLocals {
		at = p.names + wordSize
	}
	at += wordSize * (p.locals + scopeHasClassVariable.of(flags))
	if scopeFunctionVariable.of(flags) != 0 {
		p.functionName = at
		p.functionIsLocal = scopeFunctionVariable.of(flags) == variableInContext
		at += 2 * wordSize
	}
	if scopeHasInferredName.of(flags) != 0 {
		p.inferredName = at
		at += wordSize
	}
	p.start = scopeLocalsAt + wordSize
	if p.start == h.scopeNames { // up to Node 22 a function's positions come here
		p.start = at
		at += positionsSize * scopeHasInferredName.of(flags)
	}
	// The next object would start with a map, so a ScopeInfo here is the outer one.
	if outer := h.shapeOf(fields(h.from(h.current(f.word(at)))).word(0)); outer != nil && outer.typ == h.scopeInfo {
		at += wordSize
	}
	p.end = at
	return p
}

func oneIf(condition bool) int {
	if condition {
		return 1
	}
	return 0
}

// variableNames returns the names of a scope's variables, in the order of their slots.
func (w *walker) variableNames(pointer uint64) []heapgraph.Text {
	names, known := w.variables[pointer]
	scope := w.object(pointer)
	if known || !scope.has(formScopeInfo) {
		return names
	}
	parts := w.scopeParts(scope.fields)
	names = make([]heapgraph.Text, parts.locals)
	if parts.locals < maxInlineLocals {
		for i := range names {
			names[i] = w.textOf(w.child(scope.fields, parts.names+i*wordSize))
		}
	} else {
		for entry := range entries(w.child(scope.fields, parts.names)) {
			if i := entry.smi(wordSize); isSmi(entry.word(wordSize)) && 0 <= i && i < len(names) {
				names[i] = w.textOf(w.child(entry, 0))
			}
		}
	}
	if parts.functionIsLocal {
		names = append(names, w.textOf(w.child(scope.fields, parts.functionName)))
	}
	w.variables[pointer] = names
	return names
}

func (w *walker) visitContext(o object) {
	w.follow(heapgraph.InternalEdge, w.names.scopeInfo, o.word(contextScopeAt))
	w.follow(heapgraph.InternalEdge, w.names.previous, o.word(contextPreviousAt))
	if o.typ == w.nativeContext {
		w.visitNativeContext(o)
		return
	}
	names := w.variableNames(w.current(o.word(contextScopeAt)))
	first := len(o.fields) - wordSize*len(names)
	if first < contextExtraAt {
		w.fail("a scope has fewer slots than variables")
		return
	}
	for at := contextExtraAt; at < first; at += wordSize {
		w.follow(heapgraph.InternalEdge, w.names.extension, o.word(at))
	}
	for i, name := range names {
		w.followValue(heapgraph.ContextEdge, uint32(name), o.word(first+i*wordSize))
	}
}

// visitNativeContext reads the context of a whole realm, which has its global object and its built-in functions.
func (w *walker) visitNativeContext(o object) {
	for at := contextExtraAt; at < len(o.fields); at += wordSize {
		switch target := w.child(o.fields, at); {
		case !target.ok():
		case target.typ == w.nativeContext:
			w.followWeak(uint32(w.text("next_context_link")), o.word(at))
		case at == contextExtraAt:
			w.follow(heapgraph.InternalEdge, uint32(w.text("global_object")), o.word(at))
		case target.is("ScriptContextTable"):
			w.follow(heapgraph.InternalEdge, uint32(w.text("script_context_table")), o.word(at))
		default:
			w.follow(heapgraph.HiddenEdge, uint32((at-itemsAt)/wordSize), o.word(at))
		}
	}
}
