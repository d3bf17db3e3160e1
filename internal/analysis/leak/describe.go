package leak

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/heapspy/heapspy/internal/format/heapgraph"
	"github.com/heapspy/heapspy/internal/symbol/stacks"
)

// Description is what the last heap shows of a Growth.
type Description struct {
	Class       string     `json:"class"`
	RetainedBy  []string   `json:"retained_by"`
	Holder      string     `json:"holder"`
	OtherChains [][]string `json:"other_chains,omitempty"`
	HolderID    uint32     `json:"holder_id,omitempty"`
	ObjectID    uint32     `json:"object_id,omitempty"`
	// Length is that of the holder, if it is a Map: its keys may be objects too.
	Length float64 `json:"length,omitempty"`
	// Steps lead up from one entry, which is the first.
	Steps []Step `json:"steps"`
	// Rule is the id of one that its chain runs through.
	Rule string `json:"rule,omitempty"`
	// DOMNodes came with its new entries, and Detached is set if any of them has left its document.
	DOMNodes int  `json:"dom_nodes,omitempty"`
	Detached bool `json:"detached,omitempty"`
	// AllNative is set if none of its objects is JavaScript's, a DOM node or a listener.
	AllNative bool `json:"all_native,omitempty"`
	// Shares are the indexes of the growths whose objects it holds too.
	Shares []int `json:"shares,omitempty"`
	// Release has the method that ends an entry.
	Release *Release `json:"release,omitempty"`
	Kept    []Kept   `json:"kept,omitempty"`
	// Package is the library that has the holder, if one has.
	Package string `json:"package,omitempty"`
	// Watched is of use only while the isolate lives.
	Watched Watched `json:"-"`
}

// Step is one object of a chain, with the variable or the property that holds it. Keys are masked.
type Step struct {
	Class string `json:"class"`
	Edge  string `json:"edge,omitempty"`
	// Captured is set if Edge is a variable of a closure, and Keyed if it is a key of a dictionary.
	Captured bool `json:"captured,omitempty"`
	Keyed    bool `json:"keyed,omitempty"`
	// Native is set for an object of the browser's or of Node's C++, and DOM for a node of a document.
	Native bool `json:"native,omitempty"`
	DOM    bool `json:"dom,omitempty"`
}

// example is the objects that stand for a growth. Only they are ever asked about.
type example struct {
	entry heapgraph.Node
	// holders are the visible objects above entry, the nearest first.
	holders []heapgraph.Node
	// variable is the source's name for the holder.
	variable string
	// fields are the numbers of the nearest holders.
	fields Numbers
	// These are yet to be named.
	closure, constructor, adder, boundOwner, keeper stacks.Stack
}

// census sums up the members of one growth.
type census struct {
	// bytes are by class, and best has the object that stands for each.
	bytes map[string]float64
	best  map[string]heapgraph.Node
	// searched has the classes that were looked at for a Kept.
	searched map[string]bool
	// These are Root until one is found. added is the first new element in the document.
	entry, closure, added heapgraph.Node
	domNodes              float64
	detached, hasOwn      bool
	// closures counts the functions at the path of closure, which has mostClosures.
	closures     map[functionPlace]int
	mostClosures int
}

type functionPlace struct {
	script       string
	line, column uint32
}

// Describe finds for each growth the class that weighs most, a chain to one such object, and what else holds them.
func (c *Comparison) Describe(scripts Scripts) {
	c.scripts = scripts
	censuses := make([]census, len(c.Growths))
	for i := range censuses {
		censuses[i] = census{
			bytes: map[string]float64{}, best: map[string]heapgraph.Node{}, searched: map[string]bool{}, closures: map[functionPlace]int{},
		}
	}
	for _, n := range c.heap.paths.Order() {
		if owner := c.owner[c.pathOf(n)]; owner > 0 {
			c.count(n, c.Growths[owner-1], &censuses[owner-1])
		}
	}
	for i, g := range c.Growths {
		c.examples = append(c.examples, c.describe(g, &censuses[i]))
	}
	c.findOtherHolders()
}

