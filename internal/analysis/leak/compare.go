package leak

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"github.com/heapspy/heapspy/internal/format/heapgraph"
	"github.com/heapspy/heapspy/internal/symbol"
	"github.com/heapspy/heapspy/internal/symbol/stacks"
)

const (
	// maxGrowths bounds the work of describing them, and the evidence. Those that look like chance go first, then the smallest.
	maxGrowths = 32
	// minStoreGain is one step of a short array's store.
	minStoreGain = 64
)

// Comparison turns heaps into evidence. Its steps, in order: Describe; Questions and Answer, if the isolate can
// be asked; ReadSources, if there are any; and Blame. It refers to the last heap's graph, and Heaps does not.
type Comparison struct {
	*Heaps
	*alignment
	heap  *Heap
	clock Clock
	// survivors is nil unless the heaps are copies of a program that is at work.
	survivors *survivorTable
	// owner gives each path the number of the growth that it belongs to, from 1, or 0.
	owner []uint8
	// examples are by growth.
	examples []example
	scripts  Scripts
}

// Compare finds the paths that gain from the earlier heaps to the last. rising says whether the readings show the heap growing.
func Compare(earlier []*Summary, last *Heap, clock Clock, rising bool) *Comparison {
	summaries := append(slices.Clone(earlier), last.Summary)
	c := &Comparison{Heaps: &Heaps{Rising: rising, Growths: []*Growth{}}, alignment: align(summaries), heap: last, clock: clock}
	for k, s := range summaries {
		engine := 0.0
		for at, node := range c.tree.nodes {
			if node.byEngine {
				engine += c.bytes[k][at]
			}
		}
		c.Checkpoints = append(c.Checkpoints, s.Checkpoint)
		c.Program = append(c.Program, c.below[k][0]-engine)
		c.Engine = append(c.Engine, engine)
	}
	if clock == Seconds {
		c.followSurvivors()
	}
	c.findGrowths()
	c.joinKeysToValues()
	slices.SortStableFunc(c.Growths, func(a, b *Growth) int {
		return cmp.Or(compareBool(c.isClear(b), c.isClear(a)), cmp.Compare(gainOf(b.Bytes), gainOf(a.Bytes)))
	})
	c.Growths = c.Growths[:min(len(c.Growths), maxGrowths)]
	c.assignOwners()
	c.countRealms()
	return c
}

// isClear reports a growth that is, or may turn out to be, more than chance.
func (c *Comparison) isClear(g *Growth) bool {
	return g.Measure == Capacity || c.gainOf(c.clock, g).course != level
}

func compareBool(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return 1
	}
	return -1
}

// findGrowths lists the topmost paths that gain.
func (c *Comparison) findGrowths() {
	w, balances := window{c.clock, c.Checkpoints}, c.balances()
	// covered marks the paths under one that gains steadily, and explained those whose gain is that of a path above.
	covered, explained := make([]bool, c.lastPaths), make([]bool, c.lastPaths)
	gainsEntries := map[path]bool{}
	for at := path(1); at < c.lastPaths; at++ {
		node := c.tree.nodes[at]
		covered[at] = covered[node.parent]
		follows := explained[node.parent] && c.followsParent(at)
		explained[at] = covered[at] || node.byEngine || follows
		if explained[at] || node.role.isPlumbing() || c.gained(at) <= 0 {
			continue
		}
		g := &Growth{Measure: Entries, path: at, Counts: column(c.counts, at), Bytes: column(c.below, at), Died: column(c.died, at)}
		g.Survivors = c.survivors.at(at)
		g.ShapeLost, g.ShapeGain = balances[node.shape].lost, balances[node.shape].gained
		course := c.gainOf(c.clock, g).course
		covered[at] = course == steady
		explained[at] = course != level || g.onlyMoved()
		// Where entries come and go, their count has the last word, and not the size of their store.
		turnsOver := c.gained(at) >= minCallbacks && g.evicts()
		if course != level || turnsOver {
			gainsEntries[node.parent] = true
		}
		isNearMiss := w.courseOf(g.Counts) == steady && gainOf(g.Bytes) >= doubtfulBytes
		if course != level || isNearMiss {
			c.Growths = append(c.Growths, g)
			// A string that gains parts is not told of again for its size.
			for whole := node.parent; c.tree.nodes[whole].shape == anyString; whole = c.tree.nodes[whole].parent {
				explained[whole] = true
			}
		}
	}
	for at := path(1); at < c.lastPaths; at++ {
		if !explained[at] && !gainsEntries[c.tree.nodes[at].parent] {
			c.findSizeGrowth(at, w)
		}
	}
}

// keysOf is the path of the strings that name a dictionary's values, or 0 if those are no such values.
func (c *Comparison) keysOf(values path) path {
	node := c.tree.nodes[values]
	keys := c.tree.children[pathStep{node.parent, unnamed}]
	if node.label != anyKey || c.tree.nodes[keys].role != blob {
		return 0
	}
	return keys
}

// joinKeysToValues makes one growth of a dictionary whose keys and values gain in step.
func (c *Comparison) joinKeysToValues() {
	for _, g := range slices.Clone(c.Growths) {
		keys := c.keysOf(g.path)
		if keys == 0 || !c.isClear(g) || !alike(c.gained(g.path), c.gained(keys), straightWithin) {
			continue
		}
		for k := range g.Bytes {
			g.Bytes[k] += c.below[k][keys]
		}
		c.Growths = slices.DeleteFunc(c.Growths, func(other *Growth) bool { return other.path == keys })
	}
}

func (c *Comparison) gained(at path) float64 { return c.counts[c.last()][at] - c.counts[0][at] }

