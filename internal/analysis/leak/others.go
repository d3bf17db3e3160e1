package leak

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/heapspy/heapspy/internal/format/heapgraph"
)

const (
	// enoughTargets distinct objects show that a path holds a growth's objects as a rule.
	enoughTargets = 32
	// maxOtherChains is more than anyone reads.
	maxOtherChains = 3
)

// crossing is the references from one path into a growth that it is no part of.
type crossing struct {
	from   path
	growth uint8
}

type crossed struct {
	targets map[heapgraph.Node]bool
	example heapgraph.Edge
	// joinsList is set if an entry refers to an entry of its own shape: one list is reached from its two ends.
	joinsList bool
}

// findOtherHolders finds what else refers to the bulk of each growth. Another growth that does is the same leak.
func (c *Comparison) findOtherHolders() {
	crossings := c.crossings()
	byPath := func(a, b crossing) int { return cmp.Or(cmp.Compare(a.from, b.from), cmp.Compare(a.growth, b.growth)) }
	for _, key := range slices.SortedFunc(maps.Keys(crossings), byPath) {
		found, held := crossings[key], c.Growths[key.growth-1]
		other, entries := c.owner[key.from], gainOf(held.Counts)
		if other > 0 && c.Growths[other-1].Measure == Entries {
			entries = min(entries, gainOf(c.Growths[other-1].Counts))
		}
		isRule := float64(len(found.targets)) >= min(max(entries/2, minGain), enoughTargets)
		if other > 0 && (isRule || found.joinsList) {
			holder := c.Growths[other-1]
			if !slices.Contains(holder.Shares, int(key.growth-1)) {
				holder.Shares = append(holder.Shares, int(key.growth-1))
			}
		} else if isRule && len(held.OtherChains) < maxOtherChains {
			graph := c.heap.Graph
			chain := graph.Words(append(c.heap.paths.Path(graph.From(found.example)), found.example))
			held.OtherChains = append(held.OtherChains, cloneAll(chain))
		}
	}
}

func (c *Comparison) crossings() map[crossing]*crossed {
	graph, bulk := c.heap.Graph, c.bulk()
	crossings := map[crossing]*crossed{}
	for _, n := range c.heap.paths.Order() {
		from := c.pathOf(n)
		if c.tree.nodes[from].byEngine {
			continue
		}
		for e := range graph.Edges(n) {
			target := graph.To(e)
			to := c.pathOf(target)
			crosses := bulk[to] && c.owner[to] != c.owner[from]
			if !crosses || !graph.Holds(e) || c.isNodesBookkeeping(n, target) || c.isAbove(from, to) {
				continue
			}
			key := crossing{from, c.owner[to]}
			found := crossings[key]
			if found == nil {
				found = &crossed{targets: map[heapgraph.Node]bool{}, example: e}
				crossings[key] = found
			}
			if len(found.targets) < enoughTargets {
				found.targets[target] = true
			}
			if c.isLink(n) && c.isLink(target) && c.tree.nodes[from].shape == c.tree.nodes[to].shape {
				found.joinsList = true
			}
		}
	}
	return crossings
}

// isNodesBookkeeping reports a reference that ends with the C++ object it leads to: Node's list of those to clean up,
// or that object's handle on its own wrapper.
func (c *Comparison) isNodesBookkeeping(from, to heapgraph.Node) bool {
	graph := c.heap.Graph
	isNodes := func(n heapgraph.Node) bool {
		return strings.HasPrefix(strings.TrimPrefix(graph.Name(n), "Detached "), "Node / ")
	}
	if graph.Type(from) == heapgraph.Synthetic && isNodes(c.heap.objects[to].holder) {
		return true
	}
	return isNodes(from) && isNodes(to)
}

// bulk marks the paths that have most of their growth's gain under them.
func (c *Comparison) bulk() []bool {
	bulk := make([]bool, len(c.tree.nodes))
	for at, owner := range c.owner {
		if owner == 0 || c.Growths[owner-1].Measure != Entries {
			continue
		}
		gained := c.below[c.last()][at] - c.below[0][at]
		bulk[at] = !c.tree.nodes[at].role.isPlumbing() && gained >= gainOf(c.Growths[owner-1].Bytes)/2
	}
	return bulk
}

// isAbove reports whether from is on the way to a path, or is the store of one that is.
func (c *Comparison) isAbove(from, at path) bool {
	if c.tree.nodes[from].label == inStore {
		from = c.tree.nodes[from].parent
	}
	for at > from {
		at = c.tree.nodes[at].parent
	}
	return at == from
}

// isLink reports an entry of a growth whose entries each hold the next.
func (c *Comparison) isLink(n heapgraph.Node) bool {
	own, owner := c.heap.objects[n].path, c.owner[c.pathOf(n)]
	next := pathStep{own, c.heap.tree.nodes[own].label}
	return owner > 0 && c.Growths[owner-1].path == c.pathOf(n) && c.heap.tree.children[next] == own
}
