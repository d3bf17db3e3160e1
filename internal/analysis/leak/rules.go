package leak

import (
	"strings"

	"github.com/heapspy/heapspy/internal/format/heapgraph"
	"github.com/heapspy/heapspy/internal/symbol"
)

// A Rule names a reference that is no fault of the program's. What the program holds too is charged to the
// program's chain. What only that reference holds is dismissed, and listed with the rule's id.
//
// Names are exact, and must be those of the runtime's or of a tool's code: a program may use any name for its own.
type Rule struct {
	ID string
	// Runtime is empty for both.
	Runtime Runtime
	// Script is the script whose top-level scope the rule is about, as a chain starts with it.
	Script string
	// Class is that of an object, if there is no Script. In a browser it is one of Blink's, and in Node one that
	// is not defined in the program's own code.
	Class string
	// Package takes the place of Class: the rule is about the functions of that npm package, and the objects of its classes.
	Package string
	// Edge, if set, is the one variable or property of that scope or object.
	Edge string
	// Beside is another property that the object must have, where its class tells nothing: a plain object, or one
	// that Symbol.toStringTag names.
	Beside string
	Effect Effect
	Why    string
}

// Effect is what a Rule does to what it alone holds.
type Effect int

// The effects.
const (
	// Dismiss sets it aside.
	Dismiss Effect = iota
	// DismissSmall does so if it weighs too little to be a leak by its size.
	DismissSmall
	// Avoid counts it like any other growth.
	Avoid
)

const mockRecords = "a mock records its calls, for the test to check"

// Rules lists them all.
var Rules = []Rule{
	{ID: "node-resource-timing", Runtime: Node, Script: "node:internal/perf/observe", Edge: "resourceTimingBuffer",
		Why: "Node keeps the timings of at most 250 fetches"},
	{ID: "node-test-mock-calls", Runtime: Node, Class: "MockFunctionContext", Edge: "#calls", Why: mockRecords},
	{ID: "jest-mock-calls", Runtime: Node, Package: "jest-mock", Edge: "_mockState", Why: mockRecords},
	{ID: "vitest-mock-calls", Runtime: Node, Package: "@vitest/spy", Edge: "mock", Why: mockRecords},
	{ID: "jest-console", Runtime: Node, Class: "console", Edge: "_buffer", Beside: "_counters",
		Why: "Jest keeps what a test file logs until the file ends"},
	{ID: "blink-undo", Runtime: Browser, Class: "blink::UndoStack",
		Why: "the browser keeps at most 1,000 edits for undo"},
	{ID: "react-hook-queue", Runtime: Browser, Class: "Object", Edge: "pending", Beside: "lastRenderedReducer", Effect: DismissSmall,
		Why: "React keeps the updates that changed nothing until the component's next render"},
	{ID: "react-refresh", Runtime: Browser, Script: "@react-refresh", Effect: Avoid,
		Why: "hot reloading lists every mounted root, which is rarely why one is still mounted"},
}

// RuleByID returns nil for a rule that this release does not have.
func RuleByID(id string) *Rule {
	for i := range Rules {
		if Rules[i].ID == id {
			return &Rules[i]
		}
	}
	return nil
}

// applyRules finds the objects at which a rule cuts the chain.
func applyRules(g *heapgraph.Graph, runtime Runtime) map[heapgraph.Node]*Rule {
	found := map[heapgraph.Node]*Rule{}
	byClass := map[string][]*Rule{}
	byScript := map[uint32][]*Rule{}
	for i := range Rules {
		rule := &Rules[i]
		if rule.Runtime != "" && runtime != "" && rule.Runtime != runtime {
			continue
		}
		if rule.Class != "" {
			byClass[rule.Class] = append(byClass[rule.Class], rule)
		}
		for _, script := range scriptsOfPackage(g, rule.Package) {
			byScript[script] = append(byScript[script], rule)
		}
		for scope, name := range g.Anchors() {
			if name == "module "+rule.Script {
				rule.mark(g, scope, found)
			}
		}
	}
	for n := range heapgraph.Node(g.NodeCount()) {
		if at, located := g.Location(n); located {
			for _, rule := range byScript[at.ScriptID] {
				rule.mark(g, n, found)
			}
		}
		if kind := g.Type(n); kind != heapgraph.Object && kind != heapgraph.Native {
			continue
		}
		for _, rule := range byClass[g.Name(n)] {
			if rule.appliesTo(g, n) {
				rule.mark(g, n, found)
			}
		}
	}
	return found
}

func (r *Rule) appliesTo(g *heapgraph.Graph, n heapgraph.Node) bool {
	if r.Beside == "" {
		return isForeign(g, n)
	}
	_, has := g.Child(n, heapgraph.PropertyEdge, r.Beside)
	return has
}

func (r *Rule) mark(g *heapgraph.Graph, n heapgraph.Node, found map[heapgraph.Node]*Rule) {
	if r.Edge == "" {
		found[n] = r
		return
	}
	for e := range g.Edges(n) {
		if g.EdgeName(e) == r.Edge {
			found[g.To(e)] = r
			r.markWeakMapValues(g, g.To(e), found)
		}
	}
}

// markWeakMapValues is needed because a chain reaches the value in a WeakMap from its key, and not from the map.
func (r *Rule) markWeakMapValues(g *heapgraph.Graph, n heapgraph.Node, found map[heapgraph.Node]*Rule) {
	table, ok := g.Child(n, heapgraph.InternalEdge, "table")
	if !ok || g.Name(n) != "WeakMap" {
		return
	}
	for e := range g.Edges(table) {
		if g.EdgeType(e) == heapgraph.InternalEdge && g.Type(g.To(e)) == heapgraph.Object {
			found[g.To(e)] = r
		}
	}
}

func scriptsOfPackage(g *heapgraph.Graph, name string) (ids []uint32) {
	if name == "" {
		return nil
	}
	for id, url := range g.ScriptNames() {
		// Some package managers put the version in the path.
		if strings.HasPrefix(symbol.PackageOfURL(url)+"@", name+"@") {
			ids = append(ids, id)
		}
	}
	return ids
}

// isForeign reports whether an object's class is native, the runtime's or a library's.
func isForeign(g *heapgraph.Graph, n heapgraph.Node) bool {
	if g.Type(n) == heapgraph.Native {
		return true
	}
	at, located := g.Location(n)
	origin := symbol.OriginOfURL(g.ScriptNames()[at.ScriptID])
	return located && (origin == symbol.Runtime || origin == symbol.Library)
}
