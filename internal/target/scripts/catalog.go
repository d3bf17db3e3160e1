// Package scripts knows an isolate's scripts by their id, and reads their text from the target.
//
// That takes the Debugger domain, which slows Wasm and new Function. So this package also owns the
// domain's switch, and keeps it on only while something holds it.
package scripts

import (
	"cmp"
	"context"
	"encoding/json"
	"strings"
	"sync"
	"time"
	"unique"

	"github.com/heapspy/heapspy/cdpclient"
	"github.com/heapspy/heapspy/internal/symbol"
)

const (
	// loadTimeout bounds reading sources: names are worth less than the recording.
	loadTimeout   = 20 * time.Second
	enableTimeout = 8 * time.Second
	// keptSourceBytes is how much text of collected scripts V8 keeps for us.
	keptSourceBytes = 8 << 20
	// maxAnnounced bounds the list for a program that evaluates code in a loop.
	maxAnnounced = 100_000
)

// Options say how to reach an isolate's files.
type Options struct {
	// Remote is set when the target's files are not on this disk.
	Remote bool
	// Fetch loads a file through the target.
	Fetch func(ctx context.Context, url string) ([]byte, error)
	// MapHeader reads a web script's SourceMap header.
	MapHeader func(ctx context.Context, url string) string
	// NoDebugger keeps the Debugger domain off for good. Sources then come from disk or from Fetch.
	NoDebugger bool
}

// Ref is how a frame of V8's names its script.
type Ref = symbol.ScriptRef

// announcement is a Debugger.scriptParsed event.
type announcement struct {
	ScriptID, URL, SourceMapURL, Hash, ScriptLanguage string
	StartLine, StartColumn                            int
}

type entry struct {
	script *symbol.Script
	hash   string
	// asked is set once the target was asked for the text, whatever it answered.
	asked bool
}

// Catalog holds the scripts of one isolate. It is safe for concurrent use.
type Catalog struct {
	session *cdpclient.Session
	options Options

	// switchMu guards the count of those who hold the Debugger domain, and of those who want pauses.
	switchMu         sync.Mutex
	holders, pausers int

	mu        sync.Mutex
	announced map[string]announcement
	entries   map[string]*entry
	barred    bool
	disowned  map[string]bool
}

// New makes the catalog of a session. With no session, as for a file, scripts have only their URL.
func New(session *cdpclient.Session, options Options) *Catalog {
	c := &Catalog{
		session: session, options: options,
		announced: map[string]announcement{}, entries: map[string]*entry{}, disowned: map[string]bool{},
	}
	if session == nil {
		c.options.NoDebugger = true
		return c
	}
	session.On("Debugger.scriptParsed", c.noteScript)
	return c
}

func (c *Catalog) noteScript(params json.RawMessage) {
	var a announcement
	if err := json.Unmarshal(params, &a); err != nil || symbol.IsRuntime(a.URL) {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	// A tab that moves to another process counts its ids from the start again.
	if known := c.entries[a.ScriptID]; known != nil && known.hash != "" && known.hash != a.Hash {
		delete(c.entries, a.ScriptID)
	}
	if len(c.announced) < maxAnnounced || a.URL != "" {
		c.announced[a.ScriptID] = a
	}
}

// Of makes the catalog of a session about which nothing else is known.
func Of(ctx context.Context, session *cdpclient.Session) *Catalog {
	ctx, cancel := context.WithTimeout(ctx, loadTimeout)
	defer cancel()
	if _, err := (page{session}).mainFrame(ctx); err != nil {
		return New(session, Options{})
	}
	return New(session, InPage(session, false))
}

// SetRemote sets Options.Remote and Options.Fetch. It must come before any script is asked for.
func (c *Catalog) SetRemote(fetch func(ctx context.Context, url string) ([]byte, error)) {
	c.options.Remote = true
	c.options.Fetch = fetch
}

// Remote reports whether the text of scripts is lost with the target.
func (c *Catalog) Remote() bool { return c.options.Remote }

// Script returns the script of a frame, or nil for a builtin. Load fills in its text, before or after.
func (c *Catalog) Script(ref Ref) *symbol.Script {
	c.mu.Lock()
	defer c.mu.Unlock()
	if e := c.entry(ref); e != nil {
		return e.script
	}
	return nil
}

func (c *Catalog) entry(ref Ref) *entry {
	if ref.IsBuiltin() {
		return nil
	}
	key := ref.ID
	if !ref.HasID() || c.options.NoDebugger {
		key += " " + ref.URL
	}
	e := c.entries[key]
	if e == nil || e.isOtherThan(ref) {
		e = &entry{script: &symbol.Script{Remote: c.options.Remote, Fetch: c.options.Fetch, MapHeader: c.options.MapHeader}}
		c.entries[key] = e
	}
	// A script that has its URL may be being named meanwhile, so that is never written again.
	if e.script.URL == "" && ref.URL != "" {
		e.script.URL = ref.URL
	}
	if a, ok := c.announced[ref.ID]; ok && e.hash == "" {
		e.takeIn(a)
	}
	return e
}

// isOtherThan tells that a tab's new process has used an id again. With no announcement, only the URL shows that.
func (e *entry) isOtherThan(ref Ref) bool {
	bothHaveURLs := e.script.URL != "" && ref.URL != ""
	return e.hash == "" && bothHaveURLs && e.script.URL != ref.URL
}

func (e *entry) takeIn(a announcement) {
	e.hash = a.Hash
	if a.ScriptLanguage == "WebAssembly" {
		e.asked = true // It has no text to ask for.
	}
	e.script.URL = cmp.Or(e.script.URL, a.URL)
	e.script.SourceMapURL = a.SourceMapURL
	e.script.StartLine, e.script.StartColumn = a.StartLine, a.StartColumn
}

// CopyTo adds an offline copy of each script to copies, under the original.
func (c *Catalog) CopyTo(copies map[*symbol.Script]*symbol.Script) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, e := range c.entries {
		copies[e.script] = e.script.Offline()
	}
}

