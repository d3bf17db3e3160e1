package target

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/heapspy/heapspy/cdpclient"
)

const (
	browserStartTimeout = 30 * time.Second
	pageTimeout         = time.Minute
)

var browserNames = []string{
	"google-chrome", "google-chrome-stable", "chromium", "chromium-browser", "chrome", "microsoft-edge",
	"/Applications/Google Chrome.app/Contents/MacOS/Google Chrome", "/Applications/Chromium.app/Contents/MacOS/Chromium",
	`C:\Program Files\Google\Chrome\Application\chrome.exe`, `C:\Program Files (x86)\Microsoft\Edge\Application\msedge.exe`,
}

// quietBrowser keeps Chrome's own work out of the measurement, and its timers running.
var quietBrowser = []string{
	"--no-first-run", "--no-default-browser-check", "--disable-extensions", "--disable-default-apps", "--disable-sync",
	"--disable-component-extensions-with-background-pages", "--disable-background-networking", "--disable-component-update",
	"--disable-background-timer-throttling", "--disable-renderer-backgrounding", "--disable-backgrounding-occluded-windows",
	"--disable-breakpad", "--password-store=basic", "--use-mock-keychain", "--enable-precise-memory-info",
}

func (t *Target) openBrowser(ctx context.Context) error {
	page, err := pageURL(t.spec.URL)
	if err != nil {
		return err
	}
	browser, err := t.startBrowser(ctx)
	if err != nil {
		return err
	}
	tab, err := t.followBrowser(ctx, browser, page)
	if err != nil {
		return fmt.Errorf("cannot attach to Chrome: %w", explainAttach(err))
	}
	t.endsWith(tab.Session)
	// A tab that is created with a URL runs before it can be set up, so it starts blank.
	ctx, cancel := context.WithTimeoutCause(ctx, pageTimeout, errors.New("no answer within a minute"))
	defer cancel()
	var reply struct{ ErrorText string }
	if err = tab.Session.Call(ctx, "Page.navigate", map[string]string{"url": page}, &reply); err == nil && reply.ErrorText != "" {
		err = errors.New(reply.ErrorText)
	}
	if err != nil {
		return fmt.Errorf("cannot open %s: %w; check the URL, and that its server is running", page, err)
	}
	return nil
}

// pageURL takes what people type: a URL, a file, or localhost:8080.
func pageURL(text string) (string, error) {
	if _, err := os.Stat(text); err == nil {
		path, err := filepath.Abs(text)
		return (&url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(path), "/")}).String(), err
	}
	if !strings.Contains(text, "://") && !strings.HasPrefix(text, "data:") && !strings.HasPrefix(text, "about:") {
		text = "http://" + text
	}
	return text, nil
}

func findBrowser(given string) (string, error) {
	if given = cmp.Or(given, os.Getenv("CHROME_PATH")); given != "" {
		path, err := exec.LookPath(given)
		if err != nil {
			return "", fmt.Errorf("cannot run Chrome at %s: %w; check --chrome or CHROME_PATH", given, errors.Unwrap(err))
		}
		return path, nil
	}
	for _, name := range browserNames {
		if path, err := exec.LookPath(name); err == nil {
			return path, nil
		}
	}
	return "", errors.New("found no Chrome or Chromium on PATH; install one, or name it with --chrome or CHROME_PATH")
}

func (t *Target) browserFlags(profile string) []string {
	flags := append(slices.Clone(quietBrowser), "--remote-debugging-port=0", "--user-data-dir="+profile)
	if t.isHeadless() {
		flags = append(flags, "--headless")
	}
	// Chrome refuses to start as root with its sandbox on.
	if os.Geteuid() == 0 {
		flags = append(flags, "--no-sandbox")
	}
	// Chrome heeds only the last --js-flags, so all are joined.
	var v8Flags []string
	if t.spec.NoInline {
		v8Flags = slices.Clone(noInlining)
	}
	for _, flag := range t.spec.ChromeFlags {
		if value, ok := strings.CutPrefix(flag, "--js-flags="); ok {
			v8Flags = append(v8Flags, value)
		} else {
			flags = append(flags, flag)
		}
	}
	if len(v8Flags) > 0 {
		flags = append(flags, "--js-flags="+strings.Join(v8Flags, " "))
	}
	return append(flags, "about:blank")
}

func (t *Target) startBrowser(ctx context.Context) (*cdpclient.Session, error) {
	binary, err := findBrowser(t.spec.Chrome)
	if err != nil {
		return nil, err
	}
	profile, err := os.MkdirTemp("", "heapspy-chrome-")
	if err != nil {
		return nil, fmt.Errorf("cannot make a profile for Chrome: %w; set TMPDIR to a writable folder", err)
	}
	t.atClose(func() { _ = os.RemoveAll(profile) })
	log, err := os.Create(filepath.Join(profile, "heapspy.log"))
	if err != nil {
		return nil, err
	}
	defer func() { _ = log.Close() }()
	cmd := exec.Command(binary, t.browserFlags(profile)...)
	cmd.Stderr = log
	chrome, err := start(cmd, dieWithHeapspy)
	if err != nil {
		return nil, fmt.Errorf("cannot run %s: %w; name another with --chrome", binary, err)
	}
	t.atClose(func() { chrome.stop(terminate) })

	ctx, cancel := context.WithTimeoutCause(ctx, browserStartTimeout, fmt.Errorf("%s did not open its inspector; name a Chrome with --chrome", binary))
	defer cancel()
	for pause(ctx, 10*time.Millisecond) {
		content, _ := os.ReadFile(filepath.Join(profile, "DevToolsActivePort"))
		if portAndPath := strings.Fields(string(content)); len(portAndPath) == 2 {
			t.inspector = "http://127.0.0.1:" + portAndPath[0]
			browser, err := t.dial(ctx, "ws://127.0.0.1:"+portAndPath[0]+portAndPath[1], "")
			if err == nil {
				t.atClose(func() { chrome.stop(func(*command) { browser.Send("Browser.close", nil) }) })
			}
			return browser, err
		}
		if !chrome.running() {
			output, _ := os.ReadFile(log.Name())
			return nil, fmt.Errorf("%s ended at once, saying %q; check --chrome and --chrome-flag", binary, bytes.TrimSpace(output[max(0, len(output)-400):]))
		}
	}
	return nil, context.Cause(ctx)
}

func (t *Target) isHeadless() bool {
	return t.spec.Headless || runtime.GOOS == "linux" && os.Getenv("DISPLAY")+os.Getenv("WAYLAND_DISPLAY") == ""
}
