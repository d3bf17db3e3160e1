// Package mask hides the data in text that comes from a target or a command line, and keeps its shape:
// "path:/items/42" becomes "path:/items/<number>". People paste reports into tickets.
//
// It goes by shape and by the name in front of a value. So it cannot hide a secret that reads like
// ordinary words and has no telling name, such as a user's name as a key.
//
// The shapes themselves are never masked, so text may safely pass through twice.
package mask

import (
	"net/netip"
	"regexp"
	"strings"
)

// The shapes that stand in for data.
const (
	tokenShape  = "<token>"
	secretShape = "<secret>"
	emailShape  = "<email>"
	uuidShape   = "<uuid>"
	ipShape     = "<ip>"
	numberShape = "<number>"
)

// A Policy says whether to mask. The zero value does, so code that was given no Policy is safe.
type Policy struct {
	// ShowKeys is the flag --show-keys: all text stays as it is.
	ShowKeys bool
}

// Key masks a property's name, a Map's key or a string from a heap. Identifiers such as _events and sha256 stay.
func (p Policy) Key(key string) string {
	if p.ShowKeys {
		return key
	}
	return maskKey(key)
}

// URL masks the password, the tokens in the path, and the data in the query and the fragment. The host and the port stay.
func (p Policy) URL(url string) string {
	if p.ShowKeys {
		return url
	}
	return maskURL(url)
}

// Text masks a shell command, JavaScript, a page's title or an error's message. Unlike Key, it keeps
// short numbers and IP addresses, so that a command can still be read and, usually, run.
func (p Policy) Text(text string) string {
	if p.ShowKeys {
		return text
	}
	return maskText(text)
}

// Args masks each argument of a command as Text does, and also a value that follows a flag such as --password.
func (p Policy) Args(args []string) []string {
	if p.ShowKeys {
		return args
	}
	masked := make([]string, len(args))
	for i, arg := range args {
		if i > 0 && isSecretAfter(args[i-1], arg) {
			masked[i] = secretShape
		} else {
			masked[i] = maskText(arg)
		}
	}
	return masked
}

// Code masks the strings in a line of source, where a key may be written out. The code around them stays.
func Code(line string) string {
	line = quotedSecret.ReplaceAllString(line, "${1}"+secretShape)
	return quotedText.ReplaceAllStringFunc(line, maskText)
}

var (
	identifier = regexp.MustCompile(`^[A-Za-z_$#][\w$]*$`)
	// The domain ends in letters, which tells an address from axios@1.15.1.
	email     = regexp.MustCompile(`[\pL\pN._%+-]+(?:@|%40)[\pL\pN.-]+\.\pL{2,}`)
	uuid      = regexp.MustCompile(`(?i)[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}`)
	maybeIPv4 = regexp.MustCompile(`\d{1,3}(?:\.\d{1,3}){3}`)
	maybeIPv6 = regexp.MustCompile(`(?i)(?:\b[0-9a-f]{1,4}:|::)[0-9a-f:]*[0-9a-f]\b`)
	// The digits of sha256, utf8 and events_1 belong to the name. Four or more are data.
	numberInName = regexp.MustCompile(`\d{4,}`)
	numberInKey  = regexp.MustCompile(`\d{4,}(?:\.\d+)?|\b\d+(?:\.\d+)?\b`)
	// No port, pid or count has this many digits, and a card's number does.
	longNumber = regexp.MustCompile(`\b\d{13,}\b`)
	// A URL in a command ends at a space or a quote.
	urlInText = regexp.MustCompile("[a-zA-Z][a-zA-Z0-9+.-]*://[^\\s\"'`]+")
)

func maskKey(key string) string {
	if identifier.MatchString(key) {
		return numberInName.ReplaceAllString(maskTokens(key, shortestKeyToken), numberShape)
	}
	key = maskNamedSecrets(key)
	key = email.ReplaceAllString(key, emailShape)
	key = uuid.ReplaceAllString(key, uuidShape)
	key = maybeIPv4.ReplaceAllStringFunc(key, maskIP)
	key = maybeIPv6.ReplaceAllStringFunc(key, maskIP)
	key = maskTokens(key, shortestKeyToken)
	return numberInKey.ReplaceAllString(key, numberShape)
}

func maskIP(text string) string {
	if _, err := netip.ParseAddr(text); err != nil {
		return text
	}
	return ipShape
}

func maskURL(url string) string {
	if strings.HasPrefix(url, "data:") {
		mediaType, _, _ := strings.Cut(url, ",")
		return maskPlainText(mediaType) + ",<data>"
	}
	url = maskURLPassword(url)
	query := strings.IndexAny(url, "?#")
	if query < 0 {
		query = len(url)
	}
	return maskPlainText(url[:query]) + maskKey(url[query:])
}

func maskText(text string) string {
	text = maskNamedSecrets(text)
	var masked strings.Builder
	done := 0
	for _, url := range urlInText.FindAllStringIndex(text, -1) {
		masked.WriteString(maskPlainText(text[done:url[0]]))
		masked.WriteString(maskURL(text[url[0]:url[1]]))
		done = url[1]
	}
	masked.WriteString(maskPlainText(text[done:]))
	return masked.String()
}

// maskPlainText masks, by shape alone, text that has no URL in it.
func maskPlainText(text string) string {
	text = email.ReplaceAllString(text, emailShape)
	text = uuid.ReplaceAllString(text, uuidShape)
	text = maskTokens(text, shortestTextToken)
	return longNumber.ReplaceAllString(text, numberShape)
}
