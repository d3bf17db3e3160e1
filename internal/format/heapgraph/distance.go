package heapgraph

import (
	"slices"
	"strconv"
)

// DevTools' distances for what the program cannot reach.
const (
	noDistance     = -5
	systemDistance = 100_000_000
)

const mapDescriptors = "(map descriptors)"

// distanceSearch goes breadth first from the program's roots, and then from V8's.
type distanceSearch struct {
	g       *Graph
	seen    bitset
	order   []Node
	levels  bitset          // the positions in order at which the distance grows by 1
	skipped []Node          // targets of strong edges that do not count for distance
	halfway map[string]bool // WeakMap entries of which the key or the table is found
}

// searchUserRoots does the first half of the search.
func (g *Graph) searchUserRoots() *distanceSearch {
	s := &distanceSearch{
		g: g, seen: newBitset(g.NodeCount()), order: newColumn[Node](g.NodeCount() + 1)[:0],
		levels: newBitset(g.NodeCount() + 1), halfway: map[string]bool{},
	}
	for _, n := range g.userRoots() {
		if !s.seen.has(uint32(n)) {
			s.seen.add(uint32(n))
			s.order = append(s.order, n)
		}
	}
	s.run(0)
	return s
}

// finish does the second half, and calls found with each node that has a distance.
func (s *distanceSearch) finish(found func(n Node, distance int)) {
	users, rootDistance := len(s.order), 0
	if users > 0 {
		rootDistance = systemDistance
	}
	s.seen.add(uint32(Root))
	s.order = append(s.order, Root)
	s.run(users)

	distance := 0
	for i, n := range s.order {
		if i == users {
			distance = rootDistance
		} else if s.levels.has(uint32(i)) {
			distance++
		}
		found(n, distance)
	}
}

func (s *distanceSearch) run(next int) {
	g, seen := s.g, s.seen
	order := s.order
	for levelEnd := next; next < len(order); next++ {
		if next == levelEnd {
			s.levels.add(uint32(next))
			levelEnd = len(order)
		}
		from := order[next]
		first, end := g.EdgeRange(from)
		plain := !g.irregular.has(uint32(from))
		for i, to := range g.edgeTo[first:end] {
			switch e := first + Edge(i); {
			case seen.has(uint32(to)):
			case plain || s.follows(from, e):
				seen.add(uint32(to))
				order = append(order, to)
			case g.edgeType[e] != WeakEdge:
				s.skipped = append(s.skipped, to)
			}
		}
	}
	s.order = order
}

// pageOwned marks all that the program's globals reach. For dominators, edges
// into it from the engine or a debugger do not count, or the root would dominate
// all that they touch. It is nearly what the first half of the search has seen.
func (s *distanceSearch) pageOwned() bitset {
	g := s.g
	owned, stack := slices.Clone(s.seen), slices.Clone(s.skipped)
	var globals []Node
	for e := range g.Edges(Root) {
		leadsToDOM := g.edgeType[e] == ElementEdge && g.isDOMTrees(g.edgeTo[e])
		if leadsToDOM || g.edgeType[e] == ShortcutEdge {
			globals = append(globals, g.edgeTo[e])
		}
	}
	if !slices.Equal(globals, g.userRoots()) {
		clear(owned)
		stack = globals
	}
	for len(stack) > 0 {
		n := stack[len(stack)-1]
		stack = stack[:len(stack)-1]
		if owned.has(uint32(n)) {
			continue
		}
		owned.add(uint32(n))
		for e := range g.Edges(n) {
			if to := g.edgeTo[e]; g.edgeType[e] != WeakEdge && !owned.has(uint32(to)) {
				stack = append(stack, to)
			}
		}
	}
	return owned
}

func (s *distanceSearch) follows(from Node, e Edge) bool {
	g := s.g
	switch kind := g.nodeType[from]; {
	case g.edgeType[e] == WeakEdge:
		return false
	case kind == Hidden && g.Name(from) == nativeContextPrefix && g.EdgeName(e) == "sloppy_function_map":
		return false
	case kind == Array && g.Name(from) == mapDescriptors:
		// Maps share descriptors, so these links may belong to another map.
		index, err := strconv.Atoi(g.EdgeName(e))
		return err != nil || index < 2 || index%3 != 1
	case g.isWeakMapEdge(e):
		entry := trimDigits(g.EdgeName(e))
		if !s.halfway[entry] {
			s.halfway[entry] = true
			return false
		}
		delete(s.halfway, entry)
	}
	return true
}
