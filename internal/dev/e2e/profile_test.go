package e2e

import (
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/heapspy/heapspy/internal/dev/testkit"
)

const mebibyte = 1 << 20

// ranked is the JSON of kind "profile", declared anew as a user's program would.
type ranked struct {
	Kind, Mode      string
	Warnings        []string
	Interval, Bytes int64
	Seconds         float64
	OutOfMemory     []struct{ Target, Culprit string } `json:"out_of_memory"`
	Targets         []struct {
		Target string
		PID    int
		Bytes  int64
	}
	Functions []rankedFunction
}

type rankedFunction struct {
	Name, File     string
	Line           int
	Bytes, Samples int64
	CumBytes       int64 `json:"cum_bytes"`
	Error          float64
}

// recordJSON runs record at a fine interval in a folder of its own, and expects a status.
func recordJSON(t *testing.T, status int, args ...string) ranked {
	t.Helper()
	return rankedOf(t, startRecord(t, args...).Wait().Expect(status))
}

func startRecord(t *testing.T, args ...string) *testkit.Process {
	t.Helper()
	return testkit.Start(t, t.TempDir(), testkit.Binary, append([]string{"record", "--json", "--interval", "32KiB"}, args...)...)
}

func rankedOf(t *testing.T, result testkit.Result) ranked {
	t.Helper()
	return testkit.Decode[ranked](t, result.Stdout)
}

// cum is what the functions of that last name allocated, with their callees.
func (r ranked) cum(name string) (bytes int64) {
	for _, f := range r.Functions {
		if regexp.MustCompile(`\.` + name + `(\.\d+)?$`).MatchString(f.Name) {
			bytes += f.CumBytes
		}
	}
	return bytes
}

// expect checks known amounts, in MiB, allowing five standard errors at 32 KiB and a little for compiling.
func (r ranked) expect(t *testing.T, amounts map[string]float64) {
	t.Helper()
	for name, want := range amounts {
		got := float64(r.cum(name)) / mebibyte
		if math.Abs(got-want) > 5*math.Sqrt(want/32)+want/50 {
			t.Errorf("%s allocated %.1f MiB, want %.0f; warnings: %q", name, got, want, r.Warnings)
		}
	}
}

func (r ranked) warns(text string) bool {
	return slices.ContainsFunc(r.Warnings, func(w string) bool { return strings.Contains(w, text) })
}

func (r ranked) expectNoWarning(t *testing.T) {
	t.Helper()
	if len(r.Warnings) > 0 {
		t.Errorf("unexpected warnings: %q", r.Warnings)
	}
}

// pprofCum reads each function's cumulative bytes with the real go tool pprof.
func pprofCum(t *testing.T, dir string, args ...string) map[string]int64 {
	t.Helper()
	out := testkit.Pprof(t, dir, append([]string{"-top", "-unit=byte", "-nodefraction=0"}, args...)...)
	cum := map[string]int64{}
	for _, row := range regexp.MustCompile(`(?m)^ *\d+B? +\S+% +\S+% +(\d+)B? +\S+% +(.+)$`).FindAllStringSubmatch(out, -1) {
		cum[row[2]], _ = strconv.ParseInt(row[1], 10, 64)
	}
	if len(cum) == 0 {
		t.Fatalf("pprof listed nothing:\n%s", out)
	}
	return cum
}
