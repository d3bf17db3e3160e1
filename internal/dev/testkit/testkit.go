// Package testkit starts real programs for the tests and the benchmarks: heapspy, Node, Chromium and
// go tool pprof. Whatever it starts is ended with the test, and listens on a free loopback port.
package testkit

import (
	"encoding/json"
	"net"
	"os"
	"path/filepath"
	"time"
)

// Patience is how long anything may take. It only turns a hang into a failure, so it is generous.
const Patience = 3 * time.Minute

// T is the part of testing.T that the kit needs. The benchmarks have their own.
type T interface {
	Helper()
	Fatalf(format string, args ...any)
	Cleanup(func())
	TempDir() string
}

// Binary is the heapspy under test.
var Binary string

// root is found from the folder in which a test starts, since -trimpath leaves no path in the binary.
var root = func() string {
	dir, _ := os.Getwd()
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			break
		}
	}
	return dir
}()

// Path is the absolute path of a file of the project.
func Path(parts ...string) string { return filepath.Join(append([]string{root}, parts...)...) }

// Data is the absolute path of a file in testdata.
func Data(parts ...string) string { return Path(append([]string{"testdata"}, parts...)...) }

// Must fails the test on an error.
func Must(t T, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

// WriteFile writes a file, with the folders above it, and returns its path.
func WriteFile(t T, dir, name, content string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	Must(t, os.MkdirAll(filepath.Dir(path), 0o777))
	Must(t, os.WriteFile(path, []byte(content), 0o666))
	return path
}

// Decode reads text that must be exactly one JSON document.
func Decode[V any](t T, text string) (value V) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		t.Fatalf("not one JSON document (%v):\n%.2000s", err, text)
	}
	return value
}

// Eventually waits until holds does.
func Eventually(t T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(Patience); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// Listen listens on a free loopback port until the test ends.
func Listen(t T) net.Listener {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	Must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	return listener
}

// FreeAddress is a loopback address at which nothing listens.
func FreeAddress(t T) string {
	t.Helper()
	listener := Listen(t)
	Must(t, listener.Close())
	return listener.Addr().String()
}
