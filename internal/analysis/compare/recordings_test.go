package compare

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/heapspy/heapspy/internal/analysis/trend"
)

// recorded has 40 readings of each target, with the values that the function gives for each.
func recorded(kind string, values func(reading float64) []trend.Value, targets ...string) *trend.History {
	r := trend.NewHistory(trend.Header{Kind: kind})
	for _, target := range targets {
		_, _ = r.Append(trend.Event{Type: trend.TypeTarget, Target: target}, trend.TargetInfo{Kind: strings.Fields(target)[0]})
		for i := 0.0; i < 40; i++ {
			_, _ = r.Append(trend.Event{Type: trend.TypeReading, Second: i, Target: target}, trend.Reading{Values: values(i)})
		}
	}
	return r
}

func always(values ...trend.Value) func(float64) []trend.Value {
	return func(float64) []trend.Value { return values }
}

func heapOfMiB(size float64) trend.Value {
	return trend.Value{Metric: trend.JSHeap, Method: "m", Value: size * (1 << 20)}
}

func TestRecordingBudgets(t *testing.T) {
	nodes := func(n float64) trend.Value { return trend.Value{Metric: trend.DOMNodes, Value: n} }
	reserve := func(n float64) trend.Value { return trend.Value{Metric: trend.JSHeapTotal, Value: n} }
	before := recorded("watch", always(heapOfMiB(20), nodes(100), reserve(1e7)), "tab /old")
	for name, c := range map[string]struct {
		after        func(float64) []trend.Value
		budget, want string
	}{
		"within":              {always(heapOfMiB(21), nodes(105)), "10%", ""},
		"a higher level":      {always(heapOfMiB(25), nodes(100)), "10%", "the JavaScript heap, tab /new js_heap"},
		"a count":             {always(heapOfMiB(20), nodes(200)), "10%", "tab /new dom_nodes"},
		"a count has no size": {always(heapOfMiB(20), nodes(9000)), "1KiB", ""},
		"V8's reserve":        {always(heapOfMiB(20), reserve(1e9)), "10%", ""},
		"a leak":              {func(i float64) []trend.Value { return []trend.Value{heapOfMiB(20 + i/10)} }, "10%", "the JavaScript heap, tab /new js_heap"},
		"a last spike":        {func(i float64) []trend.Value { return []trend.Value{heapOfMiB(20 + 30*max(i-38, 0))} }, "10%", ""},
	} {
		result, err := Recordings(before, recorded("watch", c.after, "tab /new"), budgetOf(c.budget))
		if err != nil || namesOverBudget(result) != c.want {
			t.Errorf("%s: got %q, want %q; %v", name, namesOverBudget(result), c.want, err)
		}
	}
}

func TestANewWorkerCountsInTheTotal(t *testing.T) {
	level := always(heapOfMiB(20))
	result, _ := Recordings(recorded("watch", level, "main"), recorded("watch", level, "main", "worker a"), budgetOf("10%"))
	if got := namesOverBudget(result); got != "the JavaScript heap" || result.Changes[0].Target != "worker a" {
		t.Errorf("got %q and %+v", got, result.Changes)
	}
}

func TestNoisyReadingsNeverFail(t *testing.T) {
	chance := rand.New(rand.NewPCG(5, 6))
	noisy := func(float64) []trend.Value { return []trend.Value{heapOfMiB(20 + 2*chance.ExpFloat64())} }
	for range 200 {
		if result, _ := Recordings(recorded("watch", noisy, "main"), recorded("watch", noisy, "main"), budgetOf("0%")); result.OverBudget() {
			t.Fatalf("noise fails: %+v", result.Changes)
		}
	}
}

func TestMethodsAreNotCompared(t *testing.T) {
	level, other, garbage := heapOfMiB(20), heapOfMiB(20), heapOfMiB(20)
	other.Method, garbage.BeforeGC = "another", true
	for want, after := range map[string]*trend.History{
		"with one command":  recorded("leaks", always(level), "main"),
		"different methods": recorded("watch", always(other), "main"),
		"before GC":         recorded("watch", always(garbage), "main"),
		"in common":         recorded("watch", always(level), "tab /"),
	} {
		if _, err := Recordings(recorded("watch", always(level), "main"), after, Budget{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
