package target

import (
	"context"
	"fmt"
	"time"
)

// bootPatience is how long a young process or a held worker may take to start. A worker waits in the preload for longer.
const bootPatience = time.Second

// Install runs an expression that may load Node's builtin modules through require. That is unsafe
// while Node loads its own, so it waits a little, and then reports false if the thread is still starting.
func (i *Isolate) Install(ctx context.Context, expression string) (installed bool, err error) {
	params := evaluation{Expression: "(" + expression + "\n), true"}
	switch {
	case i.Kind == Process && i.Held:
		params.IncludeCommandLineAPI = true
	case i.Kind == Process:
		params = evaluation{Expression: "process.uptime() > 0.3 && (" + params.Expression + ")", IncludeCommandLineAPI: true}
	case i.Kind == Thread:
		// Node 20 crashes if the command line API is asked of a worker that has just stopped. A worker
		// has started when it waits in the preload, or has its script in argv.
		params.Expression = fmt.Sprintf("(globalThis[Symbol.for(%q)] === false || globalThis.process?.argv?.length > 1) && "+
			"((require) => (%s))(process.getBuiltinModule)", releaseSymbol, params.Expression)
	}
	for deadline := time.Now().Add(bootPatience); ; {
		err = i.evaluate(ctx, params, &installed)
		if installed || err != nil || i.Kind == Thread && !i.Held || !i.Kind.InNode() || time.Now().After(deadline) || !pause(ctx, settlePoll/4) {
			return installed, err
		}
	}
}
