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
	"github.com/heapspy/heapspy/internal/symbol"
)

// definitionTimeout is how long a program that heapspy started may take to define the action's function.
const definitionTimeout = 5 * time.Second

var (
	// calledGlobal matches the global that an action such as work() or app.reload() starts with.
	calledGlobal = regexp.MustCompile(`^(?:await\s+)?(?:globalThis\.|window\.|global\.)?([A-Za-z_$][\w$]*)[.(]`)
	// mayBeFunction matches a bare name and a function's literal. Only their form tells them from a call that returns a function.
	mayBeFunction = regexp.MustCompile(`(?s)^(?:[\w$.]+$|(?:async\s*)?(?:\([^()]*\)|[\w$]+)\s*=>|(?:async\s+)?function\b.*}$)`)
	usesRequire   = regexp.MustCompile(`\brequire\b`)
)

// evalAction is the action of --eval.
type evalAction struct {
	host       *Isolate
	evaluation Evaluation
	// flag is the flag as messages show it.
	flag string
}

func (t *Target) prepareEval(ctx context.Context, main *Isolate, source string) (func(context.Context) error, error) {
	source = strings.TrimRight(strings.TrimSpace(source), ";")
	action := evalAction{host: t.hostOf(ctx, main, source), flag: fmt.Sprintf("--eval %q", t.spec.Mask.Text(source))}
	if mayBeFunction.MatchString(source) {
		source = action.host.callIfFunction(ctx, source)
	}
	var err error
	action.evaluation, err = action.host.wrapAction(ctx, source)
	if err != nil {
		return nil, action.explain(err)
	}
	return action.run, nil
}

// callIfFunction turns work and () => work() into calls. As they stand they would do nothing, and be cleared.
func (i *Isolate) callIfFunction(ctx context.Context, source string) string {
	var kind string
	_ = i.Eval(ctx, "typeof ("+source+"\n)\n//# sourceURL="+symbol.OwnScheme+"parse", &kind)
	if kind == "function" {
		return "(" + source + "\n)()"
	}
	return source
}

func (a evalAction) run(ctx context.Context) error {
	err := a.evaluate(ctx)
	refusal, refused := errors.AsType[*cdpclient.Error](err)
	switch {
	case refused && refusal.Message == "Promise was collected" && a.host.Kind.InNode():
		return a.awaitNever(ctx)
	case refused && a.host.loading != nil:
		// An action that navigates takes its own context away.
		a.host.awaitDocument(ctx)
		err = a.host.Session.Err()
	case a.host.loading.pending():
		a.host.awaitDocument(ctx)
	}
	return a.explain(err)
}

// evaluate tries again if the action has put itself off, as that of a busy program does at a bad moment.
func (a evalAction) evaluate(ctx context.Context) error {
	for {
		var putOff bool
		if err := Evaluate(a.host.Session, a.evaluation)(ctx, &putOff); err != nil || !putOff {
			return err
		}
		if !sleep(ctx, bootPoll) {
			return context.Cause(ctx)
		}
	}
}

// awaitNever waits for a promise that nothing can settle. Whether V8 notices that must not change what happens.
func (a evalAction) awaitNever(ctx context.Context) error {
	a.host.Warn("%s returned a promise that can never settle", a.flag)
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-a.host.Session.Done():
		return ErrEnded
	}
}

func (a evalAction) explain(err error) error {
	thrown, threw := errors.AsType[*Exception](err)
	ended := errors.Is(err, cdpclient.ErrClosed) || (isRefusal(err) && a.host.Kind.InNode())
	if ended {
		return ErrEnded
	}
	if !threw {
		return err
	}
	remedy := "mend the action, or catch that in it"
	switch {
	case strings.Contains(thrown.Text, "Code generation from strings disallowed"):
		remedy = "in this process several statements need an await, as in 'await a(); await b()'"
	case strings.Contains(thrown.Text, "is not defined"):
		remedy = fmt.Sprintf("it runs in the global scope of %s, so a module must put its function on globalThis", a.host)
	}
	return fmt.Errorf("%s threw %w; %s", a.flag, &Exception{a.host.target.spec.Mask.Text(thrown.Text)}, remedy)
}

// hostOf finds the process that has the action's global. Under a launcher, or after a top-level
// await, that may be another one than main, or main a moment later.
func (t *Target) hostOf(ctx context.Context, main *Isolate, source string) *Isolate {
	name := calledGlobal.FindStringSubmatch(source)
	if name == nil || name[1] == "require" {
		return main
	}
	ctx, cancel := context.WithTimeout(ctx, definitionTimeout)
	defer cancel()
	for {
		for _, i := range append([]*Isolate{main}, t.tops()...) {
			var defined bool
			err := i.Eval(ctx, fmt.Sprintf(`typeof %s !== "undefined"`, name[1]), &defined)
			// A keyword such as for throws here.
			if defined || (err != nil && i == main) {
				i.settle(ctx)
				return i
			}
		}
		if !main.Held || !sleep(ctx, settlePoll) {
			return main
		}
	}
}

// wrapAction wraps the user's code so that its result is awaited and then dropped.
func (i *Isolate) wrapAction(ctx context.Context, source string) (Evaluation, error) {
	const origin = "\n//# sourceURL=" + symbol.ActionURL
	withRequire := usesRequire.MatchString(source)
	if i.busy {
		guarded := "if (" + atSafePoint() + ") {" + source + "\n;undefined} else true"
		return Evaluation{Expression: guarded + origin, withRequire: withRequire}, nil
	}
	body, err := i.asyncBody(ctx, source)
	if err != nil {
		return Evaluation{}, err
	}
	if !i.Kind.InNode() {
		return Evaluation{Expression: "(async () => {" + body + "})()" + origin, Await: true, isPageAction: true}, nil
	}
	// Node answers nothing else while it evaluates, so the action runs from the event loop instead.
	// Deno's console has no require, so there it loads the builtin modules only.
	const loader = "globalThis.require ?? process.getBuiltinModule"
	expression := "(async (require) => { await " + nextTurn + "; " + body + "})(" + loader + ")" + origin
	return Evaluation{Expression: expression, Await: true, withRequire: withRequire}, nil
}

// asyncBody makes the body of an async function that runs the source and, where it can, awaits its value.
func (i *Isolate) asyncBody(ctx context.Context, source string) (string, error) {
	// With heapspy's URL, this copy of the action and of any secret in it is never saved as a source.
	parse := func(kind, body string) error {
		return i.Eval(ctx, "void "+kind+" () {"+body+"\n}\n//# sourceURL="+symbol.OwnScheme+"parse", nil)
	}
	asExpression := "await (" + source + "\n)"
	if parse("async function", asExpression) == nil {
		return asExpression, nil
	}
	if parse("function", source) == nil {
		// eval gives the value of the last of several statements, but cannot await.
		quoted, err := json.Marshal(source)
		return "await eval(" + string(quoted) + ")", err
	}
	return source + "\n", parse("async function", source)
}
