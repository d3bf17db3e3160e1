// Package wasmbin reads a WebAssembly module, finds its allocator, and rewrites it so that it samples
// its own allocations. It works on bytes alone, and knows nothing of a running target.
package wasmbin

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
)

const (
	header   = "\x00asm\x01\x00\x00\x00"
	pageSize = 64 << 10
)

const (
	sectionCustom   = 0
	sectionType     = 1
	sectionImport   = 2
	sectionFunction = 3
	sectionTable    = 4
	sectionMemory   = 5
	sectionGlobal   = 6
	sectionExport   = 7
	sectionCode     = 10
	sectionData     = 11
)

// sectionOrder is the order in which sections must stand. It is not that of their numbers.
var sectionOrder = []byte{1, 2, 3, 4, 5, 13, 6, 7, 8, 9, 12, 10, 11}

// The kinds of imports and exports.
const (
	kindFunction = iota
	kindTable
	kindMemory
	kindGlobal
	kindTag
)

// Module is a decoded module. It refers to the bytes that it was read from.
type Module struct {
	// Name is from the name section, and often empty.
	Name string
	// SourceMapURL is as the module gives it, and so usually relative to the module's own URL.
	SourceMapURL string

	data      []byte
	sections  []section
	types     []signature
	functions []function
	// imported is the number of imported functions, which come first.
	imported int
	tables   int
	memories []memory
	globals  []global
	exports  []export
	// dataStart and dataEnd span the data segments that have a fixed address.
	dataStart, dataEnd int64
	// codeError is set if some instruction is unknown.
	codeError error
}

type section struct {
	id byte
	// name is that of a custom section. start and end span what follows it.
	name       string
	start, end int
}

// signature holds the first byte of each type. It is empty for a struct or an array.
type signature struct{ params, results string }

// takesPointers reports whether all parameters are i32, and there are that many results, also i32.
func (s signature) takesPointers(results int) bool {
	return s.params != "" && len(s.results) == results && strings.Trim(s.params+s.results, string(rune(typeI32))) == ""
}

type function struct {
	signature
	typeIndex int
	// name is as the name section has it, and export the longest name under which it is exported.
	name, export string
	// start and end span the body, without its length.
	start, end int
	traits
}

type memory struct {
	// maximum is in bytes, and 0 if none is declared.
	maximum      int64
	shared, wide bool
}

type global struct {
	name string
	// value is the initial value, if known is set.
	value          int64
	known, mutable bool
}

type export struct {
	name  string
	kind  byte
	index int
}

// Parse decodes a module. It checks the form and not the types: validation is the engine's job.
// A module whose code has an unknown instruction still parses, and only Rewrite refuses it.
func Parse(data []byte) (*Module, error) {
	if !bytes.HasPrefix(data, []byte(header)) {
		return nil, errors.New("it is not a WebAssembly module of version 1")
	}
	m := &Module{data: data}
	r := &reader{data: data, at: len(header)}
	for rank := -1; r.more(); {
		id := r.byte()
		body := r.sized()
		s := section{id: id, end: len(body.data)}
		if id == sectionCustom {
			s.name = body.name()
		} else if next := slices.Index(sectionOrder, id); next > rank {
			rank = next
		} else {
			return nil, fmt.Errorf("section %d is unknown or out of place", id)
		}
		s.start = body.at
		m.sections = append(m.sections, s)
		m.readSection(id, body)
		if body.err != nil {
			return nil, body.err
		}
	}
	if slices.ContainsFunc(m.functions[m.imported:], func(f function) bool { return f.end == 0 }) {
		return nil, errors.New("a function has no body")
	}
	m.readNames()
	m.readTraits()
	return m, nil
}

func (m *Module) readSection(id byte, r *reader) {
	switch id {
	case sectionType:
		r.each(func() { m.readTypeGroup(r) })
	case sectionImport:
		r.each(func() { m.readImport(r) })
		m.imported = len(m.functions)
	case sectionFunction:
		r.each(func() { m.readFunction(r) })
	case sectionTable:
		r.each(func() { m.readTable(r) })
	case sectionMemory:
		r.each(func() { m.memories = append(m.memories, r.limits()) })
	case sectionGlobal:
		r.each(func() {
			g := r.globalType()
			g.value, g.known = r.constant()
			m.globals = append(m.globals, g)
		})
	case sectionExport:
		r.each(func() { m.exports = append(m.exports, export{r.name(), r.byte(), r.index()}) })
	case sectionCode:
		m.readCode(r)
	case sectionData:
		r.each(func() { m.readSegment(r) })
	default:
		return
	}
	if r.more() {
		r.fail(errors.New("a section is longer than its content"))
	}
}

