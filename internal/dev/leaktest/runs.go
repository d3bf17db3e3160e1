package leaktest

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/heapspy/heapspy/internal/analysis/leak"
	"github.com/heapspy/heapspy/internal/analysis/trend"
	"github.com/heapspy/heapspy/internal/dev/testkit"
)

// Run is one way to run leaks on a program, with the answer that it should give.
type Run struct {
	Name string
	Program
	// Flags are heapspy's, NodeFlags go before the script, and Args after it.
	Flags, NodeFlags, Args []string
}

// Runs lists those whose evidence is stored: every program under --eval, by V8's snapshots and by copies, and
// some under their own load or with no heap at all.
func Runs(t testkit.T) (runs []Run) {
	eval := []string{"--eval", "action()"}
	for _, p := range Programs(t) {
		runs = append(runs, Run{Name: p.File, Program: p, Flags: eval})
		if !p.IsPage() {
			runs = append(runs, Run{Name: p.File + "-copy", Program: p, Flags: append([]string{"--via", "copy"}, eval...)})
		}
	}
	for _, file := range []string{
		"timers.js", "buffers.js", "express-listener.js", "ok-churn.js", "ok-lru.js", "ok-compiles.js", "ok-weak-index.js",
		"ok-timeouts.js", "ok-lru-filling.js",
	} {
		p := Named(t, file)
		p.Holder, p.Kind = "", ""
		p.Unprovable = file != "ok-churn.js"
		runs = append(runs, Run{Name: file + "-no-snapshot", Program: p, Flags: append([]string{"--no-snapshot"}, eval...)})
	}
	underLoad := func(p Program, via string) {
		runs = append(runs, Run{Name: p.File + "-load-" + via, Program: p, Flags: []string{"--via", via, "-d", "15s"}, Args: []string{"auto"}})
	}
	for _, p := range []Program{Named(t, "map-beside-cache.js"), Named(t, "ok-lru.js"), {File: "ok-swept.js", Unprovable: true}} {
		underLoad(p, "v8")
		underLoad(p, "copy")
	}
	underLoad(Named(t, "shop-failures.js"), "copy")
	underLoad(Named(t, "ok-shop.js"), "copy")
	dies, smallHeap := Program{File: "out-of-memory.js", Leak: true, Function: "keepBatch"}, []string{"--max-old-space-size=128"}
	return append(runs, Run{Name: dies.File, Program: dies, Flags: append([]string{"--no-snapshot"}, eval...), NodeFlags: smallHeap})
}

// Command is heapspy's arguments. pages is what Serve returned.
func (r Run) Command(pages string) []string {
	if r.IsPage() {
		return slices.Concat(r.Flags, []string{"--open", pages + r.File})
	}
	return slices.Concat(r.Flags, []string{"--", "node"}, r.NodeFlags, []string{r.Path()}, r.Args)
}

func (r Run) evidencePath() string { return testkit.Data("leaks", "evidence", r.Name+".jsonl.gz") }

var commandInHeader = regexp.MustCompile(`"command":"(\\.|[^"\\])*",`)

// Store keeps of a recording only what the judge reads, and no path of this machine.
func (r Run) Store(t testkit.T, recording []byte) {
	text := commandInHeader.ReplaceAllString(string(recording), "")
	lines := strings.SplitAfter(strings.ReplaceAll(text, testkit.Path(), "/app"), "\n")
	type kind struct{ Type, Target string }
	var kept []string
	replaced := map[kind]bool{}
	for _, line := range slices.Backward(lines) {
		var event kind
		_ = json.Unmarshal([]byte(line), &event) // The last line is empty.
		isLatest := event.Type != leak.TypeEvidence && event.Type != leak.TypeRun || !replaced[event]
		replaced[event] = true
		if isLatest && !slices.Contains([]string{leak.TypeFindings, trend.TypeGC, trend.TypeWarning}, event.Type) {
			kept = append(kept, line)
		}
	}
	slices.Reverse(kept)
	var packed bytes.Buffer
	w, err := gzip.NewWriterLevel(&packed, gzip.BestCompression)
	testkit.Must(t, err)
	_, err = w.Write([]byte(strings.Join(kept, "")))
	testkit.Must(t, err)
	testkit.Must(t, w.Close())
	testkit.Must(t, os.WriteFile(r.evidencePath(), packed.Bytes(), 0o600))
}

// History reads the stored recording.
func (r Run) History(t testkit.T) *trend.History {
	packed, err := os.ReadFile(r.evidencePath())
	testkit.Must(t, err)
	text, err := gzip.NewReader(bytes.NewReader(packed))
	testkit.Must(t, err)
	history, err := trend.Read(text)
	testkit.Must(t, err)
	return history
}
