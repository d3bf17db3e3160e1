package timeline

import (
	"cmp"
	"sort"
	"time"

	"github.com/heapspy/heapspy/internal/format/heapgraph"
)

// longGap is the time between two ticks from which an object's second is worth a warning.
const longGap = 2 * time.Second

type amount struct{ objects, bytes int64 }

func (a amount) plus(b amount) amount  { return amount{a.objects + b.objects, a.bytes + b.bytes} }
func (a amount) minus(b amount) amount { return amount{a.objects - b.objects, a.bytes - b.bytes} }
func (a amount) atMost(b amount) amount {
	return amount{min(a.objects, b.objects), min(a.bytes, b.bytes)}
}

// A group is the survivors of one stack, second and class.
type group struct {
	call, second int
	class        string
}

func compareGroups(a, b group) int {
	return cmp.Or(cmp.Compare(a.call, b.call), cmp.Compare(a.second, b.second), cmp.Compare(a.class, b.class))
}

// survivors are the objects that were allocated during the timeline and are still alive.
type survivors struct {
	groups map[group]amount
	total  amount
	// withoutStack are those whose stack V8 has lost. They are in no group.
	withoutStack amount
	// inLongGap and beforeFirstTick are those whose time is not well known.
	inLongGap, beforeFirstTick amount
	longestGap                 time.Duration
}

func countSurvivors(g *heapgraph.Graph, origin Origin, byHeapspy []bool) survivors {
	trace := g.Trace()
	callOf := make(map[uint32]int, len(trace.Calls))
	for i, call := range trace.Calls {
		callOf[call.ID] = i
	}
	delete(callOf, 0) // An object with no stack has this id.
	alive := survivors{groups: map[group]amount{}}
	for n := range heapgraph.Node(g.NodeCount()) {
		call, traced := callOf[g.TraceID(n)]
		isNew := len(trace.Ticks) > 0 && g.ID(n) > trace.Ticks[0].LastID
		switch {
		case traced && !byHeapspy[call]:
			alive.add(g, n, call, origin)
		case !traced && isNew && g.Type(n) == heapgraph.Object:
			alive.withoutStack = alive.withoutStack.plus(amount{1, int64(g.SelfSize(n))})
		}
	}
	return alive
}

func (s *survivors) add(g *heapgraph.Graph, n heapgraph.Node, call int, origin Origin) {
	ticks := g.Trace().Ticks
	object := amount{1, int64(g.SelfSize(n))}
	from, to := origin.madeBetween(ticks, g.ID(n))
	if to-from > longGap {
		s.inLongGap = s.inLongGap.plus(object)
		s.longestGap = max(s.longestGap, to-from)
	}
	if len(ticks) > 0 && g.ID(n) <= ticks[0].LastID {
		s.beforeFirstTick = s.beforeFirstTick.plus(object)
	}
	middle := from/2 + to/2
	key := group{call, int(middle / time.Second), g.Class(n)}
	s.groups[key] = s.groups[key].plus(object)
	s.total = s.total.plus(object)
}

// madeBetween returns the times of the ticks before and after an object was allocated.
func (o Origin) madeBetween(ticks []heapgraph.Tick, id uint32) (from, to time.Duration) {
	if len(ticks) == 0 {
		return 0, 0
	}
	next := sort.Search(len(ticks), func(i int) bool { return ticks[i].LastID >= id })
	to = o.FirstTick + ticks[min(next, len(ticks)-1)].Time
	if next == 0 {
		return o.Began, to
	}
	return o.FirstTick + ticks[next-1].Time, to
}
