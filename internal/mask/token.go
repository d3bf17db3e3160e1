package mask

import (
	"regexp"
	"strings"
)

// A token such as sk_live_q7Rz2KfB9xWm is a valid identifier, and may have no digit at all. What tells it
// from a name is that its letters do not follow each other as they do in words. So each character gets
// the bits that it takes to encode after the one before, and a stretch that takes too many is a token.
const (
	// ordinaryBits lies between the mean for a name's characters (about 3.7) and for random letters (over 6).
	ordinaryBits = 5
	// tokenExcess is how many bits a stretch must take beyond ordinaryBits a character.
	tokenExcess = 15
	// camelCaseExcess takes its place for text in camel case, which may have an acronym, as XMLHttpRequest does.
	camelCaseExcess = 30

	// The bits for what pairBits does not cover.
	firstDigitBits   = 9
	secondNumberBits = 15
	nextDigitBits    = 5
	afterDigitBits   = 3
	afterAcronymBits = 4

	// A key is data more often than not. In a command, short random text is a file's hash or a temporary folder.
	shortestKeyToken  = 6
	shortestTextToken = 16
)

// separators may stand inside a token: base64, its URL form, JWTs and percent-encoding use them.
const separators = "_-+/.%~"

var (
	tokenCharacters = regexp.MustCompile(`[\w+/.%~-]+`)
	camelCase       = regexp.MustCompile(`^[a-z]*(?:[A-Z]{1,4}[a-z]{2,})+[A-Z]{0,4}(?:\d[a-z]{0,2})?$`)
)

// pairBits[a][b] is -log2 of how often letter b follows letter a, as a hexadecimal digit. The last
// column is the end of a word. It was counted over the property names of common npm packages.
var pairBits = [...]string{
	"b544a75b6a7344d5a34267876a5", // a
	"389a3a7d44a28738d4473aad5d5", // b
	"3d7b3cc36d44ab2ab4835dbd8d4", // c
	"49852b8b39b5aa49d6676bca7d2", // d
	"5854766b9ac55396734496757d2", // e
	"4898348d2dd4aa3dd3555ddd6d4", // f
	"68ad2d644bd5647dd4565add9a2", // g
	"29d82add4dd6793bd5746add8d2", // h
	"6644554bad945235a53395d7d67", // i
	"5aaa18aa7aaaaa38aa2a4aaaaa5", // j
	"68a71c684ca9a68797497a7c8c1", // k
	"37962abc3da3ad38da6557ad7d3", // l
	"259a2bab4b975734db696adaad3", // m
	"4b4346495a688748b94367bd9b2", // n
	"7554976d6a644264d3554558ab5", // o
	"2a963db75dc49b35c3545d8d8d3", // p
	"aaa8aaaaaaa5aaaaa8aa0aaaaa5", // q
	"3a66296d4d67653ab54466ad6d2", // r
	"6a4b29d5497787569a435b886d2", // s
	"4a692aa53dd89b49d4556d9c5d2", // t
	"5567355d6bb34374d334b9dadd7", // u
	"2dad1d9d2dddad7ddd9addd99d4", // v
	"3aa858942ac8c446c357cccccc2", // w
	"7c584cc759cc9ca2cc82accc8c2", // x
	"668779aa7da56472d956a96dd81", // y
	"5aaa0aa84aaaaa4aaa8a8aaa6a4", // z
	"45344455487555548434666999d", // the start of a word
}

// wordEdge is the row and the column of pairBits that stand for no letter.
const wordEdge = 26

// maskTokens replaces each random stretch of at least the shortest length.
func maskTokens(text string, shortest int) string {
	return tokenCharacters.ReplaceAllStringFunc(text, func(run string) string { return maskRun(run, shortest) })
}

