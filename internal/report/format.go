package report

import (
	"regexp"
	"strconv"
	"strings"
	"unicode"

	"github.com/heapspy/heapspy/internal/heap"
	"github.com/heapspy/heapspy/internal/symbol"
)

// Place writes file:line, or as much of it as is known.
func Place(file string, line int) string {
	if file == "" || line == 0 {
		return file
	}
	return file + ":" + strconv.Itoa(line)
}

// Where is a function's Place. In a library it starts at the package: axios@1.15.1/lib/http.js:12.
func Where(f heap.Function) string {
	return Place(symbol.PathInPackage(f), f.Line)
}

// Printable spells out the characters that a terminal would act on instead of showing.
func Printable(text string) string {
	var out strings.Builder
	for _, r := range text {
		if unicode.IsControl(r) || unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp) {
			out.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}

var plainWord = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

// ShellLine writes a command so that a POSIX shell reads each argument as one word of text.
func ShellLine(command []string) string {
	words := make([]string, len(command))
	for i, word := range command {
		if !plainWord.MatchString(word) {
			word = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
		words[i] = word
	}
	return strings.Join(words, " ")
}
