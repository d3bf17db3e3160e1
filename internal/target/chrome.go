package target

import (
	"cmp"
	"context"
	"errors"
	"net/url"
	"slices"
	"strings"
	"sync"

	"github.com/heapspy/heapspy/cdpclient"
	"github.com/heapspy/heapspy/internal/target/scripts"
)

var kindOfType = map[string]Kind{
	"page": Tab, "webview": Tab, "background_page": Tab, "app": Tab, "iframe": Frame,
	"worker": Worker, "shared_worker": SharedWorker, "service_worker": ServiceWorker,
}

type targetInfo struct{ TargetID, Type, URL string }

type targetAttached struct {
	SessionID          string
	TargetInfo         targetInfo
	WaitingForDebugger bool
}

// chrome follows a tab, or a whole browser that heapspy launched.
type chrome struct {
	target  *Target
	version string
	// reloads is set if the frames and workers that run already are about to end.
	reloads bool
	// unattended is set for a headless browser that heapspy launched.
	unattended bool

	mu sync.Mutex
	// first is the tab that was asked for.
	first *Isolate
	// views are the sessions that are followed. Those with one isolate id share a heap.
	views []*view
	// starting has a channel for each new target, which is closed once it is set up.
	starting []chan struct{}
}

// view is one of Chrome's targets.
type view struct {
	*Isolate
	targetID string
	// chrome.mu guards these. admitted is set for the one view through which its heap is read.
	isolateID string
	admitted  bool
}

func (t *Target) newChrome(ctx context.Context, session *cdpclient.Session) *chrome {
	ctx, cancel := withCallTimeout(ctx)
	defer cancel()
	var browser struct{ Product string }
	_ = session.Call(ctx, "Browser.getVersion", nil, &browser)
	return &chrome{target: t, version: strings.Replace(browser.Product, "/", " ", 1)}
}

// attachTab follows a tab that is open already, and the shared workers of its origin.
func (t *Target) attachTab(ctx context.Context, session *cdpclient.Session, info targetInfo) error {
	c := t.newChrome(ctx, session)
	c.reloads = t.spec.Reload
	tab, err := c.follow(ctx, session, targetAttached{TargetInfo: info, WaitingForDebugger: c.reloads}, nil)
	if err != nil {
		return err
	}
	if c.reloads && tab.loading != nil {
		tab.loading.request()
		session.Send("Page.reload", nil)
	}
	// Shared workers belong to the browser, so a tab's auto-attach does not bring them.
	onEvent(session, "Target.targetCreated", func(created struct{ TargetInfo targetInfo }) {
		if originOf(created.TargetInfo.URL) == originOf(tab.rawURL()) {
			attached := session.Send("Target.attachToTarget", map[string]any{"targetId": created.TargetInfo.TargetID, "flatten": true})
			c.setUp(func() { _ = attached(t.ctx, nil) })
		}
	})
	listing, cancel := withCallTimeout(ctx)
	defer cancel()
	_ = session.Call(listing, "Target.setDiscoverTargets", map[string]any{"discover": true, "filter": filterOf("shared_worker")}, nil)
	c.awaitTargets(listing)
	return nil
}

// followBrowser follows every tab and worker of a fresh browser, and returns its blank tab, which
// is named after the page that it is about to open.
func (t *Target) followBrowser(ctx context.Context, browser *cdpclient.Session, page string) (*Isolate, error) {
	c := t.newChrome(ctx, browser)
	c.unattended = t.isHeadless()
	blank := make(chan targetAttached, 1)
	awaitingBlank := true
	onEvent(browser, "Target.attachedToTarget", func(event targetAttached) {
		if awaitingBlank && event.TargetInfo.Type == "page" {
			awaitingBlank = false
			blank <- event
		} else {
			c.attached(browser, event, nil)
		}
	})
	waiting, cancel := context.WithTimeoutCause(ctx, browserStartTimeout, errSilent)
	defer cancel()
	params := autoAttach()
	params["filter"] = filterOf("page", "shared_worker", "service_worker")
	if err := browser.Call(waiting, "Target.setAutoAttach", params, nil); err != nil {
		return nil, err
	}
	select {
	case event := <-blank:
		session := browser.Child(event.SessionID)
		// The renderer may still be starting, which takes longer than an answer should.
		_ = session.Call(waiting, "Runtime.getIsolateId", nil, nil)
		event.TargetInfo.URL = page
		event.WaitingForDebugger = true
		return c.follow(ctx, session, event, nil)
	case <-waiting.Done():
		return nil, context.Cause(waiting)
	}
}

