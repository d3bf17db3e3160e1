package heapgraph

// domState is whether a native object is part of a document.
type domState uint8

const (
	stateUnknown domState = iota
	stateAttached
	stateDetached
)

// spreadStates gives the states that the embedder gave to some native
// objects to their native neighbours. Attached goes first, and so wins.
func (g *Graph) spreadStates(marked map[domState][]Node) {
	if len(marked) == 0 {
		return
	}
	g.attached = newBitset(g.NodeCount())
	g.detached = newBitset(g.NodeCount())
	sets := map[domState]bitset{stateAttached: g.attached, stateDetached: g.detached}
	for state, nodes := range marked {
		for _, n := range nodes {
			sets[state].add(uint32(n))
		}
	}
	for _, state := range []domState{stateAttached, stateDetached} {
		for stack := marked[state]; len(stack) > 0; {
			n := stack[len(stack)-1]
			stack = stack[:len(stack)-1]
			for e := range g.Edges(n) {
				to, kind := g.edgeTo[e], g.edgeType[e]
				lacksState := g.nodeType[to] == Native && g.state(to) == stateUnknown
				if lacksState && kind != HiddenEdge && kind != WeakEdge {
					sets[state].add(uint32(to))
					stack = append(stack, to)
				}
			}
		}
	}
}

func (g *Graph) state(n Node) domState {
	switch {
	case g.Detached(n):
		return stateDetached
	case g.attached != nil && g.attached.has(uint32(n)):
		return stateAttached
	}
	return stateUnknown
}

// Detached reports whether n is a DOM node that is in no document, or a native
// object that only such nodes refer to. Node 20 and 22 mark some of their own.
func (g *Graph) Detached(n Node) bool {
	return g.detached != nil && g.detached.has(uint32(n))
}
