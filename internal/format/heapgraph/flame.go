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
	f := &folder{Analysis: a, labels: a.dominatorEdges(), names: newTrie(), depths: []int{0}}
	f.Frames = []Frame{{Name: "(GC roots)", Parent: -1}}
	ancestors := []ancestor{{end: a.end[0], class: noClass}}
	for s := range slot(len(a.nodeAt)) {
		for s >= ancestors[len(ancestors)-1].end {
			ancestors = ancestors[:len(ancestors)-1]
		}
		above := ancestors[len(ancestors)-1]
		class := a.classOf[a.nodeAt[s]]
		if class == above.class {
			f.Frames[above.frame].Count++
		} else if f.opensFrame(a.nodeAt[s], above) {
			above = f.open(s, above.frame)
			ancestors = append(ancestors, above)
		}
		f.addBytes(above.frame, class, a.shallow(s))
	}
	if a.g.extraNative > 0 {
		f.Entries = append(f.Entries, FlameEntry{Frame: len(f.Frames), Amount: Amount{Bytes: a.g.extraNative}})
		f.Frames = append(f.Frames, Frame{Name: nativeFrame, Parent: -1})
	}
	flame := Flame{f.Frames, f.Entries}
	if len(flame.Frames) > maxFrames {
		flame.prune(a.Bytes / maxFrames)
	}
	return flame
}

// A folder makes one Flame.
type folder struct {
	*Analysis
	Frames  []Frame
	Entries []FlameEntry

	labels      []Edge
	names       *trie // parallel to Frames, as depths is
	depths      []int
	steps       memo[flameStep]
	frameOfStep []uint32
	cells       memo[flameCell] // numbers the Entries
}

type flameCell struct{ frame, class uint32 }

// An ancestor is an object that opened a frame, for the slots up to end.
type ancestor struct {
	end          slot
	frame, class uint32
}

const noClass = ^uint32(0)

// opensFrame reports whether n is worth a frame. Next to the roots all is.
func (f *folder) opensFrame(n Node, above ancestor) bool {
	g := f.g
	nearRoot := above.frame == 0 || above.class == noClass
	switch kind := g.nodeType[n]; {
	case f.depths[above.frame] >= maxFlameDepth:
		return false
	case kind == Synthetic:
		return n != Root && g.Name(n) != "(GC roots)"
	case kind == Code, nearRoot && kind != Hidden:
		return true
	}
	return !g.isPlumbing(n) || g.Anchors()[n] != ""
}

func (f *folder) open(s slot, parent uint32) ancestor {
	n := f.nodeAt[s]
	key := f.flameStep(parent, n, f.labels[n])
	number, isNew := f.steps.number(key, key.frame*31+key.class*7+key.label)
	if isNew {
		name := f.frameName(n, f.labels[n])
		frame, _ := f.names.extend(parent, name)
		f.frameOfStep = append(f.frameOfStep, frame)
		if int(frame) == len(f.Frames) {
			f.Frames = append(f.Frames, Frame{Name: name, Parent: int(parent), Largest: n})
			f.depths = append(f.depths, f.depths[parent]+1)
		}
	}
	opened := ancestor{f.end[s], f.frameOfStep[number], key.class}
	frame := &f.Frames[opened.frame]
	frame.Count++
	if f.retained(s) > f.Retained(frame.Largest) {
		frame.Largest = n
	}
	if f.g.nodeType[n] == Synthetic {
		opened.class = noClass
	}
	return opened
}

func (f *folder) addBytes(frame, class uint32, bytes uint64) {
	if bytes == 0 {
		return
	}
	number, isNew := f.cells.number(flameCell{frame, class}, frame*31+class)
	if isNew {
		f.Entries = append(f.Entries, FlameEntry{Frame: int(frame), Class: f.classes.keys[class].name})
	}
	f.Entries[number].add(bytes)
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
	if kind := g.nodeType[n]; kind == Closure || kind == Synthetic {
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
	g := a.g
	labels := newColumn[Edge](g.NodeCount())
	for from := range Node(g.NodeCount()) {
		if a.RetainedCount(from) == 1 {
			continue
		}
		for e := range g.Edges(from) {
			kind, to := g.edgeType[e], g.edgeTo[e]
			isNamed := kind == ContextEdge || kind == PropertyEdge
			if !isNamed || to == from || !a.Dominates(from, to) {
				continue
			}
			if value, inCell := g.cellValue(g.reference(from, e)); inCell && a.Dominates(to, value) {
				labels[value] = e + 1
			} else if labels[to] == 0 && !g.isKey(from, e) {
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
