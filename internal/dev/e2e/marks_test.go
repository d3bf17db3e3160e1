package e2e

import (
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	pprof "github.com/google/pprof/profile"

	"github.com/heapspy/heapspy/internal/dev/testkit"
)

// mebibytesByMark records an action, and sums what phases.js allocated under each mark.
func mebibytesByMark(t *testing.T, address, action string) (map[string]float64, testkit.Result) {
	t.Helper()
	dir := t.TempDir()
	result := testkit.Heapspy(t, dir, "record", address, "--interval", "16KiB", "--eval", action).Expect(0)
	saved, err := os.ReadFile(filepath.Join(dir, "heap.pb.gz"))
	testkit.Must(t, err)
	p, err := pprof.ParseData(saved)
	testkit.Must(t, err)
	sums := map[string]float64{}
	for _, sample := range p.Sample {
		sums[strings.Join(sample.Label["mark"], "")] += servedMiB(&pprof.Profile{Sample: []*pprof.Sample{sample}}, "phases.allocate")
	}
	return sums, result
}

func checkMarkLabels(t *testing.T, program testkit.Inspected) {
	t.Helper()
	program.Eval("void (globalThis.mark = performance.mark)")
	sums, result := mebibytesByMark(t, program.Address, "phases()")
	// An array may be made once for small integers and again for doubles, so only the shares are known.
	total := sums[""] + sums["parse"] + sums["render"]
	for mark, share := range map[string]float64{"": 20.0 / 120, "parse": 40.0 / 120, "render": 60.0 / 120} {
		if total < 100 || math.Abs(sums[mark]/total-share) > 0.1 {
			t.Errorf("want %.0f%% after mark %q, got %v from %s", 100*share, mark, sums, result)
		}
	}
	if program.Eval("performance.mark === mark") != true {
		t.Error("performance.mark was not put back")
	}
}

func TestNodeMarksLabelSamples(t *testing.T) {
	t.Parallel()
	checkMarkLabels(t, testkit.Node(t, testkit.Data("watch", "phases.js")))
}

func TestChromeMarksLabelSamples(t *testing.T) {
	checkMarkLabels(t, testkit.Chrome(t, testkit.Serve(t, testkit.Data("watch"))+"/phases.html", "ready"))
}

func TestAFloodOfMarksLabelsNothingWrongly(t *testing.T) {
	t.Parallel()
	sums, result := mebibytesByMark(t, testkit.Node(t, testkit.Data("watch", "phases.js")).Address, "flood()")
	if result.Expect(0, "marks too often"); sums[""] < 15 {
		t.Errorf("what follows the flood must have no mark: %v", sums)
	}
}
