package target

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/heapspy/heapspy/internal/scripts"
)

type workerAttached struct {
	SessionID  string
	WorkerInfo struct{ URL string }
}

// workerStarted follows a worker thread. Nested ones are announced on the main session too.
func (p *process) workerStarted(event workerAttached) {
	session := p.Session.Child(event.SessionID)
	thread := &Isolate{
		Session: session, Scripts: scripts.New(session, p.scriptOptions()), Kind: Thread, Parent: p.Isolate,
		PID: p.Isolate.PID, Held: p.arrival.Held, Local: p.Local, Version: p.Version, target: p.target,
		url: event.WorkerInfo.URL, name: "worker " + fileLabel(event.WorkerInfo.URL),
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.exiting {
		_ = session.Close()
		return
	}
	p.threads = append(slices.DeleteFunc(p.threads, func(other *Isolate) bool { return other.Session.Err() != nil }), thread)
	ready := make(chan struct{})
	p.starting = append(p.starting, ready)
	onEvent(session, "NodeRuntime.waitingForDisconnect", func(struct{}) {
		p.target.spawn(func() {
			<-ready
			p.target.end(Exited, thread)
			_ = session.Close()
		})
	})
	p.post(p.agent("noteWorker()"))
	// Without this, a worker that ends takes its samples with it.
	session.Send("NodeRuntime.notifyWhenWaitingForDisconnect", map[string]bool{"enabled": true})
	p.target.spawn(func() {
		defer close(ready)
		if p.target.rescues() {
			thread.learnEntry()
		}
		p.target.admitOrWarn(thread)
		if thread.Held {
			thread.post(fmt.Sprintf("globalThis[Symbol.for(%q)] = true", releaseSymbol))
		}
		session.Send("Runtime.runIfWaitingForDebugger", nil)
	})
}

// awaitWorkers waits until the workers that have been announced are set up.
func (p *process) awaitWorkers() {
	p.mu.Lock()
	starting := p.starting
	p.starting = nil
	p.mu.Unlock()
	for _, ready := range starting {
		select {
		case <-ready:
		case <-p.Session.Done():
		}
	}
}

// lastThreads refuses further workers, and returns those that there are.
func (p *process) lastThreads() []*Isolate {
	p.mu.Lock()
	threads := p.threads
	p.exiting, p.threads = true, nil
	p.mu.Unlock()
	p.awaitWorkers()
	return threads
}

// dropThreads reads and detaches the workers. One that was still attached would wait for its detach
// while the main thread waited for it, and the process would never end.
func (p *process) dropThreads(threads []*Isolate) {
	p.target.end(Exited, threads...)
	for _, thread := range threads {
		_ = thread.Session.Close()
	}
	p.Session.Send("NodeWorker.disable", nil)
}

// fileLabel shortens a script's URL to what stays the same from run to run.
func fileLabel(url string) string {
	if scheme, _, _ := strings.Cut(url, ":"); scheme == "data" || scheme == "blob" {
		return scheme
	}
	url, _, _ = strings.Cut(url, "?")
	return path.Base(cmp.Or(url, "eval"))
}
