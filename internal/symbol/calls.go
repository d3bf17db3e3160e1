package symbol

import (
	"context"
	"slices"
	"strings"

	"github.com/heapspy/heapspy/internal/mask"
	"github.com/heapspy/heapspy/internal/symbol/outline"
)

// A Call is a place inside a function, as a stack trace has it. Its text is the program's, and may hold secrets.
type Call struct {
	// Line is that of the call in its original file, from 1.
	Line int
	// Lines are the source around it, and start at FirstLine. There are none if that is lost or minified.
	Lines     []string
	FirstLine int
	// Lead is the text before the function on its first line, such as "useEffect(", if the function has no name.
	Lead string
	// Earlier is the function's text up to the call.
	Earlier string
	// Owner is the class or the object whose Member the function is, and Siblings are the other members.
	// For a function outside any, they are the other functions of its scope.
	Owner, Member string
	Siblings      []string
}

const (
	linesAround = 2
	// longestLine is more than a person writes. A longer one is a minifier's.
	longestLine = 240
)

// callSite names the function around a call, and describes the call.
func (u *unit) callSite(ctx context.Context, m *mapping, f frame) site {
	if m != nil {
		if s, mapped := m.callSite(ctx, f); mapped {
			return s
		}
	}
	s := u.site(u.functionAround(f))
	s.call = &Call{Line: int(f.at.Line) + 1}
	if u.code != nil {
		s.call.quote(u.code.text)
		s.call.describe(u.code, f.at)
	}
	s.call.Line += u.StartLine
	s.call.FirstLine += u.StartLine
	return s
}

// functionAround is the frame that a profile would have for the function that holds a call.
func (u *unit) functionAround(f frame) frame {
	if u.code == nil {
		return f
	}
	i := u.find(f)
	if i < 0 {
		return frame{}
	}
	return frame{at: u.code.position(u.code.funcs[i].Params)}
}

// callSite goes by the call's own segment where it can, since a minifier moves a function's code into its caller.
func (m *mapping) callSite(ctx context.Context, f frame) (site, bool) {
	segment, found := m.Lookup(f.at)
	if !found || segment.Source < 0 || m.Sources[segment.Source].URL == "" {
		return site{}, false
	}
	o := m.original(ctx, segment.Source)
	call := &Call{Line: int(segment.Original.Line) + 1}
	if o.code == nil {
		s, mapped := m.site(ctx, m.unit.functionAround(f))
		if !mapped || s.file != o.file {
			s = site{file: o.file, name: topLevel, line: 1}
		}
		s.call = call
		call.quote(newText(o.file.text))
		return s, true
	}
	i := o.code.funcs.Around(o.code.offset(segment.Original))
	name := o.code.name(i)
	call.quote(o.code.text)
	call.describe(o.code, segment.Original)
	return site{file: o.file, name: name, line: o.code.line(i), qualifier: m.qualifier(o, name), call: call}, true
}

func (c *Call) quote(t *text) {
	if t.string == "" || c.Line < 1 || c.Line > len(t.lines) {
		return
	}
	first := max(c.Line-linesAround, 1)
	var lines []string
	for number := first; number <= min(c.Line+linesAround, len(t.lines)); number++ {
		line := t.string[t.lines[number-1].offset:t.lineEnd(int32(number-1))]
		if len(line) > longestLine {
			return
		}
		line = strings.TrimRight(strings.ToValidUTF8(line, ""), " \t\r")
		lines = append(lines, mask.Code(line))
	}
	c.Lines = lines
	c.FirstLine = first
}

func (c *Call) describe(code *code, at position) {
	offset := code.offset(at)
	i := code.funcs.Around(offset)
	if offset < 0 || i < 0 {
		return
	}
	function := code.funcs[i]
	c.Earlier = code.string[min(function.Start, offset):offset]
	if len(function.Label) == 0 {
		lineStart := int(code.lines[code.position(function.Start).Line].offset)
		c.Lead = mask.Code(code.string[max(lineStart, function.Start-longestLine):function.Start])
		return
	}
	owner, member := splitLabel(function)
	c.Member = member
	for _, sibling := range code.neighbours(i) {
		itsOwner, name := splitLabel(code.funcs[sibling])
		if name != "" && sibling != i && slices.Equal(itsOwner, owner) {
			c.Siblings = append(c.Siblings, name)
		}
	}
	if len(owner) > 0 {
		c.Owner = owner[len(owner)-1]
	} else if function.Parent >= 0 && code.funcs[function.Parent].Class {
		_, c.Owner = splitLabel(code.funcs[function.Parent])
	}
}

// neighbours lists the functions in the braces that hold function i. An outline does not know where
// an object that has no name ends, as in extend({…}), so that is told by a brace with less indentation.
func (c *code) neighbours(i int) (all []int) {
	indentOf := func(line string) int { return len(line) - len(strings.TrimLeft(line, " \t")) }
	depth := indentOf(c.string[c.lines[c.position(c.funcs[i].Start).Line].offset:c.funcs[i].Start])
	closesBetween := func(from, to int) bool {
		lines := strings.Split(c.string[min(from, to):to], "\n")[1:]
		return slices.ContainsFunc(lines, func(line string) bool {
			return indentOf(line) < depth && strings.HasPrefix(line[indentOf(line):], "}")
		})
	}
	for j, f := range c.funcs {
		if f.Parent != c.funcs[i].Parent {
			continue
		}
		if len(all) > 0 && closesBetween(c.funcs[all[len(all)-1]].End, f.Start) {
			if j > i {
				break
			}
			all = nil
		}
		all = append(all, j)
	}
	return all
}

func splitLabel(function outline.Func) (owner []string, member string) {
	for _, word := range function.Label {
		if member != "" {
			owner = append(owner, member)
		}
		member = word.Text
	}
	return owner, member
}
