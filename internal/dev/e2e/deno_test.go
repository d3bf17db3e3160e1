package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/heapspy/heapspy/internal/dev/testkit"
)

// denoPath is the Deno on PATH, or else the one that make deps installs.
func denoPath(t *testing.T) string {
	if path, err := exec.LookPath("deno"); err == nil {
		return path
	}
	cache, err := os.UserCacheDir()
	testkit.Must(t, err)
	return filepath.Join(cache, "heapspy", "deno", "bin", "deno")
}

func TestDeno(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	testkit.WriteFile(t, dir, "app.ts", `type Row = number[];
const kept: Row[] = [];
function remember(): void { kept.push(new Array(20000).fill(kept.length)); }
Object.assign(globalThis, { remember });
setInterval(() => {}, 1e6);
console.log("ready");`)
	// It is given no permission, so it would complain if heapspy needed one.
	cmd := exec.Command(denoPath(t), "run", "--inspect=127.0.0.1:0", "app.ts")
	cmd.Dir = dir
	cmd.Env = append(os.Environ(), "DENO_NO_UPDATE_CHECK=1", "DENO_DIR="+t.TempDir())
	deno := testkit.StartCmd(t, cmd)
	deno.Await("ready")
	address := deno.Await(`ws://([\d.:]+)/`)

	testkit.Heapspy(t, dir, "watch", address, "--eval", `require("node:assert")(remember)`).Expect(0, "js_heap", "rss", "external")
	testkit.Heapspy(t, dir, "leaks", address, "--eval", "remember()").Expect(3, "app.ts:3", "kept")
	startRecord(t, "--pid", strconv.Itoa(deno.PID())).Wait().Expect(1, "deno run --inspect")
	startRecord(t, "--", denoPath(t), "run", "app.ts").Wait().Expect(1, "deno run --inspect")

	result := recordJSON(t, 0, address, "--eval", "for (let i = 0; i < 100; i++) remember(); Deno.exit(5)")
	if result.cum("remember") == 0 {
		t.Errorf("the samples before the exit are lost: %+v", result)
	}
	if output := deno.Wait().Expect(5).Stderr; strings.Contains(output, "Requires") {
		t.Errorf("heapspy needed a permission:\n%s", output)
	}
}
