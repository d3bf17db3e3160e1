package outline

import (
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// Names gives each function of an outline a dotted name that is unique in it,
// and depends on nothing but the text.
type Names struct {
	nodes []node
	index map[edge]int
	// own is each function's node, and inner the node that its children hang from.
	own, inner []int
}

// The names form a tree, so that deep nesting costs no more than shallow.
type node struct {
	edge
	claims, anonymous int
}

type edge struct {
	parent int // -1 for the root of a file
	word   string
}

// A Bundle tells what a source map knows of generated code.
type Bundle interface {
	// File tells which original file a function is from, and whether it only
	// wraps that file's code.
	File(f Func) (index int, wraps bool)
	// Original gives the name that a word had before minification.
	Original(w Word) string
}

// Names names all functions. With a bundle, which may be nil, names are unique
// within each original file.
func (o Outline) Names(bundle Bundle) *Names {
	n := &Names{index: make(map[edge]int, len(o)), own: make([]int, len(o)), inner: make([]int, len(o))}
	files := make([]int, len(o))
	for i, f := range o {
		wraps := false
		if bundle != nil {
			files[i], wraps = bundle.File(f)
		}
		root := n.child(-1, strconv.Itoa(files[i]))
		scope := root
		if f.Parent >= 0 && files[f.Parent] == files[i] {
			scope = n.inner[f.Parent]
		}
		if f.Wrapper && scope == root {
			wraps = true
		}
		at, last := scope, ""
		for _, word := range f.Label {
			if last != "" {
				at = n.child(at, last)
			}
			if bundle != nil {
				word.Text = bundle.Original(word)
			}
			last = Identifier(word.Text)
		}
		if last == "" || wraps {
			at = scope
			n.nodes[at].anonymous++
			last = "func" + strconv.Itoa(n.nodes[at].anonymous)
			if f.Class {
				last = "class" + strconv.Itoa(n.nodes[at].anonymous)
			}
		}
		n.own[i] = n.claim(at, f.prefix+last)
		n.inner[i] = n.own[i]
		if wraps {
			n.inner[i] = root
		}
	}
	return n
}

func (n *Names) child(parent int, word string) int {
	e := edge{parent, word}
	i, ok := n.index[e]
	if !ok {
		i = len(n.nodes)
		n.nodes = append(n.nodes, node{edge: e})
		n.index[e] = i
	}
	return i
}

// claim takes the name word, or word_2 and so on when it is taken.
func (n *Names) claim(parent int, word string) int {
	first := n.child(parent, word)
	i := first
	for n.nodes[i].claims > 0 {
		n.nodes[first].claims++
		i = n.child(parent, word+"_"+strconv.Itoa(n.nodes[first].claims))
	}
	n.nodes[i].claims++
	return i
}

// maxDepth bounds the parts of a name. Two names that lose their outer parts
// to it may be equal.
const maxDepth = 32

// Of returns the name of the function at an index of the outline.
func (n *Names) Of(i int) string {
	var words []string
	for at := n.nodes[n.own[i]]; at.parent >= 0 && len(words) < maxDepth; at = n.nodes[at.parent] {
		words = append(words, at.word)
	}
	slices.Reverse(words)
	return strings.Join(words, ".")
}

// maxIdentifier bounds the bytes that Identifier looks at.
const maxIdentifier = 100

// Identifier reduces text to letters, digits and underscores, which need no
// quoting in a shell or in pprof's regular expressions.
func Identifier(text string) string {
	text = strings.ReplaceAll(text[:min(len(text), maxIdentifier)], "$", "_")
	return strings.Join(strings.FieldsFunc(text, func(r rune) bool {
		return r != '_' && !unicode.In(r, unicode.Letter, unicode.Digit, unicode.Mark)
	}), "_")
}
