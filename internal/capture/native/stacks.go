package native

import (
	"regexp"
	"slices"
	"strings"

	"github.com/heapspy/heapspy/internal/symbol"
	"github.com/heapspy/heapspy/internal/symbol/stacks"
)

// The native functions that work for heapspy start with one of these.
var heapspyFunctions = []string{
	"v8_inspector::", "v8_crdtp::", "node::inspector::",
	"v8::internal::SamplingHeapProfiler::", "v8::internal::HeapProfiler::", "v8::internal::HeapSnapshot",
}

var unknownCode = stacks.Frame{Named: symbol.Function{Name: "unknown_native_code", File: symbol.NodeBinary}}

// push puts a stack into a set, unless it is of heapspy's own work in the process. It needs t.mu.
func (t *Tracker) push(set *stacks.Set, p *process, frames []frame) (stack stacks.Stack, isPrograms bool) {
	var named []stacks.Frame
	for _, f := range frames {
		one := t.nameOf(p, f)
		if isPlumbing(one) {
			continue
		}
		if isHeapspys(one) {
			return 0, false
		}
		named = append(named, one)
	}
	if len(named) == 0 {
		named = append(named, unknownCode)
	}
	for _, one := range slices.Backward(named) {
		stack = set.Push(stack, one)
	}
	return stack, true
}

func (t *Tracker) nameOf(p *process, f frame) stacks.Frame {
	if f.js == nil {
		return stacks.Frame{Named: t.names.function(f.place)}
	}
	named := symbol.Frame{Name: f.js.name, Line: f.js.line, Column: f.js.column}
	if f.js.url != "" {
		named.Script = p.isolate.Scripts.Script(symbol.ScriptRef{URL: f.js.url})
	} else if f.js.line >= 0 {
		named.Script = evaluated
	}
	return stacks.Frame{Frame: named}
}

// evaluated is the script of all code that has no name.
var evaluated = &symbol.Script{}

func isHeapspys(f stacks.Frame) bool {
	if f.Named.Name == "" {
		return symbol.OriginOfFrame(f.Frame) == symbol.Heapspy
	}
	return slices.ContainsFunc(heapspyFunctions, func(prefix string) bool { return strings.HasPrefix(f.Named.Name, prefix) })
}

// plumbing matches C++'s way to malloc, and V8's from JavaScript to native code.
var plumbing = regexp.MustCompile(`^operator new|^Builtins_|FunctionCallback(Wrapper|Arguments)::|HandleApi(Call|Construct)`)

// isPlumbing knows the frames that say nothing. The preload is one, where it passes on the program's own calls.
func isPlumbing(f stacks.Frame) bool {
	switch {
	case f.Named.Name != "":
		return plumbing.MatchString(f.Named.Name)
	case f.Script == nil:
		return f.Name == ""
	}
	return symbol.IsPreload(f.Script.URL)
}

// bufferAllocator matches the functions through which V8 and Node get an ArrayBuffer's contents.
var bufferAllocator = regexp.MustCompile(`^(node|v8)::.*(ArrayBufferAllocator::|BackingStore::Allocate|NewBackingStore)`)

// makesBuffer needs t.mu.
func (t *Tracker) makesBuffer(frames []frame) bool {
	return slices.ContainsFunc(frames, func(f frame) bool {
		return f.js == nil && bufferAllocator.MatchString(t.names.function(f.place).Name)
	})
}
