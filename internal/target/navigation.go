package target

import (
	"context"
	_ "embed"
	"strings"
	"sync"
	"time"

	"github.com/heapspy/heapspy/internal/symbol"
)

//go:embed leaving.js
var leavingScript string

// requestTimeout is how long a navigation that a script asked for may take to begin.
const requestTimeout = 3 * time.Second

// loading knows whether a tab is between two documents.
type loading struct {
	mu        sync.Mutex
	requested time.Time
	started   bool
}

func (l *loading) request() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.requested = time.Now()
	l.started = false
}

func (l *loading) setStarted(started bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.requested = time.Time{}
	l.started = started
}

// pending is false for nil, which an isolate without a document has.
func (l *loading) pending() bool {
	if l == nil {
		return false
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.started || time.Since(l.requested) < requestTimeout
}

func (c *chrome) followNavigations(v *view) {
	v.loading = &loading{}
	onOwnFrame := func(method string, handle func()) {
		onEvent(v.Session, method, func(event struct{ FrameID, Disposition string }) {
			if event.FrameID == v.targetID && (event.Disposition == "" || event.Disposition == "currentTab") {
				handle()
			}
		})
	}
	onOwnFrame("Page.frameRequestedNavigation", v.loading.request)
	onOwnFrame("Page.frameStartedLoading", func() { v.loading.setStarted(true) })
	onOwnFrame("Page.frameStoppedLoading", func() { v.loading.setStarted(false) })

	// Handlers run one at a time, so this needs no lock. A held target has no document to lose.
	saved := v.Held
	onEvent(v.Session, "Page.frameNavigated", func(event struct{ Frame struct{ ID, URL string } }) {
		if event.Frame.ID != v.targetID {
			return
		}
		if !saved && c.target.spec.Rescue {
			v.Warn("%s navigated before it could be read, so what it allocated just before is missing", v)
		}
		saved = false
		v.moveTo(event.Frame.URL)
		c.target.spawn(func() { c.reconsider(v) })
	})
	v.Session.Send("Page.enable", nil)
	if c.target.rescues() {
		c.pauseBeforeLeaving(v, func() { saved = true })
	}
}

// moveTo keeps the isolate's label through a navigation, unless it had no document to be named after.
func (i *Isolate) moveTo(address string) {
	i.target.mu.Lock()
	defer i.target.mu.Unlock()
	if i.url == "" || i.url == "about:blank" {
		i.name = i.target.uniqueName(webLabel(i.Kind, address))
	}
	i.url = address
}

// leavingFunction is the function of leaving.js, and so the end of that script's URL.
const leavingFunction = "watchLeaving"

// pauseBeforeLeaving sets a breakpoint at which the page stops as it leaves its document, so that it can be read.
func (c *chrome) pauseBeforeLeaving(v *view, onSaved func()) {
	onEvent(v.Session, "Debugger.paused", func(paused pausedEvent) { c.handlePause(v, paused, onSaved) })
	onEvent(v.Session, "Debugger.scriptParsed", func(script struct{ ScriptLanguage string }) {
		if script.ScriptLanguage == "WebAssembly" {
			v.Warn("the page runs WebAssembly, which is up to 2 times slower while heapspy stands ready for a navigation; " +
				"--no-debugger avoids that")
		}
	})
	// V8 skips the debugger statements of scripts that are blackboxed, which all but ours are.
	allButOurs := []string{"^(?!" + symbol.OwnScheme + ")"}
	v.Session.Send("Debugger.setBlackboxPatterns", map[string]any{"patterns": allButOurs, "skipAnonymous": true})
	v.Scripts.HoldDebugger(true)
	before, _, _ := strings.Cut(leavingScript, "// heapspy's breakpoint")
	line := strings.Count(before, "\n")
	v.Session.Send("Debugger.setBreakpointByUrl", map[string]any{"url": symbol.OwnScheme + leavingFunction, "lineNumber": line})
	source := Invocation(leavingScript, leavingFunction)
	v.Session.Send("Page.addScriptToEvaluateOnNewDocument", map[string]any{"source": source, "runImmediately": true})
	c.target.atClose(func() {
		ctx, cancel := context.WithTimeout(c.target.ctx, leaveTimeout)
		defer cancel()
		_ = v.Eval(ctx, `globalThis[Symbol.for("heapspy.leaving")]?.()`, nil)
	})
}

type pausedEvent struct {
	Reason         string
	HitBreakpoints []string
	CallFrames     []struct{ Location codeLocation }
}

func (c *chrome) handlePause(v *view, paused pausedEvent, onSaved func()) {
	leaving := len(paused.HitBreakpoints) > 0
	// V8 lists only this session's breakpoints. Whoever set another resumes from it.
	if leaving && !strings.HasSuffix(paused.HitBreakpoints[0], leavingFunction) {
		return
	}
	if leaving {
		onSaved()
	}
	c.target.spawn(func() {
		switch {
		case paused.Reason == "OOM":
			c.target.end(OutOfMemory, v.Isolate)
		case leaving:
			c.target.end(Navigating, c.target.below(v.Isolate)...)
		case len(paused.CallFrames) > 0 && !v.mayBeDebuggerStatement(paused.CallFrames[0].Location):
			v.Warn("another debugger paused %s, and heapspy left it to that one to resume", v)
			return
		}
		v.Session.Send("Debugger.resume", nil)
	})
}

type codeLocation struct {
	ScriptID     string `json:"scriptId"`
	LineNumber   int    `json:"lineNumber"`
	ColumnNumber int    `json:"columnNumber"`
}

// mayBeDebuggerStatement is false if the page was paused for some other reason. V8 skips such a statement only
// while all its debuggers ask for that, and then the others may be ignoring the pause.
func (i *Isolate) mayBeDebuggerStatement(start codeLocation) bool {
	ctx, cancel := withCallTimeout(i.target.ctx)
	defer cancel()
	end := start
	end.ColumnNumber++
	var found struct{ Locations []struct{ Type string } }
	err := i.Session.Call(ctx, "Debugger.getPossibleBreakpoints", map[string]codeLocation{"start": start, "end": end}, &found)
	if err != nil {
		return true
	}
	return len(found.Locations) > 0 && found.Locations[0].Type == "debuggerStatement"
}