func autoAttach() map[string]any {
	return map[string]any{"autoAttach": true, "waitForDebuggerOnStart": true, "flatten": true}
}

func filterOf(types ...string) (filter []map[string]string) {
	for _, name := range types {
		filter = append(filter, map[string]string{"type": name})
	}
	return filter
}

// attached takes a target that Chrome has announced. It waits until it is resumed, wanted or not.
func (c *chrome) attached(through *cdpclient.Session, event targetAttached, parent *Isolate) {
	session := through.Child(event.SessionID)
	c.setUp(func() {
		if _, err := c.follow(c.target.ctx, session, event, parent); err != nil {
			c.target.noteUnseen(event.TargetInfo.Type+" "+c.target.spec.Mask.URL(event.TargetInfo.URL), err)
			session.Send("Runtime.runIfWaitingForDebugger", nil)
		}
	})
}

func (c *chrome) setUp(task func()) {
	ready := make(chan struct{})
	c.mu.Lock()
	c.starting = append(c.starting, ready)
	c.mu.Unlock()
	c.target.spawn(func() {
		task()
		close(ready)
		c.mu.Lock()
		defer c.mu.Unlock()
		c.starting = slices.DeleteFunc(c.starting, func(other chan struct{}) bool { return other == ready })
	})
}

// awaitTargets waits until the targets announced so far, and those found through them, are set up.
func (c *chrome) awaitTargets(ctx context.Context) {
	for ctx.Err() == nil {
		c.mu.Lock()
		starting := slices.Clone(c.starting)
		c.mu.Unlock()
		if len(starting) == 0 {
			return
		}
		select {
		case <-starting[0]:
		case <-ctx.Done():
		}
	}
}

func (c *chrome) follow(ctx context.Context, session *cdpclient.Session, event targetAttached, parent *Isolate) (*Isolate, error) {
	info := event.TargetInfo
	if info.Type == "service_worker" && parent != nil {
		// Its tab's session holds back the fetch of its script, and until then it has no isolate to answer.
		session.Send("Runtime.runIfWaitingForDebugger", nil)
		event.WaitingForDebugger = false
	}
	v := c.newView(session, event, parent)
	if v == nil {
		session.Send("Runtime.runIfWaitingForDebugger", nil)
		if parent == nil && c.first == nil {
			return nil, errors.New("a target of type " + info.Type + " has no heap to read; choose a tab with --tab")
		}
		return nil, nil
	}
	onEvent(session, "Inspector.targetCrashed", func(struct{}) { c.target.spawn(func() { c.crashed(v) }) })
	onEvent(session, "Target.attachedToTarget", func(event targetAttached) { c.attached(session, event, v.Isolate) })
	session.Send("Inspector.enable", nil)
	if err := c.identify(ctx, v); err != nil {
		return nil, err
	}
	if v.Kind.HasDOM() {
		c.followDialogs(v)
		c.followNavigations(v)
	}
	c.target.spawn(func() {
		<-session.Done()
		c.forget(v)
	})
	attaching := session.Send("Target.setAutoAttach", autoAttach())
	session.Send("Runtime.runIfWaitingForDebugger", nil)
	ctx, cancel := withCallTimeout(ctx)
	defer cancel()
	_ = attaching(ctx, nil)
	return v.Isolate, nil
}

