package e2e

import (
	"context"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/heapspy/heapspy/internal/dev/testkit"
)

// expectUntouched fails unless the folder holds just the one file, as it was.
func expectUntouched(t *testing.T, dir, name, content string) {
	t.Helper()
	entries, _ := os.ReadDir(dir)
	if now, _ := os.ReadFile(filepath.Join(dir, name)); string(now) != content || len(entries) != 1 {
		t.Errorf("%s now holds %.40q, among %v", name, now, entries)
	}
}

func TestBadTargetsFailAndSpareTheOutput(t *testing.T) {
	t.Parallel()
	closed, silent := testkit.FreeAddress(t), testkit.Listen(t).Addr().String()
	web := strings.TrimPrefix(testkit.ServeHandler(t, http.NotFoundHandler()), "http://")
	node := idleChurner(t)
	for name, c := range map[string]struct{ args, want []string }{
		"closed port":    {[]string{closed}, []string{closed, "--inspect"}},
		"no inspector":   {[]string{web}, []string{web, "not an inspector"}},
		"silent peer":    {[]string{silent}, []string{silent, "does not answer"}},
		"stale socket":   {[]string{"ws://" + node.Address + "/stale"}, []string{node.Address, "only the host and port"}},
		"failing action": {[]string{node.Address, "--eval", "missing()"}, []string{"missing is not defined"}},
		"no command":     {[]string{"--", "no-such-program"}, []string{"no-such-program"}},
		"no Node":        {[]string{"--", "true"}, []string{"must start Node"}},
		"no browser":     {[]string{"--open", "about:blank", "--chrome", "/no/chrome"}, []string{"/no/chrome", "--chrome"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			testkit.WriteFile(t, dir, "out.pb.gz", "precious")
			testkit.Heapspy(t, dir, append([]string{"record", "-o", "out.pb.gz"}, c.args...)...).Expect(1, c.want...)
			expectUntouched(t, dir, "out.pb.gz", "precious")
		})
	}
}

func TestUnwritableOutputIsFoundBeforeLaunch(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	testkit.WriteFile(t, dir, "file", "x")
	for _, output := range []string{"missing/heap.pb.gz", "file/heap.pb.gz", "."} {
		testkit.Heapspy(t, dir, "record", "-o", output, "--", "touch", "launched").Expect(1, "cannot write "+output)
	}
	expectUntouched(t, dir, "file", "x")
}

func TestWrongUsage(t *testing.T) {
	t.Parallel()
	dir, address := t.TempDir(), testkit.FreeAddress(t)
	for _, line := range []string{
		"--interval 0", "--interval 0.5", "--interval -1", "--interval 1024.5", "--interval 2GiB", "--interval lots", "--interval NaN",
		"-d 0", "-d -1", "-d soon", "--mode cpu", "--cycles 3", "--cycles 0 --eval 1", "--eval 1 --exec true",
		"--pid 1", "--open about:blank", "--no-inline", "--headless", "app.js", "--no-such-flag", "-- node",
	} {
		testkit.Heapspy(t, dir, append([]string{"record", address}, strings.Fields(line)...)...).Expect(2, "--help")
	}
	for _, line := range []string{"recrod", "report", "convert a b", "record 99999", "targets a b", "record --"} {
		testkit.Heapspy(t, dir, strings.Fields(line)...).Expect(2, "--help")
	}
}

func TestNodeSamplerOfAnotherToolIsLeftAlone(t *testing.T) {
	t.Parallel()
	node := idleChurner(t)
	other := node.Dial()
	testkit.Must(t, other.Call(context.Background(), "HeapProfiler.startSampling", nil, nil))
	startRecord(t, node.Address, "-d", "1").Wait().Expect(1, "already sampling")
	testkit.Must(t, other.Call(context.Background(), "HeapProfiler.stopSampling", nil, nil))

	dir := t.TempDir()
	testkit.Heapspy(t, dir, "record", "--", "node", "--heap-prof", "--heap-prof-name=own.heapprofile", "-e", "0").Expect(1, "already sampling")
}

func TestConnectionCutAtEveryStage(t *testing.T) {
	t.Parallel()
	node := idleChurner(t)
	outcomes := map[int]int{}
	for limit := int64(1); limit < 1<<20; limit += limit/2 + 60 {
		dir := t.TempDir()
		address, isIdle := forward(t, node.Address, func(r io.Reader) io.Reader { return io.LimitReader(r, limit) })
		result := testkit.Heapspy(t, dir, "record", address, "--json", "--eval", "churn(5)")
		outcomes[result.Status]++
		testkit.Eventually(t, "Node to hear of the cut", isIdle)
		if saved, _ := os.ReadDir(dir); result.Status == 0 {
			testkit.Heapspy(t, dir, "report", "heap.pb.gz").Expect(0)
		} else if result.Expect(1, "heapspy: "); len(saved) > 0 {
			t.Errorf("a cut after %d bytes left %v", limit, saved)
		}
	}
	if outcomes[0] == 0 || outcomes[1] == 0 {
		t.Errorf("the cuts did not span the run: %v", outcomes)
	}
	recordJSON(t, 0, node.Address, "--eval", "churn(20), setTimeout(() => process.exit(3), 100)").expect(t, map[string]float64{"churn": 20})
	node.Wait().Expect(3)
}
