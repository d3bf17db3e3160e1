package leak

import (
	"cmp"
	"math"
	"slices"

	"github.com/heapspy/heapspy/internal/format/heapgraph"
)

// alignment puts the objects of several heaps of one isolate at the same paths. All its tables are by heap, then by path.
type alignment struct {
	summaries []*Summary
	tree      *pathTree
	// common gives each summary's own paths their index in tree. The last heap's come first, and there are lastPaths of them.
	common    [][]path
	lastPaths path
	// below is bytes, with those of all paths under each.
	counts, bytes, below, lengths [][]float64
	// died counts the objects that the last heap no longer has. It is nil if nothing tells.
	died [][]float64
	// bornIn is, by node of the last heap, the first heap that has it. It is nil without ids.
	bornIn []uint8
}

func align(summaries []*Summary) *alignment {
	a := &alignment{summaries: summaries, tree: newPathTree(), common: make([][]path, len(summaries))}
	last := len(summaries) - 1
	fields := lastingProperties(summaries[0], summaries[last])
	a.common[last] = a.mapPaths(summaries[last], fields, nil)
	a.lastPaths = path(len(a.tree.nodes))
	lastBelow := a.tree.subtotals(a.gather(last, summaries[last].bytes))
	for k, s := range summaries[:last] {
		direct := a.mapPaths(s, fields, nil)
		a.common[k] = a.mapPaths(s, fields, a.rerouter(s, direct, lastBelow))
	}
	for k, s := range summaries {
		a.counts = append(a.counts, a.gather(k, s.counts))
		a.bytes = append(a.bytes, a.gather(k, s.bytes))
		a.lengths = append(a.lengths, make([]float64, len(a.tree.nodes)))
		for own, length := range s.lengths {
			a.lengths[k][a.common[k][own]] += length
		}
	}
	hasIDs := a.followIDs()
	for k := range summaries {
		a.below = append(a.below, a.tree.subtotals(a.bytes[k]))
	}
	if !hasIDs {
		a.followSamples()
	}
	return a
}

func (a *alignment) last() int { return len(a.summaries) - 1 }

// lastingProperties lists the names that both heaps use. One that comes or goes is a key, whatever it looks like.
func lastingProperties(first, last *Summary) map[label]bool {
	inFirst, inBoth := map[label]bool{}, map[label]bool{}
	for _, node := range first.tree.nodes {
		inFirst[node.label] = true
	}
	for _, node := range last.tree.nodes {
		inBoth[node.label] = inFirst[node.label]
	}
	return inBoth
}

// mapPaths finds a summary's paths in the common tree. reroute may offer one for a path that the last heap lacks.
func (a *alignment) mapPaths(s *Summary, fields map[label]bool, reroute func(own path) path) []path {
	common := make([]path, len(s.tree.nodes))
	for own := path(1); int(own) < len(common); own++ {
		node := s.tree.nodes[own]
		if node.label&isProperty != 0 && !fields[node.label] {
			node.label = anyKey
		}
		at, isNew := a.tree.extend(common[node.parent], node.label)
		if isNew {
			a.tree.nodes[at].role, a.tree.nodes[at].shape = node.role, node.shape
		}
		common[own] = at
		if reroute != nil && at >= a.lastPaths {
			common[own] = cmp.Or(reroute(own), at)
		}
	}
	return common
}

// rerouter pairs a structure whose path has gone with one of its shape and size whose path is new. The shortest chain
// to a socket changes with every request in flight, and all that it holds would otherwise seem to come and go.
func (a *alignment) rerouter(s *Summary, direct []path, lastBelow []float64) func(own path) path {
	const leastBytes, widestRatio = 8 << 10, 4
	had := make([]bool, len(a.tree.nodes))
	for _, at := range direct {
		had[at] = true
	}
	appeared := map[label][]path{}
	for at, node := range a.tree.nodes[:a.lastPaths] {
		if !had[at] && !node.role.isPlumbing() && lastBelow[at] >= leastBytes {
			appeared[node.shape] = append(appeared[node.shape], path(at))
		}
	}
	below := s.tree.subtotals(s.bytes)
	return func(own path) (best path) {
		bestRatio := math.Log(widestRatio)
		for _, at := range appeared[s.tree.nodes[own].shape] {
			if ratio := math.Abs(math.Log(lastBelow[at] / below[own])); ratio < bestRatio && !had[at] {
				best, bestRatio = at, ratio
			}
		}
		had[best] = true
		return best
	}
}

func (a *alignment) gather(k int, amounts []float64) []float64 {
	sums := make([]float64, len(a.tree.nodes))
	for own, amount := range amounts {
		sums[a.common[k][own]] += amount
	}
	return sums
}

