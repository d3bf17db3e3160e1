package symbol

import "strings"

// An Origin tells whose code a function is.
type Origin int

// The origins, from the one that a user can do most about.
const (
	Own     Origin = iota // the program's own code
	Library               // a package that it depends on
	Runtime               // Node's internals, and V8 working with no JavaScript on the stack
	Builtin               // a function such as push or map, which has no script
)

const (
	evalModule   = "eval"
	engineModule = "v8"
)

// OriginOf judges from name and file alone, so it also works on a profile that
// was read back from pprof.
func OriginOf(f Function) Origin {
	switch {
	case f.File == "" && strings.HasPrefix(f.Name, engineModule+"."):
		return Runtime
	case f.File == "" && !strings.Contains(f.Name, "."):
		return Builtin
	case strings.HasPrefix(f.File, "node:"):
		return Runtime
	case strings.Contains("/"+f.File, "/node_modules/"):
		return Library
	}
	return Own
}

// scriptless names a builtin or a pseudo frame. A builtin's name has no dot,
// and so cannot collide with that of any other function.
func scriptless(name string) Function {
	if strings.HasPrefix(name, "(") && strings.HasSuffix(name, ")") {
		words := strings.TrimPrefix(strings.ToLower(identifier(name)), "v8_")
		return Function{Name: engineModule + "." + words}
	}
	if name = identifier(name); name == "" {
		name = "builtin"
	}
	return Function{Name: name}
}
