package target

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/heapspy/heapspy/cdpclient"
	"github.com/heapspy/heapspy/internal/target/scripts"
)

// definitionTimeout is how long a program that heapspy started may take to define the action's function.
const definitionTimeout = 5 * time.Second

// calledGlobal matches the global that an action such as work() or app.reload() starts with.
var calledGlobal = regexp.MustCompile(`^(?:await\s+)?(?:globalThis\.|window\.|global\.)?([A-Za-z_$][\w$]*)[.(]`)

func (t *Target) prepareEval(ctx context.Context, main *Isolate, source string) (func(context.Context) error, error) {
	source = strings.TrimRight(strings.TrimSpace(source), ";")
	host := t.hostOf(ctx, main, source)
	params, err := host.actionOf(ctx, source)
	if err != nil {
		return nil, host.explainAction(source, err)
	}
	return func(ctx context.Context) error {
		err := Evaluate(host.Session, params)(ctx, nil)
		// Whether V8 notices that nothing can settle a promise must not change what happens.
		if refusal, ok := errors.AsType[*cdpclient.Error](err); ok && refusal.Message == "Promise was collected" && host.Kind.InNode() {
			host.Warn("--eval %q returned a promise that can never settle", source)
			select {
			case <-ctx.Done():
				return context.Cause(ctx)
			case <-host.Session.Done():
				return ErrEnded
			}
		}
		// An action that navigates takes its own context away.
		if _, refused := errors.AsType[*cdpclient.Error](err); host.loading != nil && (refused || host.loading.pending()) {
			if host.awaitDocument(ctx); refused {
				err = host.Session.Err()
			}
		}
		return host.explainAction(source, err)
	}, nil
}

func (i *Isolate) explainAction(source string, err error) error {
	_, refused := errors.AsType[*cdpclient.Error](err)
	if thrown, ok := errors.AsType[*Exception](err); ok {
		if strings.Contains(thrown.Error(), "Code generation from strings disallowed") {
			return fmt.Errorf("--eval %q threw %w; in this process several statements need an await, as in 'await a(); await b()'", source, thrown)
		}
		if !strings.Contains(thrown.Error(), "is not defined") {
			return fmt.Errorf("--eval %q threw %w; mend the action, or catch that in it", source, thrown)
		}
		return fmt.Errorf("--eval %q threw %w; it runs in the global scope of %s, so a module must put its function on globalThis", source, thrown, i)
	} else if errors.Is(err, cdpclient.ErrClosed) || (refused && i.Kind.InNode()) {
		return ErrEnded
	}
	return err
}

// hostOf finds the process that has the action's global. Under a launcher, or after a top-level
// await, that may be another one than main, or main a moment later.
func (t *Target) hostOf(ctx context.Context, main *Isolate, source string) *Isolate {
	name := calledGlobal.FindStringSubmatch(source)
	if name == nil {
		return main
	}
	ctx, cancel := context.WithTimeout(ctx, definitionTimeout)
	defer cancel()
	for {
		for _, i := range append([]*Isolate{main}, t.tops()...) {
			var missing bool
			// A keyword such as for throws here, and is not missing either.
			if err := i.Eval(ctx, fmt.Sprintf(`typeof %s === "undefined"`, name[1]), &missing); (!missing || name[1] == "require") && (err == nil || i == main) {
				i.settle(ctx)
				return i
			}
		}
		if !main.Held || !pause(ctx, settlePoll) {
			return main
		}
	}
}

// actionOf wraps the user's code so that its result is awaited and then dropped.
func (i *Isolate) actionOf(ctx context.Context, source string) (Evaluation, error) {
	const origin = "\n//# sourceURL=" + scripts.OwnScheme + "action"
	if i.busy {
		return Evaluation{Expression: source + "\n;undefined" + origin, withRequire: true}, nil
	}
	// eval gives the value of the last of several statements, but cannot await.
	quoted, _ := json.Marshal(source)
	body := "await (" + source + "\n)"
	if i.Eval(ctx, "void async function () {"+body+"}", nil) != nil {
		body = "await eval(" + string(quoted) + ")"
		if i.Eval(ctx, "void function () {"+source+"\n}", nil) != nil {
			body = source + "\n"
			if err := i.Eval(ctx, "void async function () {"+body+"}", nil); err != nil {
				return Evaluation{}, err
			}
		}
	}
	if !i.Kind.InNode() {
		return Evaluation{Expression: "(async () => {" + body + "})()" + origin, Await: true, isPageAction: true}, nil
	}
	// Node answers nothing else while it evaluates, so the action runs from the event loop instead.
	expression := "(async (require) => { await new Promise((resolve) => setImmediate(resolve)); " + body + "})(require)" + origin
	return Evaluation{Expression: expression, Await: true, withRequire: true}, nil
}
