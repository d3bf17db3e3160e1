// Package timeline turns V8's allocation timeline into exact amounts by stack, from a file or from
// a running target.
//
// V8 counts all that each stack allocates. Only of an object that is still alive at the end does it
// also tell the class, and between which two of its ticks the object was made.
package timeline

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sort"
	"strconv"
	"strings"
	"time"

	"github.com/heapspy/heapspy/internal/format/heapgraph"
	"github.com/heapspy/heapspy/internal/heap"
	"github.com/heapspy/heapspy/internal/symbol"
	"github.com/heapspy/heapspy/internal/symbol/stacks"
	"github.com/heapspy/heapspy/internal/target/scripts"
	"github.com/heapspy/heapspy/internal/units"
)

const (
	// maxDepth is where V8 cuts the stacks of a timeline.
	maxDepth = 64
	// wrapSize is where V8's count of a stack's bytes starts again from 0.
	wrapSize = 1 << 32
	// collectedClass labels what did not survive.
	collectedClass = "(collected)"
	// A gap between two ticks is worth a warning from this length on.
	longGap = 2 * time.Second
)

var errNoTraces = errors.New("V8's timeline is empty: it wipes the traces when any other client of the inspector disconnects, " +
	"so keep DevTools and other tools away while recording")

// Origin says where a timeline comes from.
type Origin struct {
	Scripts *scripts.Catalog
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
		Scripts: scripts.New(nil, scripts.Options{}),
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

// Add adds a timeline to set, and warns of what V8 got wrong in it.
func Add(set *stacks.Set, g *heapgraph.Graph, origin Origin) (warnings []string) {
	trace := g.Trace()
	own := ownCalls(trace, origin.Scripts)
	alive := countSurvivors(g, origin, own)
	stackOf := pushStacks(set, trace, origin.Scripts)
	labels := origin.Labels
	labels.Heap = "js"

	// The survivors take their part of what a stack allocated, and the rest was collected.
	rest := make([]amount, len(trace.Calls))
	var allocated int64
	for i, call := range trace.Calls {
		if allocated += int64(call.Bytes); !own[i] {
			rest[i] = amount{int64(call.Objects), int64(call.Bytes)}
		}
	}
	var excess amount
	for _, c := range slices.SortedFunc(maps.Keys(alive.cells), compareCells) {
		live, left := alive.cells[c], &rest[c.call]
		part := amount{min(live.objects, left.objects), min(live.bytes, left.bytes)}
		left.add(-part.objects, -part.bytes)
		if c.class != "(string)" { // the size of an external one includes its text, which is not in the heap
			excess.add(live.objects-part.objects, live.bytes-part.bytes)
		}
		labels.Class, labels.Second, labels.Timed = c.class, c.second, len(trace.Ticks) > 0
		set.Add(stackOf[c.call], labels, heap.Values{AllocObjects: part.objects, AllocBytes: part.bytes, LiveObjects: live.objects, LiveBytes: live.bytes})
	}
	labels.Class, labels.Second, labels.Timed = collectedClass, 0, false
	for i, left := range rest {
		if left != (amount{}) {
			set.Add(stackOf[i], labels, heap.Values{AllocObjects: left.objects, AllocBytes: left.bytes})
		}
	}
	return doubts(alive, excess, allocated, origin)
}

// doubts looks for the signs of V8's known errors. excess is what is alive and was never counted as allocated.
func doubts(alive survivors, excess amount, allocated int64, origin Origin) (warnings []string) {
	// V8's own code and feedback for a function are always off by a little.
	const noise = 100
	warn := func(format string, args ...any) { warnings = append(warnings, fmt.Sprintf(format, args...)) }
	switch {
	case alive.lost.objects > 0:
		warn("V8 compacted the heap and lost the stacks of %s (%s) that are still alive, and may have given others a wrong one, "+
			"so the in-use figures are not exact; %s", units.Plural(alive.lost.objects, "object"), units.Bytes(alive.lost.bytes), origin.Remedy)
	case excess.bytes > max(alive.total.bytes/noise, 64<<10):
		warn("%s more is alive than V8 counted as allocated: it has given objects a wrong stack, or a count has wrapped at 4 GiB", units.Bytes(excess.bytes))
	case excess.objects > max(alive.total.objects/noise, 1000):
		warn("%s more are alive than V8 counted as allocated, since optimized code makes several in one step; "+
			"the counts of allocated objects are too low, and the bytes are right", units.Plural(excess.objects, "object"))
	}
	switch {
	case origin.Allocated-allocated > wrapSize/2:
		warn("V8 counts the bytes of each stack modulo 4 GiB, and about %s were allocated, so some allocated bytes are far too low; record less at a time",
			units.Bytes(origin.Allocated))
	case origin.Allocated == 0 && allocated > wrapSize/4:
		warn("V8 counts the bytes of each stack modulo 4 GiB, so with gigabytes allocated some may be far too low")
	}
	if origin.FirstTick == 0 && alive.untimed.bytes > alive.total.bytes/10 {
		warn("the file's clock starts when the target was first idle: %s of what is alive is older, and counts as second 0", units.Bytes(alive.untimed.bytes))
	}
	if alive.vague.bytes > alive.total.bytes/10 {
		warn("V8 notes the time only when the target is idle, and it was busy for up to %s at a stretch: "+
			"%s of what is alive has the second in the middle of its stretch", units.Seconds(alive.longestGap.Seconds()), units.Bytes(alive.vague.bytes))
	}
	return warnings
}

type amount struct{ objects, bytes int64 }

func (a *amount) add(objects, bytes int64) { a.objects, a.bytes = a.objects+objects, a.bytes+bytes }

// A cell is the survivors of one stack, second and class.
type cell struct {
	call, second int
	class        string
}

func compareCells(a, b cell) int {
	return cmp.Or(cmp.Compare(a.call, b.call), cmp.Compare(a.second, b.second), cmp.Compare(a.class, b.class))
}

type survivors struct {
	cells map[cell]amount
	total amount
	// lost are new objects that have no stack. vague are those from a long gap between ticks, and
	// untimed those from before the first.
	lost, vague, untimed amount
	longestGap           time.Duration
}

func countSurvivors(g *heapgraph.Graph, origin Origin, own []bool) survivors {
	trace, alive := g.Trace(), survivors{cells: map[cell]amount{}}
	callOf := make(map[uint32]int, len(trace.Calls))
	for i, call := range trace.Calls {
		callOf[call.ID] = i
	}
	for n := range heapgraph.Node(g.NodeCount()) {
		size := int64(g.SelfSize(n))
		call, traced := callOf[g.TraceID(n)]
		if g.TraceID(n) == 0 || !traced {
			if len(trace.Ticks) > 0 && g.ID(n) > trace.Ticks[0].LastID && g.Type(n) == heapgraph.Object {
				alive.lost.add(1, size)
			}
			continue
		}
		if own[call] {
			continue
		}
		from, to := origin.madeBetween(trace.Ticks, g.ID(n))
		if to-from > longGap {
			alive.vague.add(1, size)
			alive.longestGap = max(alive.longestGap, to-from)
		}
		if len(trace.Ticks) > 0 && g.ID(n) <= trace.Ticks[0].LastID {
			alive.untimed.add(1, size)
		}
		key := cell{call, int((from/2 + to/2) / time.Second), g.Class(n)}
		sum := alive.cells[key]
		sum.add(1, size)
		alive.cells[key] = sum
		alive.total.add(1, size)
	}
	return alive
}

// madeBetween returns the times of the ticks before and after an object was allocated.
func (o Origin) madeBetween(ticks []heapgraph.Tick, id uint32) (from, to time.Duration) {
	if len(ticks) == 0 {
		return 0, 0
	}
	next := sort.Search(len(ticks), func(i int) bool { return ticks[i].LastID >= id })
	if from = o.Began; next > 0 {
		from = o.FirstTick + ticks[next-1].Time
	}
	return from, o.FirstTick + ticks[min(next, len(ticks)-1)].Time
}

func scriptOf(f heapgraph.TraceFunction) scripts.Ref {
	return scripts.Ref{ID: strconv.FormatUint(uint64(f.ScriptID), 10), URL: f.Script}
}

// ownCalls tells the calls in which heapspy's scripts allocate, themselves or through the runtime.
func ownCalls(trace heapgraph.Trace, catalog *scripts.Catalog) []bool {
	own := make([]bool, len(trace.Calls))
	for i, call := range trace.Calls {
		f, url := trace.Functions[call.Function], ""
		if script := catalog.Script(scriptOf(f)); script != nil {
			url = script.URL
		}
		switch {
		case url == "" && strings.HasPrefix(f.Name, "heapspy"): // a file has no URL for evaluated code
			own[i] = true
		case url == "" || strings.HasPrefix(url, "node:"):
			own[i] = call.Parent >= 0 && own[call.Parent]
		default:
			own[i] = strings.HasPrefix(url, scripts.OwnScheme) && url != scripts.OwnScheme+"action" || scripts.IsPreload(url)
		}
	}
	return own
}

// pushStacks returns the stack of each call.
func pushStacks(set *stacks.Set, trace heapgraph.Trace, catalog *scripts.Catalog) []stacks.Stack {
	frames := make([]stacks.Frame, len(trace.Functions))
	for i, f := range trace.Functions {
		frames[i].Frame = symbol.Frame{Script: catalog.Script(scriptOf(f)), Name: f.Name, Line: int(f.Line) - 1, Column: int(f.Column) - 1}
	}
	stackOf, depth := make([]stacks.Stack, len(trace.Calls)), make([]int, len(trace.Calls))
	for i, call := range trace.Calls {
		var caller stacks.Stack
		if call.Parent >= 0 {
			depth[i] = depth[call.Parent] + 1
		}
		if depth[i] > 1 { // V8's (root) is no caller
			caller = stackOf[call.Parent]
		}
		if depth[i] == maxDepth {
			var path []stacks.Frame
			for at := call.Parent; depth[at] > 0; at = trace.Calls[at].Parent {
				path = append(path, frames[trace.Calls[at].Function])
			}
			caller = set.Push(0, stacks.Cut)
			for _, frame := range slices.Backward(path) {
				caller = set.Push(caller, frame)
			}
		}
		stackOf[i] = set.Push(caller, frames[call.Function])
	}
	return stackOf
}
