package testkit

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
)

// Project is an npm project outside the checkout, with heapspy installed from its tarballs, and with testdata/runners.
type Project struct {
	Dir string
	// page is the address of the page that the Playwright test visits.
	page string
}

// Runners has the arguments for node that run the test of testdata/runners in each runner.
var Runners = map[string][]string{
	"node:test":      {"--test", "node.test.mjs"},
	"jest":           {"node_modules/jest/bin/jest.js", "jest.test.js"},
	"vitest":         {"node_modules/vitest/vitest.mjs", "run", "vitest.test.mjs"},
	"vitest threads": {"node_modules/vitest/vitest.mjs", "run", "vitest.test.mjs", "--pool=threads"},
	"playwright":     {"node_modules/@playwright/test/cli.js", "test"},
}

// NewProject builds the packages and installs them. The runners are linked in from the checkout.
func NewProject(t T) Project {
	t.Helper()
	dist := t.TempDir()
	Start(t, Path(), "go", "run", "./internal/dev/release", "0.0.0", dist, runtime.GOOS+"/"+runtime.GOARCH).WaitFor(3 * Patience).Expect(0)
	tarballs, err := filepath.Glob(filepath.Join(dist, "npm", "*.tgz"))
	Must(t, err)

	p := Project{Dir: t.TempDir(), page: Serve(t, Data("watch")) + "/dialog.html"}
	WriteFile(t, p.Dir, "package.json", "{}")
	Start(t, p.Dir, "npm", append([]string{"install", "--offline"}, tarballs...)...).Wait().Expect(0)
	for _, name := range []string{"jest", "vitest", "@playwright", "@types", "typescript"} {
		Must(t, os.Symlink(Path("node_modules", name), filepath.Join(p.Dir, "node_modules", name)))
	}
	Must(t, os.CopyFS(p.Dir, os.DirFS(Data("runners"))))
	Must(t, os.CopyFS(filepath.Join(p.Dir, "shop"), os.DirFS(Path("examples", "shop"))))
	return p
}

// Start starts a command in the project. The code under test leaks, or does not.
func (p Project) Start(t T, leaks bool, name string, args ...string) *Process {
	t.Helper()
	chrome, err := exec.LookPath(cmp.Or(os.Getenv("CHROME_PATH"), "chromium"))
	Must(t, err)
	cmd := exec.Command(name, args...)
	cmd.Dir = p.Dir
	cmd.Env = append(os.Environ(), "PAGE="+p.page, "CHROME_PATH="+chrome, "NO_COLOR=1")
	if leaks {
		cmd.Env = append(cmd.Env, "LEAK=1")
	}
	return StartCmd(t, cmd)
}
