// Package timeline turns V8's allocation timeline into exact amounts by stack.
//
// V8 counts all that each stack allocates. Only of an object that is still alive at the end does it
// also tell the class, and between which two of its ticks the object was made.
package timeline

import (
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/heapspy/heapspy/internal/format/heapgraph"
	"github.com/heapspy/heapspy/internal/heap"
	"github.com/heapspy/heapspy/internal/symbol"
	"github.com/heapspy/heapspy/internal/symbol/stacks"
)

const (
	// cutDepth is where V8 cuts the stacks of a timeline.
	cutDepth = 64
	// collectedClass labels what did not survive.
	collectedClass = "(collected)"
)

// Origin says where a timeline comes from.
type Origin struct {
	Scripts symbol.Scripts
	Labels  heap.Labels
	// Began is when tracking started and FirstTick when V8 first ticked, both from second 0.
	Began, FirstTick time.Duration
	// Allocated, unless 0, is an independent estimate of all the bytes.
	Allocated int64
	// Remedy says how to stop V8 from compacting.
	Remedy string
}

// FileOrigin is the Origin of a .heaptimeline.
func FileOrigin() Origin {
	return Origin{
		Scripts: symbol.FileScripts{},
		Remedy:  "run Node with --no-compact, or Chrome with --js-flags=--no-compact",
	}
}

// Length returns how long a timeline was recorded.
func Length(g *heapgraph.Graph) time.Duration {
	if ticks := g.Trace().Ticks; len(ticks) > 0 {
		return ticks[len(ticks)-1].Time
	}
	return 0
}

// Scripts lists the scripts of a timeline's functions.
func Scripts(g *heapgraph.Graph) (refs []symbol.ScriptRef) {
	for _, function := range g.Trace().Functions {
		refs = append(refs, scriptOf(function))
	}
	return refs
}

// Add adds a timeline to set, and warns of what V8 got wrong in it.
func Add(set *stacks.Set, g *heapgraph.Graph, origin Origin) (warnings []string) {
	trace := g.Trace()
	frames := framesOf(trace, origin.Scripts)
	byHeapspy := heapspyCalls(trace, frames)
	alive := countSurvivors(g, origin, byHeapspy)
	stackOf := pushStacks(set, trace, frames)

	// The survivors take their part of what a stack allocated, and the rest was collected.
	rest := make([]amount, len(trace.Calls))
	var allocated int64
	for i, call := range trace.Calls {
		allocated += int64(call.Bytes)
		if !byHeapspy[i] {
			rest[i] = amount{int64(call.Objects), int64(call.Bytes)}
		}
	}
	var uncounted amount
	for _, key := range slices.SortedFunc(maps.Keys(alive.groups), compareGroups) {
		live := alive.groups[key]
		counted := live.atMost(rest[key.call])
		rest[key.call] = rest[key.call].minus(counted)
		// The size of an external string includes its text, which is not in the heap.
		if key.class != "(string)" {
			uncounted = uncounted.plus(live.minus(counted))
		}
		labels := origin.labels(key.class)
		labels.Second = key.second
		labels.Timed = len(trace.Ticks) > 0
		values := heap.Values{AllocObjects: counted.objects, AllocBytes: counted.bytes, LiveObjects: live.objects, LiveBytes: live.bytes}
		set.Add(stackOf[key.call], labels, values)
	}
	for i, collected := range rest {
		if collected != (amount{}) {
			set.Add(stackOf[i], origin.labels(collectedClass), heap.Values{AllocObjects: collected.objects, AllocBytes: collected.bytes})
		}
	}
	return slices.Concat(stackWarning(alive, uncounted, origin), wrapWarning(allocated, origin), clockWarnings(alive, origin))
}

func (o Origin) labels(class string) heap.Labels {
	labels := o.Labels
	labels.Heap = "js"
	labels.Class = class
	return labels
}

func scriptOf(f heapgraph.TraceFunction) symbol.ScriptRef {
	return symbol.ScriptRef{ID: strconv.FormatUint(uint64(f.ScriptID), 10), URL: f.Script}
}

// framesOf is parallel to the trace's functions, which count lines and columns from 1.
func framesOf(trace heapgraph.Trace, scripts symbol.Scripts) []stacks.Frame {
	frames := make([]stacks.Frame, len(trace.Functions))
	for i, f := range trace.Functions {
		frames[i].Frame = symbol.Frame{Script: scripts.Script(scriptOf(f)), Name: f.Name, Line: int(f.Line) - 1, Column: int(f.Column) - 1}
	}
	return frames
}

// heapspyCalls tells the calls in which heapspy's scripts allocate, themselves or through the runtime.
func heapspyCalls(trace heapgraph.Trace, frames []stacks.Frame) []bool {
	byHeapspy := make([]bool, len(trace.Calls))
	for i, call := range trace.Calls {
		frame := frames[call.Function].Frame
		origin := symbol.OriginOfFrame(frame)
		hasNoURL := frame.Script == nil || frame.Script.URL == ""
		switch {
		case origin == symbol.Heapspy:
			byHeapspy[i] = true
		case origin == symbol.Runtime || hasNoURL:
			byHeapspy[i] = call.Parent >= 0 && byHeapspy[call.Parent]
		}
	}
	return byHeapspy
}

// pushStacks returns the stack of each call.
func pushStacks(set *stacks.Set, trace heapgraph.Trace, frames []stacks.Frame) []stacks.Stack {
	stackOf := make([]stacks.Stack, len(trace.Calls))
	depth := make([]int, len(trace.Calls))
	for i, call := range trace.Calls {
		if call.Parent >= 0 {
			depth[i] = depth[call.Parent] + 1
		}
		var caller stacks.Stack
		switch {
		case depth[i] == cutDepth:
			caller = pushCut(set, trace, frames, call.Parent)
		case depth[i] > 1: // V8's (root) is no caller.
			caller = stackOf[call.Parent]
		}
		stackOf[i] = set.Push(caller, frames[call.Function])
	}
	return stackOf
}

// pushCut returns a call's stack with the mark of lost frames in the place of the root.
func pushCut(set *stacks.Set, trace heapgraph.Trace, frames []stacks.Frame, index int) stacks.Stack {
	call := trace.Calls[index]
	if call.Parent < 0 {
		return set.Push(0, stacks.Cut)
	}
	return set.Push(pushCut(set, trace, frames, call.Parent), frames[call.Function])
}
