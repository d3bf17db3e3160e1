// Package insertions finds the code that adds to a leak's holder. It watches the holder while the program
// works, takes the stack of each insertion, and keeps those whose entries stay.
//
// The stacks are the inspector's, since only they go on through a timer, a promise or a framework's
// scheduler to the function that started the work.
package insertions

import (
	"cmp"
	"context"
	"crypto/rand"
	_ "embed"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/heapspy/heapspy/internal/analysis/leak"
	"github.com/heapspy/heapspy/internal/capture/sampler"
	"github.com/heapspy/heapspy/internal/symbol"
	"github.com/heapspy/heapspy/internal/target"
)

//go:embed watch.js
var watchScript string

const (
	// lease is how long a watcher waits for word from heapspy. It ends within two of them if heapspy is killed.
	lease = 5 * time.Second
	// asyncDepth is how many earlier tasks a stack goes back through.
	asyncDepth = 32
	// callTimeout bounds setting up, and putting back. A collection is part of the latter.
	callTimeout = 2 * time.Minute
)

// Watch is the watching of one isolate.
type Watch struct {
	isolate *target.Isolate
	holders []leak.Watched
	// interval is that of V8's sampler, or 0 if this watch does without it.
	interval int64
	// id marks this watch's console messages, and names its group of objects.
	id string
	// watchers are the object ids of watch.js's, one for each holder. Those of one realm are the same object.
	watchers    []string
	stopRenewal func()
	stopEvents  func()

	mu     sync.Mutex
	stacks map[insertion]*stackTrace
	// order has every insertion as it came.
	order []insertion
}

// insertion identifies one among those of all realms.
type insertion struct{ Request, Index int }

// Start begins to watch. A holder that cannot be watched gives no insertions. The caller must call Stop.
// With an interval it takes over V8's sampler, which must be the caller's, to find the functions that ran before each insertion.
func Start(ctx context.Context, isolate *target.Isolate, holders []leak.Watched, interval int64) *Watch {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	w := &Watch{isolate: isolate, holders: holders, id: "heapspy.insertions." + rand.Text(), stacks: map[insertion]*stackTrace{}}
	// Each lookup walks the heap, so all are done before the first lease begins.
	found := make([]objects, len(holders))
	for number, holder := range holders {
		found[number] = w.lookUp(ctx, holder)
	}
	if interval > 0 {
		if _, err := sampler.Rotate(ctx, isolate.Session, sampler.Config{Interval: interval}); err == nil {
			w.interval = interval
		}
	}
	w.stopEvents = isolate.Session.On("Runtime.consoleAPICalled", w.noteStack)
	isolate.Session.Send("Runtime.enable", nil)
	isolate.Session.Send("Debugger.setAsyncCallStackDepth", map[string]int{"maxDepth": asyncDepth})
	for number := range holders {
		if watcher := w.watch(ctx, number, found[number]); watcher != "" {
			w.watchers = append(w.watchers, watcher)
		}
	}
	w.keepRenewing()
	return w
}

// objects are the arguments of watch.js. One that could not be found has no id.
type objects struct{ holder, owner, callback remoteObject }

func (w *Watch) lookUp(ctx context.Context, watched leak.Watched) objects {
	found := objects{w.object(ctx, watched.Holder), w.object(ctx, watched.Owner), w.object(ctx, watched.Callback)}
	switch {
	case watched.Metric != "":
		// If this fails, nothing is watched.
		_ = target.Evaluate(w.isolate.Session, target.Evaluation{Expression: "globalThis", ObjectGroup: w.id})(ctx, &found.holder)
	case watched.InBrowser:
		found.holder = cmp.Or(found.holder, found.callback)
	case found.holder.ObjectID == "":
		// A string has no id, and grows in a field of its owner.
		return objects{holder: found.owner}
	}
	return found
}

// watch returns the object id of the realm's watcher, or "".
func (w *Watch) watch(ctx context.Context, number int, found objects) string {
	if found.holder.ObjectID == "" {
		return ""
	}
	watched := w.holders[number]
	request := map[string]any{
		"id": w.id, "number": number, "leaseMS": lease.Milliseconds(), "markerBytes": w.interval * markerIntervals,
		"metric": watched.Metric, "inBrowser": watched.InBrowser,
	}
	var reply struct{ Result remoteObject }
	err := w.isolate.Session.Call(ctx, "Runtime.callFunctionOn", map[string]any{
		"objectId": found.holder.ObjectID, "objectGroup": w.id, "silent": true,
		"functionDeclaration": declaration(target.InterruptScript + watchScript + "\nreturn heapspyWatch.apply(this, arguments);"),
		"arguments":           []any{map[string]any{"value": request}, found.owner, found.callback},
	}, &reply)
	if err != nil {
		return ""
	}
	return reply.Result.ObjectID
}

