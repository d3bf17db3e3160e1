package testkit

import (
	"cmp"
	"context"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"

	"github.com/heapspy/heapspy/cdpclient"
	"github.com/heapspy/heapspy/internal/target/promise"
)

// Heapspy runs heapspy in dir, to its end.
func Heapspy(t T, dir string, args ...string) Result {
	t.Helper()
	return Start(t, dir, Binary, args...).Wait()
}

// Pprof runs go tool pprof in dir, and returns what it printed.
func Pprof(t T, dir string, args ...string) string {
	t.Helper()
	result := Start(t, dir, "go", append([]string{"tool", "pprof"}, args...)...).Wait().Expect(0)
	return result.Stdout + result.Stderr
}

// Inspected is a program with an open inspector.
type Inspected struct {
	*Process
	// Address is the inspector's host and port.
	Address string
}

// Node starts the node on PATH with an inspector, and waits until the program prints "ready".
func Node(t T, args ...string) Inspected {
	t.Helper()
	p := Start(t, t.TempDir(), "node", append([]string{"--inspect=127.0.0.1:0"}, args...)...)
	p.Await(`(?m)^ready`)
	return Inspected{p, p.Await(`ws://([\d.:]+)/`)}
}

// Chrome starts a headless Chromium with one tab. If title is set, it waits until the tab has it.
func Chrome(t T, url, title string, flags ...string) Inspected {
	t.Helper()
	profile, err := os.MkdirTemp("", "testkit-chrome-")
	Must(t, err)
	// Its helpers may still write for a moment after they are killed, which t.TempDir would not forgive.
	t.Cleanup(func() { _ = os.RemoveAll(profile) })
	flags = append(flags, "--headless", "--disable-gpu", "--no-first-run", "--disable-background-networking", "--disable-component-update",
		"--disable-sync", "--disable-extensions", "--remote-debugging-port=0", "--user-data-dir="+profile)
	if os.Geteuid() == 0 {
		flags = append(flags, "--no-sandbox")
	}
	p := Start(t, t.TempDir(), cmp.Or(os.Getenv("CHROME_PATH"), "chromium"), append(flags, url)...)
	browser := Inspected{p, p.Await(`ws://([\d.:]+)/`)}
	browser.AwaitTab(title)
	return browser
}

// AwaitTab waits until a tab's title starts with title.
func (i Inspected) AwaitTab(title string) {
	i.t.Helper()
	Eventually(i.t, "a tab titled "+title, func() bool {
		targets, _ := cdpclient.Targets(context.Background(), i.Address)
		return slices.ContainsFunc(targets, func(t cdpclient.Target) bool { return t.Type == "page" && strings.HasPrefix(t.Title, title) })
	})
}

// Dial opens a session of the test's own.
func (i Inspected) Dial() *cdpclient.Session {
	i.t.Helper()
	session, err := cdpclient.Dial(context.Background(), i.Address, nil)
	Must(i.t, err)
	i.t.Cleanup(func() { _ = session.Close() })
	return session
}

// Eval awaits an expression in the program, and returns its value.
func (i Inspected) Eval(expression string) any {
	i.t.Helper()
	session := i.Dial()
	defer func() { _ = session.Close() }()
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	defer cancel()
	var reply struct {
		Result           struct{ Value any }
		ExceptionDetails any
	}
	Must(i.t, session.Call(ctx, "Runtime.evaluate", map[string]any{"expression": promise.Held(expression), "awaitPromise": true, "returnByValue": true}, &reply))
	if reply.ExceptionDetails != nil {
		i.t.Fatalf("%s threw %v", expression, reply.ExceptionDetails)
	}
	return reply.Result.Value
}

// Serve serves a folder and returns its URL, with no slash at the end.
func Serve(t T, dir string) string { return ServeHandler(t, http.FileServer(http.Dir(dir))) }

// ServeIsolated is Serve with the headers that make a page cross-origin isolated.
func ServeIsolated(t T, dir string) string {
	return ServeHandler(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cross-Origin-Opener-Policy", "same-origin")
		w.Header().Set("Cross-Origin-Embedder-Policy", "require-corp")
		http.FileServer(http.Dir(dir)).ServeHTTP(w, r)
	}))
}

// ServeHandler serves a handler and returns its URL.
func ServeHandler(t T, handler http.Handler) string {
	server := httptest.NewServer(handler)
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	return server.URL
}
