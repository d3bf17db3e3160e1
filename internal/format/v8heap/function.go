package v8heap

import (
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/heapspy/heapspy/internal/format/heapgraph"
)

// A sharedInfo is what all the closures of one function in the source have in common.
type sharedInfo struct {
	namedPlace
	inferredName heapgraph.Text // for a function without a name, such as o.f in o.f = function () {}
}

func (w *walker) sharedInfoOf(function object) sharedInfo {
	return w.sharedInfoAt(w.current(function.word(w.functionShared)))
}

func (w *walker) sharedInfoAt(pointer uint64) sharedInfo {
	const dataAt, uncompiledNameAt, uncompiledStartAt = 8, 8, 16
	info, known := w.sharedInfos[pointer]
	if known {
		return info
	}
	shared := w.object(pointer)
	name, start := w.child(shared.fields, w.sharedName), -1
	if name.has(formScopeInfo) {
		scope, parts := name, w.scopeParts(name.fields)
		name = w.child(scope.fields, parts.functionName)
		info.inferredName = w.textOf(w.child(scope.fields, parts.inferredName))
		start = scope.smi(parts.start)
	}
	info.name = w.textOf(name)
	if data := w.child(shared.fields, dataAt); data.ok() && strings.HasPrefix(data.class, "UncompiledData") {
		info.inferredName = w.textOf(w.child(data.fields, uncompiledNameAt))
		start = data.number(uncompiledStartAt, 4)
	}
	if script := w.scriptOf(shared); script.ok() && start >= 0 {
		line, column := w.lineAndColumn(script, start)
		location := heapgraph.Location{ScriptID: uint32(script.smi(scriptIDAt)), Line: uint32(line), Column: uint32(column)}
		info.place = w.graph.Place(location)
	}
	w.sharedInfos[pointer] = info
	return info
}

const (
	scriptSourceAt   = 8
	scriptNameAt     = 16
	scriptLineAt     = 24
	scriptColumnAt   = 32
	scriptLineEndsAt = 56
	scriptIDAt       = 64
)

func (w *walker) scriptOf(shared object) object {
	const debugInfoScriptAt = 24
	script := w.child(shared.fields, w.sharedScript)
	if script.is("DebugInfo") { // which stood in between up to V8 11
		script = w.child(script.fields, debugInfoScriptAt)
	}
	if !script.has(formScript) {
		return object{}
	}
	return script
}

// lineAndColumn count from 0. Where the source cannot be read, all of it is one line.
func (w *walker) lineAndColumn(script object, position int) (line, column int) {
	starts := w.lineStartsOf(w.current(script.word(scriptSourceAt)))
	after, _ := slices.BinarySearch(starts, int32(min(position+1, math.MaxInt32)))
	line = max(after-1, 0)
	column = position - int(starts[line])
	if line == 0 {
		column += script.smi(scriptColumnAt)
	}
	return max(line+script.smi(scriptLineAt), 0), max(column, 0)
}

func (w *walker) lineStartsOf(source uint64) []int32 {
	const maxSource = 1 << 28
	starts, known := w.lineStarts[source]
	if known {
		return starts
	}
	starts = []int32{0}
	var position int32
	var previous rune
	for p := range w.pieces(w.object(source), maxSource) {
		for i := range p.length() {
			r := p.at(i)
			position++
			switch {
			case r == '\n' && previous == '\r':
				starts[len(starts)-1] = position
			case r == '\n', r == '\r', r == '\u2028', r == '\u2029':
				starts = append(starts, position)
			}
			previous = r
		}
	}
	w.lineStarts[source] = starts
	return starts
}

// visitFunction follows a function's prototype, for which the map of its instances stands once there are some.
func (w *walker) visitFunction(o object) {
	if w.functionPrototype >= o.firstPropertyAt() {
		return
	}
	prototype := o.word(w.functionPrototype)
	if initial := w.object(w.current(prototype)); initial.ok() && initial.typ == w.mapType {
		w.follow(heapgraph.InternalEdge, w.names.initialMap, prototype)
		prototype = initial.word(mapPrototypeAt)
	}
	w.follow(heapgraph.PropertyEdge, w.names.prototype, prototype)
}

const boundArgumentsAt = 40

func (w *walker) visitBoundArguments(o object) {
	arguments := w.child(o.fields, boundArgumentsAt)
	if !arguments.is("FixedArray") {
		return
	}
	for at := itemsAt; at < len(arguments.fields); at += wordSize {
		name := w.text("bound_argument_" + strconv.Itoa((at-itemsAt)/wordSize))
		w.follow(heapgraph.ShortcutEdge, uint32(name), arguments.word(at))
	}
}
