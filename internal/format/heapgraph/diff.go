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
	Bytes   uint64
	breeds  []breed
	scripts map[uint32]string
	items   []item // by id
}

type item struct {
	id, breed uint32
	size      uint64
}

// Inventory lists the objects that are in a class.
func (g *Graph) Inventory() *Inventory {
	c, owners := g.takeCensus(), g.findOwners()
	inventory := &Inventory{Bytes: g.extraNative, breeds: c.breeds, scripts: g.scriptNames(), items: make([]item, g.NodeCount())}
	for n := range Node(g.NodeCount()) {
		inventory.items[n].id, inventory.items[n].breed = g.nodeID[n], c.breedOf[n]
		inventory.items[owners.of(n)].size += g.SelfSize(n)
		inventory.Bytes += g.SelfSize(n)
	}
	inventory.items = slices.DeleteFunc(inventory.items, func(it item) bool { return it.size == 0 })
	slices.SortFunc(inventory.items, func(a, b item) int { return cmp.Compare(a.id, b.id) })
	return inventory
}

// pair walks two inventories by id. An object that one of them lacks is nil there.
func pair(old, next *Inventory, visit func(before, after *item)) {
	for a, b := old.items, next.items; len(a)+len(b) > 0; {
		switch {
		case len(b) == 0 || len(a) > 0 && a[0].id < b[0].id:
			visit(&a[0], nil)
			a = a[1:]
		case len(a) == 0 || b[0].id < a[0].id:
			visit(nil, &b[0])
			b = b[1:]
		default:
			visit(&a[0], &b[0])
			a, b = a[1:], b[1:]
		}
	}
}

// LastID is that of the youngest object. Among snapshots that share their ids, it tells their order.
func (inventory *Inventory) LastID() uint32 {
	for _, it := range slices.Backward(inventory.items) {
		if isHeapID(it.id) {
			return it.id
		}
	}
	return 0
}

// SharesIDs reports whether next is a later snapshot in which objects have the
// ids that they have in old. Another process numbers its objects afresh, and so
// does the same one after an inspector's client has left. Nothing in a file says
// so, but then the ids that both have belong to objects of different classes.
func SharesIDs(old, next *Inventory) bool {
	lastOld := old.LastID()
	var agree, disagree int
	pair(old, next, func(before, after *item) {
		switch {
		case after == nil || !isHeapID(after.id) || after.id > lastOld:
		case before != nil && old.breeds[before.breed].name == next.breeds[after.breed].name:
			agree++
		default:
			disagree++
		}
	})
	// A few do anyway: V8 goes by address, and a new object can take that of a dead one.
	return agree > 10*disagree
}

// isHeapID tells V8's own objects from the embedder's, whose ids may not last.
func isHeapID(id uint32) bool { return id%2 == 1 }

// An Amount is some objects and their shallow bytes.
type Amount struct {
	Count int
	Bytes uint64
}

func (a *Amount) add(it *item) { a.Count, a.Bytes = a.Count+1, a.Bytes+it.size }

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
	paired = SharesIDs(old, next)
	// One list names the plain objects of both, or they would seem to change class.
	names := newShapeNames(append(commonShapes(next.breeds), commonShapes(old.breeds)...))
	type key struct {
		name     string
		location Location
	}
	rows := map[key]int{}
	rowsOf := func(inventory *Inventory) []int {
		var classes classList
		var rowOf []int
		for _, class := range classes.classify(inventory.breeds, names) {
			c := classes.keys[class]
			k, change := key{name: c.name}, Change{Name: c.name}
			// Between two runs or builds, only its name is sure to be the same.
			if c.located && paired {
				k.location = c.location
				change.Script, change.Line = inventory.scripts[c.location.ScriptID], int(c.location.Line)+1
			}
			if _, known := rows[k]; !known {
				rows[k], changes = len(changes), append(changes, change)
			}
			rowOf = append(rowOf, rows[k])
		}
		return rowOf
	}
	oldRow, newRow := rowsOf(old), rowsOf(next)

	pair(old, next, func(before, after *item) {
		differ := paired && (before == nil || after == nil || oldRow[before.breed] != newRow[after.breed])
		if before != nil {
			row := &changes[oldRow[before.breed]]
			if row.Old.add(before); differ {
				row.Removed.add(before)
			}
		}
		if after != nil {
			row := &changes[newRow[after.breed]]
			if row.New.add(after); differ {
				row.Added.add(after)
			}
		}
	})
	changes = slices.DeleteFunc(changes, func(c Change) bool { return c.Old == c.New && c.Added.Count == 0 })
	slices.SortStableFunc(changes, func(a, b Change) int {
		return cmp.Or(cmp.Compare(b.Growth(), a.Growth()), strings.Compare(a.Name, b.Name))
	})
	return changes, paired
}
