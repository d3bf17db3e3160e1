package wasm

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/heapspy/heapspy/internal/format/wasmbin"
	"github.com/heapspy/heapspy/internal/symbol"
	"github.com/heapspy/heapspy/internal/target"
	"github.com/heapspy/heapspy/internal/target/scripts"
)

// maxModules bounds what is kept of a program that generates modules as it runs.
const maxModules = 2000

// offer is a module as the agent describes it. Bytes come once from each realm, if they are wanted.
type offer struct {
	ID string
	// Loader is the script that compiles it, and URL is its own, if it was fetched.
	Loader, URL string
	Size        int64
	Bytes       []byte
}

// loadedModule is one distinct module, however many realms compile it.
type loadedModule struct {
	// ready is closed when the rest is filled in. Tracker.mu guards it until then.
	ready chan struct{}
	// name is its file's, as far as that could be found.
	name   string
	script *symbol.Script
	// parsed is nil if the bytes were not sent or not understood, and rewritten if they run untouched.
	parsed    *wasmbin.Module
	layout    wasmbin.Layout
	rewritten *wasmbin.Rewritten
}

func (m *loadedModule) bytesToRun() []byte {
	if <-m.ready; m.rewritten != nil {
		return m.rewritten.Bytes
	}
	return nil
}

func (m *loadedModule) sampled() bool { return m.rewritten != nil && m.rewritten.Unsampled == nil }

func (m *loadedModule) untouchedWarning(why any) string {
	return fmt.Sprintf("%s runs untouched, because %v. Its calls of malloc are not sampled; "+
		"heapspy watch --wasm still shows its memory, and its heap if the allocator is a known one", m.name, why)
}

// load returns the module of an offer, which may not be ready yet. It needs t.mu.
func (t *Tracker) load(o offer, i *target.Isolate) *loadedModule {
	if known := t.modules[o.ID]; known != nil {
		return known
	}
	m := &loadedModule{ready: make(chan struct{}), name: unknownModule.name}
	if len(t.modules) == maxModules || t.finished {
		if !t.finished {
			t.warn("the target has compiled over %d Wasm modules; later ones run untouched, and only their memories' sizes are followed", maxModules)
		}
		close(m.ready)
		return m
	}
	t.modules[o.ID] = m
	m.locate(o, i)
	t.spawn(func() {
		defer close(m.ready)
		t.prepare(m, o)
	})
	return m
}

