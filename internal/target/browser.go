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

// browserNames lists the programs to try for --open, on each system, the most wanted first.
func browserNames(system string, getenv func(string) string) (names []string) {
	switch system {
	case "windows":
		for _, program := range []string{`Google\Chrome\Application\chrome.exe`, `Microsoft\Edge\Application\msedge.exe`} {
			// Without an administrator's rights, Chrome installs itself under LOCALAPPDATA.
			for _, folder := range []string{"LOCALAPPDATA", "ProgramFiles", "ProgramFiles(x86)"} {
				if root := getenv(folder); root != "" {
					names = append(names, root+`\`+program)
				}
			}
		}
	case "darwin":
		for _, app := range []string{"Google Chrome", "Chromium", "Microsoft Edge"} {
			program := "/Applications/" + app + ".app/Contents/MacOS/" + app
			names = append(names, program, getenv("HOME")+program)
		}
	}
	onPath := []string{"google-chrome", "google-chrome-stable", "chromium", "chromium-browser", "chrome", "microsoft-edge"}
	return append(onPath, names...)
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
	t.endsWith(tab.Session.Done())
	// A tab that is created with a URL runs before it can be set up, so it starts blank.
	ctx, cancel := context.WithTimeoutCause(ctx, pageTimeout, errors.New("no answer within a minute"))
	defer cancel()
	var reply struct{ ErrorText string }
	err = tab.Session.Call(ctx, "Page.navigate", map[string]string{"url": page}, &reply)
	if err == nil && reply.ErrorText != "" {
		err = errors.New(reply.ErrorText)
	}
	if err != nil {
		return fmt.Errorf("cannot open %s: %w; check the URL, and that its server is running", t.spec.Mask.URL(page), err)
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
	given = cmp.Or(given, os.Getenv("CHROME_PATH"))
	if given != "" {
		path, err := exec.LookPath(given)
		if err != nil {
			return "", fmt.Errorf("cannot run Chrome at %s: %w; check --chrome or CHROME_PATH", given, errors.Unwrap(err))
		}
		return path, nil
	}
	for _, name := range browserNames(runtime.GOOS, os.Getenv) {
		if path, err := exec.LookPath(name); err == nil {
			return path, nil
		}
	}
	return "", errors.New("found no Chrome or Chromium on PATH; install one, or name it with --chrome or CHROME_PATH")
}

func (t *Target) browserFlags(profile string) []string {
	// A port would let any local user drive the browser. And an elevated Chrome on Windows would start itself anew, without the pipe.
	flags := append(slices.Clone(quietBrowser), "--remote-debugging-pipe", "--do-not-de-elevate", "--user-data-dir="+profile)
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
	profile, err := makeProfile(binary)
	if err != nil {
		return nil, fmt.Errorf("cannot make a profile for Chrome: %w; set TMPDIR to a writable folder", err)
	}
	t.atClose(func() { _ = os.RemoveAll(profile) })
	log, err := os.Create(filepath.Join(profile, "heapspy.log"))
	if err != nil {
		return nil, err
	}
	defer log.Close()
	cmd := exec.Command(binary, t.browserFlags(profile)...)
	cmd.Stderr = log
	browser, err := t.startWithPipe(cmd)
	if err != nil {
		return nil, fmt.Errorf("cannot run %s: %w; name another with --chrome", binary, err)
	}

	silent := fmt.Errorf("%s does not answer as Chrome would; name a Chrome with --chrome", binary)
	ctx, cancel := context.WithTimeoutCause(ctx, browserStartTimeout, silent)
	defer cancel()
	err = browser.Call(ctx, "Browser.getVersion", nil, nil)
	if errors.Is(err, cdpclient.ErrClosed) {
		return nil, fmt.Errorf("%s ended at once, saying %q; check --chrome and --chrome-flag", binary, lastWords(log.Name()))
	}
	return browser, cmp.Or(context.Cause(ctx), err)
}

// startWithPipe starts Chrome, which ends by itself when the pipe closes.
func (t *Target) startWithPipe(cmd *exec.Cmd) (*cdpclient.Session, error) {
	chromeReads, toChrome, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer chromeReads.Close()
	fromChrome, chromeWrites, err := os.Pipe()
	if err != nil {
		return nil, errors.Join(err, toChrome.Close())
	}
	defer chromeWrites.Close()
	browser := cdpclient.Pipe(fromChrome, toChrome, &cdpclient.Options{Log: t.spec.Wire})
	t.atClose(func() { _ = browser.Close() })
	dieWithHeapspy(cmd)
	passPipes(cmd, chromeReads, chromeWrites)
	chrome, err := start(cmd)
	if err != nil {
		return nil, err
	}
	t.atClose(func() { t.stop(chrome, func(*command) { browser.Send("Browser.close", nil) }) })
	return browser, nil
}

// makeProfile makes a folder that both heapspy and the browser can see. A snap has a /tmp of its own.
func makeProfile(binary string) (string, error) {
	var parent string
	if resolved, _ := filepath.EvalSymlinks(binary); filepath.Base(resolved) == "snap" {
		home, err := os.UserHomeDir()
		if err != nil {
			return "", err
		}
		parent = filepath.Join(home, "snap", filepath.Base(binary), "common")
		if err := os.MkdirAll(parent, 0o700); err != nil {
			return "", err
		}
	}
	return os.MkdirTemp(parent, "heapspy-chrome-")
}

func lastWords(log string) []byte {
	const shownBytes = 400
	output, _ := os.ReadFile(log)
	return bytes.TrimSpace(output[max(0, len(output)-shownBytes):])
}

func (t *Target) isHeadless() bool {
	noDisplay := runtime.GOOS == "linux" && os.Getenv("DISPLAY") == "" && os.Getenv("WAYLAND_DISPLAY") == ""
	return t.spec.Headless || noDisplay
}
