package heapgraph

import (
	"bytes"
	"encoding/json"
	"flag"
	"maps"
	"slices"
	"strconv"
	"testing"

	"pgregory.net/rapid"
)

func TestMain(m *testing.M) {
	// Set before the flags are parsed, so that -rapid.seed=0 still tries other cases.
	_ = flag.Set("rapid.seed", "1")
	_ = flag.Set("rapid.nofailfile", "true")
	m.Run()
}

// A model is a heap in the plainest form. Its first node is the root.
type model []modelNode

type modelNode struct {
	Type  NodeType
	Name  string
	ID    uint32
	Size  uint64
	Edges []modelEdge
}

type modelEdge struct {
	Type EdgeType
	Name string // a number, if the type is numbered
	To   Node
}

func newModel() *model { return &model{{Type: Synthetic, ID: 1}} }

// add adds a node that from holds. Ids are odd and ascend, as V8's do.
func (m *model) add(from Node, edge EdgeType, label string, kind NodeType, name string, size uint64) Node {
	n := Node(len(*m))
	*m = append(*m, modelNode{Type: kind, Name: name, ID: uint32(2*n + 1), Size: size})
	m.link(from, edge, label, n)
	return n
}

func (m *model) object(from Node, label, class string, size uint64) Node {
	return m.add(from, PropertyEdge, label, Object, class, size)
}

func (m *model) link(from Node, kind EdgeType, label string, to Node) {
	(*m)[from].Edges = append((*m)[from].Edges, modelEdge{kind, label, to})
}

// newRealm returns a model with a global object, rooted as in Node.
func newRealm() (m *model, gcRoots, global Node) {
	m = newModel()
	gcRoots = m.add(Root, ElementEdge, "1", Synthetic, "(GC roots)", 0)
	handles := m.add(gcRoots, ElementEdge, "1", Synthetic, "(Global handles)", 0)
	realm := m.add(handles, InternalEdge, "1", Hidden, nativeContextPrefix, 0)
	global = m.add(realm, InternalEdge, "global_object", Object, "global", 16)
	m.link(Root, ShortcutEdge, "2", global)
	return m, gcRoots, global
}

// A layout is all that two files of the same heap may differ in.
type layout struct {
	NodeFields, EdgeFields, NodeTypes, EdgeTypes, Sections []string
	// Separators go between numbers, in turn.
	Separators []string
}

var v8Layout = layout{
	NodeFields: []string{"type", "name", "id", "self_size", "edge_count", "detachedness"},
	EdgeFields: []string{"type", "name_or_index", "to_node"},
	NodeTypes:  nodeTypeNames, EdgeTypes: edgeTypeNames,
	Sections:   []string{"snapshot", "nodes", "edges", "strings"},
	Separators: []string{",", ",", "\n,"},
}

func drawLayout(t *rapid.T) layout {
	shuffled := func(label string, items []string, more ...string) []string {
		return rapid.Permutation(slices.Concat(items, more[:rapid.IntRange(0, len(more)).Draw(t, "unknown "+label)])).Draw(t, label)
	}
	return layout{
		shuffled("node fields", v8Layout.NodeFields, "trace_node_id", "future"), shuffled("edge fields", v8Layout.EdgeFields, "future"),
		shuffled("node types", nodeTypeNames, "future"), shuffled("edge types", edgeTypeNames, "future"),
		shuffled("sections", v8Layout.Sections, "future"),
		rapid.SliceOfN(rapid.SampledFrom([]string{",", ",", ",", "\n,", ",\r\n  ", " , "}), 1, 4).Draw(t, "separators"),
	}
}

