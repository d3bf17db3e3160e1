package target

import (
	"context"
	"fmt"
	"time"
)

const (
	// bootPatience is how long a young process or a held worker may take to start. A worker waits in the preload for longer.
	bootPatience = time.Second
	// bootTime is how long Node takes to set a process up.
	bootTime    = 300 * time.Millisecond
	installPoll = 5 * time.Millisecond
)

// Install runs an expression that may load Node's builtin modules through require. That is unsafe
// while Node loads its own, so it waits a little, and then reports false if the thread is still starting.
func (i *Isolate) Install(ctx context.Context, expression string) (installed bool, err error) {
	expression = "((" + expression + "\n), true)"
	if !i.Kind.InNode() {
		err = i.Eval(ctx, expression, &installed)
		return installed, err
	}
	expression = i.hasStarted() + " && " + expression
	// The caller tries an unheld worker again later, since nothing waits for it.
	patient := i.Kind == Process || i.Held
	for deadline := time.Now().Add(bootPatience); ; {
		err = i.EvalWithRequire(ctx, expression, &installed)
		if installed || err != nil {
			return installed, err
		}
		if !patient || time.Now().After(deadline) || !sleep(ctx, installPoll) {
			return false, nil
		}
	}
}

// hasStarted is an expression that is true once Node has set the thread up.
func (i *Isolate) hasStarted() string {
	switch {
	case i.Kind == Thread:
		// A worker has started when it waits in the preload, or has its script in argv.
		return fmt.Sprintf("(globalThis[Symbol.for(%q)] === false || globalThis.process?.argv?.length > 1)", releaseSymbol)
	case i.Held:
		return "true"
	}
	return fmt.Sprintf("process.uptime() > %g", bootTime.Seconds())
}

// Bind defines a global function whose calls arrive as Runtime.bindingCalled. In Node it goes into the
// main context alone: V8 would also write it to each vm sandbox, and one that throws at that ends the process.
func (i *Isolate) Bind(ctx context.Context, name string) {
	const mainContext = 1
	if i.Kind.InNode() {
		err := i.Session.Call(ctx, "Runtime.addBinding", map[string]any{"name": name, "executionContextId": mainContext}, nil)
		if !isRefusal(err) {
			return
		}
	}
	i.Session.Send("Runtime.addBinding", map[string]string{"name": name})
}
