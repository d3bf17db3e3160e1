package record

import (
	"context"
	"crypto/rand"
	_ "embed"
	"encoding/json"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/heapspy/heapspy/internal/symbol"
	"github.com/heapspy/heapspy/internal/target"
)

//go:embed marks.js
var marksScript string

const (
	marksFunction = "heapspyMarks"
	// Each mark costs a collection. Marks may take this long, and one part in marksShare of the rest.
	marksAllowance = 500 * time.Millisecond
	marksShare     = 100
	marksTimeout   = 2 * time.Second
)

// marker labels an isolate's samples with the program's performance.mark calls.
type marker struct {
	isolate *target.Isolate
	id      string
	label   func(context.Context, string)
	since   time.Time

	mu         sync.Mutex
	spent      time.Duration
	breakpoint string
	left       bool
}

// followMarks returns nil for a web worker, which has no way to stand still.
func followMarks(ctx context.Context, i *target.Isolate, label func(context.Context, string)) *marker {
	if !i.Kind.InNode() && !i.Kind.HasDOM() {
		return nil
	}
	m := &marker{isolate: i, id: "heapspy_" + rand.Text(), label: label, since: time.Now()}
	script := target.Invocation(marksScript, marksFunction, map[string]any{"id": m.id, "inNode": i.Kind.InNode()})
	if i.Kind.HasDOM() {
		m.followInPage(script)
		return m
	}
	i.Session.On("Runtime.bindingCalled", func(params json.RawMessage) {
		var call struct{ Name, Payload string }
		if json.Unmarshal(params, &call) == nil && call.Name == m.id {
			m.post("wait")
			go func() {
				m.reached(call.Payload, time.Now())
				m.post("release")
			}()
		}
	})
	ctx, cancel := context.WithTimeout(ctx, marksTimeout)
	defer cancel()
	i.Bind(ctx, m.id)
	if installed, _ := i.Install(ctx, script); !installed {
		i.Send("delete globalThis." + m.id)
	}
	return m
}

// followInPage stops the page at a breakpoint, which goes with the session if heapspy is killed. It
// has no effect while the debugger is off.
func (m *marker) followInPage(script string) {
	session := m.isolate.Session
	before, _, _ := strings.Cut(marksScript, "// heapspy's breakpoint")
	url := symbol.OwnScheme + marksFunction
	session.On("Debugger.paused", func(params json.RawMessage) {
		var paused struct {
			HitBreakpoints []string
			CallFrames     []struct{ CallFrameID string }
		}
		if err := json.Unmarshal(params, &paused); err != nil || len(paused.HitBreakpoints) == 0 {
			return
		}
		if !strings.HasSuffix(paused.HitBreakpoints[0], url) {
			return
		}
		began := time.Now()
		question := map[string]string{"callFrameId": paused.CallFrames[0].CallFrameID, "expression": "name"}
		asked := session.Send("Debugger.evaluateOnCallFrame", question)
		go func() {
			defer session.Send("Debugger.resume", nil)
			ctx, cancel := context.WithTimeout(context.Background(), marksTimeout)
			defer cancel()
			var name struct{ Result struct{ Value string } }
			_ = asked(ctx, &name)
			m.mu.Lock()
			m.breakpoint = paused.HitBreakpoints[0]
			m.mu.Unlock()
			m.reached(name.Result.Value, began)
		}()
	})
	m.isolate.Scripts.HoldDebugger(false)
	session.Send("Debugger.setBreakpointByUrl", map[string]any{"url": url, "lineNumber": strings.Count(before, "\n")})
	session.Send("Page.addScriptToEvaluateOnNewDocument", map[string]any{"source": script, "runImmediately": true})
}

// reached runs while the program stands at a mark. Once marks have cost too much, what follows gets
// no label, since that of an earlier mark would be wrong.
func (m *marker) reached(name string, began time.Time) {
	m.mu.Lock()
	overspent := m.spent > marksAllowance+time.Since(m.since)/marksShare
	left := m.left
	m.mu.Unlock()
	if left {
		return
	}
	if overspent {
		name = ""
		m.isolate.Warn("%s makes marks too often to be read at each, so its samples after second %.0f have no mark",
			m.isolate, time.Since(m.since).Seconds())
	}
	m.label(context.Background(), name)
	if overspent {
		m.leave()
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.spent += time.Since(began)
}

// leave puts performance.mark back. A nil marker has nothing to do.
func (m *marker) leave() {
	if m == nil {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.left = true
	if m.breakpoint != "" {
		m.isolate.Session.Send("Debugger.removeBreakpoint", map[string]string{"breakpointId": m.breakpoint})
	}
	m.post("leave")
}

func (m *marker) post(method string) {
	expression := fmt.Sprintf("globalThis[Symbol.for(%q)]?.%s()\n//# sourceURL=%smarks", m.id, method, symbol.OwnScheme)
	m.isolate.Send(expression)
}
