package leak

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unicode"
	"unicode/utf16"

	"github.com/heapspy/heapspy/internal/symbol"
	"github.com/heapspy/heapspy/internal/symbol/outline"
	"github.com/heapspy/heapspy/internal/symbol/stacks"
)

// Source is the text of one of the program's own scripts.
type Source struct {
	script    *symbol.Script
	text      string
	functions func() outline.Outline
}

// NewSource costs nothing until the text is searched.
func NewSource(script *symbol.Script, text string) *Source {
	return &Source{script, text, sync.OnceValue(func() outline.Outline { return outline.Scan(text, "") })}
}

// What may follow the name of a holder in the source.
var (
	// The last form replaces the holder by a longer one, as in x = Buffer.concat([x, more]) and x = [...x, more].
	adds = regexp.MustCompile(`^(\.(push|unshift|add|set)\(|\[[^\]\n]+\]\s*=[^=]|\s*\+=|\s*=\s*([\w$.#]+\.concat\(|[\[{]\s*\.\.\.))`)
	// addsToNew is for a holder that is made on first use, as in (x ??= []).push(item).
	addsToNew = regexp.MustCompile(`^\s*(\?\?|\|\|)=\s*(\[\]|new \w+(\(\))?)\)\.(push|unshift|add|set)\(`)
	removes   = regexp.MustCompile(`^(\.(delete|shift|pop|splice|clear)\(|\.length\s*=[^=]|\s*=\s*[\w$.#]+\.filter\()`)
	isOver    = regexp.MustCompile(`^\.(?:size|length)\s*(?:>=?|===?)\s*([\w$.#]+)`)
	isUnder   = regexp.MustCompile(`^\.(?:size|length)\s*<=?\s*([\w$.#]+)\s*\)`)
	keepsEnd  = regexp.MustCompile(`^\s*=[^=;\n]*\.slice\(\s*-\s*([\w$.#]+)`)
	// hasOptions finds a collection of a library's, which may have a bound.
	hasOptions = regexp.MustCompile(`^\s*[=:]\s*new\s+[\w$.]+\(\s*[{\d]`)
)

// What a function's text may have.
var (
	setsTimer  = regexp.MustCompile(`set(Interval|Timeout)\(\s*$`)
	scansByAge = regexp.MustCompile(`(?s)\b(for|while|forEach|filter)\b.*([<>]=?\s*([\w.]+\.)?now\b|\bnow(\(\))?\s*[-<>])`)
	readsClock = regexp.MustCompile(`\b(now|Date)\b`)
	addsTo     = regexp.MustCompile(`([\w$]+)(\.(push|unshift|add|set|on|addEventListener|subscribe)\(|\[[^\]\n]+\]\s*=[^=])|setInterval\(`)
)

// use is one mention of a variable or a property.
type use struct {
	*Source
	at, end int
	// function is the innermost one around it, or -1.
	function int
}

// statement is what follows the name, up to the end of its line.
func (u use) statement() string {
	const longest = 200 // A minified script is one line.
	line, _, _ := strings.Cut(u.text[u.end:min(len(u.text), u.end+longest)], "\n")
	return line + "\n"
}

func (u use) adds() bool {
	statement := u.statement()
	return adds.MatchString(statement) || addsToNew.MatchString(statement)
}

func (u use) removes() bool {
	inPath := func(r rune) bool { return r == '.' || r == '#' || unicode.IsLetter(r) }
	before := strings.TrimRightFunc(u.text[:u.at], inPath)
	return removes.MatchString(u.statement()) || strings.HasSuffix(before, "delete ")
}

func usesOf(name string, sources []*Source) (uses []use) {
	// A minifier's short names mean something else in every scope, and so does a name with this many uses.
	const shortest, most = 3, 500
	name = strings.TrimPrefix(name, "#")
	for _, s := range sources {
		for end := 0; len(name) >= shortest && len(uses) < most; {
			found := strings.Index(s.text[end:], name)
			if found < 0 {
				break
			}
			at := end + found
			end = at + len(name)
			startsWord := at == 0 || !outline.IsWordByte(s.text[at-1])
			endsWord := end < len(s.text) && !outline.IsWordByte(s.text[end])
			if startsWord && endsWord {
				uses = append(uses, use{s, at, end, s.functions().Around(at)})
			}
		}
	}
	return uses
}

// ReadSources looks in the program's own scripts for what adds to each holder, and for what bounds or sweeps it.
func (c *Comparison) ReadSources(sources []*Source) {
	for i, g := range c.Growths {
		found := &c.examples[i]
		if !c.isClear(g) {
			continue
		}
		uses := usesOf(found.variable, sources)
		found.adder = c.onlyAdder(uses)
		g.Swept = isSwept(uses)
		if limit, ok := boundOf(uses, found.fields); ok {
			g.Bound = &Bound{Limit: limit, InSource: true}
		} else if g.Bound != nil {
			compared := regexp.MustCompile(`(?i)(size|length|count)\s*(>=?|<=?|===?)\s*this\.[_#]*` + g.Bound.field + `\b`)
			g.Bound.InSource = slices.ContainsFunc(sources, func(s *Source) bool { return compared.MatchString(s.text) })
		}
	}
}

