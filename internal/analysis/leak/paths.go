package leak

import (
	"cmp"
	"hash/maphash"
)

// A label stands for a name. Summaries outlive their heaps, and need only to know which names are equal.
type label uint32

const (
	unnamed  label = iota
	anyKey         // a property that is named by data
	inEngine       // held by V8 or heapspy for their own ends
	inStore        // a backing store or a scope, counted beside its owner

	isNamed    label = 4
	isProperty label = 8
)

var labelSeed = maphash.MakeSeed()

// inDocument is the shape of every DOM node that is not detached.
var inDocument = labelOf("attached")

// anyString is the shape of every string, however V8 stores it.
var anyString = labelOf("string")

func labelOf(name string) label { return label(maphash.String(labelSeed, name))&^isProperty | isNamed }

// isEntry reports the label of a collection's entries.
func (l label) isEntry() bool { return l == unnamed || l == anyKey }

func (l label) and(next label) label {
	const goldenRatio = 0x9e3779b1
	return (l*goldenRatio+next)&^isProperty | isNamed
}

// role is the part that an object plays in a chain.
type role uint8

const (
	plain      role = iota
	collection      // an Array, a Map, a Set or a plain object
	blob            // a string or the owner of a buffer, which can grow without more objects
	store           // plumbing that belongs to its holder
	engine          // plumbing that V8 fills as the program warms up
	engineRoot      // a root of V8's own, or an object of heapspy's
)

func (r role) isPlumbing() bool { return r == store || r == engine }

// A path is where objects are held, such as "the values of the Map sessions": the labels of their shortest
// chain, with no index and no key. It is an index into a pathTree, whose top is 0.
type path uint32

type pathNode struct {
	parent path
	label  label
	// role and shape are those of the first object that was found there. A shape is a class, or a plain object's first fields.
	role  role
	shape label
	// byEngine is set if V8 or heapspy, and not the program, holds the objects.
	byEngine bool
}

// pathTree has each path after its parent. All items of a list or a tree share a few paths.
type pathTree struct {
	nodes    []pathNode
	children map[pathStep]path
}

type pathStep struct {
	from  path
	label label
}

func newPathTree() *pathTree {
	return &pathTree{nodes: make([]pathNode, 1), children: map[pathStep]path{}}
}

// extend returns the path under from, and whether it is new. The caller gives a new one its role and shape.
func (t *pathTree) extend(from path, l label) (at path, isNew bool) {
	at, known := t.children[pathStep{from, l}]
	if known {
		return at, false
	}
	at = t.repeated(from, l)
	if at == 0 {
		at = path(len(t.nodes))
		isNew = true
		t.nodes = append(t.nodes, pathNode{parent: from, label: l, byEngine: l == inEngine || t.nodes[from].role == engineRoot})
	}
	t.children[pathStep{from, l}] = at
	return at, isNew
}

// repeated finds a path not far above that ends in the same two labels. The chain then runs along a list or
// down a tree, and the earlier path stands for this one. Through a collection's entries that takes a second
// repetition: an emitter's listener may hold another emitter, whose list is not the one that grows.
func (t *pathTree) repeated(from path, l label) (nearest path) {
	const lookBack = 24
	at, throughEntries := from, l.isEntry()
	for steps := 0; steps < lookBack && at != 0; steps++ {
		node := t.nodes[at]
		// Two steps without a name, as from a promise to the next, are alike only within one run of such steps.
		isNameless := l == unnamed && t.nodes[from].label == unnamed
		if isNameless && node.label != unnamed {
			return 0
		}
		if node.label == l && t.nodes[node.parent].label == t.nodes[from].label {
			if nearest != 0 || !throughEntries {
				return cmp.Or(nearest, at)
			}
			nearest = at
		}
		throughEntries = throughEntries || node.label.isEntry()
		at = node.parent
	}
	return 0
}

// subtotals adds to each path's amount those of all paths under it.
func (t *pathTree) subtotals(amounts []float64) []float64 {
	sums := append([]float64{}, amounts...)
	for at := len(sums) - 1; at > 0; at-- {
		sums[t.nodes[at].parent] += sums[at]
	}
	return sums
}
