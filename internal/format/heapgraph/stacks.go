package heapgraph

import (
	"iter"
	"slices"

	"github.com/heapspy/heapspy/internal/heap"
)

// Stack returns the functions that allocated n, the innermost first, if the heap has a trace of it.
func (g *Graph) Stack(n Node) (stack []heap.Function) {
	id := g.TraceID(n)
	at := slices.IndexFunc(g.trace.Calls, func(call TraceCall) bool { return id != 0 && call.ID == id })
	// The outermost call is V8's own root.
	for ; at >= 0 && g.trace.Calls[at].Parent >= 0; at = g.trace.Calls[at].Parent {
		f := g.trace.Functions[g.trace.Calls[at].Function]
		function := heap.Function{Name: f.Name, File: g.shownScript(f.Script), Line: int(f.Line)}
		place := slices.Index(g.locations, Location{f.ScriptID, f.Line - 1, f.Column - 1}) + 1
		if original, ok := g.originals.functions[uint32(place)]; ok {
			function = original.Function
		}
		stack = append(stack, function)
	}
	return stack
}

// SetStacks gives objects of a copied heap the stacks that allocated them, the innermost function first.
func (g *Graph) SetStacks(stacks iter.Seq2[Node, []heap.Function]) {
	type callKey struct {
		parent   int
		function heap.Function
	}
	trace := Trace{Functions: []TraceFunction{{Name: "(root)"}}, Calls: []TraceCall{{ID: 1, Parent: -1}}}
	calls := map[callKey]int{}
	g.traceID = make([]uint32, g.NodeCount())
	for n, stack := range stacks {
		at := 0
		for _, f := range slices.Backward(stack) {
			key := callKey{at, f}
			if calls[key] == 0 {
				calls[key] = len(trace.Calls)
				trace.Calls = append(trace.Calls, TraceCall{ID: uint32(len(trace.Calls) + 1), Parent: at, Function: len(trace.Functions)})
				trace.Functions = append(trace.Functions, TraceFunction{Name: f.Name, Script: f.File, Line: uint32(f.Line)})
			}
			at = calls[key]
		}
		g.traceID[n] = trace.Calls[at].ID
	}
	g.trace = trace
}
