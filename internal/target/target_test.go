package target

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/heapspy/heapspy/internal/dev/testkit"
)

func TestLabels(t *testing.T) {
	for _, c := range []struct {
		kind      Kind
		url, want string
	}{
		{Tab, "http://localhost:3000/cart?item=7#top", "tab localhost/cart"},
		{Tab, "about:blank", "tab about:blank"},
		{Tab, "file:///srv/site/index.html", "tab index.html"},
		{Tab, "", "tab"},
		{Frame, "data:text/html,<p>", "frame data"},
		{Worker, "https://example.com/js/pool.js?v=2", "worker pool.js"},
		{Worker, "blob:https://example.com/1f2e", "worker blob"},
	} {
		if got := webLabel(c.kind, c.url); got != c.want {
			t.Errorf("%s at %q is %q, want %q", c.kind, c.url, got, c.want)
		}
	}
}

func TestNamesAreUniqueAndMasked(t *testing.T) {
	const secret = "sk_live_4eC39HqLyjWDarjtT1zdp7dc"
	target := &Target{names: map[string]int{}}
	url := "https://example.com/reset/" + secret + "?token=" + secret
	var names []string
	for range 2 {
		tab := &Isolate{Kind: Tab, target: target, url: url, name: webLabel(Tab, url)}
		target.register(tab)
		if shown := tab.String() + " " + tab.URL(); strings.Contains(shown, secret) || !tab.matches(secret) {
			t.Errorf("%s shows the secret, or cannot be picked by it", shown)
		}
		names = append(names, tab.Name())
	}
	if names[1] != names[0]+" #2" {
		t.Errorf("got %q", names)
	}
}

func TestOnlyMatches(t *testing.T) {
	worker := &Isolate{Kind: Thread, PID: 42, name: "worker Pool.js", url: `C:\main\jobs\Pool.js`}
	for text, want := range map[string]bool{"": true, "pool": true, "42": true, `main\jobs`: true, "main": false, "jobs": false, "4": false} {
		if got := worker.matches(text); got != want {
			t.Errorf("--only %q gives %t", text, got)
		}
	}
}

func TestLaunchers(t *testing.T) {
	for entry, want := range map[string]bool{
		"/usr/lib/node_modules/npm/bin/npm-cli.js": true,
		"/app/.yarn/releases/yarn-4.1.0.cjs":       true,
		"/app/node_modules/tsx/dist/cli.mjs":       true,
		"/app/npm/server.js":                       false,
		"/app/my-npm.js":                           false,
	} {
		if got := launchers.MatchString(entry); got != want {
			t.Errorf("%s gives %t", entry, got)
		}
	}
}

func TestPreloadOptions(t *testing.T) {
	args, options, err := withPreload([]string{"node", "app.js"}, "--no-warnings", `C:\a "b"\p.cjs`, "/offers")
	if want := `--require "C:\\a \"b\"\\p.cjs" --no-warnings ` + unlistedInspector; err != nil || options != want || len(args) != 2 {
		t.Errorf("got %q and %s: %v", args, options, err)
	}
	if _, options, _ := withPreload([]string{"node", "--inspect", "app.js"}, "", "p", "f"); strings.Contains(options, "publish") {
		t.Errorf("an inspector that the user asked for is hidden by %s", options)
	}
	args, _, _ = withPreload([]string{"node", "--permission", "--allow-inspector", "app.js"}, "", "p", "/offers")
	if !slices.Contains(args[:3], "--allow-fs-write=/offers/*") {
		t.Errorf("got %q", args)
	}
	if _, _, err := withPreload([]string{"npm", "start"}, "--inspect-brk", "p", "f"); err == nil {
		t.Error("a command that would wait for ever is accepted")
	}
}

func TestPageURL(t *testing.T) {
	for text, want := range map[string]string{
		"localhost:8080/a":    "http://localhost:8080/a",
		"https://example.com": "https://example.com",
		"about:blank":         "about:blank",
		"click.js":            "file://" + testkit.Path("internal", "target", "click.js"),
	} {
		if got, err := pageURL(text); got != want {
			t.Errorf("%q is %q, want %q: %v", text, got, want, err)
		}
	}
}

func TestChromeOnWindows(t *testing.T) {
	environment := map[string]string{"LOCALAPPDATA": `D:\Users\ann\AppData\Local`}
	names := browserNames("windows", func(name string) string { return environment[name] })
	if !slices.Contains(names, `D:\Users\ann\AppData\Local\Google\Chrome\Application\chrome.exe`) {
		t.Errorf("a Chrome that is installed for one user is not among %q", names)
	}
	target := &Target{spec: Spec{NoInline: true, ChromeFlags: []string{"--js-flags=--expose-gc"}}}
	flags := target.browserFlags("profile")
	for _, want := range []string{"--do-not-de-elevate", "--js-flags=--no-turbo-inlining --no-maglev-inlining --expose-gc"} {
		if !slices.Contains(flags, want) {
			t.Errorf("%s is not among %q", want, flags)
		}
	}
}

func TestStopGivesUpOnACommandThatDoesNotEnd(t *testing.T) {
	t.Parallel()
	started, err := start(exec.Command("sleep", "600"))
	testkit.Must(t, err)
	// Its end is never reported, as for a process that is stuck in the kernel.
	stuck := &command{cmd: started.cmd, exited: make(chan struct{})}
	if stuck.stop(terminate) {
		t.Error("it is said to have ended")
	}
	<-started.exited
}

// heapspy's answer interrupts the program anywhere, also while the timer that waits for that answer is being set.
func TestAnIntervalThatIsStoppedAsItStartsLetsNodeEnd(t *testing.T) {
	const program = `
		let fired = 0;
		function interruptedSetInterval(tick, periodMS) {
			stop();
			return setInterval(() => (++fired > 5 ? process.exit(1) : tick()), periodMS);
		}
		const timers = { setImmediate, setInterval: interruptedSetInterval, clearInterval };
		const stop = startInterval(timers, () => process.exit(2), 1, { keepsAlive: true });`
	testkit.Start(t, "", "node", "-e", InterruptScript+program).Wait().Expect(0)
}
