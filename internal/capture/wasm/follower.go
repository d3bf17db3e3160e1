package wasm

import (
	"cmp"
	"context"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/heapspy/heapspy/cdpclient"
	"github.com/heapspy/heapspy/internal/format/wasmbin"
	"github.com/heapspy/heapspy/internal/symbol"
	"github.com/heapspy/heapspy/internal/target"
)

//go:embed agent/*.js
var agentFiles embed.FS

var agentScript = sync.OnceValue(func() string {
	var script strings.Builder
	script.WriteString(target.InterruptScript)
	for _, name := range []string{"link", "hooks", "sampler", "heap", "agent"} {
		text, _ := agentFiles.ReadFile("agent/" + name + ".js")
		script.Write(text)
	}
	return script.String()
})

const (
	// heartbeat tells the agent that heapspy is there, and finds growth that no hook sees.
	heartbeat = 500 * time.Millisecond
	// callTimeout bounds a call. A tab answers only between tasks.
	callTimeout = 10 * time.Second
	// pollTries is how often a poll is made that finds the agent or the allocator in mid-change.
	pollTries = 5
	// agentGroup holds the handle by which the agent's script is found.
	agentGroup = "heapspy-wasm-agent"
)

// follower is the Tracker's part in one session.
type follower struct {
	*Tracker
	isolate *target.Isolate
	// host is the isolate whose readings include this session's memories.
	host      *target.Isolate
	isolateID string
	realms    []*realm
	// growths wait for the names of their stacks.
	growths []growth
}

// pollOptions is the agent's WasmPoll.
type pollOptions struct {
	Walk bool `json:"walk"`
	// Settle does what is only safe while no Wasm is running: it calls counters and corrects samples.
	Settle  bool                   `json:"settle"`
	Layouts map[int]wasmbin.Layout `json:"layouts,omitempty"`
}

// follow puts the agent into a session. A failure is a warning, since JavaScript can still be measured.
func (t *Tracker) follow(ctx context.Context, i *target.Isolate, shared bool) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	var id struct{ ID string }
	if i.Kind.HasDOM() {
		_ = i.Session.Call(ctx, "Runtime.getIsolateId", nil, &id)
	}
	f, isNew := t.register(i, id.ID, shared)
	if !isNew {
		return
	}
	if t.options.Inspect && !t.options.Unasked {
		i.Scripts.BarDebugger(true)
	}
	if err := f.install(ctx); err != nil {
		if i.Session.Err() == nil {
			t.lockAndWarn("WebAssembly in %s is not measured: %v", i, err)
		}
		return
	}
	if !i.Held {
		f.findOlderMemories()
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.spawn(f.beat)
}

func (t *Tracker) register(i *target.Isolate, isolateID string, shared bool) (f *follower, isNew bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.first = cmp.Or(t.first, i)
	host := i
	if shared {
		host = i.Top()
	}
	for _, other := range t.followers {
		if other.isolate == i {
			f = other
		} else if shared && other.isolateID == isolateID {
			host = other.host
		}
	}
	isNew = f == nil && !t.finished
	if isNew {
		f = &follower{Tracker: t, isolate: i}
		t.followers = append(t.followers, f)
	}
	if f != nil {
		f.host, f.isolateID = host, isolateID
	}
	return f, isNew
}

func (f *follower) install(ctx context.Context) error {
	session := f.isolate.Session
	session.On("Runtime.bindingCalled", func(params json.RawMessage) {
		var call struct {
			Name, Payload      string
			ExecutionContextID int
		}
		if json.Unmarshal(params, &call) == nil && call.Name == f.key {
			f.receive(call.ExecutionContextID, call.Payload)
		}
	})
	// V8 without a JIT has no WebAssembly.
	source := "globalThis.WebAssembly && " + target.Invocation(agentScript(), "startAgent", map[string]any{
		"key":      f.key,
		"interval": f.options.Interval,
		"adapts":   f.options.Adapts,
		"live":     f.options.Live,
		"inspects": f.options.Inspect,
		"counters": append([]string{}, f.options.Counters...),
		"seed":     rand.Int32(), //nolint:gosec // It only places samples.
	})
	f.isolate.Bind(ctx, f.key)
	if f.options.Interval > 0 && !f.isolate.Kind.InNode() && f.isolate.Kind != target.Worker {
		f.answerRequests()
	}
	if !f.isolate.Kind.HasDOM() {
		return f.isolate.Eval(ctx, source, nil)
	}
	// A new document would get the binding by itself only with the Runtime domain on, which makes
	// V8 keep all that the page logs.
	session.On("Page.frameNavigated", func(json.RawMessage) { f.isolate.Bind(f.ctx, f.key) })
	session.Send("Page.enable", nil)
	return session.Call(ctx, "Page.addScriptToEvaluateOnNewDocument", map[string]any{"source": source, "runImmediately": true}, nil)
}

