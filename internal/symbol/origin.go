package symbol

import (
	"cmp"
	"strings"

	"github.com/heapspy/heapspy/internal/symbol/outline"
)

// An Origin tells whose code a function is.
type Origin int

// The origins, from the one that a user can do most about.
const (
	Own     Origin = iota // the program's own code
	Library               // a package that it depends on
	Runtime               // Node's internals, heapspy's own scripts, scripts with no file, and V8 with no JavaScript on the stack
	Builtin               // a function such as push or map, which has no script
)

// OriginOf judges from name and file alone, so it also works on a profile that
// was read back from pprof.
func OriginOf(f Function) Origin {
	module, _, hasModule := strings.Cut(f.Name, ".")
	switch {
	case f.File == "" && !hasModule:
		return Builtin
	case f.File == "" && (module == engineModule || module == ownModule || module == evalModule):
		// Evaluated code with no file is often a library's script that ran to its end, so that V8 forgot its URL.
		return Runtime
	case strings.HasPrefix(f.File, nodeScheme):
		return Runtime
	case isLibrary(f.File), isStandardLibrary(f.Name):
		return Library
	}
	return Own
}

// fileless names a builtin, a pseudo frame or a function of heapspy's own. A builtin's name has
// no dot, and so cannot collide with that of any other function.
func fileless(f Frame) Function {
	name := outline.Identifier(f.Name)
	switch {
	case f.Script != nil:
		return Function{Name: dotted([]string{ownModule, stem(strings.TrimPrefix(f.Script.URL, ownScheme)), name})}
	case strings.HasPrefix(f.Name, "(") && strings.HasSuffix(f.Name, ")"):
		return Function{Name: engineModule + "." + cmp.Or(strings.TrimPrefix(strings.ToLower(name), "v8_"), "unknown")}
	}
	return Function{Name: cmp.Or(name, "builtin")}
}
