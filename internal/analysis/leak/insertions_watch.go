package leak

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"github.com/heapspy/heapspy/internal/format/heapgraph"
)

// Watched tells how to find a growing holder in the live isolate. The ids are those of the last heap, or 0.
type Watched struct {
	Subject
	// Owner has Holder as a property, and Callback is a function among the entries.
	Holder, Owner, Callback uint32
	// InBrowser is set if the entries are in a list of the browser's, such as a target's listeners.
	InBrowser bool

	// route is the path of the entries, from its top. It leads to them in a later heap too.
	route []label
}

// ToWatch lists what the leaks of an isolate grow in, and the cycles that it takes for each to gain an entry.
// With onlyIndirect it keeps to those that were watched, and whose stacks did not lead to the program's code.
func (f *Findings) ToWatch(isolate string, onlyIndirect bool) (subjects []Subject, cycles int) {
	const mostSubjects, mostCycles = 24, 4
	cycles = 1
	for _, s := range f.Sites {
		isIndirect := len(s.AddedAt) > 0 && s.Adder() == nil
		isWanted := isIndirect || !onlyIndirect
		if s.Target != isolate || !s.IsLeak() || !isWanted {
			continue
		}
		for _, subject := range s.subjects {
			if len(subjects) < mostSubjects && !slices.Contains(subjects, subject) {
				subjects = append(subjects, subject)
			}
		}
		if s.PerCycle != nil && s.Entries > 0 && s.Rate() > 0 {
			cyclesPerEntry := float64(s.Bytes) / s.Rate() / float64(s.Entries)
			cycles = min(max(cycles, int(math.Round(cyclesPerEntry))), mostCycles)
		}
	}
	return subjects, cycles
}

// watched finds the objects to watch for the growth that has this entry. callback may be Root.
func (h *Heap) watched(measure Measure, entry, callback heapgraph.Node) Watched {
	graph := h.Graph
	idOf := func(n heapgraph.Node, kind heapgraph.NodeType) uint32 {
		if graph.Type(n) != kind || !graph.Visible(n) || !graph.HasStableIDs() {
			return 0
		}
		return graph.ID(n)
	}
	var found Watched
	for at := h.objects[entry].path; at != 0; at = h.tree.nodes[at].parent {
		found.route = slices.Insert(found.route, 0, h.tree.nodes[at].label)
	}
	holder := h.holderOf(measure, entry)
	if graph.Type(entry) == heapgraph.Native {
		found.InBrowser = true
		found.Callback = idOf(cmp.Or(callbackOf(graph, entry), callback), heapgraph.Closure)
		if isDOM(graph, entry) {
			found.Holder = idOf(holder, heapgraph.Native)
		}
		return found
	}
	// What has the first link of a list gets the new ones.
	if h.isLinkBefore(holder, entry) {
		holder = h.ownerOf(h.objects[holder].holder)
	}
	found.Holder = idOf(holder, heapgraph.Object)
	found.Owner = idOf(h.ownerOf(h.objects[holder].holder), heapgraph.Object)
	return found
}

// callbackOf is the function of one of Blink's listeners, or Root. It may be no part of the growth, if another holder is nearer to it.
func callbackOf(g *heapgraph.Graph, listener heapgraph.Node) heapgraph.Node {
	const wrappers = 3
	for range wrappers {
		if g.Type(listener) != heapgraph.Native || !strings.HasSuffix(g.Name(listener), "EventListener") {
			break
		}
		for e := range g.Edges(listener) {
			if g.Type(g.To(e)) == heapgraph.Closure {
				return g.To(e)
			}
			if strings.HasSuffix(g.Name(g.To(e)), "EventListener") {
				listener = g.To(e)
			}
		}
	}
	return heapgraph.Root
}

// holderOf is the object that grows, which for a linked list is its first link. Unless entries are what it
// gains, the example is that object or its store.
func (h *Heap) holderOf(measure Measure, example heapgraph.Node) heapgraph.Node {
	if measure != Entries {
		return h.ownerOf(example)
	}
	holder := h.ownerOf(h.objects[example].holder)
	for h.isLinkBefore(holder, example) && h.isLinkBefore(h.ownerOf(h.objects[holder].holder), example) {
		holder = h.ownerOf(h.objects[holder].holder)
	}
	return holder
}

// isLinkBefore reports whether entry is in a list whose entries each hold the next, and n is one of them.
func (h *Heap) isLinkBefore(n, entry heapgraph.Node) bool {
	own := h.objects[entry].path
	isList := h.tree.children[pathStep{own, h.tree.nodes[own].label}] == own
	isAlike := !isDOM(h.Graph, n) && shapeOf(h.Graph, n) == shapeOf(h.Graph, entry)
	return isList && isAlike && h.objects[n].depth > 0
}

// Find looks in this heap for a growth of copied heaps, which have no ids to ask the isolate by.
func (h *Heap) Find(g *Growth) Watched {
	var at path
	for _, step := range g.Watched.route {
		next, exists := h.tree.children[pathStep{at, step}]
		if !exists {
			return Watched{}
		}
		at = next
	}
	for _, n := range h.paths.Order() {
		if h.objects[n].path == at {
			return h.watched(g.Measure, n, heapgraph.Root)
		}
	}
	return Watched{}
}
