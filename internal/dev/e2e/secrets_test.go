package e2e

import (
	"bytes"
	"compress/gzip"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/heapspy/heapspy/internal/dev/testkit"
)

// The made-up secrets of testdata/secrets, and those that the tests put on command lines.
const (
	secretKey      = "q7Rz2KfB9xWm4TnV8cLh3JdY"
	secretAddress  = "pat.doe@"
	secretPassword = "opensesame"
)

// A secretCheck runs heapspy in one folder, and looks for secrets in all that it prints and writes.
type secretCheck struct {
	*testing.T
	dir string
}

func (h secretCheck) expectClean(where, text string) {
	h.Helper()
	for _, secret := range []string{secretKey, secretAddress, secretPassword} {
		if at := strings.Index(text, secret); at >= 0 {
			h.Errorf("%s shows a secret: %q", where, text[max(at-100, 0):min(at+100, len(text))])
		}
	}
}

func (h secretCheck) run(status int, args ...string) testkit.Result {
	h.Helper()
	result := testkit.Heapspy(h, h.dir, args...).Expect(status)
	h.expectClean("heapspy "+strings.Join(args, " "), result.Stdout+result.Stderr)
	return result
}

// report shows a file in every form.
func (h secretCheck) report(file string, flags ...string) {
	h.Helper()
	h.run(0, slices.Concat([]string{"report", file, "--html", file + ".html"}, flags)...)
	h.run(0, slices.Concat([]string{"report", file, "--json"}, flags)...)
}

// expectCleanFiles lets only a heap hold secrets, and nobody but its owner read that.
func (h secretCheck) expectCleanFiles() {
	h.Helper()
	testkit.Must(h, filepath.WalkDir(h.dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		h.expectClean("a file's name", path)
		if ending := filepath.Ext(path); ending == ".heapsnapshot" || ending == ".heaptimeline" {
			if info, _ := entry.Info(); info.Mode().Perm() != 0o600 {
				h.Errorf("%s has mode %v", entry.Name(), info.Mode())
			}
			return nil
		}
		content, err := os.ReadFile(path)
		h.expectClean(entry.Name(), unzipped(content))
		return err
	}))
}

func unzipped(content []byte) string {
	if reader, err := gzip.NewReader(bytes.NewReader(content)); err == nil {
		content, _ = io.ReadAll(reader)
	}
	return string(content)
}

func TestNoSecretOfAProcessIsShown(t *testing.T) {
	t.Parallel()
	program := []string{"--", "node", testkit.Data("secrets", "tenants.js"), "--password", secretPassword, "--key=" + secretKey}
	action := []string{"--eval", "action({ token: '" + secretPassword + "' })", "--cycles", "12"}
	for name, steps := range map[string]func(secretCheck){
		"leaks": func(h secretCheck) {
			h.run(3, slices.Concat([]string{"leaks"}, action, program)...).Expect(3, "sk_live_<token>")
			h.report("leaks.jsonl")
		},
		"watch": func(h secretCheck) {
			h.run(0, slices.Concat([]string{"watch"}, action, program)...)
			h.report("watch.jsonl")
			h.run(1, slices.Concat([]string{"watch", "--exec", "false -H 'Authorization: Bearer " + secretPassword + "'"}, program)...)
			h.run(1, slices.Concat([]string{"watch", "--eval", "throw new Error('no tenant " + secretKey + "')"}, program)...)
		},
		"record": func(h secretCheck) {
			h.run(0, slices.Concat([]string{"record", "--interval", "1KiB"}, action, program)...)
			h.report("heap.pb.gz")
			h.run(0, slices.Concat([]string{"record", "--mode", "timeline", "--raw", "raw.heaptimeline"}, action, program)...)
		},
		"snapshot": func(h secretCheck) {
			h.run(0, slices.Concat([]string{"snapshot", "--count", "2", "-o", "a.heapsnapshot"}, action, program)...)
			heaps, _ := filepath.Glob(filepath.Join(h.dir, "*.heapsnapshot"))
			h.report(heaps[0], "--top", "1000")
			h.report(heaps[0], "--strings", "--top", "1000")
			h.report(heaps[0], "--why", "Array")
			h.report(heaps[0], "--find", "sk_live")
			h.run(0, "diff", heaps[1], heaps[0])
			h.run(0, "convert", heaps[0])
			testkit.Heapspy(h, h.dir, "report", heaps[0], "--find", "sk_live", "--show-keys", "--json").Expect(0, secretKey)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h := secretCheck{t, t.TempDir()}
			steps(h)
			h.expectCleanFiles()
		})
	}
}

func TestNoSecretOfAPageIsShown(t *testing.T) {
	t.Parallel()
	site := testkit.ServeHandler(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cross-Origin-Opener-Policy", "same-origin")
		w.Header().Set("Cross-Origin-Embedder-Policy", "require-corp")
		http.ServeFile(w, r, testkit.Data("secrets", "page.html"))
	}))
	chrome := testkit.Chrome(t, site+"/reset/"+secretKey+"?password="+secretPassword, "Welcome")
	h := secretCheck{t, t.TempDir()}
	action := []string{chrome.Address, "--eval", "action()", "--cycles", "12"}
	h.run(0, "targets", chrome.Address)
	h.run(0, "targets", chrome.Address, "--json")
	h.run(0, append([]string{"record"}, action...)...).Expect(0, "signIn")
	h.run(0, append([]string{"watch"}, action...)...)
	h.run(3, append([]string{"leaks"}, action...)...)
	h.run(0, "snapshot", chrome.Address, "-o", "page.heapsnapshot")
	h.run(0, "convert", "page.heapsnapshot")
	for _, file := range []string{"heap.pb.gz", "watch.jsonl", "leaks.jsonl", "page.heapsnapshot"} {
		h.report(file, "--top", "1000")
	}
	h.expectCleanFiles()

	served := startAttached(t, chrome.Address, "--interval", "16KiB")
	chrome.Eval("action()")
	for _, route := range []string{"/metrics", heapRoute} {
		h.expectClean(route, unzipped([]byte(served.expect(route, http.StatusOK, ""))))
	}
	h.expectClean("the log of serve", served.Stderr())
}
