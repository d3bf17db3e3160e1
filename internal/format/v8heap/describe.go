package v8heap

import (
	"strings"

	"github.com/heapspy/heapspy/internal/format/heapgraph"
)

// A field is a word of an object that may point to another.
type field struct {
	at   int
	kind heapgraph.EdgeType
	name uint32
	// unsure is set where other data may lie, such as a native address. The word counts only if it leads to an object.
	unsure bool
}

// A link is an edge whose target is known from the map alone.
type link struct {
	kind   heapgraph.EdgeType
	name   uint32
	target uint64
}

// fieldNames are by offset. They are those of V8's snapshots, on which the analysis relies.
type fieldNames map[int]string

// namedFields returns the names of the strong and the weak fields of a shape. The others get a number.
func (l *layout) namedFields(s *shape) (strong, weak fieldNames) {
	switch s.form {
	case formString:
		return stringFields[s.typ&representationMask], nil
	case formFunction:
		return fieldNames{l.functionShared: "shared", l.functionContext: "context", l.functionContext + wordSize: "feedback_cell"}, nil
	}
	switch s.class {
	case "AccessorPair":
		return fieldNames{8: "getter", 16: "setter"}, nil
	case "AllocationSite":
		return nil, fieldNames{40: "weak_next"}
	case "Cell", "ContextCell", "FeedbackCell":
		return fieldNames{8: "value"}, nil
	case "JSAsyncFunctionObject", "JSAsyncGeneratorObject", "JSGeneratorObject":
		return fieldNames{24: "function", 32: "context", 40: "receiver", 72: "parameters_and_registers"}, nil
	case "JSBoundFunction":
		return fieldNames{24: "bound_function", 32: "bound_this", boundArgumentsAt: "bindings"}, nil
	case "JSDataView", "JSRabGsabDataView", "JSTypedArray", "JSDetachedTypedArray":
		return fieldNames{l.viewBuffer: "buffer"}, nil
	case "JSMap", "JSSet", "JSWeakMap", "JSWeakSet":
		return fieldNames{ownFieldsAt: "table"}, nil
	case "JSPromise":
		return fieldNames{ownFieldsAt: "reactions_or_result"}, nil
	case "JSProxy":
		return fieldNames{16: "target", 24: "handler"}, nil
	case "JSWeakRef":
		return nil, fieldNames{ownFieldsAt: "target"}
	case "Map":
		return fieldNames{mapPrototypeAt: "prototype", mapConstructorAt: "constructor", mapDescriptorsAt: "descriptors"}, nil
	case "PropertyCell":
		return fieldNames{24: "value"}, nil
	case "Script":
		return fieldNames{scriptSourceAt: "source", scriptNameAt: "name", scriptLineEndsAt: "line_ends"}, nil
	case "SharedFunctionInfo":
		return fieldNames{l.sharedName: "name_or_scope_info", l.sharedScript: "script"}, nil
	case "Symbol":
		return fieldNames{symbolDescriptionAt: "name"}, nil
	case "WeakCell":
		return nil, fieldNames{l.weakCellTargetAt: "target", l.weakCellTargetAt + wordSize: "unregister_token"}
	}
	return nil, nil
}

var stringFields = map[instanceType]fieldNames{
	consString:   {firstPartAt: "first", secondPartAt: "second"},
	slicedString: {firstPartAt: "parent"},
	thinString:   {firstPartAt: "actual"},
}

// describe works out once what the objects of a shape are called, and which of their words point where.
func (w *walker) describe(s *shape) {
	s.described = true
	switch {
	case s.form == formString:
		w.describeString(s)
	case object{shape: s}.isJavaScript():
		w.describeJavaScript(s)
	default:
		nodeType, name := w.internalNode(s)
		w.setNode(s, nodeType, name)
		if nodeType != heapgraph.Number {
			w.describeFields(s, wordSize, s.header)
		}
		// Other maps of V8's own objects are constants that hold nothing.
		if s.typ == w.mapType || s.typ == w.jsProxy || s.typ == w.nativeContext {
			s.shared = append(s.shared, link{heapgraph.InternalEdge, w.names.shape, s.mapPointer})
		}
	}
}

func (w *walker) describeString(s *shape) {
	switch s.typ & representationMask {
	case consString:
		w.setNode(s, heapgraph.ConsString, "(concatenated string)")
	case slicedString:
		w.setNode(s, heapgraph.SlicedString, "(sliced string)")
	default:
		s.nodeType = heapgraph.String
	}
	if s.typ&representationMask != externalString {
		w.describeFields(s, firstPartAt, s.header)
	}
}

