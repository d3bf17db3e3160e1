package heapgraph

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"
)

// A Trace is what V8 adds to a snapshot while it tracks allocations.
type Trace struct {
	Functions []TraceFunction
	Calls     []TraceCall // a caller comes before its callees
	Ticks     []Tick
}

// A TraceFunction is a function that was on the stack of an allocation.
// Line and Column count from 1, and are 0 where V8 does not know them.
type TraceFunction struct {
	Name, Script           string
	ScriptID, Line, Column uint32
}

// A TraceCall is one stack, with all that was allocated directly under it.
type TraceCall struct {
	ID             uint32 // what Graph.TraceID returns for its objects
	Parent         int    // an index into Calls, or -1
	Function       int    // an index into Functions
	Objects, Bytes uint64 // V8 counts both in 32 bits
}

// A Tick says that objects with an id up to LastID were allocated before Time,
// which counts from the first Tick.
type Tick struct {
	Time   time.Duration
	LastID uint32
}

// Trace returns the allocation trace, which is empty in a plain snapshot.
func (g *Graph) Trace() Trace { return g.trace }

// TraceID returns the ID of the TraceCall that allocated n, or 0.
func (g *Graph) TraceID(n Node) uint32 {
	if g.traceID == nil {
		return 0
	}
	return g.traceID[n]
}

type rawFunction struct{ name, script, scriptID, line, column uint32 }

func (r *reader) functionTable() table {
	wanted := []string{"name", "script_name", "script_id", "line", "column"}
	return optionalTable(r.header.Meta.FunctionFields, wanted, func(v []uint64) error {
		r.stringsUsed = max(r.stringsUsed, min(max(v[0], v[1]), math.MaxUint32)+1)
		r.functions = append(r.functions, rawFunction{uint32(v[0]), uint32(v[1]), uint32(v[2]), uint32(v[3]), uint32(v[4])})
		return nil
	})
}

func (r *reader) tickTable() table {
	trace := &r.g.trace
	var last Tick
	return optionalTable(r.header.Meta.SampleFields, []string{"timestamp_us", "last_assigned_id"}, func(v []uint64) error {
		tick := Tick{time.Duration(v[0]) * time.Microsecond, uint32(v[1])}
		if v[0] > maxNumber || tick.Time < last.Time || tick.LastID < last.LastID {
			return fmt.Errorf("sample %d is out of order", len(trace.Ticks))
		}
		last = tick
		trace.Ticks = append(trace.Ticks, tick)
		return nil
	})
}

// The brackets of trace_tree, as values that no number of a file has.
const (
	treeOpen = 2*maxNumber + iota
	treeClose
)

// readTree keeps trace_tree as it is written, as its layout may not be known yet.
func (r *reader) readTree(depth int) {
	if depth > maxNesting {
		r.failf("its values nest more than %d deep", maxNesting)
		return
	}
	r.tree = append(r.tree, treeOpen)
	r.each('[', ']', func() {
		if r.peek() == '[' {
			r.readTree(depth + 1)
		} else {
			r.tree = append(r.tree, r.number())
		}
	})
	r.tree = append(r.tree, treeClose)
}

func (r *reader) buildTrace() {
	trace := &r.g.trace
	for _, f := range r.functions {
		name, script := strings.Clone(r.g.strings.at(f.name)), strings.Clone(r.g.strings.at(f.script))
		trace.Functions = append(trace.Functions, TraceFunction{name, script, f.scriptID, f.line, f.column})
	}
	if len(r.tree) <= 2 {
		return
	}
	fields := r.header.Meta.TraceFields
	if slices.Index(fields, "children") != len(fields)-1 {
		r.failf(`the header does not list "children" as its last field`)
	}
	idAt, functionAt := r.column(fields, "id"), r.column(fields, "function_info_index")
	countAt, sizeAt := r.column(fields, "count"), r.column(fields, "size")

	parent, width := -1, len(fields)
	for rest := r.tree[1 : len(r.tree)-1]; len(rest) > 0 && r.err == nil; {
		if rest[0] == treeClose {
			parent = trace.Calls[parent].Parent
			rest = rest[1:]
			continue
		}
		isWhole := len(rest) >= width && rest[width-1] == treeOpen
		if !isWhole || slices.Max(rest[:width-1]) > math.MaxUint32 || rest[functionAt] >= uint64(len(trace.Functions)) {
			r.failf("entry %d is incomplete or out of range", len(trace.Calls))
			return
		}
		trace.Calls = append(trace.Calls, TraceCall{uint32(rest[idAt]), parent, int(rest[functionAt]), rest[countAt], rest[sizeAt]})
		parent = len(trace.Calls) - 1
		rest = rest[width:]
	}
}
