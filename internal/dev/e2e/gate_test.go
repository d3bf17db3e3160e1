package e2e

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/heapspy/heapspy/internal/dev/testkit"
)

func TestCIRecipe(t *testing.T) {
	t.Parallel()
	repository := t.TempDir()
	write := func(parsed int) {
		testkit.WriteFile(t, repository, "bench.js", fmt.Sprintf(`
			function parse() { for (let i = 0; i < %d; i++) globalThis.last = new Array(1020); }
			function render() { for (let i = 0; i < 20000; i++) globalThis.last = new Array(1020); }
			parse();
			render();`, parsed))
	}
	gate := func() testkit.Result {
		return testkit.Start(t, repository, testkit.Path("examples", "ci", "memory-gate.sh"), "HEAD", "node", "bench.js").Wait()
	}
	write(5000)
	testkit.Start(t, repository, "sh", "-c", "git init -q && git add . && git -c user.name=CI -c user.email=ci@example.com commit -qm Start").Wait().Expect(0)
	gate().Expect(0, "Within the budget of 10%")
	write(12000)
	gate().Expect(3, "Over the budget of 10%: bench.parse grew")
	if pages, _ := filepath.Glob(filepath.Join(repository, "memory.*", "diff.html")); len(pages) != 2 {
		t.Errorf("the pages of two runs: %q", pages)
	}
}

func TestGateOnRecordings(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	for name, action := range map[string]string{"old": "churn(1)", "same": "churn(8)", "leaky": "keep(1)"} {
		testkit.Heapspy(t, dir, "watch", "-o", name, "--every", "1h", "--eval", action, "--cycles", "14", "--", "node", servedProgram).Expect(0)
	}
	testkit.Heapspy(t, dir, "diff", "old", "same", "--fail-over", "10%").Expect(0, "Within the budget")
	testkit.Heapspy(t, dir, "diff", "old", "leaky", "--fail-over", "5MiB").Expect(3, "main js_heap grew")
	testkit.Heapspy(t, dir, "diff", "old", "leaky", "--fail-over", "10%", "--json").Expect(3, `"over_budget": true`)
	testkit.Heapspy(t, dir, "diff", "leaky", "old", "--fail-over", "10%").Expect(0, "fell")
	testkit.Heapspy(t, dir, "diff", "old", "leaky").Expect(0, "Larger")
	testkit.Heapspy(t, dir, "diff", "old", "leaky", "--fail-over", "lots").Expect(2, "10%")
	testkit.Heapspy(t, dir, "record", "--", "node", "-e", "0").Expect(0)
	testkit.Heapspy(t, dir, "diff", "old", "heap.pb.gz").Expect(1, "one kind")
}
