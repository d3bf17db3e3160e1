package target

import (
	"cmp"
	"context"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/heapspy/heapspy/cdpclient"
	"github.com/heapspy/heapspy/internal/target/scripts"
)

type workerAttached struct {
	SessionID  string
	WorkerInfo struct{ Title, URL string }
}

// threadID is in a worker's title, "[worker 7]". Its workerId only counts the workers of one connection.
var threadID = regexp.MustCompile(`\d+`)

// thread follows one worker thread.
//
// Node can make an ending worker wait to be read. But it keeps the worker sessions of a client that
// has vanished, so after a killed heapspy that wait would never end. A worker is therefore read just
// before its end, while an agent holds it or its parent.
type thread struct {
	*Isolate
	agent agent
	id    string
	// ready is closed once it is set up.
	ready chan struct{}
}

// workerStarted follows a worker thread. Nested ones are announced on the main session too.
func (p *process) workerStarted(event workerAttached) {
	th := p.newThread(event)
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.exiting || p.terminated[th.id] {
		delete(p.terminated, th.id)
		_ = th.Session.Close()
		return
	}
	p.threads = append(slices.DeleteFunc(p.threads, func(other *thread) bool { return other.Session.Err() != nil }), th)
	p.noteWorker(th.Session)
	p.target.spawn(func() {
		p.guarded.Do(p.guardWorkers)
		<-p.listed
		p.nameWorkers()
		th.setUp()
		th.agent.serve()
		close(th.ready)
		limit := th.agent.guardWorkers(p.target.ctx)
		if limit > 0 && p.target.spec.Rescue {
			th.guardHeap(limit)
		}
	})
}

func (p *process) newThread(event workerAttached) *thread {
	session := p.Session.Child(event.SessionID)
	th := &thread{id: threadID.FindString(event.WorkerInfo.Title), ready: make(chan struct{}), Isolate: &Isolate{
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
	_, err := th.agent.bindAndJoin(th.target.ctx)
	if err == nil {
		err = th.target.admit(th.target.ctx, th.Isolate)
	}
	if err == nil {
		return
	}
	// A call fails in many ways in a worker that is ending.
	select {
	case <-th.Session.Done():
		err = cdpclient.ErrClosed
	case <-time.After(leaveTimeout):
	}
	th.target.noteUnseen(th.String(), err)
}

// beforeTerminate reads and detaches a worker. Node 20 crashes if it terminates one that is in the middle of an evaluation.
func (p *process) beforeTerminate(id string) {
	p.mu.Lock()
	at := slices.IndexFunc(p.threads, func(th *thread) bool { return th.id == id })
	if at < 0 {
		p.terminated[id] = true
		p.mu.Unlock()
		return
	}
	th := p.threads[at]
	p.mu.Unlock()
	if p.readBeforeEnd(th) {
		th.detach()
	}
}

// readBeforeEnd also reads the workers that th has started, which end with it. It reports whether th answered.
func (p *process) readBeforeEnd(th *thread) bool {
	th.endsByChoice.Store(true)
	// A worker that is blocked in native code does not answer, and must not hold up its parent.
	ctx, cancel := context.WithTimeout(p.target.ctx, leaveTimeout)
	defer cancel()
	var started []string
	if err := th.agent.call("workers")(ctx, &started); err != nil {
		return false
	}
	var nested sync.WaitGroup
	defer nested.Wait()
	for _, id := range started {
		nested.Go(func() { p.beforeTerminate(id) })
	}
	<-th.ready
	p.target.end(Exiting, th.Isolate)
	p.target.end(Exited, th.Isolate)
	return true
}

func (th *thread) detach() {
	ctx, cancel := context.WithTimeout(th.target.ctx, leaveTimeout)
	defer cancel()
	// Node relays a worker's reply even after the detach, and crashes if the socket is closing then.
	_ = th.agent.call("leave")(ctx, nil)
	_ = th.Session.Close()
}

func (p *process) liveThreads() []*thread {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.threads)
}

// awaitWorkers waits until they are set up.
func (p *process) awaitWorkers(threads []*thread) {
	for _, th := range threads {
		select {
		case <-th.ready:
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
	p.awaitWorkers(threads)
	return threads
}

// dropThreads reads and detaches the workers. Closing the socket would not detach them.
func (p *process) dropThreads(threads []*thread) {
	p.target.end(Exited, isolatesOf(threads)...)
	var left sync.WaitGroup
	for _, th := range threads {
		left.Go(th.detach)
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

// fileLabel shortens a script's URL to what stays the same from run to run.
func fileLabel(url string) string {
	if scheme, _, _ := strings.Cut(url, ":"); scheme == "data" || scheme == "blob" {
		return scheme
	}
	url, _, _ = strings.Cut(url, "?")
	return path.Base(cmp.Or(url, "eval"))
}
