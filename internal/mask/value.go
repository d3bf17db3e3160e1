package mask

import "regexp"

// Secret stands for a value that is secret by its name.
const Secret = secretShape

var secretProperty = regexp.MustCompile(`(?i)` + secretName + `$`)

// NamesSecret reports whether a property or a variable, such as dbPassword, says that its value is secret.
func NamesSecret(name string) bool {
	const longest = 64
	// A heap can have a million keys, and most end in a digit.
	if name == "" || len(name) > longest || !isLetter(name[len(name)-1]) {
		return false
	}
	return secretProperty.MatchString(name)
}
