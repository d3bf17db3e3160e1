package v8heap

import (
	"math"

	"github.com/heapspy/heapspy/internal/format/heapgraph"
)

// Numbers returns the properties of an object, or the variables of a scope, whose values are numbers. A graph lacks those.
// An Array, a Map and a Set have their "length" too.
func (h *Heap) Numbers(n heapgraph.Node) map[string]float64 {
	w := h.walker
	numbers := map[string]float64{}
	add := func(name string, word uint64) {
		if value, ok := w.numberIn(word); ok {
			numbers[name] = value
		}
	}
	o := w.object(w.pointerTo(n))
	if o.has(formContext) && o.typ != w.nativeContext {
		names := w.variableNames(w.current(o.word(contextScopeAt)))
		for i, name := range names {
			add(w.graph.Spell(name), w.variableValue(o.word(len(o.fields)-wordSize*(len(names)-i))))
		}
	}
	if !o.isJavaScript() {
		return numbers
	}
	for key, value := range w.propertiesOf(o) {
		add(w.graph.Spell(w.keyText(key)), value)
	}
	switch o.class {
	case "JSArray":
		add("length", o.word(ownFieldsAt))
	case "JSMap", "JSSet":
		add("length", w.child(o.fields, ownFieldsAt).word(itemsAt))
	}
	return numbers
}

// variableValue looks into the cell in which V8 14 keeps some variables.
func (w *walker) variableValue(word uint64) uint64 {
	if cell := w.object(w.current(word)); cell.is("ContextCell") {
		return cell.word(wordSize)
	}
	return word
}

// Position turns an offset in a script's source into the script's name, and a line and a column that count from 0.
func (h *Heap) Position(scriptID, position int) (url string, line, column int, ok bool) {
	w := h.walker
	script := w.object(w.scripts[scriptID])
	if !script.ok() || position < 0 {
		return "", 0, 0, false
	}
	line, column = w.lineAndColumn(script, position)
	return string(w.appendString(nil, w.child(script.fields, scriptNameAt))), line, column, true
}

// ThreadID returns the threadId that node:worker_threads gives the isolate, which is 0 for the main one.
func (h *Heap) ThreadID() (int, bool) {
	if h.isMain {
		return 0, true
	}
	g := h.Graph
	for e := range heapgraph.Edge(g.EdgeCount()) {
		// Only Node's own binding and module for workers have both of these names.
		isNamed := g.EdgeType(e) == heapgraph.PropertyEdge || g.EdgeType(e) == heapgraph.ContextEdge
		if isNamed && g.EdgeName(e) == "getEnvMessagePort" {
			if id, ok := h.Numbers(g.From(e))["threadId"]; ok {
				return int(id), true
			}
		}
	}
	return 0, false
}

func (h *objects) numberIn(word uint64) (float64, bool) {
	if isSmi(word) {
		return float64(smi(word)), true
	}
	box := h.object(h.current(word))
	return math.Float64frombits(box.word(wordSize)), box.is("HeapNumber")
}