type remoteObject struct {
	ObjectID string `json:"objectId,omitempty"`
}

func declaration(body string) string {
	return fmt.Sprintf("function () { 'use strict'; %s\n//# sourceURL=%sinsertions\n}", body, symbol.OwnScheme)
}

// object finds an object of the last snapshot, unless it is gone or JavaScript cannot see it.
func (w *Watch) object(ctx context.Context, id uint32) remoteObject {
	var reply struct{ Result remoteObject }
	params := map[string]string{"objectId": strconv.Itoa(int(id)), "objectGroup": w.id}
	if id == 0 || w.isolate.Session.Call(ctx, "HeapProfiler.getObjectByHeapObjectId", params, &reply) != nil {
		return remoteObject{}
	}
	return reply.Result
}

// send calls a method of a watcher, and returns the function that waits for the reply.
func (w *Watch) send(watcher, method string) func(context.Context, any) error {
	return w.isolate.Session.Send("Runtime.callFunctionOn", map[string]any{
		"objectId": watcher, "functionDeclaration": declaration("return this." + method + "();"), "returnByValue": true, "silent": true,
	})
}

func (w *Watch) keepRenewing() {
	stopped := make(chan struct{})
	var renewal sync.WaitGroup
	renewal.Go(func() {
		for {
			select {
			case <-stopped:
				return
			case <-time.After(lease / 5):
			}
			for _, watcher := range w.watchers {
				w.send(watcher, "renew")
			}
		}
	})
	w.stopRenewal = func() {
		close(stopped)
		renewal.Wait()
	}
}

// noteStack runs on the socket's reader.
func (w *Watch) noteStack(params json.RawMessage) {
	var call struct {
		Args       []struct{ Value any }
		StackTrace *stackTrace
	}
	if json.Unmarshal(params, &call) != nil || len(call.Args) != 3 || call.Args[0].Value != w.id {
		return
	}
	request, _ := call.Args[1].Value.(float64)
	index, _ := call.Args[2].Value.(float64)
	w.mu.Lock()
	defer w.mu.Unlock()
	noted := insertion{int(request), int(index)}
	w.stacks[noted] = call.StackTrace
	w.order = append(w.order, noted)
}

// survivor is an insertion whose entry was still there at the end.
type survivor struct {
	insertion
	What string
}

// Stop puts everything back, even if ctx has ended, and returns the stacks whose entries stayed.
func (w *Watch) Stop(ctx context.Context, names symbol.Options) []leak.Trace {
	survivors, profile := w.putBack(context.WithoutCancel(ctx))
	w.mu.Lock()
	defer w.mu.Unlock()
	survivors = slices.DeleteFunc(survivors, func(s survivor) bool {
		return w.stacks[s.insertion] == nil || s.Request < 0 || s.Request >= len(w.holders)
	})
	traces := w.name(ctx, survivors, names)
	if profile != nil && len(survivors) > 0 {
		recent := w.recentFunctions(ctx, profile, names)
		for i, s := range survivors {
			traces[i].Recent = recent[s.insertion]
		}
	}
	return traces
}

func (w *Watch) putBack(ctx context.Context) (survivors []survivor, profile *sampler.Profile) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	session := w.isolate.Session
	w.stopRenewal()
	for _, watcher := range w.watchers {
		w.send(watcher, "stop")
	}
	session.Send("Debugger.setAsyncCallStackDepth", map[string]int{"maxDepth": 0})
	session.Send("Runtime.discardConsoleEntries", nil)
	session.Send("Runtime.disable", nil)
	if w.interval > 0 {
		profile, _ = sampler.Stop(ctx, session) // Without it, the stacks must do.
	}
	_ = session.Call(ctx, "HeapProfiler.collectGarbage", nil, nil) // Without it, more entries seem to stay.
	for _, watcher := range w.watchers {
		var reply struct{ Result struct{ Value []survivor } }
		if w.send(watcher, "survivors")(ctx, &reply) != nil {
			continue
		}
		for _, found := range reply.Result.Value {
			if !slices.Contains(survivors, found) {
				survivors = append(survivors, found)
			}
		}
	}
	session.Send("Runtime.releaseObjectGroup", map[string]string{"objectGroup": w.id})
	w.stopEvents()
	return survivors, profile
}
