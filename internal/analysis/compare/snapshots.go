package compare

import (
	"github.com/heapspy/heapspy/internal/format/heapgraph"
)

const (
	// A heap has hundreds of tiny classes that double by chance. So a class breaks a budget that is
	// a share only if its growth is also this part of the whole heap.
	weighty = 0.01
	// explained is how many classes of survivors get their chains, and chainsEach how many each.
	explained   = 20
	chainsEach  = 3
	mostHolders = 10

	unpaired = "the snapshots do not share their object ids: they are copies, from different processes, or an inspector's client left between them. "
	mixed    = "one heap is a copy and the other V8's snapshot. They count compiled code and the runtime's own objects differently, " +
		"so compare the program's own classes, and not the totals; give heapspy snapshot the same --via each time"
	// mixedNoise is more than one of Node's own holders differs by between a copy and V8's snapshot.
	mixedNoise = 32 << 10
	pairing    = "; heapspy snapshot --via v8 --count takes several that do"
)

// Classes is a comparison of heap snapshots.
type Classes struct {
	// Old and New are the sizes of the first heap and the last.
	Old, New uint64
	// Paired is set if single objects could be followed from one snapshot to the next.
	Paired bool
	// Holders are those that grew between two snapshots, the most first.
	Holders []GrownHolder
	// Changes has the largest growth first. Among three snapshots it has the survivors, as if from nothing.
	Changes    []ClassChange
	OfThree    bool
	Budget     Budget
	OverBudget bool
	Warnings   []string

	// isMixed is set for a copy beside V8's snapshot.
	isMixed bool
}

// GrownHolder is an object of the last heap that holds more than it did.
type GrownHolder struct {
	heapgraph.GrownHolder
	ID uint32
}

// AddHolders finds the holders that grew. It goes by chains and counts, so the heaps need share no ids.
func (c *Classes) AddHolders(old *heapgraph.ChainTree, next *heapgraph.Graph) {
	for _, holder := range next.IndexChains().GrownHolders(old, mostHolders) {
		isRoot := next.Type(holder.Node) == heapgraph.Synthetic
		mayBeNoise := isRoot || holder.Bytes < mixedNoise
		if !c.isMixed || !mayBeNoise {
			c.Holders = append(c.Holders, GrownHolder{holder, next.ID(holder.Node)})
		}
	}
}

// ClassChange is one class.
type ClassChange struct {
	heapgraph.Change
	OverBudget bool
	// Retained and Chains are known for survivors.
	Retained uint64
	Chains   []heapgraph.Chain
}

// Snapshots compares two heaps by class.
func Snapshots(old, next *heapgraph.Inventory, budget Budget) *Classes {
	changes, paired := heapgraph.Compare(old, next)
	result := &Classes{Old: old.Bytes, New: next.Bytes, Paired: paired, Budget: budget}
	result.OverBudget = budget.Exceeded(float64(old.Bytes), float64(next.Bytes))
	result.isMixed = old.IsCopy != next.IsCopy
	if result.isMixed {
		result.Warnings = []string{mixed}
	} else if !paired {
		result.Warnings = []string{unpaired + "The totals of each holder and class are exact, but which objects are new or deleted is unknown" + pairing}
	}
	for _, c := range changes {
		matters := !budget.isShare || float64(c.Growth()) > weighty*float64(old.Bytes)
		over := matters && budget.Exceeded(float64(c.Old.Bytes), float64(c.New.Bytes))
		result.Changes = append(result.Changes, ClassChange{Change: c, OverBudget: over})
		result.OverBudget = result.OverBudget || over
	}
	return result
}

// Survivors finds what was born between the first two snapshots and is alive in the third, whose
// analysis is last. The budget is on their bytes, against the first heap.
func Survivors(first, second, third *heapgraph.Inventory, last *heapgraph.Analysis, budget Budget) *Classes {
	result := &Classes{Old: first.Bytes, New: third.Bytes, OfThree: true, Budget: budget}
	var classes []heapgraph.Survivors
	result.Paired = heapgraph.SharesIDs(first, second) && heapgraph.SharesIDs(second, third)
	if result.Paired {
		classes = last.Survivors(first, second)
	} else {
		classes = last.LastingGrowth(first, second)
		result.Warnings = []string{unpaired + "So these figures are each class's growth from the first to the second, as far as it lasts to the third, " +
			"and the chains are those of the whole class" + pairing}
	}
	var bytes uint64
	for i, class := range classes {
		change := ClassChange{Change: heapgraph.Change{Name: class.Name, New: class.Amount}, Retained: class.Retained}
		if result.Paired {
			change.Added = class.Amount
		}
		if i < explained {
			change.Chains = last.Why(class.Nodes, chainsEach).Commonest
		}
		result.Changes = append(result.Changes, change)
		bytes += class.Bytes
	}
	result.OverBudget = budget.Exceeded(float64(first.Bytes), float64(first.Bytes+bytes))
	return result
}
