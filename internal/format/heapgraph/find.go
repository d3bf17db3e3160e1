package heapgraph

import "slices"

// Members returns the objects of the classes whose name satisfies match. As in
// Classes, an object with no bytes is in none.
func (a *Analysis) Members(match func(class string) bool) (members []Node) {
	wanted := make([]bool, len(a.classes.keys))
	for i, key := range a.classes.keys {
		wanted[i] = match(key.name)
	}
	for n, class := range a.classOf {
		if wanted[class] && a.Shallow(Node(n)) > 0 {
			members = append(members, Node(n))
		}
	}
	return members
}

// NodeByID returns the object that DevTools shows as @id.
func (g *Graph) NodeByID(id uint32) (Node, bool) {
	n := slices.Index(g.nodeID, id)
	return Node(n), n >= 0
}