func (m *Module) readTypeGroup(r *reader) {
	const recursive = 0x4e
	if r.more() && r.data[r.at] == recursive {
		r.byte()
		r.each(func() { m.readType(r) })
	} else {
		m.readType(r)
	}
}

func (m *Module) readType(r *reader) {
	const subFinal, sub, array, structure = 0x4f, 0x50, 0x5e, 0x5f
	form := r.byte()
	if form == sub || form == subFinal {
		r.each(func() { r.uint() })
		form = r.byte()
	}
	list := func() string {
		var types []byte
		r.each(func() { types = append(types, r.valueType()) })
		return string(types)
	}
	var s signature
	switch form {
	case typeFunc:
		s = signature{list(), list()}
	case structure:
		r.each(func() { r.globalType() })
	case array:
		r.globalType()
	default:
		r.unknown("kind of type", uint64(form))
	}
	m.types = append(m.types, s)
}

func (m *Module) readImport(r *reader) {
	r.name()
	r.name()
	switch kind := r.byte(); kind {
	case kindFunction:
		m.readFunction(r)
	case kindTable:
		m.readTable(r)
	case kindMemory:
		m.memories = append(m.memories, r.limits())
	case kindGlobal:
		m.globals = append(m.globals, r.globalType())
	case kindTag:
		r.skipIndexes(2)
	default:
		r.unknown("kind of import", uint64(kind))
	}
}

func (m *Module) readFunction(r *reader) {
	index := r.index()
	if index >= len(m.types) {
		r.unknown("type index", uint64(index))
		return
	}
	m.functions = append(m.functions, function{signature: m.types[index], typeIndex: index})
}

func (m *Module) readTable(r *reader) {
	filled := r.more() && r.data[r.at] == typeEmpty
	if filled {
		r.bytes(2)
	}
	r.valueType()
	r.limits()
	if filled {
		r.constant()
	}
	m.tables++
}

func (r *reader) limits() memory {
	const bounded, shared, wide = 1, 2, 4
	flags := r.byte()
	if flags > bounded|shared|wide {
		r.unknown("kind of limits", uint64(flags))
	}
	r.uint()
	limits := memory{shared: flags&shared != 0, wide: flags&wide != 0}
	if flags&bounded != 0 {
		limits.maximum = int64(min(r.uint(), 1<<36)) * pageSize
	}
	return limits
}

// globalType also reads the field of a struct, which has the same form.
func (r *reader) globalType() global {
	r.valueType()
	flags := r.byte()
	if flags > 1 {
		r.unknown("kind of global", uint64(flags))
	}
	return global{mutable: flags == 1}
}

func (m *Module) readCode(r *reader) {
	next := m.imported
	r.each(func() {
		body := r.sized()
		if next == len(m.functions) {
			r.fail(errors.New("there are more bodies than functions"))
			return
		}
		m.functions[next].start = body.at
		m.functions[next].end = len(body.data)
		next++
	})
}

func (m *Module) readSegment(r *reader) {
	const active, passive, activeIn = 0, 1, 2
	var address int64
	var fixed bool
	switch kind := r.uint(); kind {
	case active:
		address, fixed = r.constant()
	case activeIn:
		first := r.uint() == 0
		address, fixed = r.constant()
		fixed = fixed && first
	case passive:
	default:
		r.unknown("kind of data segment", kind)
	}
	if size := int64(len(r.bytes(r.uint()))); fixed && size > 0 {
		if m.dataEnd == 0 || address < m.dataStart {
			m.dataStart = address
		}
		m.dataEnd = max(m.dataEnd, address+size)
	}
}

// section returns a reader of the first section with that id and name, or nil.
func (m *Module) section(id byte, name string) *reader {
	for _, s := range m.sections {
		if s.id == id && s.name == name {
			return &reader{data: m.data[:s.end], at: s.start}
		}
	}
	return nil
}

// Exports returns the names of the exports, in their order.
func (m *Module) Exports() []string {
	names := make([]string, len(m.exports))
	for i, e := range m.exports {
		names[i] = e.name
	}
	return names
}

// Body returns the offsets in the module that a function's code spans. They are 0 for an import.
func (m *Module) Body(index int) (start, end int) {
	if index < 0 || index >= len(m.functions) {
		return 0, 0
	}
	return m.functions[index].start, m.functions[index].end
}
