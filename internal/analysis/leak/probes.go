package leak

import (
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/heapspy/heapspy/internal/format/heapgraph"
)

// Probed is what the small numbers in a Growth's objects, and the source around them, say of its end.
type Probed struct {
	Bound   *Bound   `json:"bound,omitempty"`
	Timeout *Timeout `json:"timeout,omitempty"`
	// Lifetime is the seconds until a time that an entry carries. Swept is set if the source removes entries by the clock.
	Lifetime float64 `json:"lifetime,omitempty"`
	Swept    bool    `json:"swept,omitempty"`
}

// Bound is a size at which a holder may stop growing.
type Bound struct {
	// Class and Constructor are those of the object that has it as a field, if one has.
	Class       string    `json:"class,omitempty"`
	Constructor *Function `json:"constructor,omitempty"`
	Limit       float64   `json:"limit"`
	// Counter is that object's largest number below the limit: its fill, if the limit is not in entries.
	Counter float64 `json:"counter,omitempty"`
	// InSource is set if the program's source compares a size with it.
	InSource bool `json:"in_source,omitempty"`

	field string
}

// Timeout is one of Node's timers that is an entry, or holds one.
type Timeout struct {
	Seconds float64 `json:"seconds,omitempty"`
	Repeats bool    `json:"repeats,omitempty"`
	// Gone is set if it has fired since the heap was taken.
	Gone bool `json:"gone,omitempty"`
}

// A Question asks for the small numbers of one object, which a heap's graph does not have.
type Question struct {
	Node heapgraph.Node
	// Fields is false if only the Length of an Array, a Map or a Set is wanted.
	Fields bool
}

// Numbers are an object's numeric fields by name, private ones too, and its Length.
type Numbers map[string]float64

// Length is the key of a collection's length in Numbers.
const Length = "length"

// boundFields are the names under which caches and buffers keep their bound, as fieldName gives them.
var boundFields = []string{"max", "maxentries", "maxitems", "maxkeys", "maxlength", "capacity", "buffersize", "limit", "maxsize"}

// fieldName drops a name's case, and its marks of privacy.
func fieldName(name string) string {
	for _, symbol := range []string{"Symbol(", "<symbol "} {
		name = strings.TrimPrefix(name, symbol)
	}
	return strings.ToLower(strings.Trim(name, "_#)>"))
}

// Questions lists what to ask of the isolate. Each costs it a walk of its heap, so until the verdict is near
// they are only for the lengths, which count over several heaps.
func (c *Comparison) Questions(onlyLengths bool) (questions []Question) {
	ask := func(n heapgraph.Node, fields bool) {
		if q := (Question{n, fields}); n != heapgraph.Root && !slices.Contains(questions, q) {
			questions = append(questions, q)
		}
	}
	for i, g := range c.Growths {
		found := c.examples[i]
		if g.Lengths != nil && lastOf(g.Lengths) == 0 && g.Rule == "" {
			ask(c.heap.ownerOf(found.entry), false)
		}
		isRuntimes := g.Rule != "" || g.AllNative
		if onlyLengths || !c.isClear(g) || isRuntimes {
			continue
		}
		ask(c.timeoutOf(found), true)
		for _, owner := range c.owners(found) {
			ask(owner, true)
		}
		if c.hasFields(found.entry) && gainOf(g.Bytes) >= materialByClock {
			ask(found.entry, true)
		}
	}
	return questions
}

// Answer takes the answers that could be had. now is the target's Date.now().
func (c *Comparison) Answer(answers map[heapgraph.Node]Numbers, now float64) {
	const milliseconds, day = 1000, 24 * 60 * 60
	numbers := func(n heapgraph.Node) Numbers {
		fields := Numbers{}
		for name, number := range answers[n] {
			fields[fieldName(c.heap.Graph.OriginalField(n, name))] = number
		}
		return fields
	}
	for i, g := range c.Growths {
		found := &c.examples[i]
		if owner := c.heap.ownerOf(found.entry); g.Lengths != nil && lastOf(g.Lengths) == 0 {
			g.Lengths[c.last()] = answers[owner][Length]
			c.heap.lengths[c.heap.objects[owner].path] = answers[owner][Length]
		}
		if timer, asked := answers[c.timeoutOf(*found)]; asked {
			fields := numbers(c.timeoutOf(*found))
			g.Timeout = &Timeout{Seconds: fields["idletimeout"] / milliseconds, Repeats: fields["repeat"] > 0, Gone: timer == nil}
		}
		for _, number := range answers[found.entry] {
			if ahead := (number - now) / milliseconds; ahead > 0 && ahead < day {
				g.Lifetime = max(g.Lifetime, math.Ceil(ahead))
			}
		}
		found.fields = Numbers{}
		for _, owner := range slices.Backward(c.owners(*found)) {
			maps.Copy(found.fields, numbers(owner))
			if bound := boundAmong(numbers(owner)); bound != nil {
				bound.Class = className(c.heap.Graph, owner)
				g.Bound = bound
				found.boundOwner = c.functionOf(owner)
			}
		}
	}
}

func boundAmong(fields Numbers) *Bound {
	for _, name := range boundFields {
		if fields[name] <= 0 || math.IsInf(fields[name], 0) {
			continue
		}
		bound := &Bound{Limit: fields[name], field: name}
		for _, number := range fields {
			if number < bound.Limit {
				bound.Counter = max(bound.Counter, math.Round(number))
			}
		}
		return bound
	}
	return nil
}

// owners are the nearest holders that may have a bound among their fields.
func (c *Comparison) owners(found example) []heapgraph.Node {
	const nearest = 3
	holders := slices.Clone(found.holders[:min(nearest, len(found.holders))])
	return slices.DeleteFunc(holders, func(n heapgraph.Node) bool { return !c.hasFields(n) })
}

// hasFields reports an object that is cheap to describe. It also weighs its stores, since small numbers have no edges.
func (c *Comparison) hasFields(n heapgraph.Node) bool {
	const mostFields, largestStore = 128, 16 << 10
	g := c.heap.Graph
	first, end := g.EdgeRange(n)
	isCollection := c.heap.objects[n].role == collection && g.Name(n) != "Object"
	if g.Type(n) != heapgraph.Object || isCollection || end-first > mostFields {
		return false
	}
	for e := first; e < end; e++ {
		if g.EdgeType(e) == heapgraph.InternalEdge && g.Type(g.To(e)) == heapgraph.Array && g.SelfSize(g.To(e)) > largestStore {
			return false
		}
	}
	return true
}

// timeoutOf is one of Node's timers that is the entry or near above it, and else Root.
func (c *Comparison) timeoutOf(found example) heapgraph.Node {
	g := c.heap.Graph
	for _, n := range append([]heapgraph.Node{found.entry}, found.holders...) {
		if g.Type(n) == heapgraph.Object && g.Name(n) == "Timeout" && isForeign(g, n) {
			return n
		}
	}
	return heapgraph.Root
}
