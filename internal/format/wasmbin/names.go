package wasmbin

import (
	"regexp"
	"strconv"
	"strings"

	"github.com/ianlancetaylor/demangle"
)

// readNames takes what it can: engines ignore a malformed name section too.
func (m *Module) readNames() {
	const moduleName, functionNames, globalNames = 0, 1, 7
	for r := m.section(sectionCustom, "name"); r != nil && r.more(); {
		switch id, part := r.byte(), r.sized(); id {
		case moduleName:
			m.Name = part.name()
		case functionNames:
			part.each(func() {
				if i, name := part.index(), part.name(); i < len(m.functions) {
					m.functions[i].name = name
				}
			})
		case globalNames:
			part.each(func() {
				if i, name := part.index(), part.name(); i < len(m.globals) {
					m.globals[i].name = name
				}
			})
		}
	}
	for _, e := range m.exports {
		if e.kind == kindFunction && e.index < len(m.functions) && len(e.name) > len(m.functions[e.index].export) {
			m.functions[e.index].export = e.name
		} else if e.kind == kindGlobal && e.index < len(m.globals) {
			m.globals[e.index].name = e.name
		}
	}
	if r := m.section(sectionCustom, "sourceMappingURL"); r != nil {
		m.SourceMapURL = r.name()
	}
}

// FunctionName returns the demangled name of a function, or "" if the module gives it none that says anything.
func (m *Module) FunctionName(index int) string {
	if index < 0 || index >= len(m.functions) {
		return ""
	}
	f := &m.functions[index]
	const longestMinified = 2
	switch {
	case strings.Trim(f.name, "0123456789") != "": // Binaryen names a nameless function by a number.
		return Readable(f.name)
	case len(f.export) > longestMinified:
		return Readable(f.export)
	}
	return ""
}

var (
	// escape is how Binaryen writes a character that the text format does not allow in a name.
	escape = regexp.MustCompile(`\\[0-9a-f]{2}`)
	// noise changes from build to build: libc++'s ABI tags, and the hashes of Rust's crates and items.
	noise = regexp.MustCompile(`\[abi:\w+\]|\[[0-9a-f]{12,16}\]|::h[0-9a-f]{16}\b|\.llvm\.\d+$`)
)

// Readable demangles a name, and takes out of it what changes from build to build.
func Readable(name string) string {
	if strings.Contains(name, `\`) {
		name = escape.ReplaceAllStringFunc(name, func(code string) string {
			char, _ := strconv.ParseUint(code[1:], 16, 8)
			return string(rune(char))
		})
	}
	// The option caps a name at 2^11 bytes, since a short symbol can expand without end.
	name = demangle.Filter(name, demangle.MaxLength(11))
	if strings.ContainsAny(name, "[:.") {
		name = noise.ReplaceAllString(name, "")
	}
	return name
}
