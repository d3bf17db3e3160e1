package heapgraph

import "slices"

// A node dominates another if every path from the root to the other runs through
// it, so that freeing it frees the other. This is the Semi-NCA algorithm
// (Georgiadis, Tarjan and Werneck), over the edges that DevTools counts.
//
// Its columns are by rank: the order in which a depth-first search finds nodes,
// from 1 for the root. They are as long as the heap is large, so each phase
// reuses those that the one before has finished with.
type dominatorSearch struct {
	g         *Graph
	pageOwned bitset
	regular   bitset // the nodes all of whose edges count

	rank   []uint32 // by node; 0 until found
	parent []uint32 // in the search tree, and at last in the dominator tree
	links  []link
	semis  []uint32 // takes over sources.last, rank by rank
	found  uint32

	// sources has, for each rank, the higher ranks with an edge to it. Only those
	// edges need a second look.
	sources  sourceLists
	seen     bitset // what rank says too, but this fits the processor's cache
	pending  []pendingNode
	backward []backwardEdge
	touched  Node // only keeps the compiler from dropping the reads ahead
}

// A pendingNode had not been found when the search came to a rank with an edge to it.
type pendingNode struct {
	node Node
	from uint32
}

// A backwardEdge leads from a rank, which has that parent, to a node that was found before it.
type backwardEdge struct{ to, from, parent uint32 }

const backwardBatch = 512

// A link packs two ranks that are always read together: one further up the
// tree, and a value for the stretch up to there.
type link = uint64

func makeLink(up, value uint32) link { return link(up)<<32 | link(value) }
func linkUp(l link) uint32           { return uint32(l >> 32) }
func linkValue(l link) uint32        { return uint32(l) }

const rootRank = 1

func (g *Graph) dominate(pageOwned bitset) *dominatorSearch {
	count := g.NodeCount()
	d := &dominatorSearch{
		g: g, pageOwned: pageOwned, seen: newBitset(count), sources: newSourceLists(count+1, g.EdgeCount()),
		rank: newColumn[uint32](count), parent: newColumn[uint32](count + 1), links: newColumn[link](count + 1),
	}
	d.pending = make([]pendingNode, 0, count) // room that is never touched costs nothing
	d.semis = d.sources.last
	d.regular = slices.Clone(pageOwned)
	noneOwned := slices.Max(pageOwned) == 0
	for i, irregular := range g.irregular {
		d.regular[i] &^= irregular
		if noneOwned {
			d.regular[i] = ^irregular
		}
	}
	d.search(Root)
	d.adoptUnreached()
	d.findSemidominators()
	d.findDominators()
	return d
}

// counts reports whether the edge e, which leaves from, counts for dominators.
func (d *dominatorSearch) counts(from Node, e Edge) bool { return d.g.counts(d.pageOwned, from, e) }

func (g *Graph) counts(pageOwned bitset, from Node, e Edge) bool {
	kind, to := g.edgeType[e], g.edgeTo[e]
	switch {
	case kind == WeakEdge || to == from || g.tableEdges.has(uint32(e)):
		return false
	case from == Root:
		return true
	}
	return kind != ShortcutEdge && (pageOwned.has(uint32(from)) || !pageOwned.has(uint32(to)))
}

func (d *dominatorSearch) visit(n Node, parent uint32) uint32 {
	d.found++
	d.seen.add(uint32(n))
	d.rank[n] = d.found
	d.parent[d.found] = parent
	d.links[d.found] = makeLink(0, parent)
	return d.found
}

// search ranks all that start leads to, and hangs it under the root. Meanwhile a
// link holds the lowest rank with an edge to the node.
func (d *dominatorSearch) search(start Node) {
	g, seen := d.g, d.seen
	touched := d.touched
	pending := append(d.pending, pendingNode{start, rootRank})
	for len(pending) > 0 {
		from, parent := pending[len(pending)-1].node, pending[len(pending)-1].from
		pending = pending[:len(pending)-1]
		if seen.has(uint32(from)) {
			link := &d.links[d.rank[from]]
			*link = min(*link, makeLink(0, parent))
			continue
		}
		at := d.visit(from, parent)
		allCount := d.regular.has(uint32(from))
		first, end := g.EdgeRange(from)
		for i, to := range g.edgeTo[first:end] {
			switch {
			case !allCount && !d.counts(from, first+Edge(i)):
			case seen.has(uint32(to)):
				d.backward = append(d.backward, backwardEdge{uint32(to), at, parent})
				if len(d.backward) == backwardBatch {
					d.fileBackward()
				}
			default:
				pending = append(pending, pendingNode{to, at})
				// Reading ahead makes the processor wait for all children at once, not for one after the other.
				touched += g.edgeTo[min(int(g.firstEdge[to]), len(g.edgeTo)-1)]
			}
		}
	}
	d.pending = pending
	d.touched = touched
	d.fileBackward()
}

