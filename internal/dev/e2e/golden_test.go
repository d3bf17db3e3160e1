package e2e

import (
	"flag"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/heapspy/heapspy/internal/dev/testkit"
)

var update = flag.Bool("update", false, "rewrite the reports in testdata/reports to what heapspy prints now")

// TestGoldenReports runs each script in testdata/reports: heapspy on stored inputs, against whole outputs.
func TestGoldenReports(t *testing.T) {
	t.Parallel()
	testscript.Run(t, testscript.Params{
		Dir:           testkit.Data("reports"),
		UpdateScripts: *update,
		Setup: func(env *testscript.Env) error {
			env.Setenv("TESTDATA", testkit.Data())
			env.Setenv("TZ", "UTC")
			env.Setenv("GORACE", "atexit_sleep_ms=0")
			return nil
		},
	})
}
