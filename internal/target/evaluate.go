package target

import (
	"cmp"
	"context"
	_ "embed"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/heapspy/heapspy/cdpclient"
	"github.com/heapspy/heapspy/internal/symbol"
	"github.com/heapspy/heapspy/internal/target/promise"
)

//go:embed safepoint.js
var safePointScript string

// InterruptScript goes before a script that needs a timer, or a listener on Node's process.
//
//go:embed interrupt.js
var InterruptScript string

// Evaluation is JavaScript to run in a target.
//
// In Node it can interrupt the program at any call or loop, also one inside Node's own library. So it
// must not load a module unless it runs through EvalWithRequire or Install, and it gets timers and
// listeners only through InterruptScript. setImmediate is safe anywhere.
type Evaluation struct {
	Expression string
	// ContextID picks a realm. 0 is the isolate's main one.
	ContextID int
	// Await waits for a promise. A busy isolate never answers that.
	Await bool
	// ObjectGroup, if set, keeps the value in the target until that group is released. The result is
	// then the protocol's RemoteObject, and not the value.
	ObjectGroup string

	withRequire bool
	// isPageAction counts as the user's gesture, and may stop at heapspy's breakpoints, as the page's own code does.
	isPageAction bool
}

// Exception is an error that evaluated code threw.
type Exception struct{ Text string }

func (e *Exception) Error() string { return e.Text }

// Evaluate is the one way to run JavaScript in a target. It queues the evaluation, and returns the
// function that waits for it and decodes its value, as JSON, into result unless that is nil.
//
// The code cannot pause. An evaluation may interrupt a function's entry, and if a pause fell inside
// it, V8 would find a half-built frame below and abort the process.
func Evaluate(session *cdpclient.Session, e Evaluation) (wait func(ctx context.Context, result any) error) {
	params := e.params()
	replied := session.Send("Runtime.evaluate", params)
	return func(ctx context.Context, result any) error {
		var reply evaluateReply
		if err := replied(ctx, &reply); err != nil {
			return err
		}
		if reply.ExceptionDetails != nil {
			// The inspector would keep what was thrown alive.
			session.Send("Runtime.releaseObjectGroup", map[string]string{"objectGroup": params.ObjectGroup})
			return reply.exception()
		}
		if result == nil {
			return nil
		}
		return reply.decode(params.ReturnByValue, result)
	}
}

type evaluateParams struct {
	DisableBreaks         bool   `json:"disableBreaks"`
	Silent                bool   `json:"silent"`
	Expression            string `json:"expression"`
	ContextID             int    `json:"contextId,omitempty"`
	AwaitPromise          bool   `json:"awaitPromise,omitempty"`
	IncludeCommandLineAPI bool   `json:"includeCommandLineAPI,omitempty"`
	UserGesture           bool   `json:"userGesture,omitempty"`
	ReturnByValue         bool   `json:"returnByValue"`
	ObjectGroup           string `json:"objectGroup"`
}

func (e Evaluation) params() evaluateParams {
	if e.Await {
		e.Expression = promise.Held(e.Expression)
	}
	return evaluateParams{
		DisableBreaks:         !e.isPageAction,
		Silent:                !e.isPageAction,
		Expression:            e.Expression,
		ContextID:             e.ContextID,
		AwaitPromise:          e.Await,
		IncludeCommandLineAPI: e.withRequire,
		UserGesture:           e.isPageAction,
		ReturnByValue:         e.ObjectGroup == "",
		ObjectGroup:           cmp.Or(e.ObjectGroup, "heapspy"),
	}
}

type evaluateReply struct {
	Result           json.RawMessage
	ExceptionDetails *struct {
		Text      string
		Exception struct {
			Description string
			Value       json.RawMessage
		}
	}
}

func (r *evaluateReply) exception() *Exception {
	thrown := r.ExceptionDetails
	text := cmp.Or(thrown.Exception.Description, string(thrown.Exception.Value), thrown.Text)
	withoutStack, _, _ := strings.Cut(text, "\n    at ")
	return &Exception{withoutStack}
}

// decode leaves result as it is if the value is undefined.
func (r *evaluateReply) decode(byValue bool, result any) error {
	if !byValue {
		return json.Unmarshal(r.Result, result)
	}
	var object struct{ Value json.RawMessage }
	if err := json.Unmarshal(r.Result, &object); err != nil || object.Value == nil {
		return err
	}
	return json.Unmarshal(object.Value, result)
}

// Send queues an expression, and returns the function that waits for its value.
func (i *Isolate) Send(expression string) (wait func(ctx context.Context, result any) error) {
	return Evaluate(i.Session, Evaluation{Expression: expression})
}

// Eval runs an expression and waits for its value. It works on a busy Node too, where it interrupts the program.
func (i *Isolate) Eval(ctx context.Context, expression string, result any) error {
	return i.Send(expression)(ctx, result)
}

// Await is Eval for a promise. A busy isolate never answers it.
func (i *Isolate) Await(ctx context.Context, expression string, result any) error {
	return Evaluate(i.Session, Evaluation{Expression: expression, Await: true})(ctx, result)
}

// EvalWithRequire is Eval for an expression that loads Node's builtin modules through require.
// It waits for a moment at which Node is loading none itself.
func (i *Isolate) EvalWithRequire(ctx context.Context, expression string, result any) error {
	// Node 20 crashes if the command line API is asked of a worker that has just stopped.
	useCommandLineAPI := i.Kind == Process && !i.hasGetBuiltin
	loader := "globalThis.process?.getBuiltinModule"
	if useCommandLineAPI {
		loader = "require"
	}
	guarded := fmt.Sprintf("%s ? { value: ((require) => (%s\n))(%s) } : null\n//# sourceURL=%sinstall",
		atSafePoint(), expression, loader, symbol.OwnScheme)
	for {
		var outcome *struct{ Value json.RawMessage }
		if err := Evaluate(i.Session, Evaluation{Expression: guarded, withRequire: useCommandLineAPI})(ctx, &outcome); err != nil {
			return err
		}
		if outcome != nil {
			if result == nil || outcome.Value == nil {
				return nil
			}
			return json.Unmarshal(outcome.Value, result)
		}
		if !sleep(ctx, bootPoll) {
			return context.Cause(ctx)
		}
	}
}

// atSafePoint is an expression that is true where an interrupt may load a module, or run the program's own code.
func atSafePoint() string { return "(() => {" + safePointScript + "\nreturn isSafePoint(); })()" }

// Invocation makes the expression that calls one function of an embedded script, with its
// arguments as JSON. The script's declarations stay out of the target's globals.
func Invocation(script, function string, args ...any) string {
	encoded, err := json.Marshal(append([]any{}, args...))
	if err != nil {
		panic(err)
	}
	return fmt.Sprintf("(() => {%s\nreturn %s(...%s);})()\n//# sourceURL=%s%s", script, function, encoded, symbol.OwnScheme, function)
}
