package heapgraph

import (
	"bufio"
	"encoding/binary"
	"encoding/json"
	"io"
	"math/bits"
	"strconv"
	"unicode/utf16"
)

var writtenNodeFields = []string{"type", "name", "id", "self_size", "edge_count", "detachedness", "trace_node_id"}

// Write saves g as a .heapsnapshot that DevTools opens. A timeline's allocation stacks are left out, and those of SetStacks are kept.
func (g *Graph) Write(destination io.Writer) error {
	header, err := json.Marshal(g.writtenHeader())
	if err != nil {
		return err
	}
	// DevTools reads the members in this order. The writer keeps its first error for Flush.
	w := &rowWriter{Writer: bufio.NewWriterSize(destination, 1<<16)}
	w.text(`{"snapshot":` + string(header))
	w.list("nodes", g.writeNodes)
	w.list("edges", g.writeEdges)
	w.list("trace_function_infos", g.writeTraceFunctions)
	w.list("trace_tree", g.writeTraceTree)
	w.list("samples", func(*rowWriter) {})
	w.list("locations", g.writeLocations)
	w.list("strings", g.writeStrings)
	w.text("}\n")
	return w.Flush()
}

func (g *Graph) writtenHeader() any {
	// DevTools and heapspy tell a snapshot by its start, so the order of the fields matters.
	// Functions stays 0, since any other count would make the file a timeline to them.
	return struct {
		Meta        map[string]any `json:"meta"`
		NodeCount   int            `json:"node_count"`
		EdgeCount   int            `json:"edge_count"`
		Functions   int            `json:"trace_function_count"`
		ExtraNative uint64         `json:"extra_native_bytes"`
		UnstableIDs bool           `json:"heapspy_unstable_ids,omitempty"`
	}{
		Meta: map[string]any{
			"node_fields":                writtenNodeFields[:g.writtenWidth()],
			"node_types":                 []any{g.typeNames, "string", "number", "number", "number", "number", "number"}[:g.writtenWidth()],
			"edge_fields":                []string{"type", "name_or_index", "to_node"},
			"edge_types":                 []any{edgeTypeNames, "string_or_number", "node"},
			"location_fields":            []string{"object_index", "script_id", "line", "column"},
			"trace_function_info_fields": []string{"function_id", "name", "script_name", "script_id", "line", "column"},
			"trace_node_fields":          []string{"id", "function_info_index", "count", "size", "children"},
			"sample_fields":              []string{"timestamp_us", "last_assigned_id"},
		},
		NodeCount:   g.NodeCount(),
		EdgeCount:   g.EdgeCount(),
		ExtraNative: g.extraNative,
		UnstableIDs: g.unstableIDs,
	}
}

// sampledTrace is the trace that SetStacks made, or an empty one.
func (g *Graph) sampledTrace() Trace {
	if g.HasStableIDs() {
		return Trace{}
	}
	return g.trace
}

// writtenWidth leaves out a node's last field where it would be all zeros.
func (g *Graph) writtenWidth() int {
	return len(writtenNodeFields) - oneIf(len(g.sampledTrace().Calls) == 0)
}

func (g *Graph) writeNodes(w *rowWriter) {
	width := g.writtenWidth()
	for n := range Node(g.NodeCount()) {
		first, end := g.EdgeRange(n)
		row := [...]uint64{
			uint64(g.nodeType[n]), uint64(g.nodeName[n]), uint64(g.nodeID[n]), g.SelfSize(n), uint64(end - first),
			uint64(g.state(n)), uint64(g.TraceID(n)),
		}
		w.numbers(row[:width]...)
	}
}

func (g *Graph) writeEdges(w *rowWriter) {
	width := uint64(g.writtenWidth())
	for e, to := range g.edgeTo {
		w.numbers(uint64(g.edgeType[e]), uint64(g.edgeName[e]), uint64(to)*width)
	}
}

// writeTraceFunctions refers to the strings that writeStrings adds after the graph's own.
func (g *Graph) writeTraceFunctions(w *rowWriter) {
	for i, f := range g.sampledTrace().Functions {
		name := uint64(g.strings.count() + 2*i)
		w.numbers(uint64(i), name, name+1, uint64(f.ScriptID), uint64(f.Line), uint64(f.Column))
	}
}

