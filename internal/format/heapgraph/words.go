package heapgraph

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

const (
	maxSteps      = 40
	maxLoopLength = 8
	maxWordLength = 100

	weakMapLabel = "its value in a WeakMap"
)

// Words puts a path into words that a JavaScript programmer knows:
//
//	module cache.js, sessions (Map), Session
//
// Each edge must leave the node that the one before it leads to. The words
// start at the last global object or module scope on the path, leave out V8's
// backing stores and scopes, and fold a list into one step.
func (g *Graph) Words(path []Edge) []string { return wordsOf(g.links(path, nil)) }

// A Link is one word of a chain, and the object that it stands for.
type Link struct {
	Word string
	Node Node
}

func wordsOf(links []Link) (words []string) {
	for _, link := range links {
		words = append(words, link.Word)
	}
	return words
}

// links is Words with the names of the edges in nameless left out.
func (g *Graph) links(path []Edge, nameless map[Edge]bool) []Link {
	if len(path) == 0 {
		return nil
	}
	anchors, start := g.Anchors(), g.From(path[0])
	for i, e := range slices.Backward(path) {
		if _, ok := anchors[g.edgeTo[e]]; ok {
			start, path = g.edgeTo[e], path[i+1:]
			break
		}
	}
	// Of the roots that group other roots, the innermost says most.
	for len(path) > 0 && g.nodeType[start] == Synthetic {
		if start != Root && g.nodeType[g.edgeTo[path[0]]] != Synthetic {
			break
		}
		start, path = g.edgeTo[path[0]], path[1:]
	}

	steps, first := g.inPageWords(g.steps(path, nameless)), g.startWord(start)
	if len(steps) > 0 && steps[0].isOwnWindow() {
		if steps[0].label == "this" {
			first = "window"
		}
		start = steps[0].node
		steps = steps[1:]
	}
	links := append([]Link{{first, start}}, foldLoops(steps)...)
	if len(links) > maxSteps {
		gap := Link{fmt.Sprintf("… %d more steps", len(links)-maxSteps), links[maxSteps/2].Node}
		links = slices.Replace(links, maxSteps/2, len(links)-maxSteps/2, gap)
	}
	return links
}

// steps has one entry for each visible object that path leads through, and for its end.
func (g *Graph) steps(path []Edge, nameless map[Edge]bool) (steps []step) {
	shown := map[string]string{} // masking is slow, and a list has one name a million times
	label, fromVisible := "", true
	for i, e := range path {
		if name := g.label(e, fromVisible); name != "" && !nameless[e] {
			if shown[name] == "" {
				shown[name] = g.ShownEdge(e)
			}
			label = shown[name]
		}
		to := g.edgeTo[e]
		if i > 0 && g.Name(to) == "system / Cell" {
			label = cmp.Or(g.exportName(g.From(path[i-1]), to), label)
		}
		fromVisible = i == len(path)-1 || !g.isPlumbing(to)
		if fromVisible {
			steps = append(steps, step{label, g.noun(to, label), to})
			label = ""
		}
	}
	return steps
}

// exportName is the name under which an ES module exports the variable that lives in cell, or "". Such a variable
// is in no scope. The module has a table in which each name is followed by its cell.
func (g *Graph) exportName(module, cell Node) string {
	if g.Name(module) != "system / SourceTextModule" {
		return ""
	}
	for table := range g.Edges(module) {
		first, end := g.EdgeRange(g.edgeTo[table])
		for e := first; e+1 < end; e++ {
			if g.edgeTo[e+1] == cell && g.nodeType[g.edgeTo[e]] == String {
				return g.Name(g.edgeTo[e])
			}
		}
	}
	return ""
}

// A step is one visible object of a chain, and the name under which it is held.
type step struct {
	label, noun string
	node        Node
}

func (s step) readsLike(other step) bool { return s.label == other.label && s.noun == other.noun }

func (s step) String() string {
	if s.label == "" {
		return clip(s.noun)
	}
	noun := s.noun
	if strings.HasPrefix(noun, "(") && strings.HasSuffix(noun, ")") {
		noun = noun[1 : len(noun)-1]
	}
	return clip(s.label) + " (" + clip(noun) + ")"
}

func clip(text string) string {
	if len(text) <= maxWordLength {
		return text
	}
	return strings.ToValidUTF8(text[:maxWordLength], "") + "…"
}

