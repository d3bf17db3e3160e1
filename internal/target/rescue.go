package target

import (
	"context"
	"path"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	// A program can fill hundreds of MB between two readings of its heap, and V8 gives up on a heap
	// well before its limit. So the Debugger comes on at half the limit, or this far from it.
	safeHeadroom = 768 << 20
	heapPoll     = 250 * time.Millisecond
	// startup is how long a process is taken to be loading Node's own modules.
	startup = time.Second
	// slowStartup is how long it may take to reach its entry script, when a hundred start at once.
	slowStartup = 30 * time.Second
)

// guardHeap turns the Debugger on once the heap is near its limit: V8 then pauses before it dies.
// Until then the process pays nothing for it.
func (p *process) guardHeap() {
	if p.Limit > safeHeadroom*2 {
		p.target.spawn(func() { p.awaitFullHeap(func() {}) })
		return
	}
	if p.Limit > 0 {
		p.Scripts.HoldDebugger(false)
		return
	}
	young := p.age < startup || p.Isolate.Held
	release := func() {}
	if young {
		release = p.Scripts.HoldDebugger(false)
	}
	p.target.spawn(func() {
		// Asking for the limit loads a module, which is unsafe while Node starts.
		if young && !sleep(p.target.ctx, startup) {
			return
		}
		if err := p.EvalWithRequire(p.target.ctx, `require("node:v8").getHeapStatistics().heap_size_limit`, &p.Limit); err == nil {
			p.awaitFullHeap(release)
		}
	})
}

// usedHeap fails once the isolate has ended.
func (i *Isolate) usedHeap() (float64, error) {
	var usage struct{ UsedSize float64 }
	err := i.Session.Call(i.target.ctx, "Runtime.getHeapUsage", nil, &usage)
	return usage.UsedSize, err
}

// awaitFullHeap calls safe whenever the heap is far from its limit.
func (p *process) awaitFullHeap(safe func()) {
	for {
		used, err := p.usedHeap()
		if err != nil {
			return
		}
		if p.Limit-used < max(safeHeadroom, p.Limit/2) {
			p.Scripts.HoldDebugger(false)
			return
		}
		safe()
		if !sleep(p.target.ctx, heapPoll) {
			return
		}
	}
}

// guardHeap has a worker read as its heap nears its limit. Node ends the worker there with no notice, and the process runs on.
func (th *thread) guardHeap(limit float64) {
	// Each reading collects, and V8 gives up on a nearly full heap after a few collections in a row.
	shares := []float64{1.0 / 2, 3.0 / 4, 7.0 / 8}
	every := heapPoll
	if limit < safeHeadroom {
		every = settlePoll
	}
	for passed := 0; sleep(th.target.ctx, every); {
		used, err := th.usedHeap()
		if err != nil {
			return
		}
		th.isFull.Store(used > limit*shares[0])
		reached, _ := slices.BinarySearch(shares, used/limit)
		if reached > passed {
			passed = reached
			th.target.end(Filling, th.Isolate)
		} else if used < limit*shares[0]/2 {
			passed = 0
		}
	}
}

// learnEntry keeps the Debugger on until the entry script is compiled. A script that has run to its
// end is collected, and V8 then no longer knows its URL.
func (i *Isolate) learnEntry() {
	if !i.Held {
		return
	}
	entry := strings.TrimSuffix(path.Base(i.url), path.Ext(i.url))
	ctx, compiled := context.WithTimeout(i.target.ctx, slowStartup)
	release := i.Scripts.HoldDebugger(false)
	// Behind a link the entry has another name, and is then among the program's first scripts.
	soon := sync.OnceFunc(func() { time.AfterFunc(startup, compiled) })
	stop := onEvent(i.Session, "Debugger.scriptParsed", func(script struct{ URL string }) {
		switch name := path.Base(script.URL); {
		case script.URL == "", strings.HasPrefix(script.URL, "node:"), strings.HasPrefix(name, "heapspy"):
		case strings.HasPrefix(name, entry):
			compiled()
		default:
			soon()
		}
	})
	i.target.spawn(func() {
		select {
		case <-ctx.Done():
		case <-i.Session.Done():
		}
		compiled()
		stop()
		release()
	})
}
