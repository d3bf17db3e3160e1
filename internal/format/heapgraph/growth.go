package heapgraph

import (
	"cmp"
	"slices"
)

// A GrownHolder is an object that holds more than it did.
type GrownHolder struct {
	Node  Node
	Words []string
	Bytes int64
	// Entries is how many more objects it has of Class, the one that brought the most bytes. It is 0 if the holder only got longer.
	Entries int
	Class   string

	entryBytes int64
}

// GrownHolders returns the holders that grew since an older heap, the most first. Each byte counts for one of them:
// the object above the first step of its chain at which there are more objects than there were.
func (x *ChainIndex) GrownHolders(old *ChainTree, limit int) []GrownHolder {
	tree := x.ChainTree
	before := tree.counterparts(old)
	holders := map[uint32]*GrownHolder{}
	holderOf := make([]uint32, len(tree.entries))
	settled := newBitset(len(tree.entries)) // the entries at or below a step that multiplied
	for at := uint32(1); int(at) < len(tree.entries); at++ {
		now, was := tree.entries[at], before[at]
		step := tree.trie.entries[at]
		multiplied := step.before != 0 && now.multipliedSince(was)
		holderOf[at] = holderOf[step.before]
		switch {
		case settled.has(step.before):
			settled.add(at)
			continue
		case multiplied:
			settled.add(at)
		case now.count > 0:
			holderOf[at] = at
		}
		if holders[holderOf[at]] == nil {
			holders[holderOf[at]] = &GrownHolder{Node: tree.entries[holderOf[at]].example}
		}
		holder := holders[holderOf[at]]
		if !multiplied {
			holder.Bytes += int64(now.bytes) - int64(was.bytes)
			continue
		}
		growth := int64(now.total) - int64(was.total)
		holder.Bytes += growth
		if growth > holder.entryBytes {
			holder.entryBytes = growth
			holder.Entries = now.count - was.count
			holder.Class = step.token
		}
	}
	return x.largestGrowth(holders, limit)
}

// counterparts returns, for each entry, that of the same chain in an older tree.
func (t *ChainTree) counterparts(old *ChainTree) []chainEntry {
	entries := make([]chainEntry, len(t.entries))
	oldOf := make([]uint32, len(t.entries)) // 0 where the old tree has no such chain
	for at := 1; at < len(t.entries); at++ {
		step := t.trie.entries[at]
		parent := oldOf[step.before]
		if parent == 0 && step.before != 0 {
			continue
		}
		if found := old.trie.next[trieEntry{parent, step.token}]; found > parent {
			oldOf[at] = found
			entries[at] = old.entries[found]
		}
	}
	return entries
}

// multipliedSince reports whether there are more objects, and enough more to explain the growth. A fourth
// socket beside three does not explain why all four hold a thousand times as much.
func (e chainEntry) multipliedSince(old chainEntry) bool {
	if e.count <= max(old.count, 1) {
		return false
	}
	if e.count >= 2*old.count {
		return true
	}
	explained := float64(old.total) * float64(e.count-old.count) / float64(old.count)
	return 2*explained >= float64(e.total)-float64(old.total)
}

func (p *Paths) largestGrowth(holders map[uint32]*GrownHolder, limit int) (largest []GrownHolder) {
	// Less is the noise of any two heaps.
	const leastBytes, leastShareOfLargest = 4 << 10, 0.01
	for _, holder := range holders {
		if holder.Bytes >= leastBytes {
			largest = append(largest, *holder)
		}
	}
	slices.SortFunc(largest, func(a, b GrownHolder) int { return cmp.Or(cmp.Compare(b.Bytes, a.Bytes), cmp.Compare(a.Node, b.Node)) })
	for i, holder := range largest {
		if i == limit || float64(holder.Bytes) < leastShareOfLargest*float64(largest[0].Bytes) {
			return largest[:i]
		}
		largest[i].Words = p.Words(holder.Node)
	}
	return largest
}
