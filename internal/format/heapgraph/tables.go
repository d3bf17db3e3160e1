package heapgraph

import (
	"encoding/json"
	"fmt"
	"math"
	"math/bits"
	"slices"
)

const unknownType = "unknown"

// column returns the position of a field that a row must have.
func (r *reader) column(fields []string, name string) int {
	at := slices.Index(fields, name)
	if at < 0 {
		r.fail(errNoField(name))
	}
	return at
}

func errNoField(name string) error { return fmt.Errorf("the header lists no field %q", name) }

// typeNames returns the names that the header gives to the values of a column.
func (r *reader) typeNames(types []json.RawMessage, column int) (names []string) {
	const mostTypes = 200 // with those that heapspy knows, they must fit in a byte
	if column < 0 || column >= len(types) {
		r.failf("the header has no list of types")
		return nil
	}
	err := json.Unmarshal(types[column], &names)
	if err != nil || len(names) > mostTypes {
		r.failf("the header has no usable list of types")
	}
	return names
}

// capacity returns how many rows to make room for, when have are needed now
// and the header claims a total. The header alone is never believed: the
// file's size or the rows already read must bear it out.
func (r *reader) capacity(have int, claimed uint64, width int) int {
	return int(min(claimed, max(uint64(r.size)/uint64(2*width), 16*uint64(have))))
}

// extend lengthens a column, and returns the new part.
func extend[T any](column *[]T, length, capacity int) (added []T) {
	old := *column
	if length > cap(old) {
		old = append(newColumn[T](max(length, capacity))[:0], old...)
	}
	*column = old[:length]
	return old[len(old):length]
}

// nodeReader files the rows of "nodes" in a Graph's columns.
type nodeReader struct {
	*reader
	width int
	// The positions of the fields. The last two are -1 if the file lacks them.
	typeAt, nameAt, idAt, sizeAt, edgesAt, stateAt, traceAt int
	// types is by the file's numbers. The last is for those that its header does not list, as in old versions of V8.
	types     []NodeType
	hugeBytes uint64
}

func (r *reader) nodeTable() table {
	g, fields := r.g, r.header.Meta.NodeFields
	n := &nodeReader{
		reader: r, width: len(fields), typeAt: r.column(fields, "type"), nameAt: r.column(fields, "name"), idAt: r.column(fields, "id"),
		sizeAt: r.column(fields, "self_size"), edgesAt: r.column(fields, "edge_count"),
		stateAt: slices.Index(fields, "detachedness"), traceAt: slices.Index(fields, "trace_node_id"),
	}
	g.typeNames = slices.Clone(nodeTypeNames)
	for _, name := range append(r.typeNames(r.header.Meta.NodeTypes, n.typeAt), unknownType) {
		if !slices.Contains(g.typeNames, name) {
			g.typeNames = append(g.typeNames, name)
		}
		n.types = append(n.types, NodeType(slices.Index(g.typeNames, name)))
	}
	return table{n.width, n.take}
}

func (r *nodeReader) take(rows []uint64) error {
	g, claimed := r.g, r.header.NodeCount
	first := g.NodeCount()
	end := first + len(rows)/r.width
	if uint64(end) > claimed {
		return fmt.Errorf("it holds more than the %d nodes that its header claims", claimed)
	}
	room := r.capacity(end, claimed, r.width)
	kinds := extend(&g.nodeType, end, room)
	names := extend(&g.nodeName, end, room)
	ids := extend(&g.nodeID, end, room)
	sizes := extend(&g.selfSize, end, room)
	edgeEnds := extend(&g.firstEdge, end+1, room+1)

	edges := uint64(g.firstEdge[first])
	var lastName uint64
	for i := range kinds {
		row := rows[i*r.width:][:r.width]
		name, size := row[r.nameAt], row[r.sizeAt]
		edges += row[r.edgesAt]
		if name|row[r.idAt]|row[r.edgesAt]|edges > math.MaxUint32 {
			return fmt.Errorf("node %d has a name, id or edge count out of range", first+i)
		}
		if size >= hugeSize {
			if err := r.keepHugeSize(Node(first+i), size); err != nil {
				return err
			}
		}
		kinds[i] = r.types[min(row[r.typeAt], uint64(len(r.types)-1))]
		names[i] = uint32(name)
		ids[i] = uint32(row[r.idAt])
		sizes[i] = uint16(min(size, hugeSize))
		edgeEnds[i] = Edge(edges)
		lastName = max(lastName, name)
		if kinds[i] == Native && r.stateAt >= 0 {
			r.mark(Node(first+i), row[r.stateAt])
		}
	}
	r.stringsUsed = max(r.stringsUsed, lastName+1)
	g.traceID = sparseColumn(g.traceID, rows, r.width, r.traceAt, end, room)
	return nil
}

func (r *nodeReader) mark(n Node, value uint64) {
	if value == uint64(stateAttached) || value == uint64(stateDetached) {
		r.marked[domState(value)] = append(r.marked[domState(value)], n)
	}
}

