package mask

import (
	"regexp"
	"strings"
)

// secretName matches the end of a name whose value is secret, whatever that value looks like.
// The short words must stand alone: "sig" is in "design", and "pass" in "bypass".
const secretName = `(?:password|passwd|passphrase|secret|token|credentials?|signature|authorization|cookie|session[-_]?id|` +
	`(?:api|access|private|secret|license)[-_]?key|(?:\b|_)(?:pass|pwd|auth|sid|sig|jwt|otp))`

// quoted matches a string in any of JavaScript's quotes. A shell may have put a backslash before each.
const quoted = `\\?"[^"]*"|\\?'[^']*'|` + "`[^`]*`"

var (
	quotedText = regexp.MustCompile(quoted)
	// quotedSecret matches password: "abc", and fill("#password", "abc").
	quotedSecret = regexp.MustCompile(`(?i)(` + secretName + `\\?["']?\]? *[:=] *|` + secretName + `\]?\\?["'] *, *)(?:` + quoted + `)`)
)

// namedSecrets find a secret by what stands before it. The first group of each is that part, which stays.
var namedSecrets = []*regexp.Regexp{
	// Authorization: Bearer abc, or Cookie: a=b; c=d. A header's value runs to the end of the argument.
	regexp.MustCompile(`(?i)(\b(?:authorization|cookie): *)[^\s"'` + "`" + `\\][^"'\n\\]*`),
	regexp.MustCompile(`(\b(?:[Bb]earer|Basic) +)[\w.~+/=-]+`),
	quotedSecret,
	// X-Api-Key: abc, or DB_PASSWORD=abc
	regexp.MustCompile(`(?i)(` + secretName + `(?:=|: ?))[^\s"'` + "`" + `\\&;=][^\s"'&;]*`),
	// --password abc
	regexp.MustCompile(`(?i)((?:^|\s)--?[\w-]*?` + secretName + ` +)(?:` + quoted + `|[^\s"'-][^\s"']*)`),
	// curl -u name:password
	regexp.MustCompile(`((?:^|\s)(?:-u *|--(?:proxy-)?user[ =]+))(?:"[^":]*:[^"]*"|'[^':]*:[^']*'|[^\s:"']+:[^\s"']+)`),
	// A parameter that often carries a secret in a URL, and is an ordinary name elsewhere.
	regexp.MustCompile(`(?i)([?&#](?:key|code|session|ticket)=)[^\s"'&#]+`),
}

var (
	// urlPassword takes the user's name too, since that is a token in many services.
	urlPassword = regexp.MustCompile(`(://)[^\s/?#"']+@`)
	secretFlag  = regexp.MustCompile(`(?i)^--?[\w-]*?` + secretName + `$`)
	userFlag    = regexp.MustCompile(`^(?:-u|--user|--proxy-user)$`)
)

func maskNamedSecrets(text string) string {
	if !strings.ContainsAny(text, ":=, ") {
		return text
	}
	text = maskURLPassword(text)
	for _, pattern := range namedSecrets {
		text = pattern.ReplaceAllStringFunc(text, func(match string) string {
			name := pattern.FindStringSubmatch(match)[1]
			if strings.HasPrefix(match, name+secretShape) {
				return match
			}
			return name + secretShape
		})
	}
	return text
}

func maskURLPassword(text string) string {
	return urlPassword.ReplaceAllString(text, "${1}"+secretShape+"@")
}

// isSecretAfter reports whether the argument before a value says that the value is secret.
func isSecretAfter(flag, value string) bool {
	if userFlag.MatchString(flag) {
		return strings.Contains(value, ":")
	}
	return secretFlag.MatchString(flag) && !strings.HasPrefix(value, "-")
}
