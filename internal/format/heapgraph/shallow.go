package heapgraph

import "math"

// owners tells to which node each node's bytes are counted. DevTools gives a
// backing store's bytes to the one object that uses it: an Array weighs what
// its elements do. An entry is 1 more than the owner; nil means none has one.
type owners []uint32

const sharedStore = math.MaxUint32

func (o owners) of(n Node) Node {
	if o == nil || o[n] == 0 || o[n] == sharedStore {
		return n
	}
	return Node(o[n] - 1)
}

// userRoots returns the children of the root that stand for the program.
func (g *Graph) userRoots() (roots []Node) {
	for e := range g.Edges(Root) {
		if to := g.edgeTo[e]; g.nodeType[to] != Synthetic || g.isDOMTrees(to) {
			roots = append(roots, to)
		}
	}
	return roots
}

func (g *Graph) isDOMTrees(n Node) bool {
	return g.nodeType[n] == Synthetic && g.Name(n) == "(Document DOM trees)"
}

// findOwners takes over a column that has room for all nodes.
func (g *Graph) findOwners(column []uint32) owners {
	if len(g.userRoots()) == 0 {
		return nil
	}
	stores := newBitset(g.NodeCount())
	for n, kind := range g.nodeType {
		isText := kind == Native && g.Name(Node(n)) == "system / ExternalStringData"
		if kind == Hidden || kind == Array || isText {
			stores.add(uint32(n))
		}
	}

	// A store changes hands at most twice: to its first owner, and to none.
	o := owners(column[:g.NodeCount()])
	clear(o)
	var changed []Node
	claim := func(from Node, claimant uint32) {
		first, end := g.EdgeRange(from)
		for i, to := range g.edgeTo[first:end] {
			if !stores.has(uint32(to)) {
				continue
			}
			isSettled := o[to] == claimant || o[to] == sharedStore
			if isSettled || g.edgeType[first+Edge(i)] == WeakEdge {
				continue
			}
			if o[to] == 0 {
				o[to] = claimant
			} else {
				o[to] = sharedStore
			}
			changed = append(changed, to)
		}
	}
	for n, kind := range g.nodeType {
		if stores.has(uint32(n)) {
			continue
		}
		if kind == Synthetic || Node(n) == Root {
			claim(Node(n), sharedStore)
		} else {
			claim(Node(n), uint32(n)+1)
		}
		for len(changed) > 0 {
			store := changed[len(changed)-1]
			changed = changed[:len(changed)-1]
			claim(store, o[store])
		}
	}
	return o
}

// sized marks the nodes that have any bytes counted to them. No other is in a class.
func (g *Graph) sized(o owners) bitset {
	sized := newBitset(g.NodeCount())
	for n, size := range g.selfSize {
		if size != 0 {
			sized.add(uint32(o.of(Node(n))))
		}
	}
	return sized
}