// newView returns nil for a target that has no heap of interest, or is followed already: a service
// worker is announced through the browser and through each of its tabs.
func (c *chrome) newView(session *cdpclient.Session, event targetAttached, parent *Isolate) *view {
	info := event.TargetInfo
	kind, known := kindOfType[info.Type]
	c.mu.Lock()
	defer c.mu.Unlock()
	internal := c.first != nil && isBrowsersOwn(info.URL) && !isBrowsersOwn(c.first.rawURL())
	belongsToDocument := kind == Frame || kind == Worker
	endsAtReload := c.reloads && belongsToDocument && !event.WaitingForDebugger
	wanted := known && !internal && !endsAtReload
	followed := slices.ContainsFunc(c.views, func(v *view) bool { return v.targetID == info.TargetID && v.Session.Err() == nil })
	if !wanted || followed {
		return nil
	}
	i := &Isolate{
		Session: session, Kind: kind, Parent: parent, Held: event.WaitingForDebugger, Version: c.version,
		target: c.target, url: info.URL, name: webLabel(kind, info.URL),
	}
	c.first = cmp.Or(c.first, i)
	if parent == nil && kind != Tab && i != c.first {
		i.Parent = c.first
	}
	if kind == Worker && i.Parent != nil {
		i.Parent.noteWorker(session)
	}
	// Maps are fetched at the end, when a frame may be gone. A worker has no frame to fetch for.
	i.Scripts = scripts.New(session, scripts.InPage(c.first.Session, c.target.spec.NoDebugger))
	v := &view{Isolate: i, targetID: info.TargetID}
	c.views = append(c.views, v)
	return v
}

// isBrowsersOwn is true for a URL such as chrome://newtab, and for those of extensions.
func isBrowsersOwn(url string) bool { return strings.HasPrefix(url, "chrome") }

// identify admits a view unless its heap is read through another: frames and popups of one site
// share an isolate, and so its one sampler.
func (c *chrome) identify(ctx context.Context, v *view) error {
	asking, cancel := withCallTimeout(ctx)
	defer cancel()
	var isolate struct{ ID string }
	if err := v.Session.Call(asking, "Runtime.getIsolateId", nil, &isolate); err != nil {
		return err
	}
	c.mu.Lock()
	isNew := v.isolateID == ""
	v.isolateID = isolate.ID
	admit := !v.admitted && !slices.ContainsFunc(c.views, func(other *view) bool {
		return other.admitted && other.isolateID == isolate.ID && other.Session.Err() == nil
	})
	v.admitted = v.admitted || admit
	c.mu.Unlock()
	if admit {
		return c.target.admit(ctx, v.Isolate)
	}
	for _, hooks := range c.target.hooks {
		if isNew && hooks.Shared != nil {
			hooks.Shared(ctx, v.Isolate)
		}
	}
	return nil
}

// reconsider gives each heap that has lost its view another. It is due whenever a view ends or
// moves to another process.
func (c *chrome) reconsider(moved *view) {
	c.mu.Lock()
	waiting := slices.DeleteFunc(slices.Clone(c.views), func(v *view) bool { return v.admitted || v.isolateID == "" || v == moved })
	c.mu.Unlock()
	if moved != nil {
		waiting = append([]*view{moved}, waiting...)
	}
	for _, v := range waiting {
		if err := c.identify(c.target.ctx, v); err != nil && v.Session.Err() == nil {
			c.target.noteUnseen(v.String(), err)
		}
	}
}

func (c *chrome) forget(v *view) {
	c.mu.Lock()
	c.views = slices.DeleteFunc(c.views, func(other *view) bool { return other == v })
	c.mu.Unlock()
	c.reconsider(nil)
}

// crashed ends a session whose calls would otherwise wait for ever.
func (c *chrome) crashed(v *view) {
	// Chrome reports a service worker that it has put to sleep, and a shared worker's end, as a crash.
	if v.Kind.HasDOM() {
		c.target.Warn("%s crashed", v)
	}
	_ = v.Session.Close()
}

// webLabel leaves out the port, the query and the fragment, which change from run to run.
func webLabel(kind Kind, address string) string {
	parsed, err := url.Parse(address)
	switch {
	case err != nil || address == "":
		return string(kind)
	case !kind.HasDOM() || parsed.Scheme == "file" || parsed.Scheme == "data":
		return string(kind) + " " + fileLabel(address)
	case parsed.Host == "":
		return string(kind) + " " + address
	}
	return string(kind) + " " + parsed.Hostname() + parsed.Path
}

func originOf(address string) string {
	parsed, err := url.Parse(strings.TrimPrefix(address, "blob:"))
	if err != nil {
		return address
	}
	return parsed.Scheme + "://" + parsed.Host
}
