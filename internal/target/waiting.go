package target

import (
	"context"
	"sync"
	"sync/atomic"
)

// passBootstrap takes a Node that waits for a debugger to the program's first line, and returns the
// function that lets it run on. Some builds wait so early that there is no process object to join yet.
func (p *process) passBootstrap(ctx context.Context) (resume func()) {
	ctx, cancel := withCallTimeout(ctx)
	defer cancel()
	var early bool
	if !p.arrival.Held {
		_ = p.Eval(ctx, `typeof process === "undefined"`, &early)
	}
	if !early {
		return func() {}
	}
	var paused atomic.Bool
	stopListening := onEvent(p.Session, "Debugger.paused", func(struct{}) { paused.Store(true) })
	defer stopListening()
	release := p.Scripts.HoldDebugger(true)
	p.Session.Send("Runtime.runIfWaitingForDebugger", nil)
	// Under --inspect-wait no pause will come, and the program is joined as it starts.
	const willNotPause = `globalThis.process?.argv !== undefined && !/--inspect-brk/.test(process.execArgv + process.env.NODE_OPTIONS)`
	running := p.target.spec.NoDebugger
	for !running && !paused.Load() && sleep(ctx, bootPoll) {
		_ = p.Eval(ctx, willNotPause, &running)
	}
	return sync.OnceFunc(func() {
		release()
		p.Session.Send("Debugger.resume", nil)
	})
}
