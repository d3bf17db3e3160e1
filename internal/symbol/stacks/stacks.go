// Package stacks gathers amounts by stack while frames are still V8's, and names them all at the
// end, because a name is only unique among all the others.
package stacks

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/heapspy/heapspy/internal/heap"
	"github.com/heapspy/heapspy/internal/symbol"
)

// Frame is a JavaScript frame that is still to be named or, if Named is set, any frame that has its name.
type Frame struct {
	symbol.Frame
	Named symbol.Function
}

// Cut stands for the outer frames that V8 dropped from a deep stack.
var Cut = Frame{Named: symbol.Function{Name: "outer_frames_cut"}}

// Stack is a handle on a stack in a Set. The zero value is the empty stack.
type Stack int32

// Set holds amounts by stack and labels. The zero value is ready, and it is safe for concurrent use.
type Set struct {
	mu      sync.Mutex
	frames  table[Frame]
	calls   table[call]
	labels  table[heap.Labels]
	entries table[entry]
	values  []heap.Values
}

// call is a stack: a frame on top of its caller's stack.
type call struct {
	caller Stack
	frame  int32
}

type entry struct {
	stack  Stack
	labels int32
}

// table numbers distinct keys in the order in which they first appear.
type table[K comparable] struct {
	keys  []K
	index map[K]int32
}

func (t *table[K]) intern(key K) int32 {
	i, ok := t.index[key]
	if !ok {
		if t.index == nil {
			t.index = map[K]int32{}
		}
		i = int32(len(t.keys))
		t.index[key] = i
		t.keys = append(t.keys, key)
	}
	return i
}

func (t *table[K]) clone() table[K] { return table[K]{slices.Clone(t.keys), maps.Clone(t.index)} }

// Push returns the stack in which caller calls frame.
func (s *Set) Push(caller Stack, frame Frame) Stack {
	s.mu.Lock()
	defer s.mu.Unlock()
	return Stack(s.calls.intern(call{caller, s.frames.intern(frame)}) + 1)
}

// Add adds to what the stack has under those labels.
func (s *Set) Add(stack Stack, labels heap.Labels, add heap.Values) {
	s.mu.Lock()
	defer s.mu.Unlock()
	i := int(s.entries.intern(entry{stack, s.labels.intern(labels)}))
	if i == len(s.values) {
		s.values = append(s.values, heap.Values{})
	}
	sum := &s.values[i]
	sum.Samples += add.Samples
	sum.AllocObjects += add.AllocObjects
	sum.AllocBytes += add.AllocBytes
	sum.LiveObjects += add.LiveObjects
	sum.LiveBytes += add.LiveBytes
}

// Clone returns a Set that has the same stacks and amounts, and goes its own way.
func (s *Set) Clone() *Set {
	s.mu.Lock()
	defer s.mu.Unlock()
	return &Set{
		frames: s.frames.clone(), calls: s.calls.clone(), labels: s.labels.clone(), entries: s.entries.clone(),
		values: slices.Clone(s.values),
	}
}

// Namer gives frames their names, in order.
type Namer func([]symbol.Frame) symbol.Result

// Resolver names frames from their scripts and source maps.
func Resolver(ctx context.Context, options symbol.Options) Namer {
	return func(frames []symbol.Frame) symbol.Result { return symbol.Resolve(ctx, frames, options) }
}

// Names holds the named frames of a Set. Its result carries the sources and the warnings.
type Names struct {
	symbol.Result
	calls     []call
	functions []*heap.Function
}

// Names names every frame that the set has so far.
func (s *Set) Names(name Namer) *Names {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.names(name)
}

func (s *Set) names(name Namer) *Names {
	var unnamed []symbol.Frame
	for _, frame := range s.frames.keys {
		if frame.Named.Name == "" {
			unnamed = append(unnamed, frame.Frame)
		}
	}
	names := &Names{Result: name(unnamed), calls: s.calls.keys}
	resolved := names.Functions
	distinct := map[symbol.Function]*heap.Function{}
	for _, frame := range s.frames.keys {
		function := frame.Named
		if function.Name == "" {
			function = resolved[0]
			resolved = resolved[1:]
		}
		if distinct[function] == nil {
			distinct[function] = &function
		}
		names.functions = append(names.functions, distinct[function])
	}
	return names
}

// Of returns the functions of a stack, the innermost first.
func (n *Names) Of(stack Stack) []*heap.Function {
	depth := 0
	for at := stack; at != 0; at = n.calls[at-1].caller {
		depth++
	}
	functions := slices.Grow([]*heap.Function(nil), depth)
	for at := stack; at != 0; at = n.calls[at-1].caller {
		functions = append(functions, n.functions[n.calls[at-1].frame])
	}
	return slices.Clip(functions)
}

// Profile names every frame, and returns all that was added.
func (s *Set) Profile(mode heap.Mode, name Namer) *heap.Heap {
	s.mu.Lock()
	defer s.mu.Unlock()
	names := s.names(name)
	functions := names.allStacks()
	profile := &heap.Heap{Mode: mode, Sources: names.Sources, Warnings: names.Warnings}
	profile.Samples = make([]heap.Sample, len(s.values))
	for i, e := range s.entries.keys {
		profile.Samples[i] = heap.Sample{Stack: functions[e.stack], Labels: s.labels.keys[e.labels], Values: s.values[i]}
	}
	return profile
}

// allStacks is Of for every Stack. A caller's functions are the tail of a callee's, and share their memory.
func (n *Names) allStacks() [][]*heap.Function {
	all := make([][]*heap.Function, len(n.calls)+1)
	// A callee is pushed after its caller, so going backwards meets it first.
	for stack := Stack(len(n.calls)); stack > 0; stack-- {
		if all[stack] == nil {
			all[stack] = n.Of(stack)
		}
		if caller := n.calls[stack-1].caller; caller != 0 {
			all[caller] = all[stack][1:]
		}
	}
	return all
}
