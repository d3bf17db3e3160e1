package heapgraph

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

	rank   []uint32 // by node; 0 until found
	node   []Node
	parent []uint32 // in the search tree, and at last in the dominator tree
	links  []link
	starts []uint32 // where each rank's part of sources starts, and at last its semidominator
	found  uint32

	// Edges to a lower rank: only those need a second look.
	backward bitset
	sources  []uint32
}

// A link packs two ranks that are always read together: one further up the
// tree, and a value for the stretch up to there.
type link = uint64

func makeLink(up, value uint32) link { return link(up)<<32 | link(value) }
func linkUp(l link) uint32           { return uint32(l >> 32) }
func linkValue(l link) uint32        { return uint32(l) }

const rootRank = 1

func (g *Graph) dominate() *dominatorSearch {
	count := g.NodeCount()
	d := &dominatorSearch{
		g: g, pageOwned: g.pageOwned(), backward: newBitset(g.EdgeCount()),
		rank: make([]uint32, count), node: make([]Node, count+1), parent: make([]uint32, count+1),
		links: make([]link, count+1), starts: make([]uint32, count+2),
	}
	d.search(Root)
	d.adoptUnreached()
	d.collectSources()
	d.findSemidominators()
	d.findDominators()
	return d
}

// pageOwned marks what the program can reach. Edges into it from the engine or
// a debugger do not count, or the root would dominate all that they touch.
func (g *Graph) pageOwned() bitset {
	owned := newBitset(g.NodeCount())
	var stack []Node
	for e := range g.Edges(Root) {
		if to := g.edgeTo[e]; g.edgeType[e] == ShortcutEdge || g.edgeType[e] == ElementEdge && g.isDOMTrees(to) {
			owned.add(uint32(to))
			stack = append(stack, to)
		}
	}
	for len(stack) > 0 {
		first, end := g.EdgeRange(stack[len(stack)-1])
		stack = stack[:len(stack)-1]
		kinds := g.edgeType[first:end]
		for i, to := range g.edgeTo[first:end] {
			if !owned.has(uint32(to)) && kinds[i] != WeakEdge {
				owned.add(uint32(to))
				stack = append(stack, to)
			}
		}
	}
	return owned
}

func (g *Graph) isDOMTrees(n Node) bool {
	return g.nodeType[n] == Synthetic && g.Name(n) == "(Document DOM trees)"
}

// counts reports whether the edge e, which leaves from, counts for dominators.
func (d *dominatorSearch) counts(from Node, e Edge) bool {
	g := d.g
	kind, to := g.edgeType[e], g.edgeTo[e]
	switch {
	case kind == WeakEdge || to == from:
		return false
	case g.isWeakMapEdge(e) && g.isWeakMapTable(from, e):
		return false
	case from == Root:
		return true
	}
	return kind != ShortcutEdge && (d.pageOwned.has(uint32(from)) || !d.pageOwned.has(uint32(to)))
}

func (d *dominatorSearch) visit(n Node, parent uint32) uint32 {
	d.found++
	d.rank[n], d.node[d.found], d.parent[d.found] = d.found, n, parent
	d.links[d.found] = makeLink(0, parent)
	return d.found
}

// search ranks all that start leads to, and hangs it under the root. Meanwhile a
// link holds the edge to go on from, and the lowest rank with an edge to the node.
func (d *dominatorSearch) search(start Node) {
	g := d.g
	top := d.visit(start, rootRank)
	at, from, e := top, start, g.firstEdge[start]
	for {
		for end := g.firstEdge[from+1]; e < end; e++ {
			if !d.counts(from, e) {
				continue
			}
			to := g.edgeTo[e]
			switch rank := d.rank[to]; {
			case rank == 0:
				d.links[at] = makeLink(uint32(e+1), linkValue(d.links[at]))
				at, from = d.visit(to, at), to
				e, end = g.firstEdge[to]-1, g.firstEdge[to+1]
			case rank > at:
				d.links[rank] = makeLink(0, min(at, linkValue(d.links[rank])))
			default:
				d.backward.add(uint32(e))
				d.starts[rank]++
			}
		}
		if at == top {
			return
		}
		at = d.parent[at]
		from, e = d.node[at], Edge(linkUp(d.links[at]))
	}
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

// collectSources lists, for each rank, the higher ranks with an edge to it.
func (d *dominatorSearch) collectSources() {
	var total uint32
	for rank, count := range d.starts {
		total += count
		d.starts[rank] = total
	}
	d.sources = make([]uint32, total)
	g, from := d.g, Root
	for e := range d.backward.all() {
		for g.firstEdge[from+1] <= Edge(e) {
			from++
		}
		start := &d.starts[d.rank[g.edgeTo[e]]]
		*start--
		d.sources[*start] = d.rank[from]
	}
}

// findSemidominators goes from the highest rank down. The links of the ranks
// that are done form a forest, with the lowest semidominator of each stretch.
func (d *dominatorSearch) findSemidominators() {
	links, end := d.links, uint32(len(d.sources))
	var path []uint32
	for rank := d.found; rank > rootRank; rank-- {
		semi, start := linkValue(links[rank]), d.starts[rank]
		for _, source := range d.sources[start:end] {
			if semi == rootRank {
				break
			}
			for path = path[:0]; linkUp(links[source]) > rank; source = linkUp(links[source]) {
				path = append(path, source)
			}
			top, lowest := linkUp(links[source]), linkValue(links[source])
			for i := len(path) - 1; i >= 0; i-- {
				lowest = min(lowest, linkValue(links[path[i]]))
				links[path[i]] = makeLink(top, lowest)
			}
			semi = min(semi, lowest)
		}
		links[rank], d.starts[rank], end = makeLink(d.parent[rank], semi), semi, start
	}
}

// findDominators climbs from each node's parent to the first dominator that is
// no higher in rank than its semidominator. Step by step that is quadratic on a
// long list whose items are held elsewhere too, so each link now holds a
// skew-binary jump up the dominator tree, and the node's depth in it.
func (d *dominatorSearch) findDominators() {
	links, parent := d.links, d.parent
	links[rootRank] = makeLink(rootRank, 0)
	for rank := uint32(rootRank + 1); rank <= d.found; rank++ {
		semi, above := d.starts[rank], parent[rank]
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