// prepare reads and rewrites a module. That can take a second, so it holds no lock meanwhile.
func (t *Tracker) prepare(m *loadedModule, o offer) {
	if o.Bytes == nil {
		return
	}
	parsed, err := wasmbin.Parse(o.Bytes)
	if err == nil && !parsed.HasMemory() {
		return
	}
	var rewritten *wasmbin.Rewritten
	if err != nil {
		err = fmt.Errorf("heapspy cannot read it (%w)", err)
	} else if t.options.Interval > 0 {
		rewritten, err = parsed.Rewrite(wasmbin.Options{
			TrackFrees: t.options.Live, Malloc: t.options.Malloc, Free: t.options.Free,
			Note: func(r wasmbin.Rewritten) []byte {
				note, _ := json.Marshal(map[string]any{"key": t.key, "id": o.ID, "headers": r.Headers})
				return note
			},
		})
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if m.parsed, m.rewritten = parsed, rewritten; parsed != nil {
		m.layout, m.script.SourceMapURL, m.script.IsInstruction = parsed.Layout(), parsed.SourceMapURL, parsed.IsInstruction
	}
	switch {
	case err != nil && t.options.Interval > 0:
		t.warn("%s", m.untouchedWarning(err))
	case err != nil:
		t.warn("the stack and the static data of %s may be missing: %v", m.name, err)
	case rewritten != nil && rewritten.Unsampled != nil:
		t.warn("the calls of malloc in %s are not sampled, because %v. Its memory's growth is still followed", m.name, rewritten.Unsampled)
	}
}

// locate finds the module's file. Node is given only bytes, so there it is looked for on disk.
func (m *loadedModule) locate(o offer, i *target.Isolate) {
	m.script = &symbol.Script{URL: m.name, Wasm: true, Remote: !i.Local}
	if script := i.Scripts.Script(scripts.Ref{URL: o.Loader}); script != nil {
		m.script.Fetch = script.Fetch
	}
	loader := pathOf(o.Loader)
	if address, err := url.Parse(o.URL); err == nil && address.Opaque == "" && address.Path != "" {
		m.script.URL, m.name = o.URL, path.Base(address.Path)
	} else if file := findFile(loader, o); i.Local && file != "" {
		m.script.URL, m.name = file, filepath.Base(file)
	} else if base := path.Base(filepath.ToSlash(loader)); strings.HasSuffix(base, "js") {
		// Emscripten names a module after the script that loads it.
		m.name = strings.TrimSuffix(base, path.Ext(base)) + ".wasm"
		m.script.URL = o.Loader[:max(strings.LastIndex(o.Loader, base), 0)] + m.name
	}
}

// pathOf gives the path of a URL. V8 names a CommonJS script by its bare path.
func pathOf(address string) string {
	parsed, err := url.Parse(address)
	if err != nil || len(parsed.Scheme) < 2 {
		return address
	}
	// On Windows a drive follows the first slash.
	if filepath.VolumeName(strings.TrimPrefix(parsed.Path, "/")) != "" {
		return parsed.Path[1:]
	}
	return parsed.Path
}

// findFile looks for a module in its loader's folder and in those just below.
func findFile(loader string, o offer) string {
	const maxFolders = 32
	if !filepath.IsAbs(loader) {
		return ""
	}
	// A package may ship one module under several names.
	if namesake := strings.TrimSuffix(loader, filepath.Ext(loader)) + ".wasm"; holds(namesake, o) {
		return namesake
	}
	folders := []string{filepath.Dir(loader)}
	for n := 0; n < len(folders) && n < maxFolders; n++ {
		entries, _ := os.ReadDir(folders[n])
		for _, entry := range entries {
			file := filepath.Join(folders[n], entry.Name())
			if entry.IsDir() && n == 0 && !strings.HasPrefix(entry.Name(), ".") {
				folders = append(folders, file)
			} else if filepath.Ext(file) == ".wasm" && holds(file, o) {
				return file
			}
		}
	}
	return ""
}

func holds(file string, o offer) bool {
	if info, err := os.Stat(file); err != nil || !info.Mode().IsRegular() || info.Size() != o.Size {
		return false
	}
	if o.Bytes == nil {
		return true
	}
	content, _ := os.ReadFile(file)
	return bytes.Equal(content, o.Bytes)
}

// moduleOf finds a heap's module. One that was compiled on another thread is known by its exports.
// It needs t.mu.
func (t *Tracker) moduleOf(h *memory) (found *loadedModule) {
	if h.Exports == nil {
		return t.modules[h.Module]
	}
	for _, m := range t.modules {
		if m.parsed != nil && slices.Equal(m.parsed.Exports(), h.Exports) {
			if found != nil {
				return nil
			}
			found = m
		}
	}
	return found
}

// nameOf needs t.mu.
func (t *Tracker) nameOf(h *memory) string { return cmp.Or(h.label, t.moduleNameOf(h)) }

// moduleNameOf is the same for all instances of a module. It needs t.mu.
func (t *Tracker) moduleNameOf(h *memory) string {
	if m := t.moduleOf(h); m != nil {
		return m.name
	}
	return "memory"
}

// layouts tells the agent where each memory's stack and static data are.
func (f *follower) layouts(ctx context.Context, r *realm) map[int]wasmbin.Layout {
	f.mu.Lock()
	modules := map[int]*loadedModule{}
	for number, h := range r.heaps {
		if m := f.moduleOf(h); m != nil {
			modules[number] = m
		}
	}
	f.mu.Unlock()
	layouts := map[int]wasmbin.Layout{}
	for number, m := range modules {
		select {
		case <-m.ready:
			if m.parsed != nil {
				layouts[number] = m.layout
			}
		case <-ctx.Done():
		}
	}
	return layouts
}

// answerRequests serves the agent's synchronous requests, which never reach a server. A page's
// session gets those of its workers too.
func (f *follower) answerRequests() {
	session := f.isolate.Session
	session.On("Fetch.requestPaused", func(params json.RawMessage) {
		var paused struct {
			RequestID string
			Request   struct{ PostDataEntries []struct{ Bytes []byte } }
		}
		if json.Unmarshal(params, &paused) != nil {
			return
		}
		var body []byte
		for _, entry := range paused.Request.PostDataEntries {
			body = append(body, entry.Bytes...)
		}
		reply := func(rewritten []byte) {
			session.Send("Fetch.fulfillRequest", map[string]any{
				"requestId": paused.RequestID, "responseCode": 200, "body": base64.StdEncoding.AppendEncode([]byte(f.key), rewritten),
				"responseHeaders": []map[string]string{
					{"name": "Content-Type", "value": "text/plain"}, {"name": "Cache-Control", "value": "no-store"},
					{"name": "Access-Control-Allow-Origin", "value": "*"},
				},
			})
		}
		var o offer
		if json.Unmarshal(body, &o) != nil {
			reply(nil)
			return
		}
		f.mu.Lock()
		defer f.mu.Unlock()
		loaded := f.load(o, f.isolate)
		go func() { reply(loaded.bytesToRun()) }()
	})
	session.Send("Fetch.enable", map[string]any{"patterns": []map[string]string{{"urlPattern": "*/" + f.key}}})
}
