package leak

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/heapspy/heapspy/internal/capture/snapshot"
)

const (
	// smallHeap is one whose snapshot takes a second or two.
	smallHeap = 48 << 20
	// minSurveys is the fewest snapshots that tell growth from a step.
	minSurveys = 3
	// snapshotBytesPerSecond is far below any real pace. It only ends the wait for a target that hangs.
	snapshotBytesPerSecond = 256 << 10
)

// look takes a snapshot, if that is safe and of use, and reads the samplers at the same moment.
func (t *tracker) look(ctx context.Context, ahead float64) {
	l := t.newLook()
	var read func(context.Context, any) error
	sendRead := sync.OnceFunc(func() {
		if t.phase == hunting {
			read = t.sendRead()
		}
	})
	var taken *view
	if t.wantsSnapshot(ctx) {
		// A call that is sent once V8 is under way is answered before the program runs again.
		taken = t.takeSnapshot(ctx, sendRead)
	}
	if ctx.Err() != nil || taken == nil && !t.alive() {
		return
	}
	sendRead()
	samples, _ := t.readSampler(ctx, l, read)
	if t.phase != hunting {
		t.startHunting(ctx, l, ahead)
	}
	t.readHeaps(ctx, l)
	if taken != nil {
		t.measureStores(ctx, taken)
		l.survey, t.view, t.samples, t.viewInterval = taken.survey, taken, samples, t.interval
	}
	t.keep(l)
	if surveyed := t.surveyedLooks(); len(surveyed) > maxLooks {
		surveyed[0].survey = nil
	}
}

func (t *tracker) surveyedLooks() []*look {
	return slices.DeleteFunc(slices.Concat(t.early, t.looks), func(l *look) bool { return l.survey == nil })
}

func (t *tracker) wantsSnapshot(ctx context.Context) bool {
	h, now, had := t.hunt, t.gauge.get(), len(t.surveyedLooks())
	left := len(h.schedule.looks)
	switch {
	case h.options.NoSnapshot:
		t.whyNoSnapshot = "--no-snapshot was given"
	case had == 0 && (now.readings == 0 || !h.schedule.open && left+1 < minSurveys):
		t.whyNoSnapshot = cmp.Or(t.whyNoSnapshot, "it was not there for long enough")
	case had == 0 && t.awaitsRSS():
		t.whyNoSnapshot = "its RSS rose over a level heap, and they would have disturbed those readings"
	case left == 1 && had == minSurveys-1 && now.heap > smallHeap:
		// A large heap is spared the look just before the end.
	case !t.hasSlot && !h.takeSlot():
		t.whyNoSnapshot = fmt.Sprintf("only %d isolates get them; choose with --only", maxSurveyed)
	default:
		t.hasSlot, t.whyNoSnapshot = true, ""
		if !h.options.ForceSnapshot {
			t.whyNoSnapshot = t.danger(ctx)
		}
		return t.whyNoSnapshot == ""
	}
	return false
}

// awaitsRSS reports whether the readings of RSS, left alone, may show growth outside JavaScript.
func (t *tracker) awaitsRSS() bool {
	top := t.hunt.trackerOf(t.isolate.Top())
	return top != nil && t.hunt.options.Plan.Duration >= calmSeconds*time.Second && !t.hunt.inCycles.Load() &&
		top.gauge.rise().perMinute > 0 && !t.hunt.growsInside(t.isolate.PID)
}

func (t *tracker) takeSnapshot(caller context.Context, underWay func()) *view {
	h, heap := t.hunt, t.gauge.get().heap
	lock := h.large.RLocker()
	if heap > smallHeap/4 {
		lock = &h.large
	}
	lock.Lock()
	defer lock.Unlock()
	ctx, cancel := context.WithTimeoutCause(caller, 3*patience+time.Duration(heap/snapshotBytesPerSecond)*time.Second, errors.New("it took too long"))
	defer cancel()
	h.status.Store("taking a snapshot of " + t.isolate.Name())
	h.noteSnapshot(t.isolate)
	t.snapshotHeap = heap
	began := time.Now()
	read := snapshot.Read
	if t.isolate.Kind.HasDOM() {
		read = snapshot.ReadPage
	}
	graph, err := read(ctx, t.isolate.Session, func(snapshot.Progress) { underWay() })
	took := time.Since(began)
	t.paused, t.longestPause = t.paused+took, max(t.longestPause, took)
	if err != nil {
		if caller.Err() == nil && (t.alive() || t.isolate.Parent == nil) {
			t.warn("a snapshot of %s failed: %v", t.isolate.Name(), err)
		}
		return nil
	}
	return t.noteWasm(newView(graph))
}

// measureStores asks the length of the collections whose stores have grown though they hold few
// objects. Numbers are not in a snapshot, so only that shows whether they go on growing.
func (t *tracker) measureStores(ctx context.Context, now *view) {
	const most = 4
	if t.view == nil {
		return
	}
	before, gains := t.view.plainStores(), map[uint32]float64{}
	var ids []uint32
	for id, size := range now.plainStores() {
		_, followed := t.view.lengths[id]
		if _, old := t.view.find(id); old && (followed || size > before[id]) {
			ids, gains[id] = append(ids, id), size
		}
	}
	slices.SortFunc(ids, func(a, b uint32) int { return cmp.Compare(gains[b], gains[a]) })
	for _, id := range ids[:min(len(ids), most)] {
		if length := t.inspect(ctx, id, false).length; length > 0 {
			now.lengths[id] = length
		}
	}
}

// plainStores gives by id the size of each collection's store, if that is large and holds few objects.
func (s *survey) plainStores() map[uint32]float64 {
	const leastSize, bytesPerObject = 4 << 10, 256
	stores := map[uint32]float64{}
	held := map[uint32]uint32{}
	for i, o := range s.objects {
		if o.role == store && o.size >= leastSize && o.holder != nobody && s.objects[o.holder].role == collection {
			held[uint32(i)] = 0
		}
	}
	owners := map[uint32]uint32{}
	for i := range held {
		owners[s.objects[i].holder] = i
	}
	for _, o := range s.objects {
		if _, ok := held[o.holder]; ok {
			held[o.holder]++
		} else if i, ok := owners[o.holder]; ok {
			held[i]++
		}
	}
	for i, objects := range held {
		if o := s.objects[i]; objects*bytesPerObject < o.size {
			stores[s.objects[o.holder].id] = float64(o.size)
		}
	}
	return stores
}