// beat polls the realms that have Wasm, until the session or the Tracker ends.
func (f *follower) beat() {
	defer f.retire()
	for ticks := time.Tick(heartbeat); ; {
		select {
		case <-ticks:
		case <-f.isolate.Session.Done():
			return
		case <-f.ctx.Done():
			return
		}
		if f.isolate.Kind.HasDOM() {
			f.isolate.Bind(f.ctx, f.key)
		}
		// With no deadline, calls do not pile up in a target that is busy.
		for _, r := range f.wasmRealms() {
			_ = f.poll(f.ctx, r, pollOptions{})
		}
		f.mu.Lock()
		if len(f.growths) > 0 {
			f.spawn(f.recordGrowths)
		}
		f.mu.Unlock()
	}
}

func (f *follower) retire() {
	f.recordGrowths()
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, r := range slices.Clone(f.realms) {
		f.end(r)
	}
	f.followers = slices.DeleteFunc(f.followers, func(other *follower) bool { return other == f })
	delete(f.pages, f.isolate)
}

func (f *follower) liveRealms() []*realm {
	return f.realmsWhere(func(r *realm) bool { return !r.ended })
}

func (f *follower) wasmRealms() []*realm {
	return f.realmsWhere(func(r *realm) bool { return !r.ended && r.hasWasm })
}

func (f *follower) realmsWhere(keep func(*realm) bool) []*realm {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(f.realms), func(r *realm) bool { return !keep(r) })
}

// call runs a method of a realm's agent. The result is missing if that agent is gone.
func (f *follower) call(r *realm, method string, args ...any) (wait func(context.Context, any) error) {
	encoded, _ := json.Marshal(append([]any{}, args...))
	f.mu.Lock()
	contextID := r.contextID
	f.mu.Unlock()
	expression := fmt.Sprintf("globalThis.%s?.%s(...%s)\n//# sourceURL=%swasm", f.key, method, encoded, symbol.OwnScheme)
	return target.Evaluate(f.isolate.Session, target.Evaluation{Expression: expression, ContextID: contextID})
}

var errMidChange = errors.New("it was interrupted in mid-change")

// poll has the agent send its figures, which have been received by the time it returns.
func (f *follower) poll(ctx context.Context, r *realm, options pollOptions) error {
	// The answer is the realm's id, or empty in mid-change. A context that has gone, or holds another agent, gives neither.
	var answer *string
	err := f.call(r, "poll", options)(ctx, &answer)
	refusal, refused := errors.AsType[*cdpclient.Error](err)
	contextIsGone := refused && strings.Contains(refusal.Message, "context")
	f.mu.Lock()
	defer f.mu.Unlock()
	switch {
	case err != nil && !contextIsGone:
		return err
	case answer != nil && *answer == "":
		return errMidChange
	case answer == nil || *answer != r.id:
		if !f.isolate.Kind.HasDOM() && !refused && !f.finished {
			f.warn("heapspy was out of touch with %s for too long, and its WebAssembly is no longer measured", f.isolate)
		}
		f.end(r)
		return nil
	}
	for _, h := range r.heaps {
		if h.MidChange && options.Walk {
			return errMidChange
		}
	}
	return nil
}

// refresh takes a whole reading of each realm, and returns the realms that gave one.
func (f *follower) refresh(ctx context.Context, walk bool) (read []*realm) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	for _, r := range f.wasmRealms() {
		options := pollOptions{Walk: walk, Settle: true}
		if walk {
			options.Layouts = f.layouts(ctx, r)
		}
		err := errMidChange
		for try := 0; try < pollTries && errors.Is(err, errMidChange); try++ {
			err = f.poll(ctx, r, options)
		}
		if err == nil || errors.Is(err, errMidChange) {
			read = append(read, r)
		}
	}
	return read
}

// collect gets the last samples, and checks them against the heap.
func (f *follower) collect(ctx context.Context) {
	for _, r := range f.refresh(ctx, f.options.Live) {
		if f.options.Live {
			f.checkSamples(r)
		}
	}
}

// disown tells the isolate's catalog which script is a realm's agent, so that V8's samples of what
// the agent allocates are not taken for the program's.
func (f *follower) disown(contextID int) {
	ctx, cancel := context.WithTimeout(f.ctx, callTimeout)
	defer cancel()
	session := f.isolate.Session
	var function remoteObject
	var about struct {
		InternalProperties []struct {
			Name  string
			Value struct{ Value json.RawMessage }
		}
	}
	wait := target.Evaluate(session, target.Evaluation{Expression: f.key + ".poll", ContextID: contextID, ObjectGroup: agentGroup})
	if err := wait(ctx, &function); err != nil {
		return
	}
	object := map[string]any{"objectId": function.ObjectID, "ownProperties": true}
	_ = session.Call(ctx, "Runtime.getProperties", object, &about)
	session.Send("Runtime.releaseObject", object)
	for _, property := range about.InternalProperties {
		var location struct{ ScriptID string }
		if property.Name == "[[FunctionLocation]]" && json.Unmarshal(property.Value.Value, &location) == nil {
			f.mu.Lock()
			f.host.Scripts.Disown(location.ScriptID)
			f.mu.Unlock()
		}
	}
}

func (f *follower) leave() {
	ctx, cancel := context.WithTimeout(f.ctx, time.Second)
	defer cancel()
	for _, r := range f.liveRealms() {
		_ = f.call(r, "stop")(ctx, nil)
	}
}
