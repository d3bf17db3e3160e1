package heapgraph

import (
	"cmp"
	"context"
	"strings"

	"github.com/heapspy/heapspy/internal/symbol"
)

// originals has the names from before minification.
type originals struct {
	functions map[uint32]originalFunction // by place
	edges     map[edgeKey]string
	fields    map[uint32]map[string]string // the private ones of a class, by its place
}

type originalFunction struct {
	compiledName string
	symbol.Function
}

// An edgeKey is one variable of all contexts of a scope, or one private field of all objects of a class.
type edgeKey struct {
	kind        EdgeType
	owner, name uint32
}

// RestoreNames looks up source maps, so that Class, ShownName, ShownEdge and all chains have the original
// names of classes, functions, variables and private fields. Name and EdgeName stay V8's. script may be nil,
// or return nil: the script is then sought on this disk. Call it before the Graph is analysed or shared.
func (g *Graph) RestoreNames(ctx context.Context, options symbol.Options, script func(id uint32) *symbol.Script) (warnings []string) {
	scripts := map[uint32]*symbol.Script{}
	for id, url := range g.ScriptNames() {
		if script != nil {
			scripts[id] = script(id)
		}
		if scripts[id] == nil {
			scripts[id] = &symbol.Script{URL: url}
		}
	}
	var frames []symbol.Frame
	frameAt := map[uint32]symbol.Frame{}
	for _, n := range g.onePerFunction() {
		at, _ := g.Location(n)
		frame := symbol.Frame{Script: scripts[at.ScriptID], Name: g.Name(n), Line: int(at.Line), Column: int(at.Column)}
		frameAt[g.place(n)] = frame
		frames = append(frames, frame)
	}
	found := symbol.FindOriginals(ctx, frames, options)
	g.originals = originals{functions: map[uint32]originalFunction{}, edges: map[edgeKey]string{}, fields: map[uint32]map[string]string{}}
	for place, frame := range frameAt {
		if function, ok := found.Function(frame); ok {
			g.originals.functions[place] = originalFunction{frame.Name, function}
		}
	}
	if len(g.originals.functions) > 0 {
		g.restoreVariables(found, frameAt)
		g.restoreFields(found, frameAt)
	}
	return found.Warnings
}

func (g *Graph) restoreVariables(found *symbol.Originals, frameAt map[uint32]symbol.Frame) {
	// A bundle's outermost scope has thousands of variables, and every closure has that scope.
	named := map[uint32]bool{}
	for _, closure := range g.onePerFunction() {
		if _, mapped := g.originals.functions[g.place(closure)]; !mapped {
			continue
		}
		scopes := g.Scopes(closure)
		variables := make([][]string, len(scopes))
		for i, scope := range scopes {
			if !named[g.scopeKey(scope)] {
				variables[i] = g.variableNames(scope)
			}
		}
		for i, original := range found.Variables(frameAt[g.place(closure)], variables) {
			named[g.scopeKey(scopes[i])] = true
			g.keepVariables(scopes[i], original)
		}
	}
}

func (g *Graph) variableNames(scope Node) (names []string) {
	for e := range g.Edges(scope) {
		if g.edgeType[e] == ContextEdge && isVariable(g.EdgeName(e)) {
			names = append(names, g.EdgeName(e))
		}
	}
	return names
}

func (g *Graph) keepVariables(scope Node, original map[string]string) {
	if len(original) == 0 {
		return
	}
	key := g.scopeKey(scope)
	for e := range g.Edges(scope) {
		if g.edgeType[e] == ContextEdge {
			g.originals.edges[edgeKey{ContextEdge, key, g.edgeName[e]}] = original[g.EdgeName(e)]
		}
	}
}

// isVariable leaves out what V8 itself keeps in a context, such as .this_function and a class's private names.
func isVariable(name string) bool {
	isImplicit := name == "this" || name == "arguments"
	return !isImplicit && strings.IndexAny(name, ".#") != 0
}

func (g *Graph) restoreFields(found *symbol.Originals, frameAt map[uint32]symbol.Frame) {
	for n := range g.nodesOfType(Object) {
		if _, mapped := g.originals.functions[g.place(n)]; !mapped {
			continue
		}
		for e := range g.Edges(n) {
			if g.edgeType[e] != PropertyEdge || !strings.HasPrefix(g.EdgeName(e), "#") {
				continue
			}
			key := edgeKey{PropertyEdge, g.place(n), g.edgeName[e]}
			if _, known := g.originals.edges[key]; known {
				continue
			}
			g.originals.edges[key] = ""
			if _, known := g.originals.fields[g.place(n)]; !known {
				g.originals.fields[g.place(n)] = found.Fields(frameAt[g.place(n)])
			}
			// A class and its base may each have a field of this name, and nothing tells which is which.
			if g.countEdgesLike(n, e) == 1 {
				g.originals.edges[key] = g.OriginalField(n, g.EdgeName(e))
			}
		}
	}
}

// OriginalField is the name of an object's field as the source spells it. A field that holds a small number has no edge.
func (g *Graph) OriginalField(n Node, name string) string {
	return cmp.Or(g.originals.fields[g.place(n)][name], name)
}

func (g *Graph) countEdgesLike(from Node, e Edge) (count int) {
	for other := range g.Edges(from) {
		count += oneIf(g.edgeType[other] == g.edgeType[e] && g.edgeName[other] == g.edgeName[e])
	}
	return count
}

// originalEdge is EdgeName as the source spells it.
func (g *Graph) originalEdge(e Edge) string {
	name := g.EdgeName(e)
	mayBeMinified := g.edgeType[e] == ContextEdge || strings.HasPrefix(name, "#")
	if len(g.originals.edges) == 0 || !mayBeMinified {
		return name
	}
	return cmp.Or(g.originals.edges[g.edgeKey(e)], name)
}

func (g *Graph) edgeKey(e Edge) edgeKey {
	from := g.From(e)
	if g.edgeType[e] != ContextEdge {
		return edgeKey{g.edgeType[e], g.place(from), g.edgeName[e]}
	}
	return edgeKey{ContextEdge, g.scopeKey(from), g.edgeName[e]}
}

// scopeKey is the same for all contexts of one scope in the source.
func (g *Graph) scopeKey(context Node) uint32 {
	if info, ok := g.Child(context, InternalEdge, "scope_info"); ok {
		return uint32(info)
	}
	return uint32(context)
}

// Scopes returns the contexts that a closure keeps, the innermost first.
func (g *Graph) Scopes(closure Node) (scopes []Node) {
	const deepest = 100 // a damaged file may have a cycle
	scope, ok := g.Child(closure, InternalEdge, "context")
	for ok && g.IsScope(scope) && len(scopes) < deepest {
		scopes = append(scopes, scope)
		scope, ok = g.Child(scope, InternalEdge, "previous")
	}
	return scopes
}