// onlyAdder is the one function that adds to the holder, or 0. A leak of objects that the runtime made, such
// as requests, has no other function of the program to go by.
func (c *Comparison) onlyAdder(uses []use) stacks.Stack {
	adders := slices.DeleteFunc(slices.Clone(uses), func(u use) bool { return u.function < 0 || !u.adds() })
	adders = slices.CompactFunc(adders, use.isBeside)
	if len(adders) != 1 {
		return 0
	}
	u := adders[0]
	function := u.functions()[u.function]
	before := u.text[:function.Params]
	line := strings.Count(before, "\n")
	column := len(utf16.Encode([]rune(before[strings.LastIndexByte(before, '\n')+1:])))
	if line == 0 {
		column += u.script.StartColumn
	}
	return c.scripts.push(u.script, function.Declared, line+u.script.StartLine, column)
}

// isBeside reports two uses in one function.
func (u use) isBeside(other use) bool {
	return u.Source == other.Source && u.function == other.function
}

// isSwept reports a removal in a loop that compares with the time, or in a timer's callback. One that also adds
// to the holder is the program's work and no sweep, unless it reads the clock.
func isSwept(uses []use) bool {
	return slices.ContainsFunc(uses, func(u use) bool {
		if u.function < 0 || !u.removes() {
			return false
		}
		f := u.functions()[u.function]
		body := u.text[f.Body:f.End]
		alsoAdds := slices.ContainsFunc(uses, func(other use) bool { return u.isBeside(other) && other.adds() })
		return scansByAge.MatchString(body) || u.isInTimer() && (!alsoAdds || readsClock.MatchString(body))
	})
}

func (u use) isInTimer() bool {
	const longestCall = 24
	for i := u.function; i >= 0; i = u.functions()[i].Parent {
		f := u.functions()[i]
		isNamedCallback := f.Declared != "" && strings.Contains(u.text, "setInterval("+f.Declared)
		if isNamedCallback || setsTimer.MatchString(u.text[max(0, f.Start-longestCall):f.Start]) {
			return true
		}
	}
	return false
}

// boundOf finds a function that trims the holder at some size, or fills it only up to one.
func boundOf(uses []use, fields Numbers) (limit float64, ok bool) {
	for _, u := range uses {
		beside := func(does func(use) bool) bool {
			return slices.ContainsFunc(uses, func(other use) bool { return other.at > u.at && u.isBeside(other) && does(other) })
		}
		operand := keepsEnd.FindStringSubmatch(u.statement())
		if match := isOver.FindStringSubmatch(u.statement()); match != nil && beside(use.removes) {
			operand = match
		}
		if match := isUnder.FindStringSubmatch(u.statement()); match != nil && beside(use.adds) {
			operand = match
		}
		if operand == nil {
			continue
		}
		if limit, ok := valueOf(operand[1], u.text, fields); ok && limit > 0 {
			return limit, true
		}
	}
	return 0, false
}

// valueOf reads a literal, a field such as this.max, or a constant.
func valueOf(operand, text string, fields Numbers) (float64, bool) {
	name := operand[strings.LastIndexByte(operand, '.')+1:]
	if number, ok := fields[fieldName(name)]; ok && name != operand {
		return number, true
	}
	if !startsWithDigit(operand) {
		match := regexp.MustCompile(`\b` + regexp.QuoteMeta(name) + `\s*[=:]\s*(\d[\d_e]*)\s*[;,)}\n]`).FindStringSubmatch(text)
		if match == nil {
			return 0, false
		}
		operand = match[1]
	}
	number, err := strconv.ParseFloat(strings.ReplaceAll(operand, "_", ""), 64)
	return number, err == nil
}

// Habit is what a function's source does with what it makes. It stands in for a heap where none could be had.
type Habit string

// The habits. That of a function which adds to nothing, or whose source is not at hand, is empty.
const (
	// Keeps adds to something that the source never bounds or sweeps.
	Keeps Habit = "keeps"
	// MayTrim adds to something that it does, or sets a timeout.
	MayTrim Habit = "may-trim"
)

// habitOf goes by the innermost of the program's own frames that adds to anything.
func habitOf(stack []Function, sources []*Source) Habit {
	for _, frame := range stack {
		body := bodyOf(frame, sources)
		matches := addsTo.FindAllStringSubmatch(body, -1)
		for _, match := range matches {
			uses := usesOf(match[1], sources)
			_, bounded := boundOf(uses, nil)
			mayBeBounded := func(u use) bool { return hasOptions.MatchString(u.statement()) }
			if bounded || isSwept(uses) || slices.ContainsFunc(uses, mayBeBounded) {
				return MayTrim
			}
		}
		if strings.Contains(body, "setTimeout(") {
			return MayTrim
		}
		if len(matches) > 0 {
			return Keeps
		}
	}
	return ""
}

// bodyOf is the text of the outermost function that starts on a frame's line.
func bodyOf(frame Function, sources []*Source) string {
	for _, s := range sources {
		if !frame.isOwn() || !strings.HasSuffix(strings.ReplaceAll(s.script.URL, `\`, "/"), strings.TrimLeft(frame.File, "./")) {
			continue
		}
		line, counted := s.script.StartLine+1, 0
		for _, f := range s.functions() {
			line += strings.Count(s.text[counted:f.Params], "\n")
			counted = f.Params
			if line == frame.Line {
				return s.text[f.Body:f.End]
			}
		}
	}
	return ""
}
