package e2e

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/heapspy/heapspy/internal/dev/testkit"
	"github.com/heapspy/heapspy/internal/target/nodeproc"
)

func lifecyclePage(t *testing.T) string { return testkit.Serve(t, lifecycle("")) + "/page/" }

const untilReady = `while (document.title !== "ready") await new Promise((r) => setTimeout(r, 20));`

func TestChromeOpenFollowsAllAndCleansUp(t *testing.T) {
	t.Parallel()
	// A short path: Chrome puts a socket there.
	temp, err := os.MkdirTemp("", "t")
	testkit.Must(t, err)
	defer os.RemoveAll(temp)
	cmd := exec.Command(testkit.Binary, "record", "--json", "--interval", "32KiB", "--headless", "--open", lifecyclePage(t), "--eval", untilReady+"await run()")
	cmd.Dir, cmd.Env = t.TempDir(), append(os.Environ(), "TMPDIR="+temp)
	result := rankedOf(t, testkit.StartCmd(t, cmd).Wait().Expect(0))
	result.expect(t, map[string]float64{"loadWork": 10, "pageWork": 20, "workerWork": 30, "frameWork": 40})
	result.expectNoWarning(t)
	if len(result.Targets) != 3 {
		t.Errorf("want a tab, a worker and a frame: %+v", result.Targets)
	}
	if left, _ := os.ReadDir(temp); len(left) > 0 {
		t.Errorf("left behind: %v", left)
	}
}

func TestChromeTab(t *testing.T) {
	t.Parallel()
	page := lifecyclePage(t)
	chrome := testkit.Chrome(t, page, "ready")
	recordJSON(t, 0, chrome.Address, "--eval", "run()").expect(t, map[string]float64{"loadWork": 0, "pageWork": 20, "workerWork": 30, "frameWork": 40})
	recordJSON(t, 0, chrome.Address, "--eval", "run()", "--only", "frame.html").expect(t, map[string]float64{"pageWork": 0, "frameWork": 40})

	for _, mode := range []string{"alloc", "live"} {
		reloaded := recordJSON(t, 0, chrome.Address, "--mode", mode, "--eval", "pageWork(), location.reload()")
		if chrome.AwaitTab("ready"); mode == "alloc" {
			reloaded.expect(t, map[string]float64{"pageWork": 20, "loadWork": 10})
		}
	}
	if kept := recordJSON(t, 0, chrome.Address, "--mode", "live", "--eval", "self.kept = new Array(1e6).fill(0), location.reload()"); !kept.warns("left a document") {
		t.Errorf("what a reload freed counts as alive, with no warning: %+v", kept)
	}
	chrome.AwaitTab("ready")
	for _, host := range []string{"127.0.0.1", "localhost"} {
		recordJSON(t, 0, chrome.Address, "--eval", `leave("`+host+`")`).expect(t, map[string]float64{"leaveWork": 50, "arriveWork": 60})
		testkit.Must(t, chrome.Dial().Call(context.Background(), "Page.navigate", map[string]string{"url": page}, nil))
		chrome.Eval("(async () => {" + untilReady + "})()")
	}

	testkit.Must(t, chrome.Dial().Call(context.Background(), "Target.createTarget", map[string]string{"url": "data:text/html,<title>other</title>"}, nil))
	chrome.AwaitTab("other")
	startRecord(t, chrome.Address, "-d", "1").Wait().Expect(1, "--tab", "other", "/page/")
	recordJSON(t, 0, chrome.Address, "--tab", "/page/", "--eval", "pageWork()").expect(t, map[string]float64{"pageWork": 20})
}

func TestChromeSharedAndServiceWorkersAndPopups(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	churn, err := os.ReadFile(lifecycle("churn.js"))
	testkit.Must(t, err)
	testkit.WriteFile(t, dir, "churn.js", string(churn))
	testkit.WriteFile(t, dir, "shared.js", `importScripts("churn.js"); function sharedWork() { churn(20); }
onconnect = ({ ports: [port] }) => { port.onmessage = () => { sharedWork(); port.postMessage(0); }; };`)
	testkit.WriteFile(t, dir, "service.js", `importScripts("churn.js"); function serviceWork() { churn(30); }
onmessage = ({ source }) => { serviceWork(); source.postMessage(0); };`)
	testkit.WriteFile(t, dir, "popup.html", `<script src="churn.js"></script><script>function popupWork() { churn(40); } popupWork(); opener.postMessage(0);</script>`)
	testkit.WriteFile(t, dir, "index.html", `<title>loading</title><script>
const shared = new SharedWorker("shared.js"), message = (from) => new Promise((resolve) => (from.onmessage = resolve));
navigator.serviceWorker.register("service.js");
navigator.serviceWorker.ready.then(() => (document.title = "ready"));
async function work() {
  const answers = [message(shared.port), message(navigator.serviceWorker)];
  (await navigator.serviceWorker.ready).active.postMessage(0);
  shared.port.postMessage(0);
  await Promise.all(answers);
}
function popUp() { open("popup.html"); return message(window); }</script>`)
	site := testkit.Serve(t, dir)
	opened := recordJSON(t, 0, "--headless", "--open", site, "--eval", "await popUp(); await work()")
	opened.expect(t, map[string]float64{"sharedWork": 20, "serviceWork": 30, "popupWork": 40})
	attached := recordJSON(t, 0, testkit.Chrome(t, site, "ready").Address, "--eval", "work()")
	attached.expect(t, map[string]float64{"sharedWork": 20, "serviceWork": 30})
	var names []string
	for _, target := range attached.Targets {
		names = append(names, target.Target)
	}
	if all := strings.Join(names, ","); !strings.Contains(all, "shared worker shared.js") || !strings.Contains(all, "service worker service.js") {
		t.Errorf("wrong labels: %s", all)
	}
}

