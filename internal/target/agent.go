package target

import (
	"context"
	"crypto/rand"
	_ "embed"
	"fmt"
	"os"
	"time"

	"github.com/heapspy/heapspy/internal/target/scripts"
)

//go:embed agent.js
var agentScript string

const (
	// releaseSymbol is the global that the preload waits for.
	releaseSymbol = "heapspy.release"
	// heartbeat is well within the patience of an agent that holds its thread, and idleBeat within
	// that of one that guards workers.
	heartbeat = 250 * time.Millisecond
	idleBeat  = 5 * time.Second
	// bootPoll is how often a thread that Node is still setting up is tried again.
	bootPoll = 2 * time.Millisecond
	// leaveTimeout is how long a thread may take to let its agent go.
	leaveTimeout = time.Second
)

// agent speaks to agent.js on one thread of a Node process.
type agent struct {
	isolate *Isolate
	id      string
}

// identity is what a thread says of itself.
type identity struct {
	PID            int
	Version, Entry string
	Uptime         float64
	HasGetBuiltin  bool
}

// newAgent calls whileHeld each time that the agent holds its thread, and then lets the thread go.
func newAgent(i *Isolate, whileHeld func(reason string)) agent {
	a := agent{i, "heapspy_" + rand.Text()}
	onEvent(i.Session, "Runtime.bindingCalled", func(call struct{ Name, Payload string }) {
		if call.Name != a.id {
			return
		}
		a.post("wait()")
		i.target.spawn(func() {
			beating, stop := context.WithCancel(i.target.ctx)
			i.target.spawn(func() { a.beat(beating, heartbeat) })
			whileHeld(call.Payload)
			stop()
			a.post("release()")
		})
	})
	return a
}

func (a agent) join(ctx context.Context) (*identity, error) {
	ctx, cancel := promptly(ctx)
	defer cancel()
	options := map[string]string{"id": a.id}
	if a.isolate.Held {
		options["release"] = releaseSymbol
	}
	a.isolate.Bind(ctx, a.id)
	for {
		var self *identity
		if err := a.isolate.Eval(ctx, Invocation(agentScript, "join", options), &self); err != nil || self != nil {
			return self, err
		}
		if !pause(ctx, bootPoll) {
			return nil, context.Cause(ctx)
		}
	}
}

// serve lets a held thread run its first line.
func (a agent) serve(opened bool, port int) {
	own := 0
	if a.isolate.Local {
		own = os.Getpid()
	}
	a.post(fmt.Sprintf("serve(%d, %t, %d)", own, opened, port))
	a.isolate.Session.Send("Runtime.runIfWaitingForDebugger", nil)
}

// guardWorkers makes the thread hold still before it terminates a worker. It returns a worker's own
// heap limit, and does nothing in a thread that has not used worker_threads within a second.
func (a agent) guardWorkers(ctx context.Context) (limit float64) {
	for range startup / settlePoll {
		var known bool
		if a.isolate.Eval(ctx, a.call("knowsWorkers()"), &known) != nil {
			break
		}
		if known {
			_ = a.isolate.EvalWithRequire(ctx, a.call("guardWorkers(require)"), &limit)
			break
		}
		pause(ctx, settlePoll)
	}
	return limit
}

func (a agent) beat(ctx context.Context, every time.Duration) {
	for pause(ctx, every) && a.isolate.Session.Err() == nil {
		// Waiting for the answer keeps calls from piling up in a thread that is blocked.
		_ = a.isolate.Eval(ctx, a.call("wait()"), nil)
	}
}

func (a agent) call(call string) string {
	return fmt.Sprintf("globalThis[Symbol.for(%q)]?.get(%q)?.%s\n//# sourceURL=%sagent", "heapspy.agents", a.id, call, scripts.OwnScheme)
}

func (a agent) post(call string) { a.isolate.Send(a.call(call)) }
