package v8heap

import (
	"cmp"

	"github.com/heapspy/heapspy/internal/format/heapgraph"
)

// maxChain bounds a chain of prototypes, or of maps that were made from each other.
const maxChain = 2048

// describeClass finds the name that V8 gives the objects of a map: that of the function that made them, or else the first
// Symbol.toStringTag or constructor's name along their prototypes. "Object" counts as no name.
func (w *walker) describeClass(s *shape) {
	const madeByOwnConstructor, isPrototype bitField = 1, 1 << 20
	s.nodeType = heapgraph.Object
	if s.class == "JSRegExp" {
		s.nodeType = heapgraph.RegExp
	}
	isDirect := madeByOwnConstructor.of(s.mapFields.number(mapBits2At, 1)) != 0
	if isDirect && isPrototype.of(s.mapFields.number(mapBits3At, 4)) == 0 {
		constructor := w.constructorOf(s)
		if name := w.className(constructor); name != 0 {
			s.namedPlace = namedPlace{name, w.sharedInfoOf(constructor).place}
			s.hasOwnTag = false
			return
		}
	}
	s.hasOwnTag = s.hasOwnTag || w.isDictionary(s)
	s.namedPlace = w.inheritedClass(w.current(s.mapFields.word(mapPrototypeAt)))
	if s.name == 0 {
		s.name = w.text(cmp.Or(namesByType[s.class], "Object"))
	}
}

// namesByType are for objects whose prototypes give no name.
var namesByType = map[string]string{
	"JSArgumentsObject": "Arguments", "JSArray": "Array", "JSAsyncFunctionObject": "Generator", "JSError": "Error",
}

func (w *walker) constructorOf(s *shape) object {
	found := w.child(s.mapFields, mapConstructorAt)
	for i := 0; found.ok() && found.typ == w.mapType && i < maxChain; i++ {
		found = w.child(found.fields, mapConstructorAt)
	}
	return found
}

// className returns 0 unless constructor is a function with a name that tells something.
func (w *walker) className(constructor object) heapgraph.Text {
	if !constructor.has(formFunction) {
		return 0
	}
	info := w.sharedInfoOf(constructor)
	name := info.name
	if name == 0 {
		name = info.inferredName
	}
	if w.classesUseNameProperty {
		if own := w.ownProperty(constructor, w.names.name); own.has(formString) {
			name = w.textOf(own)
		}
	}
	if name == w.names.object {
		return 0
	}
	return name
}

// A namedPlace is a class: the name of its objects, and where its constructor is.
type namedPlace struct {
	name  heapgraph.Text
	place heapgraph.Place
}

// inheritedClass returns the class that a prototype gives to the objects below it.
func (w *walker) inheritedClass(pointer uint64) namedPlace {
	var passed []uint64
	found, known := w.classes[pointer]
	for !known && len(passed) < maxChain {
		passed = append(passed, pointer)
		prototype := w.object(pointer)
		if !prototype.isJavaScript() {
			break
		}
		found = w.ownClass(prototype)
		if found.name != 0 {
			break
		}
		pointer = w.current(prototype.mapFields.word(mapPrototypeAt))
		found, known = w.classes[pointer]
	}
	for _, pointer := range passed {
		w.classes[pointer] = found
	}
	return found
}

func (w *walker) ownClass(prototype object) namedPlace {
	if tag := w.ownTag(prototype); tag != 0 {
		return namedPlace{name: tag}
	}
	constructor := w.ownProperty(prototype, w.names.constructor)
	if name := w.className(constructor); name != 0 {
		return namedPlace{name, w.sharedInfoOf(constructor).place}
	}
	return namedPlace{}
}

// ownTag returns the object's own Symbol.toStringTag, or 0.
func (w *walker) ownTag(o object) heapgraph.Text {
	for key, value := range w.propertiesOf(o) {
		if key.is("Symbol") && w.keyText(key) == w.names.toStringTag {
			return w.textOf(w.object(w.current(value)))
		}
	}
	return 0
}

func (w *walker) ownProperty(o object, name heapgraph.Text) object {
	length := len(w.graph.Spell(name))
	for key, value := range w.propertiesOf(o) {
		if key.has(formString) && key.stringLength() == length && w.textOf(key) == name {
			return w.object(w.current(value))
		}
	}
	return object{}
}