func maskRun(run string, shortest int) string {
	if len(run) < shortest {
		return run
	}
	start, end, excess := mostRandom(run)
	if excess < tokenExcess {
		return run
	}
	start, end = widen(run, start, end)
	middle := run[start:end]
	isName := excess < camelCaseExcess && camelCase.MatchString(middle)
	if len(middle) >= shortest && !isName {
		middle = tokenShape
	}
	return maskRun(run[:start], shortest) + middle + maskRun(run[end:], shortest)
}

// mostRandom finds the stretch that takes the most bits beyond ordinaryBits a character.
func mostRandom(run string) (start, end, excess int) {
	from, sum := 0, 0
	for i := range len(run) {
		if sum <= 0 {
			from, sum = i, 0
		}
		sum += bitsAt(run, i) - ordinaryBits
		if sum > excess {
			start, end = from, i+1
			excess = sum
		}
	}
	return start, end, excess
}

// widen extends a stretch to the separators around it, and on over each neighbour that is not clearly a word.
func widen(run string, start, end int) (int, int) {
	start = strings.LastIndexAny(run[:start], separators) + 1
	for start > 0 {
		before := strings.LastIndexAny(run[:start-1], separators) + 1
		if staysBesideToken(run[before:start-1], run[start-1]) {
			break
		}
		start = before
	}
	end = nextSeparator(run, end-1)
	for end < len(run) {
		after := nextSeparator(run, end+1)
		if staysBesideToken(run[end+1:after], run[end]) {
			break
		}
		end = after
	}
	return start, end
}

func nextSeparator(run string, from int) int {
	if at := strings.IndexAny(run[from:], separators); at >= 0 {
		return from + at
	}
	return len(run)
}

// staysBesideToken keeps the "session" of session-TOKEN, and the folders and the extension of a path.
func staysBesideToken(piece string, separator byte) bool {
	const shortestWord, shortName = 3, 4
	inPath := separator == '/' || separator == '.'
	if inPath && len(piece) <= shortName && piece == strings.ToLower(piece) {
		return true
	}
	bits := 0
	for i := range len(piece) {
		bits += bitsAt(piece, i)
	}
	return len(piece) >= shortestWord && bits < ordinaryBits*len(piece)
}

// bitsAt is how unexpected a character is in a name, given those before it.
func bitsAt(text string, i int) int {
	current, previous := text[i], byte('_')
	if i > 0 {
		previous = text[i-1]
	}
	followsAcronym := i > 1 && isUpper(text[i-2]) && isUpper(previous)
	switch {
	case isDigit(current) && isLower(previous) && followsNumber(text[:i]):
		return secondNumberBits
	case isDigit(current) && isLetter(previous):
		return firstDigitBits
	case isDigit(current):
		return nextDigitBits
	case !isLetter(current):
		return 0
	case isDigit(previous):
		return afterDigitBits + pair('_', current)
	case isLower(previous) && isUpper(current):
		return pair(previous, '_') + pair('_', current)
	case followsAcronym && isLower(current):
		return afterAcronymBits + pair(previous, current)
	}
	return pair(previous, current)
}

// followsNumber reports a text whose last word has a digit before it. A name has one number in a word at most.
func followsNumber(text string) bool {
	before := strings.TrimRight(text, "abcdefghijklmnopqrstuvwxyz")
	return before != "" && isDigit(before[len(before)-1])
}

func pair(first, second byte) int {
	digit := pairBits[letterIndex(first)][letterIndex(second)]
	return strings.IndexByte("0123456789abcdef", digit)
}

func letterIndex(c byte) int {
	switch {
	case isLower(c):
		return int(c - 'a')
	case isUpper(c):
		return int(c - 'A')
	}
	return wordEdge
}

func isLower(c byte) bool  { return 'a' <= c && c <= 'z' }
func isUpper(c byte) bool  { return 'A' <= c && c <= 'Z' }
func isDigit(c byte) bool  { return '0' <= c && c <= '9' }
func isLetter(c byte) bool { return isLower(c) || isUpper(c) }
