package heapgraph

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
)

// maxCount is the most nodes or edges for which every index fits in 32 bits.
// A file with so many is over 15 GB.
const maxCount = 1 << 30

// header is the file's "snapshot" member, which gives the layout of the rest.
type header struct {
	Meta struct {
		NodeFields     []string          `json:"node_fields"`
		NodeTypes      []json.RawMessage `json:"node_types"`
		EdgeFields     []string          `json:"edge_fields"`
		EdgeTypes      []json.RawMessage `json:"edge_types"`
		LocationFields []string          `json:"location_fields"`
		FunctionFields []string          `json:"trace_function_info_fields"`
		TraceFields    []string          `json:"trace_node_fields"`
		SampleFields   []string          `json:"sample_fields"`
	} `json:"meta"`
	NodeCount   uint64 `json:"node_count"`
	EdgeCount   uint64 `json:"edge_count"`
	ExtraNative uint64 `json:"extra_native_bytes"`
	UnstableIDs bool   `json:"heapspy_unstable_ids"`
}

type reader struct {
	*scanner
	g      *Graph
	size   int64
	header *header
	seen   map[string]bool
	early  []earlyList
	tree   []uint64 // trace_tree, with its brackets as numbers

	stringsUsed uint64 // one more than the highest index into "strings"
	placed      placedNames
	functions   []rawFunction
	marked      map[domState][]Node
}

// earlyList is a list that came before what it depends on, as in a file with sorted keys.
type earlyList struct {
	name    string
	varints []byte
}

// A table takes the rows of one of the file's flat lists.
type table struct {
	width int
	take  func(rows []uint64) error
}

// Read reads a .heapsnapshot or a .heaptimeline from UTF-8 JSON. size is the
// length of the input, or 0 if that is not known; it saves some copying.
func Read(source io.Reader, size int64) (*Graph, error) {
	r := &reader{scanner: newScanner(source), g: &Graph{firstEdge: []Edge{0}}, size: size, seen: map[string]bool{}}
	r.marked = map[domState][]Node{}
	if r.peek() == 0 && r.pos == len(r.buf) && errors.Is(r.ended, io.EOF) {
		return nil, errors.New("the file is empty")
	}
	r.members(r.section)
	r.peek()
	if r.pos < len(r.buf) {
		r.unexpected("the end of the file")
	} else if !errors.Is(r.ended, io.EOF) {
		r.failAtEnd() // such as a wrong checksum
	}
	if r.err == nil {
		r.finish()
	}
	if r.err != nil {
		return nil, fmt.Errorf("not a valid heap snapshot: %w", r.err)
	}
	r.placed.finish(r.g)
	r.g.spreadStates(r.marked)
	r.g.findWeakMapNames()
	r.g.findIrregular()
	return r.g, nil
}

func (r *reader) section(name string) {
	switch name {
	case "snapshot":
		r.once(name, r.readHeader)
	case "strings":
		r.once(name, r.readStrings)
	case "trace_tree":
		r.once(name, func() { r.readTree(0) })
	case "nodes", "edges", "locations", "trace_function_infos", "samples":
		r.once(name, func() { r.readList(name) })
	default:
		r.skip(0)
	}
}

func (r *reader) once(name string, read func()) {
	if r.seen[name] {
		r.failf("it has %q twice", name)
		return
	}
	r.seen[name] = true
	r.within(name, read)
}

// within runs read, and adds the section's name to its error.
func (r *reader) within(name string, read func()) {
	if r.err != nil {
		return
	}
	read()
	if r.err != nil {
		r.err = fmt.Errorf("in %q: %w", name, r.err)
	}
}

func (r *reader) readHeader() {
	h := new(header)
	if err := json.Unmarshal(r.smallValue(), h); err != nil {
		r.fail(err)
		return
	}
	if h.NodeCount > maxCount || h.EdgeCount > maxCount {
		r.failf("it claims %d nodes and %d edges; the limit is %d of each", h.NodeCount, h.EdgeCount, maxCount)
	}
	if h.ExtraNative > maxNumber {
		r.failf("extra_native_bytes is too large")
	}
	r.header = h
	r.g.extraNative = h.ExtraNative
	r.g.unstableIDs = h.UnstableIDs
}

func (r *reader) readStrings() {
	// Growing the list would leave garbage four times its size. Each string is in use by a node or an edge.
	count := int(min(r.stringsUsed, uint64(r.g.NodeCount()+r.g.EdgeCount())))
	r.g.strings.refs = make([]uint64, 0, count+len(r.placed.list))
	r.each('[', ']', func() { r.g.strings.add(r.text()) })
}

func (r *reader) readList(name string) {
	if r.header != nil && (name != "locations" || r.g.NodeCount() > 0) {
		if t := r.table(name); r.err == nil {
			r.numbers(t.width, t.take)
		}
		return
	}
	list := earlyList{name: name}
	r.numbers(1, func(values []uint64) error {
		for _, value := range values {
			list.varints = binary.AppendUvarint(list.varints, value)
		}
		return nil
	})
	r.early = append(r.early, list)
}

func (r *reader) replay(list earlyList) {
	const rowsAtOnce = 512
	t := r.table(list.name)
	var rows []uint64
	for rest := list.varints; len(rest) > 0 && r.err == nil; {
		value, length := binary.Uvarint(rest)
		rows = append(rows, value)
		rest = rest[length:]
		if len(rest) == 0 && len(rows)%t.width != 0 {
			r.fail(errPartRow(len(rows)%t.width, t.width))
		} else if len(rest) == 0 || len(rows) == rowsAtOnce*t.width {
			if err := t.take(rows); err != nil {
				r.fail(err)
			}
			rows = rows[:0]
		}
	}
}

func (r *reader) table(name string) table {
	switch name {
	case "nodes":
		return r.nodeTable()
	case "edges":
		return r.edgeTable()
	case "locations":
		return r.locationTable()
	case "samples":
		return r.tickTable()
	default:
		return r.functionTable()
	}
}

// finish checks what no one section can, so that no later index is out of range.
func (r *reader) finish() {
	for _, name := range []string{"snapshot", "nodes", "edges", "strings"} {
		if !r.seen[name] {
			r.failf("it has no %q", name)
			return
		}
	}
	// Locations go after the nodes that they belong to.
	slices.SortFunc(r.early, func(a, b earlyList) int { return oneIf(b.name == "nodes") - oneIf(a.name == "nodes") })
	for _, list := range r.early {
		r.within(list.name, func() { r.replay(list) })
	}
	g, h := r.g, r.header
	switch {
	case uint64(g.NodeCount()) != h.NodeCount:
		r.failf("its header claims %d nodes, and it holds %d", h.NodeCount, g.NodeCount())
	case uint64(g.EdgeCount()) != h.EdgeCount:
		r.failf("its header claims %d edges, and it holds %d", h.EdgeCount, g.EdgeCount())
	case g.NodeCount() == 0:
		r.failf("it has no nodes")
	case int(g.firstEdge[g.NodeCount()]) != g.EdgeCount():
		r.failf("its nodes own %d edges, and it holds %d", g.firstEdge[g.NodeCount()], g.EdgeCount())
	case r.stringsUsed > uint64(g.strings.count()):
		r.failf("it refers to string %d, and holds only %d", r.stringsUsed-1, g.strings.count())
	}
	r.within("trace_tree", r.buildTrace)
}