func (c *Comparison) count(n heapgraph.Node, g *Growth, sum *census) {
	graph, at := c.heap.Graph, c.pathOf(n)
	if at == g.path && c.isBetterExample(n, sum.entry) {
		sum.entry = n
	}
	// An object counts by the share of its path that is new.
	share := 1 - c.bytes[0][at]/max(c.bytes[c.last()][at], 1)
	if share <= 0 {
		return
	}
	c.noteKept(n, g, sum)
	if isDOM(graph, n) {
		sum.domNodes += share
		sum.detached = sum.detached || graph.Detached(n)
		isAttachedElement := !graph.Detached(n) && strings.HasPrefix(graph.Name(n), "<")
		if sum.added == heapgraph.Root && isAttachedElement && !c.isOld(n) {
			sum.added = n
		}
	}
	c.countClosure(n, sum)
	owner := c.heap.ownerOf(n)
	class := graph.Class(owner)
	sum.bytes[class] += share * float64(c.heap.objects[n].size)
	if c.isBetterExample(owner, sum.best[class]) {
		sum.best[class] = owner
	}
	isNative := graph.Type(owner) == heapgraph.Native && !isDOM(graph, owner) && !strings.HasSuffix(class, "Listener")
	sum.hasOwn = sum.hasOwn || !isNative
}

// countClosure finds the commonest function at the nearest path that has any. The first may be another's, even heapspy's.
func (c *Comparison) countClosure(n heapgraph.Node, sum *census) {
	graph := c.heap.Graph
	at, located := graph.Location(n)
	isElsewhere := sum.closure != heapgraph.Root && c.pathOf(n) != c.pathOf(sum.closure)
	if !located || graph.Type(n) != heapgraph.Closure || isElsewhere {
		return
	}
	// Jest compiles a script anew for each test file, so its id does not tell.
	place := functionPlace{graph.ScriptNames()[at.ScriptID], at.Line, at.Column}
	sum.closures[place]++
	if sum.closures[place] > sum.mostClosures {
		sum.closure, sum.mostClosures = n, sum.closures[place]
	}
}

// isBetterExample prefers the path that gains most, then a Map's value to its key, the shorter chain, and the
// later entry. None of these depends on ids or on chance, so that a leak has the same chain in every run.
func (c *Comparison) isBetterExample(n, best heapgraph.Node) bool {
	g, objects := c.heap.Graph, c.heap.objects
	weight := func(n heapgraph.Node) float64 { return c.below[c.last()][c.pathOf(n)] - c.below[0][c.pathOf(n)] }
	return best == heapgraph.Root || cmp.Or(
		cmp.Compare(weight(n), weight(best)),
		compareBool(g.IsString(best), g.IsString(n)),
		cmp.Compare(objects[best].depth, objects[n].depth),
		compareBool(c.isOld(best), c.isOld(n)),
	) >= 0
}

// ownerOf is the object that a programmer would say n's bytes belong to.
func (h *Heap) ownerOf(n heapgraph.Node) heapgraph.Node {
	for {
		e, held := h.paths.Via(n)
		if !held {
			return n
		}
		role := h.objects[n].role
		isViewed := role == blob && h.Graph.EdgeType(e) == heapgraph.InternalEdge && h.Graph.EdgeName(e) == "buffer"
		if !role.isPlumbing() && !isViewed {
			return n
		}
		n = h.objects[n].holder
	}
}

