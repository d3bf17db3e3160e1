package testkit

import (
	"os"
	"slices"
	"strings"
)

// Generating reports whether the tests run under make generate, which rewrites what they compare with.
func Generating() bool { return os.Getenv("HEAPSPY_GENERATE") != "" }

// KeepsContract compares what the product offers with the list of what was released, in
// testdata/contract. make generate adds lines to that list, and never takes one away.
func KeepsContract(t T, name string, offered []string) {
	t.Helper()
	saved, _ := os.ReadFile(Data("contract", name))
	released := strings.FieldsFunc(string(saved), func(r rune) bool { return r == '\n' })
	only := func(in, notIn []string) string {
		return strings.Join(slices.DeleteFunc(slices.Clone(in), func(line string) bool { return slices.Contains(notIn, line) }), "\n")
	}
	offered = slices.Compact(slices.Sorted(slices.Values(offered)))
	switch gone, added := only(released, offered), only(offered, released); {
	case gone != "":
		t.Fatalf("programs written against a release rely on these, so put them back:\n%s", gone)
	case added != "" && Generating():
		WriteFile(t, Data("contract"), name, strings.Join(offered, "\n")+"\n")
	case added != "":
		t.Fatalf("these are new, and frozen once released; run make generate if you mean them:\n%s", added)
	}
}
