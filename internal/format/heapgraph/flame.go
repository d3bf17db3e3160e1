package heapgraph

import (
	"cmp"
	"maps"
	"slices"
)

// A Flame is the dominator tree, with like objects merged, as stacks.
type Flame struct {
	// Frames has each frame after its parent.
	Frames  []Frame
	Entries []FlameEntry
}

// A Frame is the objects that are held in the same way: "sessions (Map)".
type Frame struct {
	Name   string
	Parent int // -1 at the top
	// Count is how many objects there are, without what they hold, and Largest the one that retains most.
	Count   int
	Largest Node
}

// A FlameEntry is the objects of one class in one Frame. The bytes of all
// entries add up to Analysis.Bytes.
type FlameEntry struct {
	Frame int
	Class string
	Amount
}

const (
	maxFlameDepth = 100
	// With more frames than this, those under one part in as many of the heap join their parent.
	maxFrames = 50_000

	nativeFrame = "(native memory outside the graph)"
)

// Flame folds the dominator tree. An object of its dominator's class joins that
// one's frame, so a list is one frame however long it is. V8's backing stores
// join the frame of the object that they belong to.
func (a *Analysis) Flame() Flame {
	type ancestor struct {
		end          slot
		frame, class uint32
	}
	type cell struct{ frame, class uint32 }
	frames, depth := newTrie(), []int{0}
	var cells memo[cell]
	var amounts []Amount
	var stepFrames memo[flameStep]
	var frameOfStep []uint32
	opened := []Frame{{}}

	const noClass = ^uint32(0)
	labels := a.dominatorEdges()
	ancestors := []ancestor{{end: a.end[0], class: noClass}}
	for i, n := range a.nodeAt {
		s := slot(i)
		for s >= ancestors[len(ancestors)-1].end {
			ancestors = ancestors[:len(ancestors)-1]
		}
		at := ancestors[len(ancestors)-1]
		if class := a.classOf[n]; class != at.class && depth[at.frame] < maxFlameDepth && a.opensFrame(n, at.frame == 0 || at.class == noClass) {
			key := a.flameStep(at.frame, n, labels[n])
			number, isNew := stepFrames.number(key, key.frame*31+key.class*7+key.label)
			if isNew {
				frame, _ := frames.extend(at.frame, a.frameName(n, labels[n]))
				if frameOfStep = append(frameOfStep, frame); int(frame) == len(depth) {
					depth = append(depth, depth[at.frame]+1)
					opened = append(opened, Frame{Largest: n})
				}
			}
			at = ancestor{a.end[s], frameOfStep[number], class}
			opened[at.frame].Count++
			if a.retained(s) > a.Retained(opened[at.frame].Largest) {
				opened[at.frame].Largest = n
			}
			if a.g.nodeType[n] == Synthetic {
				at.class = noClass
			}
			ancestors = append(ancestors, at)
		}
		if size := a.shallow(s); size > 0 {
			key := cell{at.frame, a.classOf[n]}
			number, isNew := cells.number(key, key.frame*31+key.class)
			if isNew {
				amounts = append(amounts, Amount{})
			}
			amounts[number].add(size)
		}
	}

	var flame Flame
	for i, entry := range frames.entries {
		flame.Frames = append(flame.Frames, Frame{entry.token, int(entry.before), opened[i].Count, opened[i].Largest})
	}
	flame.Frames[0] = Frame{Name: "(GC roots)", Parent: -1}
	flame.Entries = make([]FlameEntry, len(amounts))
	for key, number := range cells.numbers {
		flame.Entries[number] = FlameEntry{int(key.frame), a.classes.keys[key.class].name, amounts[number]}
	}
	if a.g.extraNative > 0 {
		flame.Entries = append(flame.Entries, FlameEntry{Frame: len(flame.Frames), Amount: Amount{Bytes: a.g.extraNative}})
		flame.Frames = append(flame.Frames, Frame{Name: nativeFrame, Parent: -1})
	}
	if len(flame.Frames) > maxFrames {
		flame.prune(a.Bytes / maxFrames)
	}
	return flame
}

