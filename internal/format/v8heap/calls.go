package v8heap

import (
	"bytes"
	"cmp"
	"encoding/json"
	"math"
	"slices"
	"strconv"

	"github.com/heapspy/heapspy/internal/format/heapprofile"
	"github.com/heapspy/heapspy/internal/format/memimage"
)

// A call is one AllocationNode of V8's sampling heap profiler: a function in its tree of stacks.
type call struct {
	parent, name       uint64
	scriptID, position int
	id                 int
}

// A callTree is the part of the profiler's tree that has samples.
type callTree struct {
	calls map[uint64]call
	root  uint64
	// interval is the mean number of bytes between samples.
	interval uint64
}

// readCalls returns nil if there are no samples, or if the profiler is not laid out as expected.
func readCalls(image *memimage.Image, samples []Sample) *callTree {
	// An AllocationNode starts with two std::maps. Its parent, script and position, name and id follow.
	const afterMaps, fieldWords = 96, 4
	tree := &callTree{calls: map[uint64]call{}}
	for _, sample := range samples {
		for address := sample.Call; address != 0 && tree.calls[address].id == 0; address = tree.calls[address].parent {
			words := readWords(image, address+afterMaps, fieldWords)
			if words == nil || uint32(words[3]) == 0 {
				return nil
			}
			tree.calls[address] = call{
				parent: words[0], name: words[2], id: int(uint32(words[3])),
				scriptID: int(int32(words[1])), position: int(int32(words[1] >> 32)),
			}
			if words[0] == 0 {
				tree.root = address
			}
		}
	}
	if tree.root == 0 {
		return nil
	}
	// The root is a field of the profiler, after the observer, which has the interval as its first field and as its last.
	const firstFieldAt, lastFieldBeforeRoot = 40, 16
	tree.interval = image.Word(samples[0].Profiler + firstFieldAt)
	if tree.interval == 0 || tree.interval != image.Word(tree.root-lastFieldBeforeRoot) {
		return nil
	}
	return tree
}

// Profile returns what HeapProfiler.getSamplingProfile would have given for the live samples, oldest first. That call
// forces a garbage collection, and this needs none. It is nil if the isolate has no samples, or they cannot be read.
func (h *Heap) Profile() *heapprofile.Profile {
	tree := readCalls(h.walker.whole, h.Samples)
	if tree == nil {
		return nil
	}
	nodes := map[uint64]*heapprofile.Node{tree.root: h.profileNode(tree.calls[tree.root])}
	profile := &heapprofile.Profile{Head: nodes[tree.root]}
	for _, sample := range slices.SortedFunc(slices.Values(h.Samples), func(a, b Sample) int { return cmp.Compare(a.Ordinal, b.Ordinal) }) {
		if !h.addCalls(tree, nodes, sample.Call) {
			return nil
		}
		node, size := nodes[sample.Call], standsFor(sample.Size, tree.interval)
		node.SelfSize += size
		profile.Samples = append(profile.Samples, heapprofile.Sample{Size: size, NodeID: node.ID, Ordinal: float64(sample.Ordinal)})
	}
	return profile
}

// standsFor scales a sample's size by the inverse of its chance to be sampled, rounded as V8 does.
func standsFor(size, interval uint64) float64 {
	bytes := float64(max(size, 1))
	return bytes * math.Round(1/(1-math.Exp(-bytes/float64(interval))))
}

// addCalls makes the nodes from a call up to the root. It reports false if the calls do not lead there.
func (h *Heap) addCalls(tree *callTree, nodes map[uint64]*heapprofile.Node, address uint64) bool {
	const deepest = 1024
	var missing []uint64
	for ; nodes[address] == nil; address = tree.calls[address].parent {
		if len(missing) == deepest {
			return false
		}
		missing = append(missing, address)
	}
	parent := nodes[address]
	for _, address := range slices.Backward(missing) {
		nodes[address] = h.profileNode(tree.calls[address])
		parent.Children = append(parent.Children, nodes[address])
		parent = nodes[address]
	}
	return true
}

func (h *Heap) profileNode(c call) *heapprofile.Node {
	frame := heapprofile.CallFrame{FunctionName: h.cString(c.name), ScriptID: json.Number(strconv.Itoa(c.scriptID))}
	var found bool
	frame.URL, frame.LineNumber, frame.ColumnNumber, found = h.Position(c.scriptID, c.position)
	if !found {
		frame.LineNumber = -1
		frame.ColumnNumber = -1
	}
	return &heapprofile.Node{ID: c.id, CallFrame: frame}
}

// cString reads a name. The profiler keeps its names for as long as it runs, so they need not be of the image's moment.
func (h *Heap) cString(address uint64) string {
	const step, longest = 64, 4096
	var text []byte
	for len(text) < longest {
		part := h.walker.whole.Bytes(address, int(step-address%step))
		name, _, ended := bytes.Cut(part, []byte{0})
		text = append(text, name...)
		if ended || part == nil {
			break
		}
		address += uint64(len(part))
	}
	return string(text)
}
