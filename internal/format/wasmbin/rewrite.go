package wasmbin

import (
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// What a rewritten module adds for the agent, which knows the same names.
const (
	// noteSection is the custom section that holds Options.Note.
	noteSection     = "heapspy"
	exportHook      = "heapspy:hook"
	exportMarks     = "heapspy:marks"
	exportCountdown = "heapspy:countdown"
	exportBusy      = "heapspy:busy"
	exportMemory    = "heapspy:memory"
)

// Options say how to rewrite a module.
type Options struct {
	// TrackFrees wraps free as well, which only a profile of live memory needs.
	TrackFrees bool
	// Malloc and Free name a custom allocator, to be wrapped in place of the standard one.
	Malloc, Free []string
	// Note makes the content of a custom section, which travels with the module to other threads.
	Note func(Rewritten) []byte
}

// Rewritten is a module that calls a hook at a sampled allocation, at the free of a sampled block,
// and when its own code grows the memory. Until the hook is set it calls nothing.
type Rewritten struct {
	Bytes []byte
	// Unsampled says why the allocator is not wrapped, so that the module only tells of its growth.
	Unsampled error
	// Headers is set if the word before a block holds its size.
	Headers bool

	// first is the index of the first appended function, and moved has the former index of each.
	first int
	moved []int
}

// Original gives the index in the original module of the code that runs under index. It reports
// false for code that the rewriter made.
func (r *Rewritten) Original(index int) (int, bool) {
	if index < r.first {
		return index, !slices.Contains(r.moved, index)
	}
	if index-r.first < len(r.moved) {
		return r.moved[index-r.first], true
	}
	return 0, false
}

// Rewrite appends and never renumbers: each function of the allocator moves to a new last index and
// a wrapper takes its place, so every call, table entry and name stays valid. It adds no import, and
// the added code never writes to linear memory. The error says why the module must run untouched.
func (m *Module) Rewrite(o Options) (*Rewritten, error) {
	switch {
	case m.codeError != nil:
		return nil, fmt.Errorf("its code is not fully understood (%w)", m.codeError)
	case !m.HasMemory():
		return nil, errors.New("it has no memory")
	case m.memories[0].wide:
		return nil, errors.New("its memory has 64-bit addresses")
	case m.section(sectionCustom, noteSection) != nil:
		return nil, errors.New("another heapspy has rewritten it already")
	}
	a, unsampled := m.chooseAllocator(o)
	grows := slices.ContainsFunc(m.functions, func(f function) bool { return f.grows })
	if unsampled != nil && !grows {
		return nil, unsampled
	}
	r := &Rewritten{Unsampled: unsampled, Headers: a.headers, first: len(m.functions), moved: slices.Sorted(maps.Keys(a.entries))}
	w := wrappers{
		hookType: len(m.types), hookTable: m.tables, marksTable: m.tables + 1,
		countdown: len(m.globals), busy: len(m.globals) + 1, grow: r.first + len(r.moved),
	}
	added := w.declarations()
	for _, index := range r.moved {
		added[sectionFunction] = append(added[sectionFunction], code(nil).uint(m.functions[index].typeIndex))
	}
	added[sectionFunction] = append(added[sectionFunction], code(nil).uint(w.hookType+1))

	out := append(make(code, 0, len(m.data)+4096), header...)
	pending := []byte{sectionType, sectionFunction, sectionTable, sectionGlobal, sectionExport}
	for _, s := range m.sections {
		for len(pending) > 0 && s.id != sectionCustom && slices.Index(sectionOrder, pending[0]) <= slices.Index(sectionOrder, s.id) {
			out = out.section(pending[0], m.extended(pending[0], added[pending[0]]))
			pending = pending[1:]
		}
		switch {
		case added[s.id] != nil, describesCode(s.name):
		case s.id == sectionCode:
			out = out.section(s.id, m.rewrittenCode(r, a, w))
		case s.id == sectionCustom:
			out = out.section(s.id, code(nil).name(s.name).add(m.data[s.start:s.end]...))
		default:
			out = out.section(s.id, m.data[s.start:s.end])
		}
	}
	note := code(nil).name(noteSection)
	if o.Note != nil {
		note = note.add(o.Note(*r)...)
	}
	r.Bytes = out.section(sectionCustom, note)
	return r, nil
}

// describesCode matches DWARF and branch hints, which point at code by offsets that are now wrong.
func describesCode(section string) bool {
	return strings.HasPrefix(section, ".debug_") || strings.HasPrefix(section, "metadata.code.")
}

// extended returns the content of a section, which may be missing, with items added to its vector.
func (m *Module) extended(id byte, items []code) code {
	var count int
	var old []byte
	if r := m.section(id, ""); r != nil {
		count = r.index()
		old = r.data[r.at:]
	}
	return code(nil).uint(count + len(items)).add(old...).add(slices.Concat(items...)...)
}

func (m *Module) rewrittenCode(r *Rewritten, a allocator, w wrappers) code {
	out := make(code, 0, len(m.data)).uint(len(m.functions) - m.imported + len(r.moved) + 1)
	for i := m.imported; i < len(m.functions); i++ {
		if e, wrapped := a.entries[i]; wrapped {
			out = out.sized(w.wrap(e, len(m.functions[i].params), r.first+slices.Index(r.moved, i)))
		} else {
			out = out.sized(m.bodyCalling(&m.functions[i], w.grow))
		}
	}
	for _, index := range r.moved {
		out = out.sized(m.bodyCalling(&m.functions[index], w.grow))
	}
	return out.sized(w.growBody())
}

// bodyCalling returns a function's body with a call of grow in place of each memory.grow.
func (m *Module) bodyCalling(f *function, grow int) code {
	if !f.grows {
		return m.data[f.start:f.end]
	}
	var out code
	copied := f.start
	// Parse has decoded this body already, so there is no error.
	_ = m.scan(f, func(i instruction, start, end int) {
		if i.is(opMemoryGrow, 0) {
			out = out.add(m.data[copied:start]...).op(opCall, grow)
			copied = end
		}
	})
	return out.add(m.data[copied:f.end]...)
}

// code is a part of a module that is being written.
type code []byte

func (c code) add(bytes ...byte) code { return append(c, bytes...) }

func (c code) uint(n int) code { return binary.AppendUvarint(c, uint64(n)) }

func (c code) op(op byte, index int) code { return c.add(op).uint(index) }

func (c code) sized(content []byte) code { return c.uint(len(content)).add(content...) }

func (c code) name(name string) code { return c.sized([]byte(name)) }

func (c code) section(id byte, content []byte) code { return c.add(id).sized(content) }

func (c code) constant(n int32) code {
	for c = c.add(opConst); n < -64 || n >= 64; n >>= 7 {
		c = c.add(byte(n) | 0x80)
	}
	return c.add(byte(n) & 0x7f)
}
