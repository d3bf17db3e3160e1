package wasm

import (
	"bytes"
	"cmp"
	"context"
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

// moduleInfo is a module as the agent describes it. Bytes come once from each realm, if they are wanted.
type moduleInfo struct {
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
	<-m.ready
	if m.rewritten != nil {
		return m.rewritten.Bytes
	}
	return nil
}

func (m *loadedModule) sampled() bool { return m.rewritten != nil && m.rewritten.Unsampled == nil }

func (m *loadedModule) untouchedWarning(why any) string {
	return fmt.Sprintf("%s runs untouched, because %v. Its calls of malloc are not sampled; "+
		"heapspy watch --wasm still shows its memory, and its heap if the allocator is a known one", m.name, why)
}

// load returns the module of a moduleInfo, which may not be ready yet. It needs t.mu.
func (t *Tracker) load(o moduleInfo, i *target.Isolate) *loadedModule {
	if known := t.modules[o.ID]; known != nil {
		return known
	}
	m := &loadedModule{ready: make(chan struct{}), name: unknownModule.name}
	if len(t.modules) == maxModules || t.finished {
		if !t.finished {
			t.warn("the target has compiled over %d Wasm modules; "+
				"later ones run untouched, and only their memories' sizes are followed", maxModules)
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
func (t *Tracker) prepare(m *loadedModule, o moduleInfo) {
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
	m.parsed = parsed
	m.rewritten = rewritten
	if parsed != nil {
		m.layout = parsed.Layout()
		m.script.SourceMapURL = parsed.SourceMapURL
		m.script.IsInstruction = parsed.IsInstruction
	}
	switch {
	case err != nil && t.options.Interval > 0:
		t.advise("%s", m.untouchedWarning(err))
	case err != nil:
		t.advise("the stack and the static data of %s may be missing: %v", m.name, err)
	case rewritten != nil && rewritten.Unsampled != nil:
		t.advise("the calls of malloc in %s are not sampled, because %v. Its memory's growth is still followed",
			m.name, rewritten.Unsampled)
	}
}

// locate finds the module's file. Node is given only bytes, so there it is looked for on disk.
func (m *loadedModule) locate(o moduleInfo, i *target.Isolate) {
	m.script = &symbol.Script{URL: m.name, Wasm: true, Remote: !i.SharesDisk}
	if script := i.Scripts.Script(scripts.Ref{URL: o.Loader}); script != nil {
		m.script.Fetch = script.Fetch
		m.script.MapHeader = script.MapHeader
	}
	loader := pathOf(o.Loader)
	if address, err := url.Parse(o.URL); err == nil && address.Opaque == "" && address.Path != "" {
		m.script.URL = o.URL
		m.name = path.Base(address.Path)
	} else if file := findFile(loader, o); i.SharesDisk && file != "" {
		m.script.URL = file
		m.name = filepath.Base(file)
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
func findFile(loader string, o moduleInfo) string {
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

func holds(file string, o moduleInfo) bool {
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
