package leak

import (
	"math"
	"testing"

	"github.com/heapspy/heapspy/internal/analysis/trend"
)

// suiteOf is a healthy suite that was read after these files, but for what a part of its RSS holds after each.
func suiteOf(t *testing.T, files []int, part string, bytesAfter func(files float64) float64, bySnapshots bool) *Evidence {
	e := evidenceAt(t, files[len(files)-MaxHeaps:], "", unchanging)
	e.Run = Run{Clock: Cycles, Cycles: lastOf(files), TestSuite: true}
	for _, file := range files {
		bytes := map[string]float64{trend.PartOther: 5 << 20, trend.MallocInUse: 4 << 20}
		bytes[part] += bytesAfter(float64(file))
		reading := trend.Reading{Values: []trend.Value{
			{Metric: trend.RSS, Value: 100 << 20, Parts: []trend.Part{{Name: trend.PartOther, Bytes: bytes[trend.PartOther]}}},
			{Metric: trend.MallocInUse, Value: bytes[trend.MallocInUse]},
			{Metric: trend.MallocFree, Value: 20 << 20},
		}}
		_, _ = e.History.Append(trend.Event{Type: trend.TypeReading, Second: float64(file), Target: "main"}, reading)
		if bySnapshots && file > 1 {
			_, _ = e.History.Append(trend.Event{Type: trend.TypeDisturbance, Second: float64(file)}, nil)
		}
		e.Run.CycleEnds = append(e.Run.CycleEnds, CycleEnd{file, float64(file)})
	}
	return e
}

func TestGrowthOutsideJavaScriptIsJudgedByTheTestFile(t *testing.T) {
	short, long := []int{1, 2, 3, 5}, []int{1, 2, 3, 5, 8, 12, 18, 27, 41, 62, 93}
	for name, c := range map[string]struct {
		files      []int
		bytesAfter func(float64) float64
		verdict    Verdict
	}{
		"the runner keeps a little": {long, func(files float64) float64 { return files * (80 << 10) }, NoLeak},
		"a warm-up fades":           {long, func(files float64) float64 { return math.Log(files) * (2 << 20) }, NoLeak},
		"a large warm-up fades":     {short, func(files float64) float64 { return -(8 << 20) / files }, Inconclusive},
		"V8's tables grow in jumps": {long[:5], func(files float64) float64 { return min(files, 5) * (8 << 20) }, NoLeak},
		"a short suite leaks":       {short, func(files float64) float64 { return files * (1 << 20) }, Leak},
		"a long suite leaks":        {long, func(files float64) float64 { return files * (300 << 10) }, Leak},
	} {
		for _, part := range []string{trend.PartOther, trend.MallocInUse} {
			for _, bySnapshots := range []bool{false, true} {
				if f := Judge(suiteOf(t, c.files, part, c.bytesAfter, bySnapshots)); f.Verdict != c.verdict {
					t.Errorf("%s in %s, snapshots %t: got %s %+v", name, part, bySnapshots, f.Verdict, f.Grounds)
				}
			}
		}
	}
}

func TestASuitesLeastRateAllowsForWhatIsSetAside(t *testing.T) {
	f := Judge(suiteOf(t, []int{2, 3, 5, 10}, trend.PartOther, func(float64) float64 { return 0 }, false))
	if f.LeastRate != 128<<10 {
		t.Errorf("under 1 MiB in 8 files is the runner's, but the least rate is %.0f", f.LeastRate)
	}
}
