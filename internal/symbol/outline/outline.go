// Package outline finds the functions and classes in JavaScript, TypeScript and
// JSX, how they nest, and what they are called.
//
// It is not a parser: it pairs brackets and recognises the few shapes that start
// a function. So it needs no recursion, takes linear time, and gives an answer
// for any text, including syntax newer than itself.
package outline

import (
	"path"
	"sort"
	"strings"
)

// An Outline lists functions and classes in the order of their Params.
type Outline []Func

// A Func is a function or a class. Its positions are byte offsets.
type Func struct {
	// Start is its first token, such as "async", "function" or a method's name.
	Start int
	// Params is the "(" of its parameters, a lone parameter, or the word "class".
	Params int
	// Body is the first token of its body, and End is just past the last.
	Body, End int
	// Parent is the index of the function or class around it, or -1.
	Parent int
	// Label is what it is called within Parent: Cart and total for
	// Cart.prototype.total. It is empty for an anonymous function.
	Label []Word
	// Declared is the name in its own syntax, if it has one that V8 must report.
	Declared string

	Class       bool
	Constructor bool
	// Wrapper marks a function that only gives a module its own scope.
	Wrapper bool
	prefix  string // get_ or set_
}

// A Word is one part of a label.
type Word struct {
	Text   string
	Offset int
}

type dialect struct{ types, jsx bool }

// Reads tells whether Scan knows the language of a file.
func Reads(file string) bool {
	switch strings.ToLower(path.Ext(file)) {
	case "", ".js", ".mjs", ".cjs", ".jsx", ".es6", ".ts", ".mts", ".cts", ".tsx", ".vue", ".svelte", ".html", ".htm":
		return true
	}
	return false
}

// Scan outlines src, which is under 2 GiB. The file's extension picks the
// language; with none it is JavaScript.
func Scan(src, file string) Outline {
	d := dialect{jsx: true}
	switch strings.ToLower(path.Ext(file)) {
	case ".ts", ".mts", ".cts":
		d = dialect{types: true}
	case ".tsx":
		d.types = true
	case ".vue", ".svelte", ".html", ".htm":
		d = dialect{types: true}
		// A compiled component may keep its file's name.
		if strings.HasPrefix(strings.TrimSpace(src), "<") {
			src = scriptsOnly(src)
		}
	}
	w := walker{tokens: tokenize(src, d), dialect: d}
	w.walk()
	return w.funcs
}

// next finds the first function whose Params lies after offset.
func (o Outline) next(offset int) int {
	return sort.Search(len(o), func(i int) bool { return o[i].Params > offset })
}

// At finds the function that V8 places at offset, or returns -1. A profile places it at
// its parameters, and a stack trace at or near its first token.
func (o Outline) At(offset int) int {
	i := o.next(offset)
	switch {
	case i > 0 && o[i-1].Params == offset:
		return i - 1
	case i < len(o) && o[i].Start <= offset:
		return i
	}
	return -1
}

// maxClimb bounds a search through parents, for text that nests without end.
const maxClimb = 256

// Around finds the innermost function or class that holds offset, or returns -1.
func (o Outline) Around(offset int) int {
	i := o.next(offset)
	if i < len(o) && o[i].Start <= offset {
		return i
	}
	for i, n := i-1, 0; i >= 0 && n < maxClimb; i, n = o[i].Parent, n+1 {
		if offset < o[i].End {
			return i
		}
	}
	return -1
}

// Within returns the range of indexes of the functions whose Params is in [from, to).
func (o Outline) Within(from, to int) (first, end int) {
	return o.next(from - 1), o.next(to - 1)
}

// Children lists the indexes of the functions and classes directly in the one at index i.
func (o Outline) Children(i int) (children []int) {
	for at := i + 1; at < len(o) && o[at].Params < o[i].End; at = max(at+1, o.next(o[at].End-1)) {
		if o[at].Parent == i {
			children = append(children, at)
		}
	}
	return children
}
