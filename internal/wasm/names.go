package wasm

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"sync"

	"github.com/heapspy/heapspy/internal/symbol"
	"github.com/heapspy/heapspy/internal/symbol/sourcemap"
	"github.com/heapspy/heapspy/internal/wasm/module"
)

// namer gives each Wasm function a name of its own. The zero value is ready.
type namer struct {
	mu        sync.Mutex
	functions map[functionKey]symbol.Function
	taken     map[string]bool
	maps      map[*loadedModule]*sourcemap.Map
}

type functionKey struct {
	module *loadedModule
	// url stands for a module whose bytes are unknown.
	url   string
	index int
}

func (n *namer) function(ctx context.Context, c call, root string, warn func(string, ...any)) symbol.Function {
	m, key := c.module, functionKey{module: c.module, index: c.Index}
	if m == nil {
		m, key.url = &loadedModule{name: "module.wasm"}, c.URL
	} else {
		<-m.ready
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if known, ok := n.functions[key]; ok {
		return known
	}
	if n.functions == nil {
		n.functions, n.taken, n.maps = map[functionKey]symbol.Function{}, map[string]bool{}, map[*loadedModule]*sourcemap.Map{}
	}
	f := symbol.Function{File: m.fileName(m.resolve(m.name), root)}
	if m.parsed != nil {
		f.Name = m.parsed.FunctionName(c.Index)
		if source, line := n.placeOf(ctx, m, c.Index, warn); source != "" {
			f.File, f.Line = m.fileName(source, root), line
		}
	} else if !numbered.MatchString(c.Name) {
		f.Name = module.Readable(strings.TrimPrefix(c.Name, "$"))
	}
	if f.Name == "" {
		f.Name = fmt.Sprintf("%s.wasm-function[%d]", strings.TrimSuffix(m.name, ".wasm"), c.Index)
	}
	for base, count := f.Name, 2; n.taken[f.Name]; count++ {
		f.Name = fmt.Sprintf("%s.%d", base, count)
	}
	n.taken[f.Name], n.functions[key] = true, f
	return f
}

// numbered matches what V8 calls a function that has no name.
var numbered = regexp.MustCompile(`^(\$?(func)?\d*|.{1,2})$`)

// placeOf gives the source and the line at which a function starts, if its module has a source map.
func (n *namer) placeOf(ctx context.Context, m *loadedModule, index int, warn func(string, ...any)) (source string, line int) {
	if m.parsed.SourceMapURL == "" {
		return "", 0
	}
	lines, tried := n.maps[m]
	if !tried {
		text, err := m.read(ctx, m.resolve(m.parsed.SourceMapURL))
		if err == nil {
			lines, err = sourcemap.Parse(text)
		}
		if n.maps[m] = lines; err != nil {
			warn("the functions of %s have no file and line: its source map %.100s cannot be read: %v", m.name, m.parsed.SourceMapURL, err)
		}
	}
	if lines == nil {
		return "", 0
	}
	// A map of Wasm has one line, whose columns are offsets in the module.
	start, end := m.parsed.Body(index)
	for _, segment := range lines.Between(sourcemap.Position{Column: int32(start)}, sourcemap.Position{Column: int32(end - 1)}) { //nolint:gosec // V8 takes no module over 1 GiB.
		if segment.Source >= 0 {
			return m.resolve(m.parsed.SourceMapURL, lines.Sources[segment.Source].URL), int(segment.Original.Line) + 1
		}
	}
	return "", 0
}

// resolve follows references, each relative to the one before and the first to the module.
func (m *loadedModule) resolve(references ...string) string {
	at, err := url.Parse(m.location)
	if err != nil || len(at.Scheme) < 2 {
		at = &url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(m.location), "/")}
	}
	for n, reference := range references {
		next, err := url.Parse(reference)
		switch {
		case m.location == "", err != nil, next.Opaque != "" && n == len(references)-1:
			return references[len(references)-1]
		case next.Opaque == "":
			at = at.ResolveReference(next)
		}
	}
	return at.String()
}

func (m *loadedModule) read(ctx context.Context, address string) ([]byte, error) {
	if _, encoded, ok := strings.Cut(address, ";base64,"); ok && strings.HasPrefix(address, "data:") {
		return base64.StdEncoding.DecodeString(encoded)
	}
	switch file := pathOf(address); {
	case m.local && strings.HasPrefix(address, "file:"):
		if info, err := os.Stat(file); err == nil && !info.Mode().IsRegular() {
			return nil, errors.New("it is not a file")
		}
		return os.ReadFile(file)
	case m.fetch != nil && m.location != "":
		return m.fetch(ctx, address)
	}
	return nil, errors.New("it is not where the module is")
}

// fileName writes a location as a profile has it: relative for a file under root, and with no host.
func (m *loadedModule) fileName(location, root string) string {
	file := pathOf(location)
	if !strings.HasPrefix(location, "file:") {
		return strings.TrimPrefix(path.Clean(file), "/")
	}
	root, _ = filepath.Abs(root)
	if relative, err := filepath.Rel(root, file); err == nil && m.local && filepath.IsLocal(relative) {
		file = relative
	}
	return filepath.ToSlash(file)
}

// standardName matches the functions of the C, C++ and Rust libraries, after any return type.
var standardName = regexp.MustCompile(`^(?:[^(<]* )?<*(?:&(?:mut )?)?(?:std|core|alloc|hashbrown|emscripten|wasm_bindgen|__cxxabiv1)::|` +
	`^<\w+ as (?:std|core|alloc)::|^__|^(?:strn?dup|v?asprintf|f(?:d)?open)$`)

// IsLibrary reports whether a Wasm function belongs to its language's library, or has no name to go by.
func IsLibrary(f symbol.Function) bool {
	return standardName.MatchString(f.Name) || strings.Contains(f.File, "/system/lib/") || strings.Contains(f.File, "/.cargo/registry/")
}
