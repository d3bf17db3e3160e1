package main

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/heapspy/heapspy/internal/analysis/leak"
	"github.com/heapspy/heapspy/internal/dev/leaktest"
	"github.com/heapspy/heapspy/internal/dev/testkit"
)

// pagesNode builds the pages, and runs fuite.
const pagesNode = 24

// reported is a row of a truth.json in testdata/reported. Any of its holders and of its functions is right.
type reported struct {
	File, Page, Kind string
	Node             int
	Holder, Function []string
}

// benchReported scores heapspy, memlab and fuite on leaks that people reported, and on the fixed twin of each.
// It takes many minutes. HEAPSPY_BENCH_PROGRAMS picks those whose file name has that text.
func benchReported(b *bench) {
	memlab, fuite := b.peer("memlab", "@memlab/api@2.0.7"), b.peer("fuite", "fuite@5.0.9")
	services, pages := b.installReported("node"), b.servePages()
	tools := map[string]*tool{}
	add := func(name string, leaks bool, score leaktest.Score, took time.Duration) {
		tools[name] = cmp.Or(tools[name], &tool{name: name})
		tools[name].add(leaktest.Program{Leak: leaks}, score, took)
	}
	counts := map[string]int{}
	for _, p := range slices.Concat(b.truthOf("node"), b.truthOf("react")) {
		if p.Kind == "native" || !strings.Contains(p.File+p.Page, os.Getenv("HEAPSPY_BENCH_PROGRAMS")) {
			continue
		}
		kind := "Node"
		if p.Page != "" {
			kind = "pages"
		}
		counts[kind]++
		for _, mode := range []string{"leak", "fixed"} {
			leaks := mode == "leak"
			findings, took := b.verdictOn(p.start(b, services, pages, mode))
			score := p.score(leaks, findings)
			add(kind+": heapspy", leaks, score, took)
			isNamed := score.Function && score.Holder
			if !score.Verdict || isNamed != leaks {
				fmt.Printf("heapspy misses %s%s %s: %s\n", p.File, p.Page, mode, findings.Reason)
			}
			dir := b.TempDir()
			files, capture := threeSnapshots(b, p.start(b, services, pages, mode), dir)
			score, took = p.scorePeer(b, leaks, "memlab-leaks.js", append([]string{memlab, "0"}, files...)...)
			add(kind+": memlab", leaks, score, capture+took)
			testkit.Must(b, os.RemoveAll(dir))
			if p.Page != "" {
				score, took = p.scorePeer(b, leaks, "fuite-leaks.mjs", fuite, pages+p.Page+"?"+mode)
				add(kind+": fuite", leaks, score, took)
			}
		}
	}
	var rows [][]string
	for _, t := range tools {
		rows = append(rows, t.row())
	}
	slices.SortFunc(rows, slices.Compare)
	b.table(fmt.Sprintf("%d Node programs and %d pages, each with a fixed twin. heapspy was developed on them. "+
		"A peer may have the holder anywhere in its findings, and is not scored on the function", counts["Node"], counts["pages"]),
		scoreHeading, rows...)
}

// benchVerdict times a verdict with no --cycles, from a program that is ready to the answer.
func benchVerdict(b *bench) {
	pages := leaktest.Serve(b)
	for _, run := range []struct {
		file   string
		target float64
	}{{"express-listener.js", 3}, {"ok-shop.js", 3}, {"react-effect.html", 10}, {"ok-react.html", 10}} {
		p := leaktest.Named(b, run.file)
		findings, took := b.verdictOn(p.Start(b, pages))
		if miss := p.Miss(findings); miss != "" {
			b.Fatalf("%s: %s", run.file, miss)
		}
		b.atMost(fmt.Sprintf("seconds for a verdict on %s, in %d cycles", run.file, findings.Cycles), took.Seconds(), run.target)
	}
}

func (b *bench) verdictOn(program testkit.Inspected) (leak.Findings, time.Duration) {
	defer program.Kill()
	began := time.Now()
	result := testkit.Heapspy(b, b.TempDir(), "leaks", "--json", "--eval", "action()", program.Address)
	return testkit.Decode[leaktest.Result](b, result.Stdout).Findings, time.Since(began)
}

func (b *bench) truthOf(folder string) []reported {
	text, err := os.ReadFile(testkit.Data("reported", folder, "truth.json"))
	testkit.Must(b, err)
	return testkit.Decode[[]reported](b, string(text))
}

// useNode puts first on the PATH a Node that make has installed.
func (b *bench) useNode(version int) {
	bin := filepath.Join(b.cache(".."), "node-"+strconv.Itoa(version), "bin")
	before := os.Getenv("PATH")
	testkit.Must(b, os.Setenv("PATH", bin+string(os.PathListSeparator)+before))
	b.Cleanup(func() { _ = os.Setenv("PATH", before) })
}

// installReported copies a folder of programs beside their libraries, which stay in the cache.
func (b *bench) installReported(folder string) string {
	b.useNode(pagesNode)
	dir := b.cache("reported-" + folder)
	entries, err := os.ReadDir(dir)
	testkit.Must(b, err)
	for _, entry := range entries {
		if entry.Name() != "node_modules" {
			testkit.Must(b, os.RemoveAll(filepath.Join(dir, entry.Name())))
		}
	}
	testkit.Must(b, os.CopyFS(dir, os.DirFS(testkit.Data("reported", folder))))
	install := testkit.Start(b, dir, "npm", "install", "--ignore-scripts", "--legacy-peer-deps", "--no-audit", "--no-fund")
	install.WaitFor(5 * testkit.Patience).Expect(0)
	return dir
}

// servePages returns the URL of their folder.
func (b *bench) servePages() string {
	dir := b.installReported("react")
	testkit.Start(b, dir, "npx", "vite", "build").WaitFor(5 * testkit.Patience).Expect(0)
	return testkit.Serve(b, filepath.Join(dir, "dist")) + "/"
}

func (p reported) start(b *bench, services, pages, mode string) testkit.Inspected {
	if p.Page != "" {
		return testkit.Chrome(b, pages+p.Page+"?"+mode, strings.TrimSuffix(p.Page, ".html")+" ready")
	}
	b.useNode(p.Node)
	return testkit.Node(b, filepath.Join(services, p.File), mode)
}

func hasAny(text string, words []string) bool {
	return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(text, word) })
}

func (p reported) score(leaks bool, f leak.Findings) leaktest.Score {
	if !leaks {
		return leaktest.Score{Verdict: f.Verdict == leak.NoLeak, Accused: f.Verdict == leak.Leak}
	}
	first := f.Culprit()
	if first == nil {
		return leaktest.Score{Verdict: f.Verdict == leak.Leak}
	}
	chain := strings.Join(first.RetainedBy, "\n")
	return leaktest.Score{Verdict: true, Function: hasAny(first.Name, p.Function), Holder: hasAny(chain, p.Holder)}
}

// scorePeer runs a script that prints how many leaks a peer found, and all its text about them.
func (p reported) scorePeer(b *bench, leaks bool, script string, args ...string) (leaktest.Score, time.Duration) {
	began := time.Now()
	peer := testkit.Start(b, b.TempDir(), "node", append([]string{testkit.Path("internal", "dev", "bench", script)}, args...)...)
	answer := testkit.Decode[struct {
		Leaks  int
		Traces string
	}](b, peer.WaitFor(5*testkit.Patience).Expect(0).Stdout)
	found := answer.Leaks > 0
	score := leaktest.Score{Verdict: found == leaks, Holder: leaks && found && hasAny(answer.Traces, p.Holder), Accused: found && !leaks}
	return score, time.Since(began)
}