// followIDs finds what died, and corrects the detours that paths alone do not show. It reports whether all heaps share ids.
func (a *alignment) followIDs() bool {
	last := a.summaries[a.last()]
	earlier := make([][]uint32, a.last())
	for k := range earlier {
		var shared bool
		earlier[k], shared = heapgraph.MatchIDs(a.summaries[k].ids, last.ids)
		if !shared {
			return false
		}
	}
	a.bornIn = slices.Repeat([]uint8{uint8(min(a.last(), math.MaxUint8))}, len(last.ids))
	hasNew := make([]bool, len(a.tree.nodes))
	for n, o := range last.objects {
		first := slices.IndexFunc(earlier, func(indexes []uint32) bool { return indexes[n] != heapgraph.NoMatch })
		if first >= 0 {
			a.bornIn[n] = uint8(min(first, math.MaxUint8))
		}
		if first != 0 {
			hasNew[a.common[a.last()][o.path]] = true
		}
	}
	for k, indexes := range earlier {
		final := make([]path, len(a.summaries[k].objects))
		for n, old := range indexes {
			if old != heapgraph.NoMatch {
				final[old] = a.common[a.last()][last.objects[n].path]
			}
		}
		a.died = append(a.died, a.settle(k, final, hasNew))
	}
	return true
}

// settle moves the survivors of heap k that were seen on a detour to their final paths, and counts the dead.
func (a *alignment) settle(k int, final []path, hasNew []bool) (died []float64) {
	s := a.summaries[k]
	died = make([]float64, len(a.tree.nodes))
	moved := make([]bool, len(s.objects))
	for _, n := range s.order {
		o := s.objects[n]
		seen, to := a.common[k][o.path], final[n]
		if to == 0 {
			died[seen]++
			continue
		}
		// A path that takes in new objects may as well take old ones, as an index does that outlasts a cache.
		staysInDocument := a.isDocument(seen) && a.isDocument(to)
		wasDetour := !hasNew[to] || seen >= a.lastPaths || staysInDocument
		moved[n] = seen != to && (wasDetour || moved[o.holder])
		if moved[n] {
			a.counts[k][seen]--
			a.counts[k][to]++
			a.bytes[k][seen] -= float64(o.size)
			a.bytes[k][to] += float64(o.size)
		}
	}
	return died
}

// isDocument reports the path of nodes in the document, or of what Blink keeps for them. Their layout is a
// tree of its own, which any of them may be the first to reach.
func (a *alignment) isDocument(at path) bool {
	node := a.tree.nodes[at]
	servesNode := node.label == inStore && a.tree.nodes[node.parent].shape == inDocument
	return node.shape == inDocument || servesNode
}

// followSamples estimates what died from the sampled objects, which keep their ordinals where ids do not last.
func (a *alignment) followSamples() {
	first, last := a.summaries[0], a.summaries[a.last()]
	if last.sampled == nil {
		return
	}
	born, variance := a.sampledBytes(a.last(), first)
	for k := range a.last() {
		gone, _ := a.sampledBytes(k, last)
		died := make([]float64, len(a.tree.nodes))
		for at := range died {
			// If far more was born than gained, objects died that are older than the sampler. A sample has the
			// size of its allocation, which can be twice that of the object that is left of it.
			gained := a.below[a.last()][at] - a.below[0][at]
			replaced := born[at] - clearOfNoise*math.Sqrt(variance[at]) - 2*max(gained, 0)
			died[at] = math.Round(a.counts[k][at] * min(1, max(replaced, gone[at], 0)/max(a.below[k][at], 1)))
		}
		a.died = append(a.died, died)
	}
}

// sampledBytes estimates, for each path with all under it, the bytes of heap k that another heap does not have.
func (a *alignment) sampledBytes(k int, other *Summary) (bytes, variance []float64) {
	s := a.summaries[k]
	bytes = make([]float64, len(a.tree.nodes))
	variance = make([]float64, len(a.tree.nodes))
	for ordinal, o := range s.sampled {
		_, inOther := other.sampled[ordinal]
		isCurrent := s.sampling == a.summaries[a.last()].sampling
		if isCurrent && (!inOther || other.sampling != s.sampling) {
			bytes[a.common[k][o.path]] += o.bytes
			variance[a.common[k][o.path]] += o.variance
		}
	}
	return a.tree.subtotals(bytes), a.tree.subtotals(variance)
}

// column gives one path's amounts, by heap.
func column(table [][]float64, at path) (amounts []float64) {
	for _, row := range table {
		amounts = append(amounts, row[at])
	}
	return amounts
}
