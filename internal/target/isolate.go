package target

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"sync"

	"github.com/heapspy/heapspy/cdpclient"
	"github.com/heapspy/heapspy/internal/target/promise"
	"github.com/heapspy/heapspy/internal/target/scripts"
)

// Kind is what an isolate runs.
type Kind string

// The kinds of isolate.
const (
	Process       Kind = "process"
	Thread        Kind = "thread"
	Tab           Kind = "tab"
	Frame         Kind = "frame"
	Worker        Kind = "worker"
	SharedWorker  Kind = "shared worker"
	ServiceWorker Kind = "service worker"
)

// InNode reports whether the isolate is a Node process's main thread or one of its workers.
func (k Kind) InNode() bool { return k == Process || k == Thread }

// HasDOM reports whether the isolate has a document.
func (k Kind) HasDOM() bool { return k == Tab || k == Frame }

// mainName labels the first Node process that is no launcher.
const mainName = "main"

// Isolate is one JavaScript heap.
type Isolate struct {
	Session *cdpclient.Session
	Scripts *scripts.Catalog
	Kind    Kind
	// PID is 0 in Chrome, which does not say which process runs a tab.
	PID int
	// Parent is a thread's process, or the tab or frame that a frame or worker was found through.
	Parent *Isolate
	// Held is set if the isolate had not run its first line when it was attached.
	Held bool
	// Local is set for a Node process on this machine, whose PID and paths hold here.
	Local bool
	// Version is the runtime's, such as "Node v22.1.0".
	Version string

	target *Target
	// launcher is set for npm and the like, which start the program but are not it.
	launcher bool
	// loading follows a tab's navigations.
	loading *loading
	// busy is set, once settled, for a Node process whose event loop does not turn.
	settled sync.Once
	busy    bool

	// target.mu guards these.
	name, url     string
	named, hooked bool

	// hookMu keeps hooks from overlapping, and guards the rest.
	hookMu sync.Mutex
	// entered are the hooks that took the isolate.
	entered  []Hooks
	finished bool
}

// Name is the isolate's label: "main", "worker pool.js", "tab localhost/cart". It is unique in the run.
func (i *Isolate) Name() string {
	i.target.mu.Lock()
	defer i.target.mu.Unlock()
	return i.name
}

// URL is the isolate's entry script or document.
func (i *Isolate) URL() string {
	i.target.mu.Lock()
	defer i.target.mu.Unlock()
	return i.url
}

// Top is the process or the tab that the isolate belongs to.
func (i *Isolate) Top() *Isolate {
	for i.Parent != nil {
		i = i.Parent
	}
	return i
}

// IsLauncher reports whether the isolate is npm or the like, which starts the program but is not it.
func (i *Isolate) IsLauncher() bool { return i.launcher }

// String names the isolate in a message.
func (i *Isolate) String() string {
	if i.PID == 0 {
		return i.Name()
	}
	return fmt.Sprintf("%s (pid %d)", i.Name(), i.PID)
}

// Warn adds to the target's warnings.
func (i *Isolate) Warn(format string, args ...any) { i.target.Warn(format, args...) }

// matches applies --only. A project's folder can be called anything, "main" and "worker" too, so
// the folders of a file count only for a text that is a path.
func (i *Isolate) matches(text string) bool {
	if text == mainName && i.Kind.InNode() {
		return i.name == mainName
	}
	where := i.url
	if onDisk := i.Kind.InNode() || strings.HasPrefix(where, "file:"); onDisk && !strings.ContainsAny(text, `/\`) {
		where = fileLabel(strings.ReplaceAll(where, `\`, "/"))
	}
	return strings.Contains(strings.ToLower(i.name+"\n"+where), strings.ToLower(text)) || i.PID != 0 && strconv.Itoa(i.PID) == text
}

// Eval runs an expression and decodes its value, as JSON, into result unless that is nil. It works
// on a busy Node too, where it interrupts the program.
func (i *Isolate) Eval(ctx context.Context, expression string, result any) error {
	return i.evaluate(ctx, evaluation{Expression: expression}, result)
}

// EvalWithRequire is Eval with Node's require in scope, also in an ES module. Loading a builtin
// while the program is loading one is unsafe, so prefer Install.
func (i *Isolate) EvalWithRequire(ctx context.Context, expression string, result any) error {
	if i.Kind == Thread {
		// Node 20 crashes if the command line API is asked of a worker that has just stopped.
		return i.Eval(ctx, "((require) => ("+expression+"\n))(globalThis.process?.getBuiltinModule)", result)
	}
	return i.evaluate(ctx, evaluation{Expression: expression, IncludeCommandLineAPI: true}, result)
}

// Await is Eval for a promise. A busy isolate never answers it.
func (i *Isolate) Await(ctx context.Context, expression string, result any) error {
	return i.evaluate(ctx, evaluation{Expression: expression, AwaitPromise: true}, result)
}

// Invocation makes the expression that calls one function of an embedded script, with its
// arguments as JSON. The script's declarations stay out of the target's globals.
func Invocation(script, function string, args ...any) string {
	encoded, err := json.Marshal(append([]any{}, args...))
	if err != nil {
		panic(err)
	}
	return fmt.Sprintf("(() => {%s\nreturn %s(...%s);})()\n//# sourceURL=%s%s", script, function, encoded, scripts.OwnScheme, function)
}

type evaluation struct {
	Expression            string `json:"expression"`
	AwaitPromise          bool   `json:"awaitPromise"`
	IncludeCommandLineAPI bool   `json:"includeCommandLineAPI"`
	UserGesture           bool   `json:"userGesture"`
	DisableBreaks         bool   `json:"disableBreaks,omitempty"`
	ReturnByValue         bool   `json:"returnByValue"`
	ObjectGroup           string `json:"objectGroup"`
}

// Exception is an error that evaluated code threw.
type Exception struct{ Text string }

func (e *Exception) Error() string { return e.Text }

func (i *Isolate) evaluate(ctx context.Context, params evaluation, result any) error {
	params.ReturnByValue, params.ObjectGroup = true, "heapspy"
	if params.AwaitPromise {
		params.Expression = promise.Held(params.Expression)
	}
	var reply struct {
		Result           struct{ Value json.RawMessage }
		ExceptionDetails *struct {
			Text      string
			Exception struct {
				Description string
				Value       json.RawMessage
			}
		}
	}
	if err := i.Session.Call(ctx, "Runtime.evaluate", params, &reply); err != nil {
		return err
	}
	if thrown := reply.ExceptionDetails; thrown != nil {
		// The inspector would keep what was thrown alive.
		i.Session.Send("Runtime.releaseObjectGroup", map[string]string{"objectGroup": params.ObjectGroup})
		text, _, _ := strings.Cut(cmp.Or(thrown.Exception.Description, string(thrown.Exception.Value), thrown.Text), "\n    at ")
		return &Exception{text}
	}
	if result == nil || reply.Result.Value == nil {
		return nil
	}
	return json.Unmarshal(reply.Result.Value, result)
}

// post runs an expression without waiting for it.
func (i *Isolate) post(expression string) {
	i.Session.Send("Runtime.evaluate", evaluation{Expression: expression, ReturnByValue: true})
}

// onEvent decodes each event of a method for handle, which runs on the socket's reader.
func onEvent[T any](session *cdpclient.Session, method string, handle func(T)) (stop func()) {
	return session.On(method, func(params json.RawMessage) {
		var event T
		if len(params) == 0 || json.Unmarshal(params, &event) == nil {
			handle(event)
		}
	})
}
