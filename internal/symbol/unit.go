package symbol

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/heapspy/heapspy/internal/symbol/outline"
)

// The names of code that has none.
const (
	topLevel     = "toplevel"
	constructor  = "constructor"
	fields       = "fields"
	staticFields = "static_fields"
	// anonymous is all the nameless code of a script whose positions V8 has lost.
	anonymous = "anonymous"
)

// A unit is one script's text, however many isolates ran it, with the frames that lie in it.
type unit struct {
	*Script
	at     location
	frames []frame
	// index numbers the frames, and sites is parallel to them.
	index map[frame]int
	sites []site

	reader   reader
	file     *file // the script itself
	code     *code // nil without the text
	warnings []string
	// sameNamed are the scripts of its file's name, and refuted the maps that lie beside some other text.
	sameNamed, refuted []location

	// An unsampled unit is in no stack: it only shows which names are not unique.
	unsampled             bool
	usedMapDirs, lacksMap bool
}

// A frame's position is within its script's own text. Its line is -1 when unknown.
type frame struct {
	name   string
	at     position
	end    int32 // of a Wasm function
	isCall bool
}

// A site is a function within its file.
type site struct {
	file *file
	name string
	line int
	// qualifier holds the folders that go before the module, such as "billing.".
	qualifier string
	// guessed marks a name that was made without an outline, and so may be another function's too.
	guessed bool
	column  int32
	// whole marks a name that needs no module before it.
	whole bool
	// call is set for a frame that is one.
	call *Call
}

func (u *unit) add(f Frame) int {
	line, column := f.Line-u.StartLine, f.Column
	if line == 0 {
		column -= u.StartColumn
	}
	key := frame{f.Name, position{Line: -1}, int32(min(f.End, math.MaxInt32)), f.IsCall}
	if line >= 0 && line < math.MaxInt32 {
		key.at = position{Line: int32(line), Column: int32(min(max(column, 0), math.MaxInt32/2))}
	}
	i, ok := u.index[key]
	if !ok {
		i = len(u.frames)
		u.index[key] = i
		u.frames = append(u.frames, key)
	}
	return i
}

func (f frame) isTopLevel() bool { return f.name == "" && f.at == position{} }

// initializer names the function that V8 makes up for a class's fields.
func (f frame) initializer() string {
	switch {
	case strings.HasPrefix(f.name, "<instance_"):
		return fields
	case strings.HasPrefix(f.name, "<static_"):
		return staticFields
	}
	return ""
}

// isEvaluated tells whether a script has no URL that would be the same in another run.
func isEvaluated(url string) bool {
	prefixes := []string{"data:", "blob:", "evalmachine.", "["}
	return url == "" || slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(url, prefix) })
}

func (u *unit) title() string {
	if isEvaluated(u.URL) {
		return "evaluated code"
	}
	return shorten(path.Base(u.at.masked().path))
}

// warn is silent about libraries: many ship broken maps, and users cannot mend them.
func (u *unit) warn(format string, args ...any) {
	if !isLibrary(u.at.path) {
		u.warnings = append(u.warnings, fmt.Sprintf(format, args...))
	}
}

func (u *unit) resolve(ctx context.Context, index mapIndex) {
	if u.Wasm {
		u.resolveWasm(ctx, index)
		return
	}
	u.load(ctx, index)
	u.recoverPositions()
	if u.unsampled {
		u.addAllFunctions()
	}
	var m *mapping
	if !IsRuntime(u.URL) {
		m = u.findMap(ctx, index)
		u.file.compiled = m != nil
	}
	u.sites = make([]site, len(u.frames))
	for i, f := range u.frames {
		if f.isCall {
			u.sites[i] = u.callSite(ctx, m, f)
			continue
		}
		mapped := false
		if m != nil {
			u.sites[i], mapped = m.site(ctx, f)
		}
		if !mapped {
			u.sites[i] = u.site(f)
		}
		if m != nil && f.at.Line < 0 {
			u.warn("V8 collected %s once it had run, so some of its functions keep their compiled names; "+
				"a global that refers to one of them prevents that", u.title())
		}
	}
	numberGuesses(u.sites)
	u.code = nil
}

// find returns the frame's index in the outline, or -1.
func (u *unit) find(f frame) int {
	if u.code == nil || f.isTopLevel() {
		return -1
	}
	offset, funcs := u.code.offset(f.at), u.code.funcs
	if offset < 0 {
		return -1
	}
	if f.isCall {
		return funcs.Around(offset)
	}
	if f.initializer() != "" {
		i := funcs.Around(offset)
		for i >= 0 && !funcs[i].Class {
			i = funcs[i].Parent
		}
		return i
	}
	i := funcs.At(offset)
	if i >= 0 && f.name != "" && !strings.HasSuffix(f.name, funcs[i].Declared) {
		return -1
	}
	return i
}

// site names a frame without a source map.
func (u *unit) site(f frame) site {
	own := u.file
	switch i := u.find(f); {
	case f.isTopLevel():
		return site{file: own, name: topLevel, line: u.StartLine + 1}
	case i >= 0:
		return site{file: own, name: member(u.code.name(i), u.code.funcs[i], f), line: u.StartLine + u.code.line(i)}
	case f.at.Line < 0:
		return site{file: own, name: cmp.Or(fromV8(f), anonymous), guessed: true}
	}
	return site{file: own, name: fromV8(f), line: u.StartLine + int(f.at.Line) + 1, guessed: true, column: f.at.Column}
}

// member tells apart the functions that V8 makes up for a class.
func member(name string, function outline.Func, f frame) string {
	if function.Class {
		return name + "." + cmp.Or(f.initializer(), constructor)
	}
	return name
}

// fromV8 tidies V8's own name, which may be inferred, as in module.exports.parse.
func fromV8(f frame) string {
	var words []string
	for word := range strings.SplitSeq(cmp.Or(f.initializer(), f.name), ".") {
		word = outline.Identifier(word)
		if word != "" && word != "prototype" {
			words = append(words, word)
		}
	}
	owners := []string{"module", "exports", "globalThis", "window"}
	for len(words) > 1 && slices.Contains(owners, words[0]) {
		words = words[1:]
	}
	return strings.Join(words, ".")
}

// numberGuesses numbers the anonymous functions among the guesses, in the order of their file.
func numberGuesses(sites []site) {
	var nameless []*site
	for i := range sites {
		if sites[i].name == "" {
			nameless = append(nameless, &sites[i])
		}
	}
	slices.SortStableFunc(nameless, func(a, b *site) int { return cmp.Or(a.line-b.line, cmp.Compare(a.column, b.column)) })
	counts := map[*file]int{}
	for _, s := range nameless {
		counts[s.file]++
		s.name = "func" + strconv.Itoa(counts[s.file])
	}
}
