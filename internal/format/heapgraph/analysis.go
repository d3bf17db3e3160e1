package heapgraph

import (
	"cmp"
	"math"
	"slices"
	"sync"
)

// An Analysis has the sizes and classes of a Graph, by the rules of Chrome
// DevTools, so that its figures can be checked against the Summary view.
type Analysis struct {
	// Classes has every class, the largest retained size first.
	Classes []Class
	// Bytes is the size of the heap, with what the embedder holds outside the graph.
	Bytes uint64

	g *Graph
	tree
	classes classList
	shapes  []shapeName
	classOf []uint32 // by node
	// sized has the nodes that are in a class, and memberCounts how many each class has.
	sized        bitset
	memberCounts []int
	pageOwned    bitset

	chainsOnce sync.Once
	chains     *ChainIndex
}

// A Class is one row of DevTools' Summary view.
type Class struct {
	Name string
	// Script and Line (from 1) are those of the constructor, where it is known.
	Script string
	Line   int
	Count  int
	// Shallow is the bytes of the objects, and Retained what would be freed with them.
	// Classes overlap in what they retain.
	Shallow, Retained uint64
	// Distance is the fewest steps from a root of the program to one of the objects.
	Distance int
}

// Analyze computes dominators, sizes and classes. It takes six numbers of memory for each
// node, since each step takes over a column that an earlier one is done with.
func (g *Graph) Analyze() *Analysis {
	a := &Analysis{g: g}
	distances := g.searchUserRoots()
	a.pageOwned = distances.pageOwned()
	var spare []uint32
	a.tree, spare = g.dominate(a.pageOwned).layOut()

	owners := g.findOwners(spare)
	a.sized = g.sized(owners)
	a.weigh(g, owners)
	a.Bytes = a.retained(0) + g.extraNative

	c := g.takeCensus(spare)
	a.shapes = commonShapes(c.breeds, g.Mask)
	classOfBreed := a.classes.classify(c.breeds, newShapeNames(a.shapes))
	a.classOf = c.breedOf
	for n, b := range c.breedOf {
		a.classOf[n] = classOfBreed[b]
	}
	rows := a.emptyRows(slices.Clone(a.sized), distances)
	a.listNodes(distances.order)
	a.fillRows(rows)
	return a
}

// emptyRows returns a row for each class, with only its name and distance.
func (a *Analysis) emptyRows(sized bitset, distances *distanceSearch) []Class {
	rows := make([]Class, len(a.classes.keys))
	for i, key := range a.classes.keys {
		rows[i] = Class{Name: key.name, Script: key.script, Line: key.line, Distance: math.MaxInt}
	}
	distances.finish(func(n Node, distance int) {
		if sized.has(uint32(n)) {
			sized.remove(uint32(n))
			row := &rows[a.classOf[n]]
			row.Distance = min(row.Distance, distance)
		}
	})
	for n := range sized.all() {
		rows[a.classOf[n]].Distance = noDistance
	}
	return rows
}

func (a *Analysis) fillRows(rows []Class) {
	covered := make([]slot, len(rows)) // a member within another's subtree is counted already
	for i, n := range a.nodeAt {
		s := slot(i)
		size := a.shallow(s)
		if size == 0 {
			continue
		}
		class := a.classOf[n]
		row := &rows[class]
		row.Count++
		row.Shallow += size
		if s >= covered[class] {
			row.Retained += a.retained(s)
			covered[class] = a.end[s]
		}
	}
	for _, row := range rows {
		a.memberCounts = append(a.memberCounts, row.Count)
	}
	a.Classes = slices.DeleteFunc(rows, func(row Class) bool { return row.Count == 0 })
	slices.SortStableFunc(a.Classes, func(a, b Class) int {
		return cmp.Or(cmp.Compare(b.Retained, a.Retained), cmp.Compare(a.Name, b.Name))
	})
}

// Graph returns the graph that was analysed.
func (a *Analysis) Graph() *Graph { return a.g }

// Class returns the name of n's row in Classes.
func (a *Analysis) Class(n Node) string { return a.classes.keys[a.classOf[n]].name }

// Shallow returns the bytes of n, with the backing stores that only it uses.
func (a *Analysis) Shallow(n Node) uint64 { return a.shallow(a.slotOf[n]) }

// Retained returns the bytes that would be freed with n.
func (a *Analysis) Retained(n Node) uint64 { return a.retained(a.slotOf[n]) }

// Dominator returns the nearest object or scope without which n would be freed, if there is one.
func (a *Analysis) Dominator(n Node) (Node, bool) {
	own := a.slotOf[n]
	for s := int(own) - 1; s > 0; s-- {
		if a.end[s] > own && a.standsAlone(a.nodeAt[s]) {
			return a.nodeAt[s], true
		}
	}
	return Root, false
}

// Dominated returns the objects and scopes of which n is the Dominator.
func (a *Analysis) Dominated(n Node) (below []Node) {
	top := a.slotOf[n]
	for s := top + 1; s < a.end[top]; {
		if !a.standsAlone(a.nodeAt[s]) {
			s++
			continue
		}
		below = append(below, a.nodeAt[s])
		s = a.end[s]
	}
	return below
}

// standsAlone leaves backing stores and V8's groups of roots out of the dominator tree.
func (a *Analysis) standsAlone(n Node) bool { return a.g.nodeType[n] != Synthetic && !a.g.isStore(n) }
