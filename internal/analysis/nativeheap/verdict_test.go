package nativeheap

import (
	"testing"

	"github.com/heapspy/heapspy/internal/analysis/trend"
)

const mib = 1 << 20

// recorded has a reading a second. It is disturbed after every tenth, and each time keeps so many MiB more of both kinds.
func recorded(inUsePerSecond, freePerSecond, perDisturbance float64) *trend.History {
	h := trend.NewHistory(trend.Header{})
	for i := range 40 {
		second := float64(i)
		left := perDisturbance * float64(i/10)
		inUse, free := (100+inUsePerSecond*second+left)*mib, (100+freePerSecond*second+left)*mib
		parts := []trend.Part{{Name: trend.MallocInUse, Bytes: inUse}, {Name: trend.MallocFree, Bytes: free}}
		_, _ = h.Append(trend.Event{Type: trend.TypeReading, Second: second, Target: "main"}, trend.Reading{Values: []trend.Value{
			{Metric: trend.MallocInUse, Value: inUse}, {Metric: trend.MallocFree, Value: free},
			{Metric: trend.RSS, Value: inUse + free, Parts: parts},
		}})
		if i%10 == 9 {
			_, _ = h.Append(trend.Event{Type: trend.TypeDisturbance, Second: second + 0.5}, nil)
		}
	}
	return h
}

func TestVerdicts(t *testing.T) {
	for name, c := range map[string]struct {
		history   *trend.History
		want      Verdict
		perMinute float64
		fastest   string
	}{
		"use rises":                      {recorded(1, 0, 0), Leak, 60, trend.MallocInUse},
		"use fills the free space":       {recorded(1, -1, 0), Leak, 60, trend.MallocInUse},
		"small blocks pin large holes":   {recorded(0.05, 1, 0), Fragmenting, 60, trend.MallocFree},
		"the program lets go":            {recorded(-1, 1, 0), Steady, -60, trend.MallocFree},
		"only snapshots add":             {recorded(0, 0, 20), Steady, 0, ""},
		"use rises, and snapshots add":   {recorded(1, 0, 20), Leak, 60, trend.MallocInUse},
		"use rises faster than the free": {recorded(2, 1, 0), Leak, 120, trend.MallocInUse},
	} {
		got := Judge(c.history)[0]
		fastest, _ := Fastest(Parts(c.history), "main")
		if got.Verdict != c.want || got.PerMinute != c.perMinute*mib || fastest.Name != c.fastest {
			t.Errorf("%s: got %+v, and %q grows the fastest", name, got, fastest.Name)
		}
	}
}
