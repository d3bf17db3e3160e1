package heapgraph

import (
	"cmp"
	"slices"
	"strings"
)

// An Inventory is what a comparison needs of a snapshot: each object's id, size
// and class. It is a fraction of a Graph, and does not keep one alive.
type Inventory struct {
	// Bytes is the size of the heap, as in Analysis.
	Bytes uint64
	// IsCopy is set for a heap that was read from memory, and is not V8's own snapshot.
	IsCopy     bool
	breeds     []breed
	shapes     []shapeName
	items      []item
	identities []Identity // parallel to items
}

type item struct {
	breed uint32
	size  uint64
}

// Inventory lists the objects that are in a class.
func (g *Graph) Inventory() *Inventory {
	c := g.takeCensus(newColumn[uint32](g.NodeCount()))
	owners := g.findOwners(newColumn[uint32](g.NodeCount()))
	inventory := &Inventory{Bytes: g.extraNative, IsCopy: g.unstableIDs, breeds: c.breeds, shapes: commonShapes(c.breeds, g.Mask)}
	items := make([]item, g.NodeCount())
	for n := range Node(g.NodeCount()) {
		items[owners.of(n)].size += g.SelfSize(n)
		inventory.Bytes += g.SelfSize(n)
	}
	inventory.items = items[:0]
	inventory.identities = make([]Identity, 0, len(items))
	for n, it := range items {
		if it.size > 0 {
			inventory.items = append(inventory.items, item{c.breedOf[n], it.size})
			inventory.identities = append(inventory.identities, g.Identity(Node(n)))
		}
	}
	return inventory
}

// LastID is that of the youngest object. Among snapshots that share their ids, it tells their order.
func (v *Inventory) LastID() uint32 { return lastID(v.identities) }

// SharesIDs reports whether next is a later snapshot in which objects have the ids that they have in old.
func SharesIDs(old, next *Inventory) bool {
	_, shared := MatchIDs(old.identities, next.identities)
	return shared
}

// An Amount is some objects and their shallow bytes.
type Amount struct {
	Count int
	Bytes uint64
}

func (a *Amount) add(bytes uint64) {
	a.Count++
	a.Bytes += bytes
}

// A Change is one class in two snapshots.
type Change struct {
	Name, Script string
	Line         int
	Old, New     Amount
	// Added and Removed are zero unless the snapshots share their ids. Unlike
	// DevTools' delta, New less Old also has what the survivors gained.
	Added, Removed Amount
}

// Growth returns the change in shallow bytes.
func (c Change) Growth() int64 { return int64(c.New.Bytes) - int64(c.Old.Bytes) }

// Compare returns the classes that changed, the largest growth first, and
// whether it could pair the objects.
func Compare(old, next *Inventory) (changes []Change, paired bool) {
	indexInOld, paired := MatchIDs(old.identities, next.identities)
	// One list names the plain objects of both, or they would seem to change class.
	table := changeTable{names: newShapeNames(slices.Concat(next.shapes, old.shapes)), paired: paired, rowOf: map[classKey]int{}}
	oldRow, newRow := table.rowsOf(old), table.rowsOf(next)
	changes = table.rows

	survived := newBitset(len(old.items))
	for i, after := range next.items {
		row := &changes[newRow[after.breed]]
		row.New.add(after.size)
		if at := indexInOld[i]; at != NoMatch && oldRow[old.items[at].breed] == newRow[after.breed] {
			survived.add(at)
		} else if paired {
			row.Added.add(after.size)
		}
	}
	for i, before := range old.items {
		row := &changes[oldRow[before.breed]]
		row.Old.add(before.size)
		if paired && !survived.has(uint32(i)) {
			row.Removed.add(before.size)
		}
	}
	changes = slices.DeleteFunc(changes, func(c Change) bool { return c.Old == c.New && c.Added.Count == 0 })
	slices.SortStableFunc(changes, func(a, b Change) int {
		return cmp.Or(cmp.Compare(b.Growth(), a.Growth()), strings.Compare(a.Name, b.Name))
	})
	return changes, paired
}

// changeTable has one row for each class of two heaps.
type changeTable struct {
	names  *shapeNames
	paired bool
	rows   []Change
	rowOf  map[classKey]int
}

// rowsOf returns the row of each breed.
func (t *changeTable) rowsOf(inventory *Inventory) (rows []int) {
	var classes classList
	for _, number := range classes.classify(inventory.breeds, t.names) {
		class := classes.keys[number]
		if !t.paired { // between two runs or builds, only its name is sure to be the same
			class = classKey{name: class.name}
		}
		key := classKey{name: class.name, location: class.location}
		if _, known := t.rowOf[key]; !known {
			t.rowOf[key] = len(t.rows)
			t.rows = append(t.rows, Change{Name: class.name, Script: class.script, Line: class.line})
		}
		rows = append(rows, t.rowOf[key])
	}
	return rows
}
