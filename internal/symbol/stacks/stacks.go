// Package stacks gathers amounts by stack while frames are still V8's, and names them all at the
// end, because a name is only unique among all the others.
package stacks

import (
	"context"
	"sync"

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

// Labels converts to profile.Labels, which documents the fields.
type Labels struct {
	Target   string
	PID      int
	Heap     string
	Mark     string
	Class    string
	Second   int
	Timed    bool
	Interval int64
}

// Values converts to profile.Values.
type Values struct {
	Samples      int64
	AllocObjects int64
	AllocBytes   int64
	LiveObjects  int64
	LiveBytes    int64
}

// Set holds amounts by stack and labels. The zero value is ready, and it is safe for concurrent use.
type Set struct {
	mu      sync.Mutex
	frames  table[Frame]
	calls   table[call]
	labels  table[Labels]
	entries table[entry]
	values  []Values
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
		t.index[key], t.keys = i, append(t.keys, key)
	}
	return i
}

// Push returns the stack in which caller calls frame.
func (s *Set) Push(caller Stack, frame Frame) Stack {
	s.mu.Lock()
	defer s.mu.Unlock()
	return Stack(s.calls.intern(call{caller, s.frames.intern(frame)}) + 1)
}

// Add adds to what the stack has under those labels.
func (s *Set) Add(stack Stack, labels Labels, add Values) {
	s.mu.Lock()
	defer s.mu.Unlock()
	i := int(s.entries.intern(entry{stack, s.labels.intern(labels)}))
	if i == len(s.values) {
		s.values = append(s.values, Values{})
	}
	sum := &s.values[i]
	sum.Samples += add.Samples
	sum.AllocObjects += add.AllocObjects
	sum.AllocBytes += add.AllocBytes
	sum.LiveObjects += add.LiveObjects
	sum.LiveBytes += add.LiveBytes
}

type function = struct {
	Name, File string
	Line       int
}

// Resolve names every frame, and calls each for every entry, with the innermost function first.
// F is symbol.Function or its public twin. The result carries the sources and the warnings.
func Resolve[F ~function](ctx context.Context, s *Set, options symbol.Options, each func([]*F, Labels, Values)) symbol.Result {
	return ResolveBy(s, func(frames []symbol.Frame) symbol.Result { return symbol.Resolve(ctx, frames, options) }, each)
}

// ResolveBy is Resolve for a caller that names the frames itself.
func ResolveBy[F ~function](s *Set, name func([]symbol.Frame) symbol.Result, each func([]*F, Labels, Values)) symbol.Result {
	s.mu.Lock()
	defer s.mu.Unlock()
	var unnamed []symbol.Frame
	for _, frame := range s.frames.keys {
		if frame.Named.Name == "" {
			unnamed = append(unnamed, frame.Frame)
		}
	}
	result := name(unnamed)

	functions, distinct, next := make([]*F, len(s.frames.keys)), map[symbol.Function]*F{}, 0
	for i, frame := range s.frames.keys {
		named := frame.Named
		if named.Name == "" {
			named, next = result.Functions[next], next+1
		}
		if distinct[named] == nil {
			distinct[named] = new(F(function(named)))
		}
		functions[i] = distinct[named]
	}

	spelled := map[Stack][]*F{}
	for i, e := range s.entries.keys {
		stack, ok := spelled[e.stack]
		if !ok {
			for at := e.stack; at != 0; at = s.calls.keys[at-1].caller {
				stack = append(stack, functions[s.calls.keys[at-1].frame])
			}
			spelled[e.stack] = stack
		}
		each(stack, s.labels.keys[e.labels], s.values[i])
	}
	return result
}