func TestChromeServiceWorkerThatStartsWhileAttached(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	testkit.WriteFile(t, dir, "index.html", "<title>ready</title>")
	testkit.WriteFile(t, dir, "service.js", "setInterval(() => (self.last = new Array(1e5).fill(0)), 10);")
	tab := testkit.Chrome(t, testkit.Serve(t, dir), "ready")
	result := recordJSON(t, 0, tab.Address, "--eval", `navigator.serviceWorker.register("service.js");
await navigator.serviceWorker.ready;
await new Promise((resolve) => setTimeout(resolve, 2000))`)
	if result.expectNoWarning(t); result.Targets[0].Target != "service worker service.js" {
		t.Errorf("got %+v", result.Targets)
	}
}

func TestChromePageThatDoesNotLoad(t *testing.T) {
	t.Parallel()
	address := testkit.FreeAddress(t)
	startRecord(t, "--headless", "--open", "http://"+address).Wait().Expect(1, address, "server is running")
}

func TestChromeOpenListensOnNoPort(t *testing.T) {
	t.Parallel()
	// This stands in for a snap: a link to a program of that name, which gives the browser a temporary folder of its own.
	home, temp := t.TempDir(), t.TempDir()
	browser := cmp.Or(os.Getenv("CHROME_PATH"), "chromium")
	snap := testkit.WriteFile(t, home, "bin/snap", `#!/bin/sh
exec unshare --map-root-user --mount sh -c 'mount -t tmpfs none "$TMPDIR" && unset TMPDIR && exec "$@"' - "`+browser+`" --no-sandbox "$@"`)
	link := filepath.Join(home, "chromium")
	testkit.Must(t, errors.Join(os.Chmod(snap, 0o755), os.Symlink(snap, link)))
	cmd := exec.Command(testkit.Binary, "record", "--headless", "--chrome", link, "--open", lifecyclePage(t))
	cmd.Dir = t.TempDir()
	cmd.Env = append(os.Environ(), "HOME="+home, "TMPDIR="+temp)
	heapspy := testkit.StartCmd(t, cmd)
	heapspy.Await("recording")
	family, err := nodeproc.Family(heapspy.PID())
	testkit.Must(t, err)
	if len(family) == 0 || listensOnAPort(t, family[0]) {
		t.Errorf("of the processes %v, the browser listens on a port", family)
	}
	profiles := filepath.Join(home, "snap", "chromium", "common", "*")
	if during, _ := filepath.Glob(profiles); len(during) != 1 {
		t.Errorf("the profiles that the snap can see are %v", during)
	}
	heapspy.Signal(os.Interrupt)
	heapspy.Wait().Expect(0)
	if left, _ := filepath.Glob(profiles); len(left) > 0 {
		t.Errorf("left behind: %v", left)
	}
}

// As under chrome://inspect/#remote-debugging, only the browser's socket is served.
func TestChromeWithOnlyTheBrowsersSocket(t *testing.T) {
	t.Parallel()
	chrome := testkit.Chrome(t, lifecyclePage(t)+"?token=sk_live_4eC39HqLyjWDarjtT1zdp7dc", "ready")
	path := chrome.Await(`(/devtools/browser/\S+)\n`)
	routes := http.NewServeMux()
	routes.Handle(path, httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: chrome.Address}))
	address := strings.Replace(testkit.ServeHandler(t, routes), "http", "ws", 1) + path
	recordJSON(t, 0, address, "--eval", "run()").expect(t, map[string]float64{"pageWork": 20, "workerWork": 30, "frameWork": 40})
	for _, result := range []testkit.Result{
		testkit.Heapspy(t, t.TempDir(), "targets", "--json", address).Expect(0, "/page/"),
		startRecord(t, address, "--tab", "no such tab").Wait().Expect(1, "/page/"),
	} {
		if strings.Contains(result.Stdout+result.Stderr, "4eC39") {
			t.Errorf("the token shows: %s", result)
		}
	}
}

func TestChromeClicks(t *testing.T) {
	t.Parallel()
	var mu sync.Mutex
	var clicks []string
	routes := http.NewServeMux()
	routes.Handle("/", http.FileServer(http.Dir(lifecycle("clicks"))))
	routes.HandleFunc("/clicked", func(_ http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		clicks = append(clicks, r.URL.RawQuery)
	})
	site := testkit.ServeHandler(t, routes)
	chrome := testkit.Chrome(t, site, "ready")
	startRecord(t, chrome.Address, "--cycles", "2", "--click", "text=orders", "--click", ".late", "--click", "text=In a shadow",
		"--click", "#framed", "--click", "text=Away", "--click", "#home").Wait().Expect(0)
	cycle := []string{"orders", "late", "shadow", "framed"}
	mu.Lock()
	if !slices.Equal(clicks, slices.Repeat(cycle, 2)) {
		t.Errorf("the page got %q", clicks)
	}
	mu.Unlock()
	missed := testkit.Heapspy(t, t.TempDir(), "leaks", chrome.Address, "--click", "text=Orders", "--click", "#missing")
	if missed.Expect(1, `--click "#missing" matched nothing`).Stdout != "" {
		t.Errorf("a run with no cycle has a verdict: %s", missed)
	}
	startRecord(t, chrome.Address, "--click", "##").Wait().Expect(1, "is not a selector")
	startRecord(t, idleChurner(t).Address, "--click", "a").Wait().Expect(1, "needs a page")
}
