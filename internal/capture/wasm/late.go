package wasm

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/heapspy/heapspy/cdpclient"
	"github.com/heapspy/heapspy/internal/capture/snapshot"
	"github.com/heapspy/heapspy/internal/target"
)

const (
	// A search of the heap pauses the target for about a second in each 50 MiB of small objects, and takes as much
	// memory as the heap. Up to this size it is made unasked.
	searchedHeap  = 48 << 20
	searchTimeout = 2 * time.Minute
	objectGroup   = "heapspy-wasm"
)

// findOlderMemories deals with the memories that are older than the agent.
func (f *follower) findOlderMemories() {
	i := f.isolate
	if !i.Kind.InNode() {
		// The search that works in Node crashes a tab that has a Wasm table.
		if i.Parent == nil && i.URL() != "about:blank" {
			f.lockAndWarn("%s was open already, so any Wasm memory that it made earlier is not counted; "+
				"--reload or --open sees all of it", i)
		}
		return
	}
	ctx, cancel := context.WithTimeout(f.ctx, searchTimeout)
	defer cancel()
	var usage struct{ UsedSize float64 }
	err := i.Session.Call(ctx, "Runtime.getHeapUsage", nil, &usage)
	wasAsked := f.options.Inspect && !f.options.Unasked
	if usage.UsedSize > searchedHeap && !wasAsked {
		f.lockAndWarn("any Wasm memory that %s made before heapspy came is not counted, "+
			"since the search would pause a heap this large; --wasm searches all the same", i)
		return
	}
	if err == nil {
		err = snapshot.CheckSearch(ctx, i)
	}
	if err == nil {
		err = f.adopt(ctx)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	// A worker refuses calls while it ends.
	_, refused := errors.AsType[*cdpclient.Error](err)
	isEndingWorker := refused && i.Parent != nil
	if err != nil && i.Session.Err() == nil && !isEndingWorker {
		f.warn("any Wasm memory that %s made before heapspy came is not counted: %v", i, err)
	}
	for _, r := range f.realms {
		if len(r.heaps) > 0 && f.options.Interval > 0 {
			f.advise("%s had compiled its Wasm before heapspy came, so its calls of malloc cannot be sampled; "+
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
	var prototype remoteObject
	evaluation := target.Evaluation{Expression: "WebAssembly." + class + ".prototype", ObjectGroup: objectGroup}
	if err := target.Evaluate(f.isolate.Session, evaluation)(ctx, &prototype); err != nil {
		return remoteObject{}, err
	}
	var reply struct{ Objects remoteObject }
	query := map[string]string{"prototypeObjectId": prototype.ObjectID, "objectGroup": objectGroup}
	err := f.isolate.Session.Call(ctx, "Runtime.queryObjects", query, &reply)
	return reply.Objects, err
}
