package leak

import (
	"cmp"
	"context"
	"maps"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf16"

	"github.com/heapspy/heapspy/internal/format/heapgraph"
	"github.com/heapspy/heapspy/internal/symbol"
	"github.com/heapspy/heapspy/internal/symbol/outline"
	"github.com/heapspy/heapspy/internal/symbol/stacks"
	"github.com/heapspy/heapspy/internal/target/scripts"
)

// source is the text of one of the program's own scripts.
type source struct {
	ref  scripts.Ref
	text string
}

func scriptRef(location heapgraph.Location) scripts.Ref {
	return scripts.Ref{ID: strconv.FormatUint(uint64(location.ScriptID), 10)}
}

// stackAt makes a stack of one function, so that it is named along with the sampled ones.
func (t *tracker) stackAt(ref scripts.Ref, name string, line, column int) stacks.Stack {
	t.refs[ref] = true
	frame := symbol.Frame{Script: t.isolate.Scripts.Script(ref), Name: strings.Clone(name), Line: line, Column: column}
	return t.hunt.stacks.Push(0, stacks.Frame{Frame: frame})
}

func isLibrary(url string) bool {
	return strings.Contains(strings.ReplaceAll(url, `\`, "/"), "/node_modules/")
}

// loadSources reads the scripts that allocated, and returns the program's own.
func (t *tracker) loadSources(ctx context.Context) (own []source) {
	for _, c := range t.cases {
		for _, h := range c.owners() {
			t.refs[h.script] = true
		}
	}
	refs := slices.SortedFunc(maps.Keys(t.refs), func(a, b scripts.Ref) int { return cmp.Or(cmp.Compare(a.ID, b.ID), cmp.Compare(b.URL, a.URL)) })
	if t.alive() {
		t.isolate.Scripts.Load(ctx, refs)
	}
	for _, ref := range slices.CompactFunc(refs, func(a, b scripts.Ref) bool { return a.ID == b.ID }) {
		script := t.isolate.Scripts.Script(ref)
		if script == nil || script.URL == "" || isLibrary(script.URL) || strings.HasPrefix(script.URL, "node:") || strings.HasPrefix(script.URL, scripts.OwnScheme) {
			continue
		}
		text := script.Source
		if text == "" && !script.Remote {
			onDisk, _ := os.ReadFile(strings.TrimPrefix(script.URL, "file://"))
			text = string(onDisk)
		}
		own = append(own, source{ref, text})
	}
	return own
}

// holderPattern matches the name by which the source knows a suspect's holder, if it has a telling one.
func (c *caseFile) holderPattern() (string, bool) {
	const shortest = 3 // A minifier's names mean something else in every scope.
	if len(c.names) == 0 {
		return "", false
	}
	name := c.names[0]
	if c.isKeyed && len(c.names) > 1 && c.rawChain[min(1, len(c.rawChain)-1)] == name {
		name = c.names[1]
	}
	return `\b` + regexp.QuoteMeta(strings.TrimPrefix(name, "#")), len(name) >= shortest
}

// findKeeper looks for the one function that adds to the holder. A leak of objects that the runtime
// made, such as requests, has no other function of the program to go by.
func (t *tracker) findKeeper(c *caseFile, sources []source) {
	name, ok := c.holderPattern()
	if !ok {
		return
	}
	// The second form replaces the holder by a longer one, as in x = Buffer.concat([x, more]) and x = [...x, more].
	adds := regexp.MustCompile(name + `(\.(push|unshift|add|set)\(|\[[^\]\n]+\]\s*=[^=]|\s*\+=|\s*=\s*([\w$.#]+\.concat\(|[\[{]\s*\.\.\.))`)
	var keepers []stacks.Stack
	for _, s := range sources {
		matches := adds.FindAllStringIndex(s.text, 8)
		if matches == nil {
			continue
		}
		functions, script := outline.Scan(s.text, ""), t.isolate.Scripts.Script(s.ref)
		for _, match := range matches {
			if i := functions.Around(match[0]); i >= 0 {
				before := s.text[:functions[i].Params]
				line, column := strings.Count(before, "\n"), len(utf16.Encode([]rune(before[strings.LastIndexByte(before, '\n')+1:])))
				if line == 0 {
					column += script.StartColumn
				}
				keepers = append(keepers, t.stackAt(s.ref, functions[i].Declared, line+script.StartLine, column))
			}
		}
	}
	if keepers = slices.Compact(keepers); len(keepers) == 1 {
		c.keeper = keepers[0]
	}
}

// boundInSource finds code that trims the holder at some size, or fills it only up to one. numbers are
// the fields of the objects above it, for a bound such as this.max.
func boundInSource(name string, sources []source, numbers map[string]float64) (bound float64, ok bool) {
	const operand, nearby = `([\w$.#]+)`, `(?s:.{0,240}?)`
	measured := name + `\.(?:size|length)\s*`
	patterns := []*regexp.Regexp{
		regexp.MustCompile(measured + `(?:>=?|===?)\s*` + operand + nearby + name + `\.(?:delete\(|shift\(|pop\(|splice\(|clear\(|length\s*=[^=])`),
		regexp.MustCompile(measured + `<=?\s*` + operand + `\s*\)[\s{]*[\w$.#]*?` + name + `\.(?:push|add|set)\(`),
		regexp.MustCompile(name + `\s*=[^=;\n]*` + name + `[^;\n]*\.slice\(\s*-\s*` + operand),
	}
	for _, s := range sources {
		for _, pattern := range patterns {
			if match := pattern.FindStringSubmatch(s.text); match != nil {
				if bound, ok = valueOf(match[1], s.text, numbers); ok {
					return bound, true
				}
			}
		}
	}
	return 0, false
}

// valueOf reads a literal, a field or a constant.
func valueOf(operand, text string, numbers map[string]float64) (float64, bool) {
	literal := func(text string) (float64, bool) {
		number, err := strconv.ParseFloat(strings.ReplaceAll(text, "_", ""), 64)
		return number, err == nil && text[0]-'0' <= 9
	}
	if number, ok := literal(operand); ok {
		return number, true
	}
	name := operand[strings.LastIndexByte(operand, '.')+1:]
	if number, ok := numbers[fieldName(name)]; ok && name != operand {
		return number, true
	}
	if match := regexp.MustCompile(`\b` + regexp.QuoteMeta(name) + `\s*[=:]\s*(\d[\d_e]*)\s*[;,)}\n]`).FindStringSubmatch(text); match != nil {
		return literal(match[1])
	}
	return 0, false
}
