package report

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/dustin/go-humanize"
)

// Bytes writes a size in binary units, as pprof counts them.
func Bytes[N ~int | ~int64 | ~uint32 | ~uint64 | ~float64](size N) string {
	value := float64(size)
	if math.Abs(value) < 1024 {
		return fmt.Sprintf("%.0f B", value)
	}
	unit := 0
	for value /= 1024; math.Abs(value) >= 1024 && unit < 4; value /= 1024 {
		unit++
	}
	return fmt.Sprintf("%.1f %ciB", value, "KMGTP"[unit])
}

// BytesDelta writes a change in size, with its sign.
func BytesDelta[N ~int | ~int64 | ~float64](change N) string {
	if change > 0 {
		return "+" + Bytes(change)
	}
	return Bytes(change)
}

// Count writes a number with separators.
func Count[N ~int | ~int64 | ~uint32](n N) string { return humanize.Comma(int64(n)) }

// Plural writes a count with its noun.
func Plural[N ~int | ~int64](n N, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return Count(n) + " " + noun
}

// Share writes a part of a whole as a percentage.
func Share[N ~int | ~int64 | ~uint64 | ~float64](part, whole N) string {
	if whole == 0 {
		return "-"
	}
	return fmt.Sprintf("%.1f%%", 100*float64(part)/float64(whole))
}

// Seconds writes a length of time.
func Seconds(seconds float64) string {
	if seconds < 60 {
		return strconv.FormatFloat(math.Round(seconds*10)/10, 'f', -1, 64) + "s"
	}
	return (time.Duration(min(seconds, 1e9)) * time.Second).String()
}

// Place writes file:line, or as much of it as is known.
func Place(file string, line int) string {
	if file == "" || line == 0 {
		return file
	}
	return file + ":" + strconv.Itoa(line)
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