func (g *Graph) writeTraceTree(w *rowWriter) {
	calls := g.sampledTrace().Calls
	callees := map[int][]int{}
	for i, call := range calls {
		callees[call.Parent] = append(callees[call.Parent], i)
	}
	var writeCallees func(parent int)
	writeCallees = func(parent int) {
		for _, i := range callees[parent] {
			w.numbers(uint64(calls[i].ID), uint64(calls[i].Function), calls[i].Objects, calls[i].Bytes)
			w.text(",[")
			w.hasRows = false
			writeCallees(i)
			w.text("]")
			w.hasRows = true
		}
	}
	writeCallees(-1)
}

func (g *Graph) writeLocations(w *rowWriter) {
	for n := range Node(g.NodeCount()) {
		if at, ok := g.Location(n); ok {
			w.numbers(uint64(n)*uint64(g.writtenWidth()), uint64(at.ScriptID), uint64(at.Line), uint64(at.Column))
		}
	}
}

func (g *Graph) writeStrings(w *rowWriter) {
	for i := range uint32(g.strings.count()) {
		w.endRow(appendASCIIString(w.startRow(), g.strings.at(i)))
	}
	for _, f := range g.sampledTrace().Functions {
		w.endRow(appendASCIIString(w.startRow(), f.Name))
		w.endRow(appendASCIIString(w.startRow(), f.Script))
	}
}

// appendASCIIString escapes all but ASCII, as V8 does, since some readers decode a snapshot a piece at a time.
func appendASCIIString(row []byte, text string) []byte {
	const digits = "0123456789abcdef"
	row = append(row, '"')
	for _, r := range text {
		switch {
		case r == '"' || r == '\\':
			row = append(row, '\\', byte(r))
		case ' ' <= r && r <= '~':
			row = append(row, byte(r))
		default:
			var units [2]uint16
			for _, unit := range utf16.AppendRune(units[:0], r) {
				row = append(row, '\\', 'u', digits[unit>>12], digits[unit>>8&15], digits[unit>>4&15], digits[unit&15])
			}
		}
	}
	return append(row, '"')
}

// A rowWriter writes JSON lists, a row to a line.
type rowWriter struct {
	*bufio.Writer
	hasRows bool
}

func (w *rowWriter) text(text string) { _, _ = w.WriteString(text) }

func (w *rowWriter) list(name string, writeRows func(*rowWriter)) {
	w.text(",\n\"" + name + "\":[")
	w.hasRows = false
	writeRows(w)
	w.text("]")
}

func (w *rowWriter) startRow() []byte {
	if w.hasRows {
		return append(w.AvailableBuffer(), ',')
	}
	return w.AvailableBuffer()
}

func (w *rowWriter) endRow(row []byte) {
	_, _ = w.Write(append(row, '\n'))
	w.hasRows = true
}

func (w *rowWriter) numbers(values ...uint64) {
	row := w.startRow()
	for _, value := range values {
		row = append(appendDecimal(row, value), ',')
	}
	w.endRow(row[:len(row)-1])
}

// fourDigits has the digits of each number below 10,000, one to a byte, the first digit in the lowest.
var fourDigits = func() (table [10_000]uint32) {
	for i := range uint32(len(table)) {
		table[i] = i/1000 | i/100%10<<8 | i/10%10<<16 | i%10<<24
	}
	return table
}()

// appendDecimal is faster than strconv, which would take a third of the time from a process to a saved heap.
func appendDecimal(row []byte, value uint64) []byte {
	const width, zeros = 8, 0x3030303030303030
	if value >= 1e8 {
		return strconv.AppendUint(row, value, 10)
	}
	digits := uint64(fourDigits[value/10_000]) | uint64(fourDigits[value%10_000])<<32
	unused := min(bits.TrailingZeros64(digits)/8, width-1)
	return binary.LittleEndian.AppendUint64(row, (digits|zeros)>>(8*unused))[:len(row)+width-unused]
}
