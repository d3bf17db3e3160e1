package sampler

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/heapspy/heapspy/internal/heap"
	"github.com/heapspy/heapspy/internal/symbol"
	"github.com/heapspy/heapspy/internal/symbol/stacks"
	"github.com/heapspy/heapspy/internal/target/scripts"
)

// Profile is V8's tree of calls, with its samples.
type Profile struct {
	Head    *Node
	Samples []Sample
}

// Node is one call in the tree.
type Node struct {
	ID        int
	CallFrame CallFrame
	// SelfSize is already scaled up from the samples.
	SelfSize float64
	Children []*Node
}

// CallFrame is a function, known by the position of its parameters.
type CallFrame struct {
	FunctionName, URL        string
	ScriptID                 json.Number
	LineNumber, ColumnNumber int
}

// Sample is one sampled object.
type Sample struct {
	// Size is the object's size times the number of objects that it stands for.
	Size    float64
	NodeID  int
	Ordinal float64
}

func (f CallFrame) script() scripts.Ref { return scripts.Ref{ID: string(f.ScriptID), URL: f.URL} }

// entersWasm reports the stub by which JavaScript calls Wasm. Newer V8s show it as a function.
func (f CallFrame) entersWasm() bool { return strings.HasPrefix(f.FunctionName, "js-to-wasm") }

// Scripts lists the scripts of the tree's frames, for scripts.Catalog.Load.
func (p *Profile) Scripts() (refs []scripts.Ref) {
	seen := map[scripts.Ref]bool{}
	p.walk(func(path []*Node) {
		if ref := path[len(path)-1].CallFrame.script(); !seen[ref] {
			seen[ref], refs = true, append(refs, ref)
		}
	})
	return refs
}

// Bytes is the total of the tree.
func (p *Profile) Bytes() (total int64) {
	p.walk(func(path []*Node) { total += int64(path[len(path)-1].SelfSize) })
	return total
}

// Stacks puts the stack of each node that holds bytes into set, and passes it to each.
func (p *Profile) Stacks(set *stacks.Set, catalog *scripts.Catalog, each func(*Node, stacks.Stack)) {
	push := func(stack stacks.Stack, node *Node) stacks.Stack {
		f := node.CallFrame
		if f.entersWasm() {
			return stack
		}
		frame := symbol.Frame{Script: catalog.Script(f.script()), Name: f.FunctionName, Line: f.LineNumber, Column: f.ColumnNumber}
		return set.Push(stack, stacks.Frame{Frame: frame})
	}
	// pushed[i] is the stack of path[i]. It is filled only for paths that lead to bytes.
	var pushed []stacks.Stack
	p.walk(func(path []*Node) {
		node := path[len(path)-1]
		pushed = pushed[:min(len(pushed), len(path)-1)]
		if node.SelfSize == 0 || byAgent(path, catalog) || slices.ContainsFunc(path, isPreload) {
			return
		}
		var stack stacks.Stack
		switch frames := path[1:]; len(frames) {
		case 0:
			stack = push(0, node)
		case maxDepth:
			stack = set.Push(0, stacks.Cut)
			for _, frame := range frames {
				stack = push(stack, frame)
			}
		default:
			if len(pushed) == 0 {
				pushed = append(pushed, 0)
			}
			for i := len(pushed); i < len(path); i++ {
				pushed = append(pushed, push(pushed[i-1], path[i]))
			}
			stack = pushed[len(path)-1]
		}
		each(node, stack)
	})
}

func isPreload(node *Node) bool { return scripts.IsPreload(node.CallFrame.URL) }

// byAgent reports whether heapspy's Wasm agent made an allocation, itself or through builtins and Node.
func byAgent(path []*Node, catalog *scripts.Catalog) bool {
	for _, node := range slices.Backward(path) {
		if script := node.CallFrame.script(); script.ID != "0" && !strings.HasPrefix(script.URL, "node:") {
			return catalog.Disowned(script)
		}
	}
	return false
}

// AddTo adds the whole profile to set, as live or as allocated bytes.
func (p *Profile) AddTo(set *stacks.Set, catalog *scripts.Catalog, labels heap.Labels, live bool) {
	counts := map[int]int64{}
	for _, sample := range p.Samples {
		counts[sample.NodeID]++
	}
	labels.Heap = "js"
	p.Stacks(set, catalog, func(node *Node, stack stacks.Stack) {
		values := heap.Values{Samples: counts[node.ID], AllocBytes: int64(node.SelfSize)}
		if live {
			values.AllocBytes, values.LiveBytes = 0, values.AllocBytes
		}
		set.Add(stack, labels, values)
	})
}

// walk visits each node before its children, with the path from the head to it. The JSON decoder
// has already bounded the depth.
func (p *Profile) walk(visit func(path []*Node)) {
	var descend func(path []*Node)
	descend = func(path []*Node) {
		visit(path)
		for _, child := range path[len(path)-1].Children {
			if child != nil {
				descend(append(path, child))
			}
		}
	}
	descend(append(make([]*Node, 0, maxDepth+1), p.Head))
}