// followsParent reports whether a path gains no more than its parent's new objects would bring with them.
func (c *Comparison) followsParent(at path) bool {
	parent := c.tree.nodes[at].parent
	underNewCode := c.tree.nodes[parent].byEngine && c.gained(parent) > 0
	if c.counts[0][parent] <= 0 || underNewCode {
		return true
	}
	return c.gained(at) <= 2*c.counts[0][at]*c.gained(parent)/c.counts[0][parent]
}

// balance is about the objects of one shape: what the paths lost that lose throughout, and what all paths gained.
type balance struct{ lost, gained float64 }

func (c *Comparison) balances() map[label]balance {
	balances := map[label]balance{}
	for i, node := range c.tree.nodes {
		if node.byEngine {
			continue
		}
		at, b := path(i), balances[node.shape]
		b.gained += c.gained(at)
		if c.counts[1][at] < c.counts[0][at] && (c.last() == 1 || c.counts[c.last()][at] < c.counts[1][at]) {
			b.lost -= c.gained(at)
		}
		balances[node.shape] = b
	}
	return balances
}

var collectionShapes = []label{labelOf("Array"), labelOf("Map"), labelOf("Set")}

// findSizeGrowth lists a path whose few objects get larger: an array of numbers, a string, a buffer.
func (c *Comparison) findSizeGrowth(at path, w window) {
	owner := at
	if c.tree.nodes[at].label == inStore {
		owner = c.tree.nodes[at].parent
	}
	node, owners := c.tree.nodes[owner], c.counts[c.last()][owner]
	if owners == 0 || node.byEngine || math.Abs(c.gained(owner)) > owners/10 || c.countsWithParts(node.parent) {
		return
	}
	bytes, withParts := column(c.bytes, at), c.countsWithParts(at)
	if withParts {
		bytes = column(c.below, at)
	}
	gained, isStore := gainOf(bytes), node.role == collection && at != owner
	hasLength := isStore && owners == 1 && slices.Contains(collectionShapes, node.shape)
	// One function that is added again and again takes no memory until the store is full.
	lengthens := hasLength && isExact(c.clock, w.at(), column(c.lengths, owner))
	isMaterial, isWorthAsking := gained >= w.material(), hasLength && gained >= minStoreGain
	if !lengthens && !isMaterial && !isWorthAsking {
		return
	}
	g := &Growth{Measure: Size, path: at, Counts: column(c.counts, owner), Bytes: bytes}
	isReplaced := c.bornIn != nil && c.died[0][owner] > 0
	if isStore && (lengthens || !isReplaced) {
		g.Measure = Capacity
	}
	if g.Measure == Capacity && hasLength {
		g.Lengths = column(c.lengths, owner)
	}
	isLargerValue := isMaterial && (isStore || node.role == blob || withParts)
	isWorthListing := g.Measure == Capacity || isLargerValue
	if isWorthListing && slices.IsSorted(g.Bytes) {
		c.Growths = append(c.Growths, g)
	}
}

// countsWithParts reports strings whose parts do not get more. V8 keeps the text of a string that has been joined either
// in its place or one step down, so only their sum shows it getting longer.
func (c *Comparison) countsWithParts(at path) bool {
	if c.tree.nodes[at].shape != anyString {
		return false
	}
	first := c.tree.children[pathStep{at, labelOf("first")}]
	return first != 0 && !rises(column(c.counts, first))
}

// assignOwners gives each growth the paths under it. A collection's store and keys go with its entries, since whoever adds
// those makes them grow.
func (c *Comparison) assignOwners() {
	c.owner = make([]uint8, len(c.tree.nodes))
	for i, g := range c.Growths {
		c.owner[g.path] = uint8(i + 1)
	}
	for i, g := range c.Growths {
		parent := c.tree.nodes[g.path].parent
		at, hasStore := c.tree.children[pathStep{parent, inStore}]
		if hasStore && c.owner[at] == 0 && c.tree.nodes[parent].role == collection {
			c.owner[at] = uint8(i + 1)
		}
		if keys := c.keysOf(g.path); keys != 0 && c.owner[keys] == 0 {
			c.owner[keys] = uint8(i + 1)
		}
	}
	for at, node := range c.tree.nodes {
		c.owner[at] = cmp.Or(c.owner[at], c.owner[node.parent])
	}
}

// pathOf is the common path of an object of the last heap.
func (c *Comparison) pathOf(n heapgraph.Node) path { return c.common[c.last()][c.heap.objects[n].path] }

// isOld reports whether an object is known to have been in the first heap.
func (c *Comparison) isOld(n heapgraph.Node) bool { return c.bornIn != nil && c.bornIn[n] == 0 }

// Scripts is where a Comparison puts the functions that it finds, to be named along with the sampled ones.
type Scripts struct {
	Stacks *stacks.Set
	// ByID returns the script of a function in the heap.
	ByID func(id uint32) *symbol.Script
}

func (s Scripts) push(script *symbol.Script, name string, line, column int) stacks.Stack {
	return s.Stacks.Push(0, stacks.Frame{Frame: symbol.Frame{Script: script, Name: name, Line: line, Column: column}})
}

// functionOf is the function n, or n's constructor. It is 0 if that has no source.
func (c *Comparison) functionOf(n heapgraph.Node) stacks.Stack {
	at, ok := c.heap.Graph.Location(n)
	if !ok {
		return 0
	}
	return c.scripts.push(c.scripts.ByID(at.ScriptID), strings.Clone(c.heap.Graph.Name(n)), int(at.Line), int(at.Column))
}
