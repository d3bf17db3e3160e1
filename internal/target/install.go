package target

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/heapspy/heapspy/cdpclient"
)

// bootPatience is how long a young process or a held worker may take to start. A worker waits in the preload for longer.
const bootPatience = time.Second

// Install runs an expression that may load Node's builtin modules through require. That is unsafe
// while Node loads its own, so it waits a little, and then reports false if the thread is still starting.
func (i *Isolate) Install(ctx context.Context, expression string) (installed bool, err error) {
	expression = "((" + expression + "\n), true)"
	evaluate := i.EvalWithRequire
	switch {
	case !i.Kind.InNode():
		evaluate = i.Eval
	case i.Kind == Thread:
		// A worker has started when it waits in the preload, or has its script in argv.
		expression = fmt.Sprintf("(globalThis[Symbol.for(%q)] === false || globalThis.process?.argv?.length > 1) && %s", releaseSymbol, expression)
	case !i.Held:
		expression = "process.uptime() > 0.3 && " + expression
	}
	for deadline := time.Now().Add(bootPatience); ; {
		err = evaluate(ctx, expression, &installed)
		if installed || err != nil || i.Kind == Thread && !i.Held || !i.Kind.InNode() || time.Now().After(deadline) || !pause(ctx, settlePoll/4) {
			return installed, err
		}
	}
}

// Bind defines a global function whose calls arrive as Runtime.bindingCalled. In Node it goes into the
// main context alone: V8 would also write it to each vm sandbox, and one that throws at that ends the process.
func (i *Isolate) Bind(ctx context.Context, name string) {
	const mainContext = 1
	if i.Kind.InNode() {
		err := i.Session.Call(ctx, "Runtime.addBinding", map[string]any{"name": name, "executionContextId": mainContext}, nil)
		if _, refused := errors.AsType[*cdpclient.Error](err); !refused {
			return
		}
	}
	i.Session.Send("Runtime.addBinding", map[string]string{"name": name})
}
