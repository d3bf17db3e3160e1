package heapgraph

import "strconv"

// DevTools' distances for what the program cannot reach.
const (
	noDistance     = -5
	systemDistance = 100_000_000
)

// distances calls found with each node that has a distance, nearest first.
func (g *Graph) distances(found func(level []Node, distance int)) {
	s := distanceSearch{g: g, seen: newBitset(g.NodeCount()), halfway: map[string]bool{}}
	roots, rootDistance := g.userRoots(), 0
	if len(roots) > 0 {
		rootDistance = systemDistance
	}
	s.run(roots, 1, found)
	s.run([]Node{Root}, rootDistance, found)
}

type distanceSearch struct {
	g       *Graph
	seen    bitset
	halfway map[string]bool // WeakMap entries of which the key or the table is found
}

func (s *distanceSearch) run(level []Node, distance int, found func([]Node, int)) {
	g := s.g
	for _, n := range level {
		s.seen.add(uint32(n))
	}
	for next := []Node(nil); len(level) > 0; level, next, distance = next, level[:0], distance+1 {
		found(level, distance)
		for _, from := range level {
			first, end := g.EdgeRange(from)
			for i, to := range g.edgeTo[first:end] {
				if !s.seen.has(uint32(to)) && s.follows(from, first+Edge(i)) {
					s.seen.add(uint32(to))
					next = append(next, to)
				}
			}
		}
	}
}

func (s *distanceSearch) follows(from Node, e Edge) bool {
	g := s.g
	switch kind := g.nodeType[from]; {
	case g.edgeType[e] == WeakEdge:
		return false
	case kind == Hidden && g.Name(from) == nativeContextPrefix && g.EdgeName(e) == "sloppy_function_map":
		return false
	case kind == Array && g.Name(from) == "(map descriptors)":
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
