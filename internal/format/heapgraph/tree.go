package heapgraph

import (
	"iter"
	"slices"
)

// A slot is a node's position in a tree.
type slot = uint32

// tree is the dominator tree, laid out so that all that a node retains follows
// it directly. A subtree is then a range, and its size a difference of two sums.
type tree struct {
	slotOf []slot // by node
	nodeAt []Node
	end    []slot   // of each slot's subtree
	before []uint64 // the shallow bytes of all earlier slots
}

// layOut turns the search's columns into a tree that still lacks its sizes and nodeAt. One column is left over.
func (d *dominatorSearch) layOut() (t tree, spare []uint32) {
	// Each link now holds the next free slot below a node, and its subtree's length.
	links, slots := d.links, d.semis
	clear(links)
	for rank := d.found; rank > rootRank; rank-- {
		links[rank]++
		links[d.parent[rank]] += links[rank]
	}
	slots[rootRank] = 0
	links[rootRank] = makeLink(1, d.found)
	for rank := uint32(rootRank + 1); rank <= d.found; rank++ {
		length, above := linkValue(links[rank]), &links[d.parent[rank]]
		slots[rank] = linkUp(*above)
		*above += makeLink(length, 0)
		links[rank] = makeLink(slots[rank]+1, length)
	}

	t = tree{slotOf: d.rank, end: d.parent[:d.found], before: links}
	for rank := uint32(rootRank); rank <= d.found; rank++ {
		t.end[slots[rank]] = slots[rank] + linkValue(links[rank])
	}
	for n, rank := range d.rank {
		t.slotOf[n] = slots[rank]
	}
	clear(t.before)
	return t, slots
}

// listNodes fills in nodeAt. It takes over a column that has room for all nodes.
func (t *tree) listNodes(column []Node) {
	t.nodeAt = column[:len(t.slotOf)]
	for n, s := range t.slotOf {
		t.nodeAt[s] = Node(n)
	}
}

// weigh fills in the sizes.
func (t *tree) weigh(g *Graph, owners owners) {
	for n := range Node(g.NodeCount()) {
		t.before[t.slotOf[owners.of(n)]+1] += g.SelfSize(n)
	}
	for s := 1; s < len(t.before); s++ {
		t.before[s] += t.before[s-1]
	}
}

func (t *tree) shallow(s slot) uint64 { return t.before[s+1] - t.before[s] }

func (t *tree) retained(s slot) uint64 { return t.before[t.end[s]] - t.before[s] }

func (t *tree) children(s slot) iter.Seq[slot] {
	return func(yield func(slot) bool) {
		for child := s + 1; child < t.end[s] && yield(child); child = t.end[child] {
		}
	}
}

// RetainedByAny returns the bytes that at least one of nodes retains.
func (t *tree) RetainedByAny(nodes []Node) (bytes uint64) {
	var covered slot
	for s := range t.sortedSlots(nodes) {
		if s >= covered {
			bytes += t.retained(s)
			covered = t.end[s]
		}
	}
	return bytes
}

func (t *tree) sortedSlots(nodes []Node) iter.Seq[slot] {
	const many = 4096 // from here on a set of all slots is quicker than sorting
	if len(nodes) >= many {
		set := newBitset(len(t.end))
		for _, n := range nodes {
			set.add(t.slotOf[n])
		}
		return set.all()
	}
	slots := make([]slot, len(nodes))
	for i, n := range nodes {
		slots[i] = t.slotOf[n]
	}
	slices.Sort(slots)
	return slices.Values(slots)
}

// Dominates reports whether every path from the root to n runs through holder, or n is holder.
func (t *tree) Dominates(holder, n Node) bool {
	top := t.slotOf[holder]
	return top <= t.slotOf[n] && t.slotOf[n] < t.end[top]
}

// RetainedCount returns how many nodes would be freed with n, itself included.
func (t *tree) RetainedCount(n Node) int { return int(t.end[t.slotOf[n]] - t.slotOf[n]) }
