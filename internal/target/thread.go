package target

import (
	"cmp"
	"context"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/heapspy/heapspy/internal/target/scripts"
)

// endTimeout is how long a worker that is about to end may take to do so.
const endTimeout = 3 * time.Second

type workerAttached struct {
	SessionID  string
	WorkerInfo struct{ Title, URL string }
}

// threadID is in a worker's title, "[worker 7]". Its workerId only counts the workers of one connection.
var threadID = regexp.MustCompile(`\d+`)

// thread follows one worker thread.
//
// Node can make an ending worker wait to be read. But it keeps the worker sessions of a client that
// has vanished, so after a killed heapspy that wait would never end. It is therefore armed only for
// the moments in which the worker is about to end.
type thread struct {
	*Isolate
	agent agent
	id    string
	// leaving is set once the thread is known to end by choice, and full while its heap is near the limit.
	leaving, full atomic.Bool

	armMu sync.Mutex
	arms  int
}

// arm makes the thread wait at its end until disarm is called.
func (th *thread) arm() (armed func(context.Context, any) error, disarm func()) {
	change := func(by int) func(context.Context, any) error {
		th.armMu.Lock()
		defer th.armMu.Unlock()
		th.arms += by
		return th.Session.Send("NodeRuntime.notifyWhenWaitingForDisconnect", map[string]bool{"enabled": th.arms > 0})
	}
	return change(1), func() { change(-1) }
}

// workerStarted follows a worker thread. Nested ones are announced on the main session too.
func (p *process) workerStarted(event workerAttached) {
	th := p.newThread(event)
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.exiting {
		_ = th.Session.Close()
		return
	}
	p.threads = append(slices.DeleteFunc(p.threads, func(other *thread) bool { return other.Session.Err() != nil }), th)
	ready := make(chan struct{})
	p.starting = append(slices.DeleteFunc(p.starting, isClosed), ready)
	th.readAtEnd(ready)
	_, disarm := th.arm()
	p.target.spawn(func() {
		p.guarded.Do(p.guardWorkers)
		<-p.listed
		p.nameWorkers()
		th.setUp()
		disarm()
		th.agent.serve()
		close(ready)
		limit := th.agent.guardWorkers(p.target.ctx)
		if limit > 0 && p.target.spec.Rescue {
			th.guardHeap(limit)
		}
	})
}

func (p *process) newThread(event workerAttached) *thread {
	session := p.Session.Child(event.SessionID)
	th := &thread{id: threadID.FindString(event.WorkerInfo.Title), Isolate: &Isolate{
		Session:    session,
		Scripts:    scripts.New(session, scripts.Options{NoDebugger: p.target.spec.NoDebugger}),
		Kind:       Thread,
		Parent:     p.Isolate,
		PID:        p.Isolate.PID,
		Held:       p.arrival.Held,
		Local:      p.Local,
		SharesDisk: p.SharesDisk,
		Version:    p.Version,
		target:     p.target,
		url:        event.WorkerInfo.URL,
		name:       "worker " + fileLabel(event.WorkerInfo.URL),
	}}
	p.locateFiles(th.Scripts)
	th.agent = newAgent(th.Isolate, func(reason string) { p.whileHeld(th, reason) })
	return th
}

// readAtEnd reads an armed thread as it ends, but not before it is ready.
func (th *thread) readAtEnd(ready <-chan struct{}) {
	onEvent(th.Session, "NodeRuntime.waitingForDisconnect", func(struct{}) {
		ending := Exited
		if th.full.Load() && !th.leaving.Load() {
			ending = OutOfMemory
		}
		th.target.spawn(func() {
			<-ready
			th.target.end(ending, th.Isolate)
			_ = th.Session.Close()
		})
	})
}

// guardWorkers prepares the main thread for having workers.
func (p *process) guardWorkers() {
	ctx, cancel := withCallTimeout(p.target.ctx)
	defer cancel()
	p.agent.guardWorkers(ctx)
	p.target.spawn(func() { p.agent.sendHeartbeats(p.target.ctx, idleHeartbeat) })
}

// nameWorkers numbers workers of one script by their age, so that each run gives them the same names.
// Node announces them in any order.
func (p *process) nameWorkers() {
	threads := p.liveThreads()
	slices.SortFunc(threads, func(a, b *thread) int { return cmp.Or(len(a.id)-len(b.id), cmp.Compare(a.id, b.id)) })
	p.target.mu.Lock()
	defer p.target.mu.Unlock()
	for _, th := range threads {
		p.target.reserveName(th.Isolate)
	}
}

func (th *thread) setUp() {
	if th.target.rescues() {
		th.learnEntry()
	}
	if _, err := th.agent.bindAndJoin(th.target.ctx); err != nil {
		th.target.noteUnseen(th.String(), err)
		return
	}
	th.target.admitOrWarn(th.Isolate)
}

// awaitEnd arms every worker while one ends, since it takes those with it that it has started.
func (p *process) awaitEnd(ending *thread) {
	ending.leaving.Store(true)
	ctx, cancel := context.WithTimeout(p.target.ctx, endTimeout)
	armed, disarm := ending.arm()
	disarms := []func(){disarm}
	for _, th := range p.liveThreads() {
		_, disarm := th.arm()
		disarms = append(disarms, disarm)
	}
	// A worker that is blocked in native code does not answer, and must not hold up its parent.
	waiting, stop := context.WithTimeout(ctx, heartbeat)
	_ = armed(waiting, nil)
	stop()
	p.target.spawn(func() {
		defer cancel()
		select {
		case <-ending.Session.Done():
		case <-ctx.Done():
		}
		for _, disarm := range disarms {
			disarm()
		}
	})
}

func (p *process) liveThreads() []*thread {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.threads)
}

// awaitWorkers waits until the workers that have been announced are set up.
func (p *process) awaitWorkers() {
	p.mu.Lock()
	starting := slices.Clone(p.starting)
	p.mu.Unlock()
	for _, ready := range starting {
		select {
		case <-ready:
		case <-p.Session.Done():
		}
	}
}

// lastThreads refuses further workers, and returns those that there are.
func (p *process) lastThreads() []*thread {
	p.mu.Lock()
	threads := p.threads
	p.threads = nil
	p.exiting = true
	p.mu.Unlock()
	p.awaitWorkers()
	return threads
}

// dropThreads reads and detaches the workers. Closing the socket would not detach them.
func (p *process) dropThreads(threads []*thread) {
	p.target.end(Exited, isolatesOf(threads)...)
	ctx, cancel := context.WithTimeout(p.target.ctx, leaveTimeout)
	defer cancel()
	var left sync.WaitGroup
	for _, th := range threads {
		left.Go(func() {
			// Node relays a worker's reply even after the detach, and crashes if the socket is closing then.
			_ = th.agent.call("leave")(ctx, nil)
			_ = th.Session.Close()
		})
	}
	left.Wait()
	p.Session.Send("NodeWorker.disable", nil)
}

func isolatesOf(threads []*thread) (isolates []*Isolate) {
	for _, th := range threads {
		isolates = append(isolates, th.Isolate)
	}
	return isolates
}

func isClosed(c chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// fileLabel shortens a script's URL to what stays the same from run to run.
func fileLabel(url string) string {
	if scheme, _, _ := strings.Cut(url, ":"); scheme == "data" || scheme == "blob" {
		return scheme
	}
	url, _, _ = strings.Cut(url, "?")
	return path.Base(cmp.Or(url, "eval"))
}
