package symbol

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/heapspy/heapspy/internal/symbol/outline"
)

// Originals tells what compiled scripts' functions, variables and private fields are called in their
// source. It is for heaps, which have bare names where a profile has whole frames. Where it is not sure
// it gives nothing. It is not safe for concurrent use.
type Originals struct {
	Warnings []string

	units     map[*Script]*unit
	maps      map[*unit]*mapping
	functions map[Frame]Function
	mentions  map[scope]map[string]*mention
}

// A scope is a function of a script by its index in the outline: -1 is the top level.
type scope struct {
	*unit
	index int
}

// A mention is one word in a scope. own and nested are the names that the map gives it in the scope's
// own code, and in the functions inside it.
type mention struct {
	inOwn, inNested bool
	own, nested     []string
}

// FindOriginals reads the source maps of the frames' scripts. Node's own code keeps its names, and so does a
// library unless it is minified.
func FindOriginals(ctx context.Context, frames []Frame, options Options) *Originals {
	ctx, cancel := context.WithTimeout(ctx, fetchBudget)
	defer cancel()
	units, unitOf := gather(frames)
	o := &Originals{units: unitOf, maps: map[*unit]*mapping{}, functions: map[Frame]Function{}, mentions: map[scope]map[string]*mention{}}
	// Nobody writes a function this far into a line.
	const minifiedColumn = 1000
	minified := map[*unit]bool{}
	for _, f := range frames {
		if u := unitOf[f.Script]; u != nil {
			minified[u] = minified[u] || f.Column > minifiedColumn
			u.add(f)
			u.at = locate(u.URL)
		}
	}
	units = slices.DeleteFunc(units, func(u *unit) bool {
		return isEvaluated(u.URL) || strings.HasPrefix(u.URL, nodeScheme) || isLibrary(u.at.path) && !minified[u]
	})
	noteSameNamed(units)
	index, warnings := indexMaps(options.MapDirs)
	for _, u := range units {
		u.load(ctx, index)
		u.warnings = nil // a script that has changed since matters only if it has a map
		o.maps[u] = u.findMap(ctx, index)
		if o.maps[u] != nil && u.code == nil {
			u.warn("the text of %s is not at hand, so its variables keep their compiled names; put it beside its map", u.title())
		}
	}
	files := newFilePlacer("")
	for _, f := range frames {
		if m := o.maps[unitOf[f.Script]]; m != nil {
			if s, found := m.site(ctx, m.unit.frames[m.unit.add(f)]); found {
				o.functions[f] = Function{Name: bareName(s.name), File: files.place(s.file), Line: s.line}
			}
		}
	}
	units = slices.DeleteFunc(units, func(u *unit) bool { return isLibrary(u.at.path) })
	o.Warnings = summarize(units, warnings, options.MapDirs)
	return o
}

var (
	madeUpName = regexp.MustCompile(`^(func\d+|toplevel)$`)
	// A number tells apart two functions of one name in one file.
	namesakeNumber = regexp.MustCompile(`_\d+$`)
)

// bareName turns Cart.total into total, and Cart.constructor into Cart. An anonymous function has none.
func bareName(dotted string) string {
	name := strings.TrimSuffix(dotted, "."+constructor)
	name = name[strings.LastIndexByte(name, '.')+1:]
	if madeUpName.MatchString(name) {
		return ""
	}
	return namesakeNumber.ReplaceAllString(name, "")
}

// Function returns a function's or a class's own name, with no module before it, and its place.
func (o *Originals) Function(f Frame) (Function, bool) {
	function, found := o.functions[f]
	return function, found
}

// scopeOf finds a frame in a script of which both the text and the map are at hand.
func (o *Originals) scopeOf(f Frame) (scope, bool) {
	u := o.units[f.Script]
	if o.maps[u] == nil {
		return scope{}, false
	}
	index := u.find(u.frames[u.add(f)])
	return scope{u, index}, index >= 0
}

func (s scope) parent() scope { return scope{s.unit, s.code.funcs[s.index].Parent} }