func (m model) encode(l layout) []byte {
	texts, indexOf := []string{}, map[string]uint64{}
	intern := func(text string) uint64 {
		if _, known := indexOf[text]; !known {
			indexOf[text], texts = uint64(len(texts)), append(texts, text)
		}
		return indexOf[text]
	}
	row := func(list []uint64, fields, names []string, values ...uint64) []uint64 {
		for _, field := range fields {
			if list = append(list, 0); slices.Contains(names, field) {
				list[len(list)-1] = values[slices.Index(names, field)]
			}
		}
		return list
	}
	var nodes, edges []uint64
	for _, n := range m {
		nodes = row(nodes, l.NodeFields, v8Layout.NodeFields,
			uint64(slices.Index(l.NodeTypes, nodeTypeNames[n.Type])), intern(n.Name), uint64(n.ID), n.Size, uint64(len(n.Edges)), 0)
		for _, e := range n.Edges {
			var name uint64
			if e.Type.numbered() {
				name, _ = strconv.ParseUint(e.Name, 10, 32)
			} else {
				name = intern(e.Name)
			}
			edges = row(edges, l.EdgeFields, v8Layout.EdgeFields,
				uint64(slices.Index(l.EdgeTypes, edgeTypeNames[e.Type])), name, uint64(e.To)*uint64(len(l.NodeFields)))
		}
	}
	types := func(fields, names []string) []any {
		list := slices.Repeat([]any{"number"}, len(fields))
		list[slices.Index(fields, "type")] = names
		return list
	}
	sections := map[string][]byte{
		"nodes": encodeNumbers(nodes, l.Separators), "edges": encodeNumbers(edges, l.Separators), "strings": marshal(texts),
		"future": []byte(`[{"a":[1.5e3,true,null,"]\""]},-1]`),
		"snapshot": marshal(map[string]any{"node_count": len(m), "edge_count": len(edges) / len(l.EdgeFields), "meta": map[string]any{
			"node_fields": l.NodeFields, "node_types": types(l.NodeFields, l.NodeTypes),
			"edge_fields": l.EdgeFields, "edge_types": types(l.EdgeFields, l.EdgeTypes),
		}}),
	}
	var members [][]byte
	for _, name := range l.Sections {
		members = append(members, slices.Concat(marshal(name), []byte(":"), sections[name]))
	}
	return slices.Concat([]byte("{"), bytes.Join(members, []byte(",\n")), []byte("}"))
}

func encodeNumbers(numbers []uint64, separators []string) []byte {
	text := []byte("[")
	for i, number := range numbers {
		if i > 0 {
			text = append(text, separators[i%len(separators)]...)
		}
		text = strconv.AppendUint(text, number, 10)
	}
	return append(text, ']')
}

func marshal(value any) []byte {
	text, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return text
}

func (m model) graph(t rapid.TB) *Graph {
	t.Helper()
	return mustRead(t, m.encode(v8Layout))
}

func mustRead(t rapid.TB, file []byte) *Graph {
	t.Helper()
	g, err := Read(bytes.NewReader(file), int64(len(file)))
	if err != nil {
		t.Fatal(err)
	}
	return g
}

func modelOf(g *Graph) (m model) {
	for n := range Node(g.NodeCount()) {
		node := modelNode{Type: g.Type(n), Name: g.Name(n), ID: g.ID(n), Size: g.SelfSize(n)}
		for e := range g.Edges(n) {
			node.Edges = append(node.Edges, modelEdge{g.EdgeType(e), g.EdgeName(e), g.To(e)})
		}
		m = append(m, node)
	}
	return m
}

// drawHeap draws a graph with cycles, weak edges, backing stores and nodes that nothing reaches.
func drawHeap(t *rapid.T) model {
	m := *newModel()
	count := rapid.IntRange(1, 40).Draw(t, "nodes")
	kinds := rapid.SampledFrom([]NodeType{Object, Object, Object, Object, Array, Hidden, String, Closure, Synthetic})
	for n := 1; n < count; n++ {
		m = append(m, modelNode{
			Type: kinds.Draw(t, "type"), Name: rapid.SampledFrom([]string{"A", "B", "C"}).Draw(t, "name"),
			ID: uint32(2*n + 1), Size: rapid.Uint64Range(0, 99).Draw(t, "size"),
		})
	}
	edges := rapid.SampledFrom([]EdgeType{PropertyEdge, PropertyEdge, PropertyEdge, ElementEdge, InternalEdge, ContextEdge, HiddenEdge, WeakEdge, ShortcutEdge})
	anyNode := rapid.IntRange(0, count-1)
	for n := 1; n < count; n++ { // a recent node as the holder makes the graph deep
		m.link(Node(max(0, n-rapid.IntRange(1, 4).Draw(t, "back"))), edges.Draw(t, "edge"), "1", Node(n))
	}
	for range rapid.IntRange(0, 2*count).Draw(t, "more edges") {
		m.link(Node(anyNode.Draw(t, "from")), edges.Draw(t, "edge"), "2", Node(anyNode.Draw(t, "to")))
	}
	return m
}

// reach returns all that the edges for which follows is true lead to from starts, with starts.
func (m model) reach(starts []Node, follows func(from Node, e modelEdge) bool) map[Node]bool {
	seen := map[Node]bool{}
	for pending := slices.Clone(starts); len(pending) > 0; pending = pending[1:] {
		if n := pending[0]; !seen[n] {
			seen[n] = true
			for _, e := range m[n].Edges {
				if follows(n, e) {
					pending = append(pending, e.To)
				}
			}
		}
	}
	return seen
}

func sortedNodes(set map[Node]bool) []Node { return slices.Sorted(maps.Keys(set)) }