func (w *walker) setNode(s *shape, nodeType heapgraph.NodeType, name string) {
	s.nodeType = nodeType
	s.name = w.text(name)
}

func (w *walker) describeJavaScript(s *shape) {
	headerEnd := s.firstPropertyAt()
	if headerEnd < ownFieldsAt || headerEnd > s.fixed {
		w.fail("a map puts properties outside its objects")
		return
	}
	if !w.isDictionary(s) {
		w.describeProperties(s)
	}
	switch s.form {
	case formFunction:
		s.nodeType = heapgraph.Closure
		headerEnd = min(headerEnd, w.functionPrototype)
	case formBoundFunction:
		w.setNode(s, heapgraph.Closure, "native_bind")
	default:
		w.describeClass(s)
	}
	w.describeFields(s, ownFieldsAt, headerEnd)

	// The map leads to the prototype too. Leaving out the edge to the two commonest saves a fifth of a typical graph.
	if s.name != w.names.object && s.name != w.names.array {
		s.shared = append(s.shared, link{heapgraph.PropertyEdge, uint32(w.text("__proto__")), s.mapFields.word(mapPrototypeAt)})
	}
	s.shared = append(s.shared, link{heapgraph.InternalEdge, w.names.shape, s.mapPointer})
}

// onlyTagged has parts of the names of the classes that hold JavaScript's objects in fields without a name, and no other data.
var onlyTagged = []string{
	"AsyncFunction", "ErrorStackData", "FinalizationRegistry", "Generator", "Iterator", "PrimitiveWrapper", "Promise", "Task",
	"Tuple2", "WeakCell",
}

// partlyUnset has the classes whose fields without a name hold nothing of JavaScript's, and may be left with what the memory
// held before: a stale pointer, which would bring garbage back to life.
var partlyUnset = []string{"JSArrayBuffer", "DataView", "TypedArray"}

// describeFields lists the words between two offsets, which are V8's own.
func (w *walker) describeFields(s *shape, start, end int) {
	strong, weak := w.namedFields(s)
	unsure := !containsAny(s.class, onlyTagged)
	for at := start; at < end; at += wordSize {
		switch {
		case strong[at] != "":
			s.inObject = append(s.inObject, field{at: at, kind: heapgraph.InternalEdge, name: uint32(w.text(strong[at]))})
		case weak[at] != "":
			s.inObject = append(s.inObject, field{at: at, kind: heapgraph.WeakEdge, name: uint32(w.text(weak[at]))})
		case !containsAny(s.class, partlyUnset):
			s.inObject = append(s.inObject, field{at: at, kind: heapgraph.HiddenEdge, name: uint32(at / wordSize), unsure: unsure})
		}
	}
}

// Parts of the names of V8's classes, by the type of node that its snapshots give them.
var (
	shapeClasses = []string{"DescriptorArray", "TransitionArray", "PrototypeInfo", "EnumCache"}
	codeClasses  = []string{
		"AllocationSite", "Boilerplate", "Bytecode", "Code", "Feedback", "PreparseData", "Protected", "ScopeInfo",
		"SharedFunctionInfo", "Trusted", "UncompiledData",
	}
)

func containsAny(text string, parts []string) bool {
	for _, part := range parts {
		if strings.Contains(text, part) {
			return true
		}
	}
	return false
}

// internalNode returns the type and name of an object that is not JavaScript's own.
func (l *layout) internalNode(s *shape) (heapgraph.NodeType, string) {
	name := strings.TrimSuffix("system / "+s.class, " / ")
	switch {
	case s.typ == l.nativeContext:
		return heapgraph.Hidden, name
	case s.form == formContext:
		return heapgraph.Object, "system / Context"
	case s.form == formSharedInfo, s.form == formScript:
		return heapgraph.Code, name
	case s.class == "HeapNumber":
		return heapgraph.Number, "heap number"
	case s.class == "Symbol":
		return heapgraph.Symbol, "symbol"
	case s.class == "BigInt":
		return heapgraph.BigInt, "bigint"
	case s.typ == l.mapType, containsAny(s.class, shapeClasses):
		return heapgraph.Shape, name
	case containsAny(s.class, codeClasses):
		return heapgraph.Code, name
	case l.isFixedArray(s.typ), s.class == "ByteArray", s.class == "FixedDoubleArray":
		return heapgraph.Array, ""
	}
	return heapgraph.Hidden, name
}

// isFixedArray includes the hash tables.
func (l *layout) isFixedArray(t instanceType) bool {
	return l.fixedArray <= t && t < l.types["ByteArray"]
}
