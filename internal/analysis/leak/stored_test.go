package leak_test

import (
	"slices"
	"testing"

	"github.com/heapspy/heapspy/internal/analysis/leak"
	"github.com/heapspy/heapspy/internal/analysis/trend"
	"github.com/heapspy/heapspy/internal/dev/leaktest"
	"github.com/heapspy/heapspy/internal/report"
)

func TestStoredEvidence(t *testing.T) {
	for _, run := range leaktest.Runs(t) {
		t.Run(run.Name, func(t *testing.T) {
			t.Parallel()
			history := run.History(t)
			evidence, err := leak.ReadEvidence(history)
			if err != nil {
				t.Fatal(err)
			}
			findings := leak.Judge(evidence)
			shown, _ := report.LeaksOf(findings, history).JSON.(*report.LeaksJSON)
			if miss := run.Miss(*findings); miss != "" {
				t.Error(miss)
			}
			if findings.Verdict == leak.NoLeak && slices.ContainsFunc(shown.Series, func(s trend.Series) bool { return s.Verdict == trend.Growing }) {
				t.Errorf("a metric grows under no-leak: %+v", shown.Series)
			}
			if findings.Verdict == leak.Inconclusive && findings.Needs == nil {
				t.Error("it does not say how long a run would tell")
			}
			for _, s := range findings.Sites {
				if s.IsLeak() && len(s.RetainedBy) > 0 && !slices.Contains(s.RetainedBy, s.Holder) {
					t.Errorf("the holder %q is no step of %q", s.Holder, s.RetainedBy)
				}
			}
		})
	}
}