// Load reads the text of the scripts that it has not read yet. What fails is left to disk or Fetch.
func (c *Catalog) Load(ctx context.Context, refs []Ref) {
	wanted := c.unread(refs)
	if len(wanted) == 0 || c.debuggerIsOff() {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, loadTimeout)
	defer cancel()
	defer c.HoldDebugger(false)()
	c.read(ctx, wanted)
	// By now the isolate has announced all its scripts.
	c.read(ctx, c.unread(c.linkNamesakes(refs)))
}

func (c *Catalog) read(ctx context.Context, wanted []Ref) {
	waits := make([]func(context.Context, any) error, len(wanted))
	for i, ref := range wanted {
		waits[i] = c.session.Send("Debugger.getScriptSource", map[string]string{"scriptId": ref.ID})
	}
	for i, ref := range wanted {
		var reply struct{ ScriptSource string }
		err := waits[i](ctx, &reply)
		c.mu.Lock()
		e := c.entry(ref)
		e.asked = true
		if err == nil && !strings.HasPrefix(e.script.URL, symbol.OwnScheme) {
			// Many isolates run the same big script.
			e.script.Source = unique.Make(reply.ScriptSource).Value()
		}
		c.mu.Unlock()
	}
}

func (c *Catalog) unread(refs []Ref) (wanted []Ref) {
	c.mu.Lock()
	defer c.mu.Unlock()
	seen := map[*entry]bool{}
	for _, ref := range refs {
		if e := c.entry(ref); e != nil && !e.asked && !seen[e] {
			seen[e] = true
			wanted = append(wanted, ref)
		}
	}
	return wanted
}

// Disown marks a script as heapspy's own where V8 does not tell its URL.
func (c *Catalog) Disown(id string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.disowned[id] = true
}

// Disowned reports whether Disown was called for the script.
func (c *Catalog) Disowned(ref Ref) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.disowned[ref.ID] && (ref.URL == "" || strings.HasPrefix(ref.URL, symbol.OwnScheme))
}

// BarDebugger keeps the Debugger domain from coming on while Wasm may run, or allows it again.
func (c *Catalog) BarDebugger(barred bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.barred = barred
}

// LiftBar allows the Debugger domain until restore is called.
func (c *Catalog) LiftBar() (restore func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	wasBarred := c.barred
	c.barred = false
	return func() {
		if wasBarred {
			c.BarDebugger(true)
		}
	}
}

func (c *Catalog) debuggerIsOff() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.barred || c.options.NoDebugger
}

// HoldDebugger keeps the Debugger domain on until release is called. Unless a holder asks for pauses,
// debugger statements stay inert, and only running out of heap pauses the target. Calls that are
// sent afterwards find the domain on. It may wait, so an event's handler must not call it.
func (c *Catalog) HoldDebugger(pauses bool) (release func()) {
	if c.debuggerIsOff() {
		return func() {}
	}
	c.switchMu.Lock()
	defer c.switchMu.Unlock()
	if pauses {
		c.pausers++
	}
	c.session.Send("Debugger.setSkipAllPauses", map[string]bool{"skip": c.pausers == 0})
	c.holders++
	if c.holders == 1 {
		enabled := c.session.Send("Debugger.enable", map[string]int{"maxScriptsCacheSize": keptSourceBytes})
		// Chrome lets calls about breakpoints and sources overtake this one.
		if c.options.Remote {
			ctx, cancel := context.WithTimeout(context.Background(), enableTimeout)
			defer cancel()
			_ = enabled(ctx, nil)
		}
	}
	c.session.Send("Debugger.setBreakpointsActive", map[string]bool{"active": c.pausers > 0})
	return sync.OnceFunc(func() {
		c.switchMu.Lock()
		defer c.switchMu.Unlock()
		if pauses {
			c.pausers--
		}
		c.holders--
		if c.holders == 0 {
			c.session.Send("Debugger.disable", nil)
		}
	})
}