// Fields gives the original names of the private fields, such as #e, of the class that has this constructor.
func (o *Originals) Fields(constructor Frame) map[string]string {
	s, found := o.scopeOf(constructor)
	if found && s.code.funcs[s.index].Constructor {
		s = s.parent()
	}
	if !found || s.index < 0 || !s.code.funcs[s.index].Class {
		return nil
	}
	fields := map[string]string{}
	for word, m := range o.mentionsIn(s) {
		if strings.HasPrefix(word, "#") {
			names := slices.Concat(m.own, m.nested)
			slices.Sort(names)
			fields[word] = only(slices.Compact(names))
		}
	}
	return fields
}

// Variables names the variables that a closure has around it. contexts lists them as V8 keeps them, the
// innermost first. The result has a map from compiled to original names for each context, or is nil.
//
// A heap does not say which function a context belongs to. It is the nearest around the closure that
// shares each of the context's variables with a function inside it.
func (o *Originals) Variables(closure Frame, contexts [][]string) []map[string]string {
	s, found := o.scopeOf(closure)
	if !found {
		return nil
	}
	s = s.parent()
	var result []map[string]string
	taken := map[string]bool{} // the variables of s that an inner context has
	for i, variables := range contexts {
		isElsewhere := func(name string) bool {
			m := o.mentionsIn(s)[name]
			isShared := m != nil && m.inOwn && m.inNested
			return taken[name] || !isShared
		}
		for s.index >= 0 && slices.ContainsFunc(variables, isElsewhere) {
			s = s.parent()
			clear(taken)
		}
		names := map[string]string{}
		result = append(result, names)
		if s.index < 0 && i < len(contexts)-1 {
			continue // a block at the top level, or a function that was not recognised
		}
		for _, name := range variables {
			if m := o.mentionsIn(s)[name]; m != nil && !taken[name] {
				names[name] = m.captured()
			}
			taken[name] = true
		}
	}
	return result
}

// captured picks among the variables that blocks of one function call the same.
func (m *mention) captured() string {
	if len(m.own) == 1 {
		return m.own[0]
	}
	return only(slices.DeleteFunc(slices.Clone(m.own), func(name string) bool { return !slices.Contains(m.nested, name) }))
}

func only(names []string) string {
	if len(names) != 1 {
		return ""
	}
	return names[0]
}

// mentionsIn lists the words of a scope, less the properties after a dot.
func (o *Originals) mentionsIn(s scope) map[string]*mention {
	if known := o.mentions[s]; known != nil {
		return known
	}
	text := s.code.string
	start, end := 0, len(text)
	if s.index >= 0 {
		start, end = s.code.funcs[s.index].Params, s.code.funcs[s.index].End
	}
	mentions := map[string]*mention{}
	for at := start; at < end; {
		word := wordAt(text[at:end])
		followsDot := strings.HasSuffix(text[:at], ".") && !strings.HasSuffix(text[:at], "...")
		isProperty := followsDot && text[at] != '#'
		if word != "" && !isProperty {
			if mentions[word] == nil {
				mentions[word] = &mention{}
			}
			mentions[word].add(o.maps[s.unit].nameAt(at, word), s.code.scopeAt(at) == s.index)
		}
		at += max(len(word), 1)
	}
	o.mentions[s] = mentions
	return mentions
}

func (m *mention) add(original string, isOwn bool) {
	names := &m.nested
	if isOwn {
		names = &m.own
	}
	m.inOwn = m.inOwn || isOwn
	m.inNested = m.inNested || !isOwn
	if original != "" && !slices.Contains(*names, original) {
		*names = append(*names, original)
	}
}

// wordAt returns the identifier or the private name that text starts with.
func wordAt(text string) string {
	end := 0
	if text[0] == '#' {
		end++
	}
	for end < len(text) && outline.IsWordByte(text[end]) {
		end++
	}
	return text[:end]
}

// scopeAt is the function whose variable a word would be. A function's own name belongs to the one around it.
func (c *code) scopeAt(offset int) int {
	i := c.funcs.Around(offset)
	if i < 0 {
		return i
	}
	f := c.funcs[i]
	inClassHeader := f.Class && offset < f.Body
	if offset < f.Params || inClassHeader {
		return f.Parent
	}
	return i
}

// nameAt returns what the map calls the word at an offset, or "" if no segment starts there, as inside a string.
func (m *mapping) nameAt(offset int, word string) string {
	at := m.unit.code.position(offset)
	name := ""
	for _, s := range m.Between(at, at) {
		if s.Name >= 0 {
			return m.Names[s.Name]
		}
		name = word
	}
	return name
}
