package testkit

import (
	"path/filepath"
	"strings"
)

// Addon compiles a C or C++ source in testdata/native, and returns the addon's path.
func Addon(t T, source string, flags ...string) string {
	t.Helper()
	dir := t.TempDir()
	addon := filepath.Join(dir, strings.TrimSuffix(source, filepath.Ext(source))+".node")
	compiler := map[string]string{".c": "gcc", ".cc": "g++"}[filepath.Ext(source)]
	args := append([]string{"-Wall", "-Werror", "-O2", "-shared", "-fPIC", "-o", addon, Data("native", source)}, flags...)
	Start(t, dir, compiler, args...).Wait().Expect(0)
	return addon
}
