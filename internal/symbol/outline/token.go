package outline

import "slices"

// A token's kind is its character for single punctuation, or one of these.
const (
	tEnd      byte = iota
	tWord          // an identifier, a keyword or a #private name
	tString        // with its quotes
	tNumber        //
	tLiteral       // a regular expression, or a template's text
	tArrow         // =>
	tSpread        // ...
	tStep          // ++ and --
	tOperator      // any other operator of several characters
	tElement       // opens a JSX element, which a ']' closes
)

type token struct {
	kind       byte
	newline    bool // a line ends between the previous token and this one
	start, end int32
	match      int32 // for a bracket, the index of its partner
}

// tokens gives safe access around any index, so that lookahead needs no checks.
type tokens struct {
	src  string
	list []token
}

func (t *tokens) at(i int) token {
	if i < 0 || i >= len(t.list) {
		end := int32(len(t.src))
		return token{start: end, end: end, match: int32(len(t.list))}
	}
	return t.list[i]
}

func (t *tokens) kind(i int) byte   { return t.at(i).kind }
func (t *tokens) match(i int) int   { return int(t.at(i).match) }
func (t *tokens) offset(i int) int  { return int(t.at(i).start) }
func (t *tokens) text(i int) string { return t.src[t.at(i).start:t.at(i).end] }

// is tells whether the token is of one of the kinds.
func (t *tokens) is(i int, kinds ...byte) bool { return slices.Contains(kinds, t.kind(i)) }

// isWord tells whether the token is one of the keywords.
func (t *tokens) isWord(i int, words ...string) bool { return slices.Contains(words, t.word(i)) }

// word is the token's text if it could be a keyword, and otherwise "".
func (t *tokens) word(i int) string {
	if t.kind(i) != tWord || t.kind(i-1) == '.' {
		return ""
	}
	return t.text(i)
}

// endsValue tells whether an expression can end with the token.
func (t *tokens) endsValue(i int) bool {
	switch t.kind(i) {
	case tWord:
		return !takesOperand(t.word(i))
	case tString, tNumber, tLiteral, tStep, ')', ']', '}':
		return true
	}
	return false
}

func takesOperand(word string) bool {
	switch word {
	case "return", "typeof", "instanceof", "in", "new", "delete", "void", "throw", "case",
		"do", "else", "yield", "await", "default", "extends":
		return true
	}
	return false
}
