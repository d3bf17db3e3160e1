package heapgraph

// Visible reports whether n is something that a program can see, and so a step of a chain's words.
func (g *Graph) Visible(n Node) bool { return !g.isPlumbing(n) }
