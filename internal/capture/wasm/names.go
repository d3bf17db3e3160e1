package wasm

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"
	"sync"

	"github.com/heapspy/heapspy/internal/format/wasmbin"
	"github.com/heapspy/heapspy/internal/symbol"
)

// namer gives each Wasm function a name of its own. The zero value is ready.
type namer struct {
	mu     sync.Mutex
	frames map[functionKey]symbol.Frame
	taken  map[string]bool
}

type functionKey struct {
	module *loadedModule
	// url stands for a module that heapspy has not seen compiled.
	url   string
	index int
}

// unknownModule is the script of every such module.
var unknownModule = &loadedModule{name: "module.wasm", script: &symbol.Script{URL: "module.wasm", Wasm: true, Remote: true}}

// numbered matches what V8 calls a function that has no name.
var numbered = regexp.MustCompile(`^(\$?(func)?\d*|.{1,2})$`)

// frame gives a call of a Wasm function its final name. Package symbol finds its file and line.
func (n *namer) frame(c call) symbol.Frame {
	m, key := cmp.Or(c.module, unknownModule), functionKey{module: c.module, index: c.Index}
	if c.module == nil {
		key.url = c.URL
	} else {
		<-m.ready
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if known, ok := n.frames[key]; ok {
		return known
	}
	if n.frames == nil {
		n.frames = map[functionKey]symbol.Frame{}
		n.taken = map[string]bool{}
	}
	f := symbol.Frame{Script: m.script}
	if m.parsed != nil {
		f.Name = m.parsed.FunctionName(c.Index)
		f.Column, f.End = m.parsed.Body(c.Index)
	} else if !numbered.MatchString(c.Name) {
		f.Name = wasmbin.Readable(strings.TrimPrefix(c.Name, "$"))
	}
	if f.Name == "" {
		f.Name = fmt.Sprintf("%s.wasm-function[%d]", strings.TrimSuffix(m.name, ".wasm"), c.Index)
	}
	for base, count := f.Name, 2; n.taken[f.Name]; count++ {
		f.Name = fmt.Sprintf("%s.%d", base, count)
	}
	n.taken[f.Name] = true
	n.frames[key] = f
	return f
}
