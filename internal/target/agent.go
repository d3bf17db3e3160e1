package target

import (
	"context"
	_ "embed"
	"encoding/json"
	"fmt"
	"os"
	"time"

	"github.com/heapspy/heapspy/internal/symbol"
	"github.com/heapspy/heapspy/internal/target/nodeproc"
)

//go:embed agent.js
var agentScript string

const (
	// releaseSymbol is the global that the preload waits for.
	releaseSymbol = "heapspy.release"
	// heartbeat is well within the patience of an agent that holds its thread, and idleHeartbeat within
	// that of one that guards workers.
	heartbeat     = 250 * time.Millisecond
	idleHeartbeat = 5 * time.Second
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
	a := agent{i, i.target.agentID}
	onEvent(i.Session, "Runtime.bindingCalled", func(call struct{ Name, Payload string }) {
		if call.Name != a.id {
			return
		}
		a.call("wait")
		i.target.spawn(func() {
			beating, stop := context.WithCancel(i.target.ctx)
			i.target.spawn(func() { a.sendHeartbeats(beating, heartbeat) })
			whileHeld(call.Payload)
			stop()
			a.call("release")
		})
	})
	return a
}

// join installs the agent. One that is to hold its thread needs a binding of its id first.
func (a agent) join(ctx context.Context) (*identity, error) {
	ctx, cancel := withCallTimeout(ctx)
	defer cancel()
	options := map[string]string{"id": a.id}
	if a.isolate.Held {
		options["release"] = releaseSymbol
	}
	for {
		var self *identity
		if err := a.isolate.Eval(ctx, Invocation(InterruptScript+agentScript, "join", options), &self); err != nil {
			return nil, err
		}
		if self != nil {
			a.isolate.hasGetBuiltin = self.HasGetBuiltin
			return self, nil
		}
		if !sleep(ctx, bootPoll) {
			return nil, context.Cause(ctx)
		}
	}
}

func (a agent) bindAndJoin(ctx context.Context) (*identity, error) {
	ctx, cancel := withCallTimeout(ctx)
	defer cancel()
	a.isolate.Bind(ctx, a.id)
	return a.join(ctx)
}

// serve lets a held thread run its first line.
func (a agent) serve() {
	heapspy := 0
	if a.isolate.Local && nodeproc.SharesPIDs(a.isolate.PID) {
		heapspy = os.Getpid()
	}
	a.call("serve", heapspy)
	a.isolate.Session.Send("Runtime.runIfWaitingForDebugger", nil)
}

// guardWorkers makes the thread hold still before it terminates a worker. It returns a worker's own
// heap limit, and does nothing in a thread that has not used worker_threads within a second.
func (a agent) guardWorkers(ctx context.Context) (limit float64) {
	for range startup / settlePoll {
		var known bool
		if err := a.call("knowsWorkers")(ctx, &known); err != nil {
			break
		}
		if known {
			_ = a.isolate.EvalWithRequire(ctx, a.expression("guardWorkers(require)"), &limit)
			break
		}
		sleep(ctx, settlePoll)
	}
	return limit
}

func (a agent) sendHeartbeats(ctx context.Context, every time.Duration) {
	for sleep(ctx, every) && a.isolate.Session.Err() == nil {
		// Waiting for the answer keeps calls from piling up in a thread that is blocked.
		_ = a.call("wait")(ctx, nil)
	}
}

// call queues a call of one of the agent's methods, and returns the function that waits for it.
func (a agent) call(method string, args ...int) (wait func(context.Context, any) error) {
	encoded, _ := json.Marshal(append([]int{}, args...))
	return a.isolate.Send(a.expression(fmt.Sprintf("%s(...%s)", method, encoded)))
}

func (a agent) expression(call string) string {
	return fmt.Sprintf("globalThis[Symbol.for(%q)]?.get(%q)?.%s\n//# sourceURL=%sagent", "heapspy.agents", a.id, call, symbol.OwnScheme)
}
