package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/heapspy/heapspy/internal/analysis/leak"
	"github.com/heapspy/heapspy/internal/analysis/trend"
	"github.com/heapspy/heapspy/internal/dev/testkit"
)

// leakAddedBy finds the leak that this function leads, and checks that the quoted call has this text.
func leakAddedBy(t *testing.T, sites []leak.Site, function, call string) leak.Site {
	t.Helper()
	i := slices.IndexFunc(sites, func(s leak.Site) bool { return s.IsLeak() && strings.HasSuffix(s.Name, "."+function) })
	if i < 0 {
		t.Errorf("no leak is led by %s", function)
		return leak.Site{}
	}
	adder := sites[i].Adder()
	if adder == nil || !strings.Contains(adder.Source[adder.Line-adder.SourceLine], call) {
		t.Errorf("%s is not quoted at %q: %+v", function, call, adder)
	}
	return sites[i]
}

func TestNodeLeaksLeadWithTheLineThatAddsToEachKindOfHolder(t *testing.T) {
	t.Parallel()
	node, dir := testkit.Node(t, testkit.Data("insertions", "holders.js")), t.TempDir()
	found := leaksOf(t, testkit.Heapspy(t, dir, "leaks", "--json", "-o", "run.jsonl", node.Address, "--eval", "action()", "--cycles", "12"))
	for function, call := range map[string]string{
		"intoMap": "map.set(", "intoSet": "set.add(", "intoArray": "push.call(", "intoDictionary": "dictionary[", "intoCopy": "store.copies =",
		"intoList": "queue.newest =", "intoEmitter": "emitter.on(", "intoTimers": "setInterval(", "intoPromise": "pending.then(",
	} {
		if site := leakAddedBy(t, found.Sites, function, call); len(site.AlsoAddedAt) > 0 {
			t.Errorf("%s shares the blame with entries that did not stay: %+v", function, site.AlsoAddedAt)
		}
	}
	if node.Eval("isUntouched()") != true {
		t.Error("the holders were not put back")
	}

	recording, err := os.ReadFile(filepath.Join(dir, "run.jsonl"))
	testkit.Must(t, err)
	if strings.Contains(string(recording), "4eC39HqLyjWD") {
		t.Error("the recording quotes a secret of the source")
	}
	testkit.Heapspy(t, dir, "report", "run.jsonl", "--rejudge", "--json").Expect(0, "added_at", "intoDictionary")
}

func TestLeaksNamesWhatStartsWorkersInNode(t *testing.T) {
	t.Parallel()
	node := testkit.Node(t, testkit.WriteFile(t, t.TempDir(), "app.js", `const { Worker } = require("node:worker_threads");
globalThis.action = function startIndexer() {
  const indexer = new Worker("setInterval(() => {}, 1e6)", { eval: true });
  return require("node:events").once(indexer, "online");
};
setInterval(() => {}, 1e6);
console.log("ready");`))
	found := leaksOf(t, startLeaks(t, node.Address, "--eval", "action()", "--cycles", "12").Wait())
	s := leakAddedBy(t, found.Sites, "startIndexer", "new Worker")
	if s.Leak != 1 || s.Kind != leak.Worker || s.Counted == nil {
		t.Fatalf("the workers should be the first leak: %+v", s)
	}
	if s.Counted.Rate != 1 {
		t.Errorf("the program starts one worker a cycle, not %v", s.Counted.Rate)
	}
	if node.Eval(`process.getBuiltinModule("node:diagnostics_channel").hasSubscribers("worker_threads")`) != false {
		t.Error("the channel of workers is still watched")
	}
}

func TestLeaksPutsHoldersBackWhenItIsKilled(t *testing.T) {
	t.Parallel()
	node := testkit.Node(t, testkit.Data("insertions", "holders.js"), "hang")
	leaks := startLeaks(t, node.Address, "--eval", "action()", "--cycles", "12")
	node.Await("watched")
	leaks.Kill()
	testkit.Eventually(t, "the holders are put back", func() bool { return node.Eval("isUntouched()") == true })
}

func TestChromeLeaksCountsWhatTheHeapDoesNotShow(t *testing.T) {
	t.Parallel()
	tab := testkit.Chrome(t, testkit.Serve(t, testkit.Data("insertions"))+"/page.html?leak", "ready")
	const natives = "[Worker, URL.createObjectURL, addEventListener, Node.prototype.appendChild]"
	tab.Eval("void (window.before = " + natives + ")")
	result := startLeaks(t, tab.Address, "--eval", "action()", "--cycles", "12").Wait()
	found := leaksOf(t, result)

	if s := leakAddedBy(t, found.Sites, "showPreview", "createObjectURL"); s.Heap != leak.BrowserHeap || s.Rate() != 1<<20 {
		t.Errorf("the object URLs are %+v", s)
	}
	if s := leakAddedBy(t, found.Sites, "startIndexer", "new Worker"); s.Heap != leak.BrowserHeap || s.Rate() < 100<<10 {
		t.Errorf("a worker's heap is not part of its leak: %+v", s)
	}
	if s := leakAddedBy(t, found.Sites, "followSize", "addEventListener"); s.Holder != "resize listener of window" {
		t.Errorf("the listener's holder is %q", s.Holder)
	}
	leakAddedBy(t, found.Sites, "styleBar", "insertRule")
	leakAddedBy(t, found.Sites, "logLine", "appendChild")
	for _, s := range found.Sites {
		if s.Leak > 5 || s.Target != found.Sites[0].Target {
			t.Errorf("there should be five leaks, and no word of each worker: %+v", s)
		}
	}
	if len(found.Unseen) > 0 {
		t.Errorf("unseen: %q", found.Unseen)
	}
	series := testkit.Decode[struct{ Series []trend.Series }](t, result.Stdout).Series
	for _, name := range []string{"workers", "object_urls", "css_rules", "listenersresize on window"} {
		if !slices.ContainsFunc(series, func(s trend.Series) bool { return s.Metric+s.Instance == name && s.Last >= 10 }) {
			t.Errorf("no series %s reaches 10", name)
		}
	}
	if tab.Eval(natives+".every((native, i) => native === before[i])") != true {
		t.Error("the browser's functions were not put back")
	}
}

func TestChromeLeaksClearsAPageThatReleasesWhatItMakes(t *testing.T) {
	t.Parallel()
	tab := testkit.Chrome(t, testkit.Serve(t, testkit.Data("insertions"))+"/page.html", "ready")
	startLeaks(t, tab.Address, "--eval", "action()", "--cycles", "12").Wait().Expect(0)
}