func (c *Comparison) describe(g *Growth, sum *census) example {
	graph, h := c.heap.Graph, c.heap
	found := example{entry: sum.entry, closure: c.functionOf(sum.closure)}
	if graph.Type(sum.entry) == heapgraph.Closure {
		// The first of a list of callbacks may have been there all along.
		found.closure = cmp.Or(c.functionOf(sum.entry), found.closure)
	}
	shown := h.ownerOf(sum.entry)
	for _, class := range slices.Sorted(maps.Keys(sum.bytes)) {
		if sum.bytes[class] > sum.bytes[g.Class] {
			g.Class = strings.Clone(class)
			shown = sum.best[class]
		}
	}
	if isDOM(graph, shown) && !graph.Detached(shown) {
		// The nodes of a document share a few paths, so only age tells those that were added.
		shown = cmp.Or(sum.added, shown)
	}
	// The chain ends at the top of a tree of leaked nodes: the way down says nothing new.
	for n := shown; h.objects[n].depth > 0 && c.owner[c.pathOf(n)] == c.owner[g.path]; n = h.objects[n].holder {
		if isDOM(graph, n) && c.isOld(n) {
			break
		}
		if isDOM(graph, n) && c.gained(c.pathOf(n)) > 0 {
			shown = n
		}
		if c.pathOf(n) == g.path {
			found.entry = n
		}
	}
	c.trace(g, &found)
	if len(found.holders) > 0 && graph.Name(found.holders[0]) == "Map" && h.objects[found.entry].role != store {
		g.Length = float64(graph.MapSize(found.holders[0]))
	}
	holder := h.holderOf(g.Measure, found.entry)
	weighsMostItself := h.objects[shown].depth <= h.objects[holder].depth
	if g.Measure == Entries && (weighsMostItself || g.Realms >= minRealms) {
		// The entries say more than the holder's own store does, or than the largest class of a whole realm.
		shown = found.entry
		g.Class = ""
	}
	g.Class = cmp.Or(g.Class, strings.Clone(graph.Class(shown)))
	if graph.Type(shown) == heapgraph.Synthetic {
		// One of Node's open handles is a root, and has no class.
		g.Class = strings.Clone(graph.Name(shown))
	}
	found.constructor = cmp.Or(c.functionOf(found.entry), c.functionOf(shown))
	g.RetainedBy = h.words(shown)
	g.Holder = g.RetainedBy[min(len(h.words(holder)), len(g.RetainedBy))-1]
	g.HolderID = graph.ID(holder)
	g.ObjectID = graph.ID(h.sampledLike(shown))
	g.Watched = h.watched(g.Measure, found.entry, sum.closure)
	found.keeper = c.keeperOf(holder)
	g.Release = releaseOfObject(graph, found.entry)
	g.DOMNodes = int(math.Round(sum.domNodes))
	g.Detached = sum.detached
	g.AllNative = !sum.hasOwn && len(sum.bytes) > 0
	return found
}

// words is a chain that outlives its graph.
func (h *Heap) words(n heapgraph.Node) []string { return cloneAll(h.paths.Words(n)) }

func cloneAll(words []string) []string {
	for i, word := range words {
		words[i] = strings.Clone(word)
	}
	return words
}

// trace notes the steps from the entry upwards, and any rule on the way.
func (c *Comparison) trace(g *Growth, found *example) {
	const mostSteps = 6
	h, graph := c.heap, c.heap.Graph
	var step *Step
	for n, held := found.entry, true; held; n = h.objects[n].holder {
		if rule := h.ruleOf[n]; rule != nil {
			g.Rule = rule.ID
		}
		if graph.Visible(n) || isReaction(graph, n) {
			step = nil
			if len(g.Steps) < mostSteps {
				g.Steps = append(g.Steps, Step{Class: className(graph, n), Native: graph.Type(n) == heapgraph.Native, DOM: isDOM(graph, n)})
				step = &g.Steps[len(g.Steps)-1]
			}
			if step != nil && n != found.entry && graph.Type(n) == heapgraph.Object {
				found.holders = append(found.holders, n)
			}
		}
		var e heapgraph.Edge
		e, held = h.paths.Via(n)
		if held && step != nil && step.Edge == "" {
			c.nameStep(step, e, found)
		}
	}
}

func (c *Comparison) nameStep(step *Step, e heapgraph.Edge, found *example) {
	graph := c.heap.Graph
	kind := graph.EdgeType(e)
	holder := c.heap.objects[graph.To(e)].holder
	isIndex := kind == heapgraph.ElementEdge && graph.Name(holder) == "Object"
	if isIndex || c.tree.nodes[c.pathOf(graph.To(e))].label == anyKey {
		step.Keyed = true
	} else if kind == heapgraph.PropertyEdge || kind == heapgraph.ContextEdge {
		step.Edge = strings.Clone(graph.ShownEdge(e))
		step.Captured = kind == heapgraph.ContextEdge
		found.variable = cmp.Or(found.variable, strings.Clone(graph.EdgeName(e)))
	}
}

func isReaction(g *heapgraph.Graph, n heapgraph.Node) bool { return g.Name(n) == promiseReaction }

const promiseReaction = "system / PromiseReaction"

func className(g *heapgraph.Graph, n heapgraph.Node) string {
	if isReaction(g, n) {
		return promiseReaction
	}
	return strings.Clone(g.Class(n))
}
