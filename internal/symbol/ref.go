package symbol

// A ScriptRef is how a frame of V8's names its script.
type ScriptRef struct{ ID, URL string }

// HasID reports whether V8 knew the frame's script. It gives a builtin the id 0.
func (r ScriptRef) HasID() bool { return r.ID != "" && r.ID != "0" }

// IsBuiltin reports whether the frame has no script at all.
func (r ScriptRef) IsBuiltin() bool { return r.URL == "" && !r.HasID() }

// Scripts finds the script of a frame: in a live isolate, or in a saved file.
type Scripts interface {
	// Script returns nil for a builtin, and otherwise the same Script for the same ref.
	Script(ScriptRef) *Script
	// Disowned reports whether a script is known to be heapspy's although V8 does not tell its URL.
	Disowned(ScriptRef) bool
}

// FileScripts are the Scripts of a saved file, of which only the URLs are known.
type FileScripts map[ScriptRef]*Script

// Script implements Scripts.
func (f FileScripts) Script(ref ScriptRef) *Script {
	if f[ref] == nil && !ref.IsBuiltin() {
		f[ref] = &Script{URL: ref.URL}
	}
	return f[ref]
}

// Disowned implements Scripts.
func (FileScripts) Disowned(ScriptRef) bool { return false }
