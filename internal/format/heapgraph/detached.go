package heapgraph

// domState is whether a native object is part of a document.
type domState uint8

const (
	stateUnknown domState = iota
	stateAttached
	stateDetached
)

// markDetached spreads the states that the embedder gave to some native
// objects to their native neighbours. Attached goes first, and so wins.
func (g *Graph) markDetached() {
	var pending [stateDetached + 1][]Node
	for n, state := range g.domState {
		if g.nodeType[n] != Native || state > stateDetached {
			g.domState[n] = stateUnknown
		} else if state != stateUnknown {
			pending[state] = append(pending[state], Node(n))
		}
	}
	for _, state := range []domState{stateAttached, stateDetached} {
		for stack := pending[state]; len(stack) > 0; {
			n := stack[len(stack)-1]
			stack = stack[:len(stack)-1]
			for e := range g.Edges(n) {
				to, kind := g.edgeTo[e], g.edgeType[e]
				lacksState := g.nodeType[to] == Native && g.domState[to] == stateUnknown
				if lacksState && kind != HiddenEdge && kind != WeakEdge {
					g.domState[to] = state
					stack = append(stack, to)
				}
			}
		}
	}
}

// Detached reports whether n is a DOM node that is in no document, or a native
// object that only such nodes refer to. Node 20 and 22 mark some of their own.
func (g *Graph) Detached(n Node) bool {
	return g.domState != nil && g.domState[n] == stateDetached
}