func (r *nodeReader) keepHugeSize(n Node, size uint64) error {
	r.hugeBytes += size
	if size > maxNumber || r.hugeBytes > maxNumber {
		return fmt.Errorf("node %d has a size out of range", n)
	}
	if r.g.hugeSizes == nil {
		r.g.hugeSizes = map[Node]uint64{}
	}
	r.g.hugeSizes[n] = size
	return nil
}

// sparseColumn adds the field at of each row to a column that stays nil for as
// long as all its values are 0. end is the column's length afterwards.
func sparseColumn(column []uint32, rows []uint64, width, at, end, room int) []uint32 {
	if at < 0 {
		return column
	}
	if column == nil {
		var set uint64
		for i := at; i < len(rows); i += width {
			set |= rows[i]
		}
		if set == 0 {
			return nil
		}
	}
	extend(&column, end, room)
	added := column[end-len(rows)/width:]
	for i := range added {
		added[i] = uint32(rows[i*width+at])
	}
	return column
}

func (r *reader) edgeTable() table {
	g, fields := r.g, r.header.Meta.EdgeFields
	typeAt := r.column(fields, "type")
	nameAt := r.column(fields, "name_or_index")
	toAt := r.column(fields, "to_node")
	var types []EdgeType
	var nameMasks []uint64 // 0 where the name is a number: a branch on the type would often be mispredicted
	for _, name := range r.typeNames(r.header.Meta.EdgeTypes, typeAt) {
		kind := InternalEdge // a type that V8 adds is most likely named and strong
		if known := slices.Index(edgeTypeNames, name); known >= 0 {
			kind = EdgeType(known)
		}
		types = append(types, kind)
		nameMasks = append(nameMasks, math.MaxUint64*uint64(oneIf(!kind.numbered())))
	}

	width := len(fields)
	claimed := r.header.EdgeCount
	offsets := r.nodeOffsets()
	return table{width, func(rows []uint64) error {
		first := g.EdgeCount()
		end := first + len(rows)/width
		if uint64(end) > claimed {
			return fmt.Errorf("it holds more than the %d edges that its header claims", claimed)
		}
		room := r.capacity(end, claimed, width)
		kinds := extend(&g.edgeType, end, room)
		names := extend(&g.edgeName, end, room)
		targets := extend(&g.edgeTo, end, room)

		var lastName uint64
		for i := range kinds {
			row := rows[i*width:][:width]
			kind, name := row[typeAt], row[nameAt]
			to, ok := offsets.node(row[toAt])
			if !ok {
				return fmt.Errorf("edge %d is out of range: no node starts at %d", first+i, int64(row[toAt]))
			}
			if kind >= uint64(len(types)) {
				return fmt.Errorf("edge %d has a type out of range", first+i)
			}
			kinds[i] = types[kind]
			names[i] = uint32(name)
			targets[i] = to
			lastName = max(lastName, name&nameMasks[kind])
		}
		r.stringsUsed = max(r.stringsUsed, min(lastName, math.MaxUint32)+1)
		return nil
	}}
}

// nodeOffsets turns offsets into "nodes" into nodes.
type nodeOffsets struct{ width, reciprocal, count uint64 }

func (r *reader) nodeOffsets() nodeOffsets {
	width := uint64(max(len(r.header.Meta.NodeFields), 1))
	return nodeOffsets{width, math.MaxUint64/width + 1, r.header.NodeCount}
}

func (o nodeOffsets) node(offset uint64) (Node, bool) {
	n, _ := bits.Mul64(offset, o.reciprocal) // several times as fast as dividing
	return Node(n), n < o.count && n*o.width == offset
}

// optionalTable takes a list that is often empty, and passes the wanted fields
// of each row to take. Only a list that has rows needs them in the header.
func optionalTable(fields, wanted []string, take func(values []uint64) error) table {
	width := max(len(fields), 1)
	columns, values := make([]int, len(wanted)), make([]uint64, len(wanted))
	return table{width, func(rows []uint64) (err error) {
		for i, name := range wanted {
			columns[i] = slices.Index(fields, name)
			if columns[i] < 0 {
				return errNoField(name)
			}
		}
		for ; len(rows) > 0 && err == nil; rows = rows[width:] {
			for i, at := range columns {
				values[i] = rows[at]
			}
			err = take(values)
		}
		return err
	}}
}

func (r *reader) locationTable() table {
	g, offsets := r.g, r.nodeOffsets()
	var places memo[Location]
	return optionalTable(r.header.Meta.LocationFields, []string{"object_index", "script_id", "line", "column"}, func(v []uint64) error {
		n, ok := offsets.node(v[0])
		if !ok || int(n) >= g.NodeCount() {
			return fmt.Errorf("a location is out of range: no node starts at %d", int64(v[0]))
		}
		location := Location{uint32(v[1]), uint32(v[2]), uint32(v[3])}
		place, isNew := places.number(location, location.Line*31+location.Column)
		if isNew {
			g.locations = append(g.locations, location)
		}
		r.placed.add(g, n, place+1)
		return nil
	})
}