// foldLoops words steps, and says a run that repeats only once.
func foldLoops(steps []step) (links []Link) {
	for len(steps) > 0 {
		length, times := leadingLoop(steps)
		for _, s := range steps[length*(times-1) : length*times] {
			links = append(links, Link{s.String(), s.node})
		}
		if last := &links[len(links)-1]; length > 1 {
			last.Word += fmt.Sprintf(", the last %d steps ×%d", length, times)
		} else if times > 1 {
			last.Word += fmt.Sprintf(" ×%d", times)
		}
		steps = steps[length*times:]
	}
	return links
}

// leadingLoop finds the shortest run that steps start with three times or more. Without one it returns 1, 1.
func leadingLoop(steps []step) (length, times int) {
	for length := 1; length <= maxLoopLength; length++ {
		repeated := length
		for repeated < len(steps) && steps[repeated].readsLike(steps[repeated-length]) {
			repeated++
		}
		if times := repeated / length; times > 2 {
			return length, times
		}
	}
	return 1, 1
}

func (g *Graph) startWord(n Node) string {
	if name, ok := g.Anchors()[n]; ok {
		return clip(name)
	}
	switch name := g.Name(n); {
	case n == Root:
		return "(GC roots)"
	case g.nodeType[n] != Synthetic:
		return clip(g.noun(n, ""))
	case isTransientRoot(name):
		return "a running function"
	case name == "(Global handles)", name == "(Traced handles)", name == "(Eternal handles)", strings.HasPrefix(name, "C++ "):
		return "native code"
	default:
		return clip(name)
	}
}

// label returns the name that the program knows e by, or "". V8's own names,
// such as bound_this, help only on an edge that leaves a visible object.
func (g *Graph) label(e Edge, fromVisible bool) string {
	kind := g.edgeType[e]
	if kind.numbered() {
		return ""
	}
	name := g.originalEdge(e)
	if kind == ContextEdge || kind == PropertyEdge {
		return name
	}
	if g.isWeakMapEdge(e) {
		return weakMapLabel
	}
	if name == "source" && g.nodeType[g.From(e)] == Code {
		return name // of a script, which is often a page's largest string
	}
	isSlotOrCpp := name == "" || isDigit(name[0]) || strings.Contains(name, "::")
	if isSlotOrCpp || !fromVisible || g.isPlumbing(g.edgeTo[e]) {
		return ""
	}
	return name
}

// Visible reports whether n is something that a program can see, and so a step of a chain's words.
func (g *Graph) Visible(n Node) bool { return !g.isPlumbing(n) }

// isPlumbing reports whether n is a part of the engine that no program sees.
func (g *Graph) isPlumbing(n Node) bool {
	switch g.nodeType[n] {
	case Hidden, Array, Code, Shape:
		return true
	case Object:
		return strings.HasPrefix(g.Name(n), "system / ")
	case Native:
		// Blink gives a plain name to what a page can see, and its C++ name to the rest.
		name := g.Name(n)
		if strings.HasPrefix(name, "blink::") || strings.HasPrefix(name, "cppgc::") {
			return !strings.HasSuffix(name, "Listener")
		}
		return name == "InternalNode" || name == "V8Function" || strings.HasPrefix(name, "system / ")
	}
	return false
}

// noun says what n is: its class, and a function's name unless label gave it.
func (g *Graph) noun(n Node, label string) string {
	switch kind := g.nodeType[n]; {
	case g.IsScope(n):
		return "(closure scope)"
	case kind == Closure:
		if name := g.ShownName(n); name != "" && name != label {
			return "Function " + name
		}
	case kind == Synthetic, kind == Hidden && g.Name(n) != "":
		return g.ShownName(n)
	}
	return g.Class(n)
}

// Class returns the name under which DevTools counts n, except that a plain
// object is always "Object", and that a minified class has its original name.
func (g *Graph) Class(n Node) string {
	if kind := g.nodeType[n]; kind != Object && kind != Native {
		return g.typeClass(kind)
	}
	if g.Detached(n) {
		return withoutAttributes("Detached " + g.ShownName(n))
	}
	return withoutAttributes(g.ShownName(n))
}

func (g *Graph) typeClass(kind NodeType) string {
	switch kind {
	case Closure:
		return "Function"
	case RegExp:
		return "RegExp"
	case Code:
		return "(compiled code)"
	case Hidden:
		return "(system)"
	case String:
		return "(string)"
	default:
		return "(" + g.typeNames[kind] + ")"
	}
}

// withoutAttributes turns <div id="a"> into <div>.
func withoutAttributes(name string) string {
	tag := strings.TrimPrefix(name, "Detached ")
	if !strings.HasPrefix(tag, "<") {
		return name
	}
	if space := strings.IndexByte(tag, ' '); space >= 0 {
		return name[:len(name)-len(tag)+space] + ">"
	}
	return name
}
