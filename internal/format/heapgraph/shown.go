package heapgraph

import (
	"cmp"
	"strings"
	"sync"

	"github.com/heapspy/heapspy/internal/mask"
)

// This file has the text that may be shown: original names, and data masked. Name and EdgeName are raw.

// naming is the part of a Graph that decides how its names are shown.
type naming struct {
	// Mask says whether data is masked, which it is by default. Set it before the Graph is analysed or shared.
	Mask      mask.Policy
	originals originals

	functionsOnce sync.Once
	functions     []Node
	scripts       map[uint32]string
	secretsOnce   sync.Once
	secrets       bitset // of strings
}

// keyShape stands for a key of a dictionary that reads like a word, such as a user's name.
const keyShape = "<key>"

// ShownName returns the name of a function, or of an object's constructor.
func (g *Graph) ShownName(n Node) string {
	name := g.Name(n)
	if original, ok := g.originals.functions[g.place(n)]; ok && original.compiledName == name {
		return cmp.Or(original.Name, name)
	}
	if strings.Contains(name, "://") { // a window or a document is named after its address
		return g.Mask.Text(name)
	}
	return name
}

// ShownEdge returns the name of a variable or a property, or an element's index.
func (g *Graph) ShownEdge(e Edge) string {
	name, kind := g.originalEdge(e), g.edgeType[e]
	switch {
	case g.isWeakMapEdge(e):
		return weakMapLabel
	case kind == ElementEdge:
		return g.shownIndex(e)
	case kind != PropertyEdge || g.Mask.ShowKeys:
		return name
	}
	masked := g.Mask.Key(name)
	// A path says which module or route it is, and shows as any other key does.
	readsLikeWord := masked == name && !strings.Contains(name, "/")
	if readsLikeWord && g.isDictionaryEntry(e) {
		return keyShape
	}
	return masked
}

// shownIndex masks a number that is an object's key, such as a customer's id, and no position in an array.
func (g *Graph) shownIndex(e Edge) string {
	from := g.From(e)
	if g.nodeType[from] == Object && g.Name(from) == plainClass {
		return g.Mask.Key(g.EdgeName(e))
	}
	return g.EdgeName(e)
}

// isDictionaryEntry reports whether e is one of very many properties whose values are of one class, and not functions.
func (g *Graph) isDictionaryEntry(e Edge) bool {
	const samples = 16
	first, end := g.EdgeRange(g.From(e))
	value := g.edgeTo[e]
	if end-first <= mostFields || g.nodeType[value] == Closure {
		return false
	}
	alike := 0
	for i := range Edge(samples) {
		other := first + (end-first)/samples*i
		alike += oneIf(g.edgeType[other] == PropertyEdge && g.Class(g.edgeTo[other]) == g.Class(value))
	}
	return alike > samples*3/4
}

// Place returns the script and the line, from 1, of the function n or of n's constructor. Either may be unknown.
func (g *Graph) Place(n Node) (script string, line int) {
	at, located := g.Location(n)
	if !located {
		return "", 0
	}
	if original, ok := g.originals.functions[g.place(n)]; ok {
		return original.File, original.Line
	}
	return g.shownScript(g.ScriptNames()[at.ScriptID]), int(at.Line) + 1
}

func (g *Graph) shownScript(script string) string {
	if strings.Contains(script, "://") {
		return g.Mask.URL(script)
	}
	return script
}

// ScriptNames returns the URL or path of each script that has a function, by id.
func (g *Graph) ScriptNames() map[uint32]string {
	g.functionsOnce.Do(g.findFunctions)
	return g.scripts
}

// onePerFunction returns one closure of each function in the source.
func (g *Graph) onePerFunction() []Node {
	g.functionsOnce.Do(g.findFunctions)
	return g.functions
}

func (g *Graph) findFunctions() {
	g.scripts = map[uint32]string{}
	seen := newBitset(len(g.locations) + 1)
	for n := range g.nodesOfType(Closure) {
		place := g.place(n)
		// V8's <instance_members_initializer> has the place of its class.
		if place == 0 || seen.has(place) || strings.HasSuffix(g.Name(n), "_initializer>") {
			continue
		}
		seen.add(place)
		g.functions = append(g.functions, n)
		if id := g.locations[place-1].ScriptID; g.scripts[id] == "" {
			g.scripts[id] = g.scriptOf(n)
		}
	}
}

// ShownText returns the start of a string, up to limit bytes of it.
func (g *Graph) ShownText(n Node, limit int) string {
	// A token that the limit cuts must still be long enough to be recognised.
	const margin = 64
	text, isSecret := g.text(n, limit+margin)
	if isSecret {
		return mask.Secret
	}
	shown := g.Mask.Key(text)
	if len(shown) <= limit && len(text) < limit+margin {
		return shown
	}
	return strings.ToValidUTF8(shown[:min(len(shown), limit)], "") + "…"
}

// text joins the pieces of a concatenation. A snapshot does not say where in its parent a slice starts.
func (g *Graph) text(n Node, limit int) (text string, isSecret bool) {
	const mostSteps = 10_000
	var joined strings.Builder
	pending := []Node{n}
	for steps := 0; len(pending) > 0 && joined.Len() < limit; steps++ {
		piece := pending[len(pending)-1]
		pending = pending[:len(pending)-1]
		if !g.Mask.ShowKeys && g.secretNodes().has(g.secretKey(piece)) {
			return "", true
		}
		first, hasFirst := g.Child(piece, InternalEdge, "first")
		second, hasSecond := g.Child(piece, InternalEdge, "second")
		switch {
		case steps == mostSteps:
			return joined.String() + "…", false
		case g.nodeType[piece] == ConsString && hasFirst && hasSecond:
			pending = append(pending, second, first)
		case g.nodeType[piece] == ConsString && hasFirst:
			pending = append(pending, first)
		case g.nodeType[piece] == ConsString, g.nodeType[piece] == SlicedString:
			joined.WriteString("…")
		default:
			name := g.Name(piece)
			joined.WriteString(name[:min(len(name), limit)])
		}
	}
	return joined.String(), false
}

// secretKey is a flat string's text, so that all copies of a secret are hidden, and any other string itself.
func (g *Graph) secretKey(n Node) uint32 {
	if g.nodeType[n] == String {
		return g.nodeName[n]
	}
	return uint32(g.strings.count()) + uint32(n)
}

// FindSecrets does ahead of time what the first call of ShownText would.
func (g *Graph) FindSecrets() { g.secretNodes() }

// secretNodes marks, by secretKey, the strings that a name such as password holds.
func (g *Graph) secretNodes() bitset {
	g.secretsOnce.Do(func() {
		g.secrets = newBitset(g.strings.count() + g.NodeCount())
		tried, telling := newBitset(g.strings.count()), newBitset(g.strings.count())
		for e, kind := range g.edgeType {
			if kind != PropertyEdge && kind != ContextEdge {
				continue
			}
			name := g.edgeName[e]
			if !tried.has(name) && mask.NamesSecret(g.strings.at(name)) {
				telling.add(name)
			}
			tried.add(name)
			if to := g.edgeTo[e]; telling.has(name) && g.IsString(to) && g.Name(to) != "" {
				g.secrets.add(g.secretKey(to))
			}
		}
	})
	return g.secrets
}

// IsString reports whether n is a string, however V8 keeps it.
func (g *Graph) IsString(n Node) bool {
	kind := g.nodeType[n]
	return kind == String || kind == ConsString || kind == SlicedString
}