// fileBackward adds the edges that were put aside to sources. Each takes two
// reads from memory that depend on each other, but those of different edges overlap.
func (d *dominatorSearch) fileBackward() {
	for i, e := range d.backward {
		d.backward[i].to = d.rank[e.to]
	}
	for _, e := range d.backward {
		d.touched += Node(d.sources.last[e.to])
	}
	for _, e := range d.backward {
		d.sources.add(e.to, e.from, e.parent)
	}
	d.backward = d.backward[:0]
}

// adoptUnreached hangs under the root what no counting path leads to.
func (d *dominatorSearch) adoptUnreached() {
	if int(d.found) == len(d.rank) {
		return
	}
	var lost []Node
	held := newBitset(len(d.rank))
	for n, rank := range d.rank {
		if rank != 0 {
			continue
		}
		lost = append(lost, Node(n))
		for e := range d.g.Edges(Node(n)) {
			if d.counts(Node(n), e) {
				held.add(uint32(d.g.edgeTo[e]))
			}
		}
	}
	for _, n := range lost {
		if !held.has(uint32(n)) {
			d.search(n)
		}
	}
	for _, n := range lost {
		if d.rank[n] == 0 { // on or below a cycle
			d.visit(n, rootRank)
		}
	}
}

// findSemidominators goes from the highest rank down. The links of the ranks
// that are done form a forest, with the lowest semidominator of each stretch.
func (d *dominatorSearch) findSemidominators() {
	links := d.links
	for rank := d.found; rank > rootRank; rank-- {
		semi := linkValue(links[rank])
		for list := d.sources.last[rank]; list != 0 && semi > rootRank; {
			base, offsets, rest := d.sources.block(list)
			for _, offset := range offsets {
				d.touched += Node(links[base+uint32(offset)])
			}
			for _, offset := range offsets {
				semi = min(semi, lowestAbove(links, base+uint32(offset), rank))
			}
			list = rest
		}
		links[rank] = makeLink(d.parent[rank], semi)
		d.semis[rank] = semi
	}
}

// lowestAbove returns the lowest semidominator on the way up from source, among the ranks
// over floor, and shortens that way for the next time.
func lowestAbove(links []link, source, floor uint32) uint32 {
	// On the way up each link is turned round, which saves a stack as long as the heap is deep.
	var below uint32
	for up := linkUp(links[source]); up > floor; up = linkUp(links[source]) {
		links[source] = makeLink(below, linkValue(links[source]))
		below, source = source, up
	}
	top, lowest := linkUp(links[source]), linkValue(links[source])
	for below != 0 {
		next := linkUp(links[below])
		lowest = min(lowest, linkValue(links[below]))
		links[below] = makeLink(top, lowest)
		below = next
	}
	return lowest
}

// findDominators climbs from each node's parent to the first dominator that is
// no higher in rank than its semidominator. Step by step that is quadratic on a
// long list whose items are held elsewhere too, so each link now holds a
// skew-binary jump up the dominator tree, and the node's depth in it.
func (d *dominatorSearch) findDominators() {
	links, parent := d.links, d.parent
	links[rootRank] = makeLink(rootRank, 0)
	for rank := uint32(rootRank + 1); rank <= d.found; rank++ {
		semi, above := d.semis[rank], parent[rank]
		for above > semi {
			if jump := linkUp(links[above]); jump > semi {
				above = jump
			} else {
				above = parent[above]
			}
		}
		parent[rank] = above

		near := links[above]
		far := links[linkUp(near)]
		if linkValue(near)-linkValue(far) == linkValue(far)-linkValue(links[linkUp(far)]) {
			above = linkUp(far)
		}
		links[rank] = makeLink(above, linkValue(near)+1)
	}
}
