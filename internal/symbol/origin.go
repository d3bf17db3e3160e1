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
	// Own is the program's own code.
	Own Origin = iota
	// Library is a package that the program depends on, or code that a source map says to ignore.
	Library
	// Action is what --eval ran, and other evaluated code that has no file.
	Action
	// Runtime is Node's internals, and V8 with no JavaScript on the stack.
	Runtime
	// Builtin is a function such as push or map, which has no script.
	Builtin
	// Heapspy is what heapspy itself runs in the target.
	Heapspy
)

const (
	// OwnScheme starts the URL of each script that heapspy evaluates in a target.
	OwnScheme = "heapspy:"
	// ActionURL is the URL of the script that --eval runs.
	ActionURL = OwnScheme + "action"
	// PreloadPrefix starts the name of the file that a launched Node loads first.
	PreloadPrefix = "heapspy-preload-"
)

// IsPreload reports whether a script's URL or path is that of the file that a launched Node loads first.
func IsPreload(url string) bool {
	name := url[strings.LastIndexAny(url, `/\`)+1:]
	return strings.HasPrefix(name, PreloadPrefix)
}

// IsRuntime reports whether a script's URL is that of one of Node's own modules.
func IsRuntime(url string) bool { return strings.HasPrefix(url, nodeScheme) }

// OriginOf judges a function that has been named, or read back from pprof. Only this can see into a bundle.
func OriginOf(f Function) Origin {
	switch {
	case f.Package != "", isStandardLibrary(f.Name):
		return Library
	case f.File != "":
		return OriginOfURL(f.File)
	}
	module, rest, hasModule := strings.Cut(f.Name, ".")
	script, _, _ := strings.Cut(rest, ".")
	switch {
	case !hasModule:
		return Builtin
	case module == ownModule && OwnScheme+script == ActionURL, module == evalModule:
		return Action
	case module == ownModule:
		return Heapspy
	case module == engineModule:
		return Runtime
	}
	return Own
}

// OriginOfFrame judges a frame of V8's before it has been named.
func OriginOfFrame(f Frame) Origin {
	switch {
	case f.Script == nil:
		return Builtin
	case f.Script.URL == "" && strings.HasPrefix(f.Name, ownModule):
		// Node gives evaluated code no URL while its debugger is off, so heapspy's functions are named after it.
		return Heapspy
	}
	return OriginOfURL(f.Script.URL)
}

// OriginOfURL judges a whole script by its URL or path. A bundle is Own, whatever it holds.
func OriginOfURL(url string) Origin {
	switch {
	case url == "", url == ActionURL:
		return Action
	case strings.HasPrefix(url, OwnScheme), IsPreload(url):
		return Heapspy
	case IsRuntime(url):
		return Runtime
	case packageInPath(locate(url)) != "":
		return Library
	}
	return Own
}

// fileless names a builtin, a pseudo frame or a function of heapspy's own. A builtin's name has
// no dot, and so cannot collide with that of any other function.
func fileless(f Frame) Function {
	name := outline.Identifier(f.Name)
	isPseudoFrame := strings.HasPrefix(f.Name, "(") && strings.HasSuffix(f.Name, ")")
	switch {
	case f.Script != nil:
		script := stem(strings.TrimPrefix(f.Script.URL, OwnScheme))
		return Function{Name: dotted([]string{ownModule, script, name})}
	case isPseudoFrame:
		state := strings.TrimPrefix(strings.ToLower(name), "v8_")
		return Function{Name: engineModule + "." + cmp.Or(state, "unknown")}
	}
	return Function{Name: cmp.Or(name, "builtin")}
}
