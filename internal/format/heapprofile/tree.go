// Package heapprofile holds what V8's sampling heap profiler gives, in a reply or in a .heapprofile, and turns it into stacks.
package heapprofile

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/heapspy/heapspy/internal/heap"
	"github.com/heapspy/heapspy/internal/symbol"
	"github.com/heapspy/heapspy/internal/symbol/stacks"
)

// cutDepth is where V8 cuts a stack. It leaves no sign of that.
const cutDepth = 128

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

// Script names the function's script.
func (f CallFrame) Script() symbol.ScriptRef {
	return symbol.ScriptRef{ID: string(f.ScriptID), URL: f.URL}
}

// Frame is the function as package symbol takes it.
func (f CallFrame) Frame(scripts symbol.Scripts) symbol.Frame {
	return symbol.Frame{Script: scripts.Script(f.Script()), Name: f.FunctionName, Line: f.LineNumber, Column: f.ColumnNumber}
}

// entersWasm reports the stub by which JavaScript calls Wasm. Newer V8s show it as a function.
func (f CallFrame) entersWasm() bool { return strings.HasPrefix(f.FunctionName, "js-to-wasm") }

// Scripts lists the scripts of the tree's frames.
func (p *Profile) Scripts() (refs []symbol.ScriptRef) {
	seen := map[symbol.ScriptRef]bool{}
	p.walk(func(path []*Node) {
		ref := path[len(path)-1].CallFrame.Script()
		if !seen[ref] {
			seen[ref] = true
			refs = append(refs, ref)
		}
	})
	return refs
}

// Bytes is the total of the tree.
func (p *Profile) Bytes() (total int64) {
	p.walk(func(path []*Node) { total += int64(path[len(path)-1].SelfSize) })
	return total
}

// AddTo adds the whole profile to set, as live or as allocated bytes.
func (p *Profile) AddTo(set *stacks.Set, scripts symbol.Scripts, labels heap.Labels, live bool) {
	counts := map[int]int64{}
	for _, sample := range p.Samples {
		counts[sample.NodeID]++
	}
	labels.Heap = "js"
	p.Stacks(set, scripts, func(node *Node, stack stacks.Stack) {
		values := heap.Values{Samples: counts[node.ID]}
		if live {
			values.LiveBytes = int64(node.SelfSize)
		} else {
			values.AllocBytes = int64(node.SelfSize)
		}
		set.Add(stack, labels, values)
	})
}

// Stacks puts the stack of each node that holds bytes into set, and passes it to each. It leaves out what heapspy allocated.
func (p *Profile) Stacks(set *stacks.Set, scripts symbol.Scripts, each func(*Node, stacks.Stack)) {
	b := stackBuilder{set: set, scripts: scripts}
	p.walk(func(path []*Node) {
		node := path[len(path)-1]
		b.forgetFrom(len(path) - 1)
		if node.SelfSize > 0 && !isByHeapspy(path, scripts) {
			each(node, b.stackOf(path))
		}
	})
}

// A stackBuilder pushes only the paths that lead to bytes, and their common part only once.
type stackBuilder struct {
	set     *stacks.Set
	scripts symbol.Scripts
	// pushed[i] is the stack of the node at depth i of the current path.
	pushed []stacks.Stack
}

func (b *stackBuilder) forgetFrom(depth int) { b.pushed = b.pushed[:min(len(b.pushed), depth)] }

func (b *stackBuilder) stackOf(path []*Node) stacks.Stack {
	// The head, V8's "(root)", is no caller.
	calls := path[1:]
	switch len(calls) {
	case 0:
		return b.push(0, path[0])
	case cutDepth:
		stack := b.set.Push(0, stacks.Cut)
		for _, call := range calls {
			stack = b.push(stack, call)
		}
		return stack
	}
	if len(b.pushed) == 0 {
		b.pushed = append(b.pushed, 0)
	}
	for depth := len(b.pushed); depth < len(path); depth++ {
		b.pushed = append(b.pushed, b.push(b.pushed[depth-1], path[depth]))
	}
	return b.pushed[len(path)-1]
}

func (b *stackBuilder) push(caller stacks.Stack, node *Node) stacks.Stack {
	if node.CallFrame.entersWasm() {
		return caller
	}
	return b.set.Push(caller, stacks.Frame{Frame: node.CallFrame.Frame(b.scripts)})
}

// isByHeapspy reports an allocation that the preload caused, or that heapspy's Wasm agent made, itself or
// through builtins and Node. The agent also calls the program's functions, and what those allocate counts.
func isByHeapspy(path []*Node, scripts symbol.Scripts) bool {
	if slices.ContainsFunc(path, func(node *Node) bool { return symbol.IsPreload(node.CallFrame.URL) }) {
		return true
	}
	for _, node := range slices.Backward(path) {
		script := node.CallFrame.Script()
		if script.HasID() && !symbol.IsRuntime(script.URL) {
			return scripts.Disowned(script)
		}
	}
	return false
}

// walk visits each node before its children, with the path from the head to it. Decoding has bounded the depth.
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
	descend(append(make([]*Node, 0, cutDepth+1), p.Head))
}
