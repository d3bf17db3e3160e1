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
	if column < 0 || column >= len(types) || json.Unmarshal(types[column], &names) != nil || len(names) > 200 {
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

// extend lengthens column to length, and returns the new part too.
func extend[T any](column []T, length, capacity int) (whole, added []T) {
	if length > cap(column) {
		column = append(newColumn[T](max(length, capacity))[:0], column...)
	}
	return column[:length], column[len(column):length]
}

func (r *reader) nodeTable() table {
	g, fields := r.g, r.header.Meta.NodeFields
	typeAt, nameAt, idAt := r.column(fields, "type"), r.column(fields, "name"), r.column(fields, "id")
	sizeAt, edgesAt := r.column(fields, "self_size"), r.column(fields, "edge_count")
	stateAt, traceAt := slices.Index(fields, "detachedness"), slices.Index(fields, "trace_node_id")
	g.typeNames = slices.Clone(nodeTypeNames)
	// Old versions of V8 gave some nodes a type that their header did not list. The last name is for those.
	var types []NodeType
	for _, name := range append(r.typeNames(r.header.Meta.NodeTypes, typeAt), unknownType) {
		if !slices.Contains(g.typeNames, name) {
			g.typeNames = append(g.typeNames, name)
		}
		types = append(types, NodeType(slices.Index(g.typeNames, name)))
	}

	width, claimed := len(fields), r.header.NodeCount
	var hugeBytes uint64
	return table{width, func(rows []uint64) error {
		first := g.NodeCount()
		end := first + len(rows)/width
		if uint64(end) > claimed {
			return fmt.Errorf("it holds more than the %d nodes that its header claims", claimed)
		}
		room := r.capacity(end, claimed, width)
		var kinds []NodeType
		var names, ids, sizes []uint32
		var edgeEnds []Edge
		g.nodeType, kinds = extend(g.nodeType, end, room)
		g.nodeName, names = extend(g.nodeName, end, room)
		g.nodeID, ids = extend(g.nodeID, end, room)
		g.selfSize, sizes = extend(g.selfSize, end, room)
		g.firstEdge, edgeEnds = extend(g.firstEdge, end+1, room+1)

		edges, lastName := uint64(g.firstEdge[first]), uint64(0)
		for i := range kinds {
			row := rows[i*width:][:width]
			kind, name, size := min(row[typeAt], uint64(len(types)-1)), row[nameAt], row[sizeAt]
			edges += row[edgesAt]
			if name|row[idAt]|row[edgesAt]|edges > math.MaxUint32 {
				return fmt.Errorf("node %d has a name, id or edge count out of range", first+i)
			}
			if size >= hugeSize {
				if hugeBytes += size; size > maxNumber || hugeBytes > maxNumber {
					return fmt.Errorf("node %d has a size out of range", first+i)
				}
				if g.hugeSizes == nil {
					g.hugeSizes = map[Node]uint64{}
				}
				g.hugeSizes[Node(first+i)], size = size, hugeSize
			}
			kinds[i], names[i], ids[i] = types[kind], uint32(name), uint32(row[idAt])
			sizes[i], edgeEnds[i] = uint32(size), Edge(edges)
			lastName = max(lastName, name)
		}
		r.stringsUsed = max(r.stringsUsed, lastName+1)
		g.domState = sparseColumn(g.domState, rows, width, stateAt, end, room)
		g.traceID = sparseColumn(g.traceID, rows, width, traceAt, end, room)
		return nil
	}}
}

// sparseColumn adds the field at of each row to a column that stays nil for as
// long as all its values are 0. end is the column's length afterwards.
func sparseColumn[T domState | uint32](column []T, rows []uint64, width, at, end, room int) []T {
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
	column, _ = extend(column, end, room)
	added := column[end-len(rows)/width:]
	for i := range added {
		added[i] = T(rows[i*width+at])
	}
	return column
}

func (r *reader) edgeTable() table {
	g, fields := r.g, r.header.Meta.EdgeFields
	typeAt, nameAt, toAt := r.column(fields, "type"), r.column(fields, "name_or_index"), r.column(fields, "to_node")
	var types []EdgeType
	for _, name := range r.typeNames(r.header.Meta.EdgeTypes, typeAt) {
		kind := InternalEdge // a type that V8 adds is most likely named and strong
		if known := slices.Index(edgeTypeNames, name); known >= 0 {
			kind = EdgeType(known)
		}
		types = append(types, kind)
	}

	width, claimed, offsets := len(fields), r.header.EdgeCount, r.nodeOffsets()
	return table{width, func(rows []uint64) error {
		first := g.EdgeCount()
		end := first + len(rows)/width
		if uint64(end) > claimed {
			return fmt.Errorf("it holds more than the %d edges that its header claims", claimed)
		}
		room := r.capacity(end, claimed, width)
		var kinds []EdgeType
		var names []uint32
		var targets []Node
		g.edgeType, kinds = extend(g.edgeType, end, room)
		g.edgeName, names = extend(g.edgeName, end, room)
		g.edgeTo, targets = extend(g.edgeTo, end, room)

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
			kinds[i], names[i], targets[i] = types[kind], uint32(name), to
			if types[kind].numbered() {
				name = 0
			}
			lastName = max(lastName, min(name, math.MaxUint32))
		}
		r.stringsUsed = max(r.stringsUsed, lastName+1)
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
			if columns[i] = slices.Index(fields, name); columns[i] < 0 {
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
		if g.nodePlace == nil {
			g.nodePlace = newColumn[uint32](g.NodeCount())
		}
		location := Location{uint32(v[1]), uint32(v[2]), uint32(v[3])}
		place, isNew := places.number(location, location.Line*31+location.Column)
		if isNew {
			g.locations = append(g.locations, location)
		}
		g.nodePlace[n] = place + 1
		return nil
	})
}
