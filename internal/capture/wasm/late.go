package wasm

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/heapspy/heapspy/cdpclient"
	"github.com/heapspy/heapspy/internal/target"
)

const (
	// A search of the heap pauses the target for about a second in each 100 MiB. Up to this size it
	// is made unasked.
	searchedHeap  = 128 << 20
	searchTimeout = 2 * time.Minute
	objectGroup   = "heapspy-wasm"
)

// catchUp deals with the memories that are older than the agent.
func (f *follower) catchUp() {
	i := f.isolate
	if !i.Kind.InNode() {
		// The search that works in Node crashes a tab that has a Wasm table.
		if i.Parent == nil && i.URL() != "about:blank" {
			f.lockAndWarn("%s was open already, so any Wasm memory that it made earlier is not counted; --reload or --open sees all of it", i)
		}
		return
	}
	ctx, cancel := context.WithTimeout(f.ctx, searchTimeout)
	defer cancel()
	var usage struct{ UsedSize float64 }
	err := i.Session.Call(ctx, "Runtime.getHeapUsage", nil, &usage)
	if usage.UsedSize > searchedHeap && !f.options.Inspect {
		f.lockAndWarn("any Wasm memory that %s made before heapspy came is not counted, since the search would pause a heap this large; "+
			"--wasm searches all the same", i)
		return
	}
	if err == nil {
		err = f.adopt(ctx)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	// A worker refuses calls while it ends.
	if _, refused := errors.AsType[*cdpclient.Error](err); err != nil && i.Session.Err() == nil && (!refused || i.Parent == nil) {
		f.warn("any Wasm memory that %s made before heapspy came is not counted: %v", i, err)
	}
	for _, r := range f.realms {
		if len(r.heaps) > 0 && f.options.Interval > 0 {
			f.warn("%s had compiled its Wasm before heapspy came, so its calls of malloc cannot be sampled; "+
				"launch it through heapspy, with -- node ...", i)
		}
	}
}

// adopt searches a Node thread's heap for memories and instances, and gives them to the agent.
func (f *follower) adopt(ctx context.Context) error {
	session := f.isolate.Session
	defer session.Send("Runtime.releaseObjectGroup", map[string]string{"objectGroup": objectGroup})
	memories, err := f.search(ctx, "Memory")
	if err != nil || memories.Description == "Array(0)" {
		return err
	}
	instances, err := f.search(ctx, "Instance")
	if err != nil {
		return err
	}
	// Threads get a shared memory from the main thread, as a rule, so it is counted there.
	ownsShared := f.isolate.Kind == target.Process
	return session.Call(ctx, "Runtime.callFunctionOn", map[string]any{
		"objectId":            memories.ObjectID,
		"functionDeclaration": fmt.Sprintf("function (instances) { globalThis.%s.adopt(this, instances, %t); }", f.key, ownsShared),
		"arguments":           []map[string]string{{"objectId": instances.ObjectID}},
	}, nil)
}

type remoteObject struct{ ObjectID, Description string }

// search must never be used on a browser.
func (f *follower) search(ctx context.Context, class string) (remoteObject, error) {
	var reply struct{ Result, Objects remoteObject }
	err := f.isolate.Session.Call(ctx, "Runtime.evaluate", map[string]string{"expression": "WebAssembly." + class + ".prototype", "objectGroup": objectGroup}, &reply)
	if err == nil {
		err = f.isolate.Session.Call(ctx, "Runtime.queryObjects", map[string]string{"prototypeObjectId": reply.Result.ObjectID, "objectGroup": objectGroup}, &reply)
	}
	return reply.Objects, err
}
