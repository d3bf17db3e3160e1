package heapgraph

import (
	"path"
	"regexp"
	"strings"

	"github.com/heapspy/heapspy/internal/mask"
	"github.com/heapspy/heapspy/internal/symbol"
)

// An anchor is where a programmer would start a chain: a global object, or the
// top-level scope of a module. How V8 gets there from its own roots is noise.
//
// Only what is sure to be alive by design qualifies. A frame, a vm context or a
// module that was loaded many times may be the very thing that leaks, so chains
// run through those and on to whatever holds them.

const (
	contextPrefix       = "system / Context"
	nativeContextPrefix = "system / NativeContext"
)

// testFile matches a script whose scope is meant to go once its tests have run.
var testFile = regexp.MustCompile(`\.(test|spec)\.[cm]?[jt]sx?$`)

// Anchors returns each anchor with its name. Do not change the map.
func (g *Graph) Anchors() map[Node]string {
	g.anchorsOnce.Do(func() {
		g.anchorNames = map[Node]string{}
		g.preloadScopes = map[Node]bool{}
		realms := g.rootedRealms()
		for realm := range realms {
			g.anchorRealm(realm)
		}
		g.anchorModules(realms)
	})
	return g.anchorNames
}

// anchorRealm adds the global object, and the scopes of the classic scripts.
func (g *Graph) anchorRealm(realm Node) {
	for _, slot := range []string{"global_object", "extension"} { // as V8 11 calls it
		if global, ok := g.Child(realm, InternalEdge, slot); ok && g.nodeType[global] == Object {
			g.anchorNames[global] = globalName(g.Name(global))
		}
	}
	table, ok := g.Child(realm, InternalEdge, "script_context_table")
	if !ok {
		return
	}
	for e := range g.Edges(table) {
		if g.IsScope(g.edgeTo[e]) {
			g.anchorNames[g.edgeTo[e]] = "script"
		}
	}
}

func globalName(name string) string {
	switch {
	case strings.HasPrefix(name, "Window"):
		return "window"
	case strings.Contains(name, "GlobalScope"):
		return "self"
	}
	return "global"
}

// IsScope reports whether n holds the variables that closures captured.
func (g *Graph) IsScope(n Node) bool {
	name := g.Name(n)
	return g.nodeType[n] == Object && (name == contextPrefix || strings.HasPrefix(name, contextPrefix+" /"))
}

// IsRealm reports whether n is a native context, which has a global object and builtins of its own.
func (g *Graph) IsRealm(n Node) bool {
	return g.nodeType[n] != String && strings.HasPrefix(g.Name(n), nativeContextPrefix)
}

// rootedRealms returns the native contexts that one of V8's roots holds directly.
func (g *Graph) rootedRealms() map[Node]bool {
	realms := map[Node]bool{}
	for top := range g.Edges(Root) {
		if g.Name(g.edgeTo[top]) != "(GC roots)" {
			continue
		}
		for group := range g.Edges(g.edgeTo[top]) {
			for e := range g.Edges(g.edgeTo[group]) {
				to := g.edgeTo[e]
				if g.IsRealm(to) && g.Holds(e) {
					realms[to] = true
				}
			}
		}
	}
	return realms
}

// anchorModules names top-level scopes after the script of a function that
// was made in them: a scope itself does not know its script.
func (g *Graph) anchorModules(realms map[Node]bool) {
	const several = Root
	scopeOf := map[string]Node{}
	for closure := range g.nodesOfType(Closure) {
		scope, ok := g.Child(closure, InternalEdge, "context")
		if !ok || !g.IsScope(scope) {
			continue
		}
		if outer, ok := g.Child(scope, InternalEdge, "previous"); !ok || !realms[outer] {
			continue
		}
		script := g.scriptOf(closure)
		if symbol.IsPreload(script) {
			g.preloadScopes[scope] = true
		}
		switch known, seen := scopeOf[script]; {
		case script == "", testFile.MatchString(script):
		case strings.HasPrefix(g.anchorNames[scope], "script"):
			g.anchorNames[scope] = "script " + shortScript(script)
		case seen && known != scope:
			scopeOf[script] = several
		case !seen && (!strings.Contains(script, "://") || g.isModuleScope(scope)):
			// In a page, any outermost function has such a scope. In Node, CommonJS wraps the file in one.
			scopeOf[script] = scope
		}
	}
	for script, scope := range scopeOf {
		if name := "module " + shortScript(script); scope != several && name > g.anchorNames[scope] {
			g.anchorNames[scope] = name
		}
	}
}

func (g *Graph) isModuleScope(scope Node) bool {
	module, ok := g.Child(scope, InternalEdge, "extension")
	return ok && strings.HasSuffix(g.Name(module), "Module")
}

// scriptOf returns the URL or path of the script that defines a function, or "".
func (g *Graph) scriptOf(function Node) string {
	shared, ok := g.Child(function, InternalEdge, "shared")
	if !ok {
		return ""
	}
	script, ok := g.Child(shared, InternalEdge, "script")
	if !ok {
		script, ok = g.Child(shared, InternalEdge, "script_or_debug_info")
	}
	name := strings.TrimPrefix(g.Name(script), "system / Script / ")
	if !ok || strings.HasPrefix(name, "system /") {
		return ""
	}
	return name
}

// shortScript keeps as much of a script's path or URL as tells which it is.
func shortScript(script string) string {
	if strings.HasPrefix(script, "node:") {
		return script
	}
	if strings.HasPrefix(script, "http") {
		// An inline script is named after its page, whose path may hold a token.
		script = mask.Policy{}.URL(script)
	}
	script, _, _ = strings.Cut(strings.ReplaceAll(script, `\`, "/"), "?")
	if at := strings.LastIndex(script, "node_modules/"); at >= 0 {
		return script[at+len("node_modules/"):]
	}
	folder, file := path.Split(script)
	if folder != "" && (file == "" || strings.HasPrefix(file, "index.")) {
		return path.Join(path.Base(folder), file)
	}
	return file
}
