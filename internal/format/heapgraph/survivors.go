package heapgraph

import (
	"cmp"
	"slices"
)

// Survivors is the objects of one class that outlived their time.
type Survivors struct {
	Name string
	Amount
	Retained uint64
	Nodes    []Node
}

// Survivors returns, by class, the objects that were born between two earlier
// snapshots and are still alive, the most bytes first. All three
// must share their ids.
func (a *Analysis) Survivors(first, second *Inventory) []Survivors {
	var born []uint32
	indexInFirst, _ := MatchIDs(first.identities, second.identities)
	for i, at := range indexInFirst {
		if at == NoMatch {
			born = append(born, second.identities[i].ID)
		}
	}
	slices.Sort(born)
	var classes []Survivors
	byName := map[string]int{}
	for i, id := range a.g.nodeID {
		n := Node(i)
		if _, found := slices.BinarySearch(born, id); !found || a.Shallow(n) == 0 {
			continue
		}
		at, known := byName[a.Class(n)]
		if !known {
			at = len(classes)
			byName[a.Class(n)] = at
			classes = append(classes, Survivors{Name: a.Class(n)})
		}
		class := &classes[at]
		class.Nodes = append(class.Nodes, n)
		class.add(a.Shallow(n))
	}
	for i := range classes {
		classes[i].Retained = a.RetainedByAny(classes[i].Nodes)
	}
	return largestFirst(classes)
}

func largestFirst(classes []Survivors) []Survivors {
	slices.SortFunc(classes, func(a, b Survivors) int { return cmp.Or(cmp.Compare(b.Bytes, a.Bytes), cmp.Compare(a.Name, b.Name)) })
	return classes
}

// LastingGrowth stands in for Survivors where ids are not shared. It returns by
// how much each class grew between two earlier snapshots, as far as that has
// lasted. Nodes is then the whole class, and Retained is 0.
func (a *Analysis) LastingGrowth(first, second *Inventory) (classes []Survivors) {
	names := newShapeNames(a.shapes)
	before, after := first.totals(names), second.totals(names)
	now := map[string]Amount{}
	for _, class := range a.Classes {
		now[class.Name] = Amount{now[class.Name].Count + class.Count, now[class.Name].Bytes + class.Shallow}
	}
	rowOf := map[string]int{}
	for name, amount := range now {
		count, bytes := min(amount.Count, after[name].Count), min(amount.Bytes, after[name].Bytes)
		if was := before[name]; count > was.Count && bytes > was.Bytes {
			rowOf[name] = len(classes)
			classes = append(classes, Survivors{Name: name, Amount: Amount{count - was.Count, bytes - was.Bytes}})
		}
	}
	for _, n := range a.Members(func(class string) bool { _, grew := rowOf[class]; return grew }) {
		class := &classes[rowOf[a.Class(n)]]
		class.Nodes = append(class.Nodes, n)
	}
	return largestFirst(classes)
}

func (v *Inventory) totals(names *shapeNames) map[string]Amount {
	var classes classList
	classOf := classes.classify(v.breeds, names)
	amounts := make([]Amount, len(classes.keys))
	for _, it := range v.items {
		amounts[classOf[it.breed]].add(it.size)
	}
	totals := map[string]Amount{}
	for i, key := range classes.keys {
		totals[key.name] = Amount{totals[key.name].Count + amounts[i].Count, totals[key.name].Bytes + amounts[i].Bytes}
	}
	return totals
}