// opensFrame reports whether n is worth a frame. Next to the roots all is.
func (a *Analysis) opensFrame(n Node, nearRoot bool) bool {
	g := a.g
	if g.nodeType[n] == Synthetic {
		return n != Root && g.Name(n) != "(GC roots)"
	}
	return nearRoot && g.nodeType[n] != Hidden || g.nodeType[n] == Code || g.IsScope(n) && g.Anchors()[n] != "" || !g.isPlumbing(n)
}

// flameStep has all that decides which frame an object opens below another.
type flameStep struct{ frame, class, label, scope, name uint32 }

func (a *Analysis) flameStep(frame uint32, n Node, label Edge) flameStep {
	g, key := a.g, flameStep{frame: frame, class: a.classOf[n]}
	if label != 0 {
		key.label = g.edgeName[label-1] + 1
	}
	if label != 0 && len(g.originals.edges) > 0 {
		key.scope = g.edgeKey(label - 1).owner // a minifier gives one name to many variables
	}
	if kind := g.nodeType[n]; kind == Closure && len(g.originals.functions) > 0 {
		key.name = g.place(n)
	} else if kind == Closure || kind == Synthetic {
		key.name = g.nodeName[n]
	} else if kind == Object && g.Anchors()[n] != "" {
		key.name = uint32(n)
	}
	return key
}

func (a *Analysis) frameName(n Node, label Edge) string {
	g := a.g
	if name, ok := g.Anchors()[n]; ok {
		return name
	}
	s := step{noun: a.Class(n)}
	if label != 0 {
		s.label = g.ShownEdge(label - 1)
	}
	if kind := g.nodeType[n]; kind == Closure || kind == Synthetic {
		s.noun = g.noun(n, s.label)
	}
	return s.String()
}

// dominatorEdges returns, for each node, 1 more than a variable or a field by
// which an object that dominates it holds it, or 0.
func (a *Analysis) dominatorEdges() []Edge {
	g, labels := a.g, make([]Edge, a.g.NodeCount())
	for from := range Node(g.NodeCount()) {
		top := a.slotOf[from]
		for e := range g.Edges(from) {
			kind, to := g.edgeType[e], g.edgeTo[e]
			if kind != ContextEdge && kind != PropertyEdge || a.slotOf[to] <= top || a.slotOf[to] >= a.end[top] || g.isKey(from, e) {
				continue
			}
			// From Node 26 a variable's value may sit in a cell of its own.
			if g.nodeType[to] == Hidden && kind == ContextEdge {
				for inner := range g.Edges(to) {
					if value := g.edgeTo[inner]; a.slotOf[value] > a.slotOf[to] && a.slotOf[value] < a.end[a.slotOf[to]] {
						labels[value] = e + 1
					}
				}
			} else if labels[to] == 0 {
				labels[to] = e + 1
			}
		}
	}
	return labels
}

// prune moves the entries of each frame with fewer bytes than floor to its parent.
func (f *Flame) prune(floor uint64) {
	bytes := make([]uint64, len(f.Frames))
	for _, entry := range f.Entries {
		bytes[entry.Frame] += entry.Bytes
	}
	for i, frame := range slices.Backward(f.Frames) {
		if frame.Parent >= 0 {
			bytes[frame.Parent] += bytes[i]
		}
	}
	merged := map[FlameEntry]Amount{}
	for _, entry := range f.Entries {
		key := FlameEntry{Frame: entry.Frame, Class: entry.Class}
		for bytes[key.Frame] < floor && f.Frames[key.Frame].Parent >= 0 {
			key.Frame = f.Frames[key.Frame].Parent
		}
		merged[key] = Amount{merged[key].Count + entry.Count, merged[key].Bytes + entry.Bytes}
	}
	f.Entries = slices.SortedFunc(maps.Keys(merged), func(a, b FlameEntry) int {
		return cmp.Or(cmp.Compare(a.Frame, b.Frame), cmp.Compare(a.Class, b.Class))
	})
	for i, key := range f.Entries {
		f.Entries[i].Amount = merged[key]
	}
}
