package compare

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/heapspy/heapspy/internal/heap"
)

// sampledHeap has the given MiB in each stack, written from the caller down: "main/parse".
// With a source of chance, it has what a Poisson sampler would find of them.
func sampledHeap(interval int64, chance *rand.Rand, mebibytes map[string]float64) *heap.Heap {
	profile := &heap.Heap{Mode: heap.Alloc, Interval: interval}
	for _, path := range slices.Sorted(maps.Keys(mebibytes)) {
		var sample heap.Sample
		for _, name := range slices.Backward(strings.Split(path, "/")) {
			sample.Stack = append(sample.Stack, &heap.Function{Name: "app." + name, File: "app.js", Line: 1})
		}
		expected := mebibytes[path] * (1 << 20) / float64(interval)
		if sample.Samples = int64(expected); chance != nil {
			sample.Samples = 0
			for at := chance.ExpFloat64(); at < expected; at += chance.ExpFloat64() {
				sample.Samples++
			}
		}
		sample.AllocBytes = sample.Samples * interval
		profile.Samples = append(profile.Samples, sample)
	}
	return profile
}

func budgetOf(text string) (budget Budget) {
	if err := budget.Set(text); err != nil {
		panic(err)
	}
	return budget
}

func namesOverBudget(result *Result) string {
	var names []string
	for _, c := range append([]Change{result.Total}, result.Changes...) {
		if c.OverBudget {
			names = append(names, c.Name)
		}
	}
	return strings.Join(names, ", ")
}

// zipfProgram has 300 functions, from 60 MiB down to a fraction of a sample.
func zipfProgram() map[string]float64 {
	program := map[string]float64{}
	for i := 1.0; i <= 300; i++ {
		program[fmt.Sprint("main/f", i)] = 60 / i
	}
	return program
}

// Five standard errors make a false alarm rare, not impossible, so the seed is fixed.
func TestSamplingNoiseNeverFails(t *testing.T) {
	chance := rand.New(rand.NewPCG(1, 2))
	for _, intervals := range [][2]int64{{128 << 10, 128 << 10}, {512 << 10, 512 << 10}, {512 << 10, 128 << 10}, {128 << 10, 256 << 10}} {
		for range 40 {
			result, err := Profiles(sampledHeap(intervals[0], chance, zipfProgram()), sampledHeap(intervals[1], chance, zipfProgram()), budgetOf("0%"))
			if err != nil || result.OverBudget() {
				t.Fatalf("at intervals %d, noise fails %s; %v", intervals, namesOverBudget(result), err)
			}
		}
	}
}

func TestADoubledFunctionIsAlwaysNamed(t *testing.T) {
	chance, doubled := rand.New(rand.NewPCG(3, 4)), zipfProgram()
	doubled["main/f2"] *= 2
	for range 40 {
		result, _ := Profiles(sampledHeap(128<<10, chance, zipfProgram()), sampledHeap(128<<10, chance, doubled), budgetOf("25%"))
		if names := namesOverBudget(result); names != "app.f2" || result.Changes[0].Name != names {
			t.Fatalf("over the budget: %q; first: %s", names, result.Changes[0].Name)
		}
	}
}

func TestProfileBudgets(t *testing.T) {
	type program = map[string]float64
	before := program{"main": 40, "main/parse": 100, "main/render": 100}
	for name, c := range map[string]struct {
		after        program
		budget, want string
	}{
		"within a share":        {program{"main": 40, "main/parse": 109, "main/render": 100}, "10%", ""},
		"over a share":          {program{"main": 40, "main/parse": 120, "main/render": 100}, "10%", "app.parse"},
		"over a size":           {program{"main": 40, "main/parse": 120, "main/render": 100}, "15MiB", "allocation, app.parse"},
		"only together":         {program{"main": 40, "main/parse": 112, "main/render": 112}, "15MiB", "allocation"},
		"a new function":        {program{"main": 40, "main/parse": 100, "main/render": 100, "main/log": 5}, "10%", "app.log"},
		"smaller":               {program{"main": 4}, "0", ""},
		"a sibling's saving":    {program{"main": 40, "main/parse": 150, "main/render": 50}, "10%", "app.parse"},
		"inlined":               {program{"main": 140, "main/render": 100}, "10%", ""},
		"no longer inlined":     {program{"main": 10, "main/parse": 130, "main/render": 100}, "10%", ""},
		"inlined, and larger":   {program{"main": 160, "main/render": 100}, "10%", "app.main"},
		"a distant callee's":    {program{"main": 10, "main/parse": 100, "main/render": 100, "main/a/b/c/d/e": 30}, "10%", "app.e"},
		"inlined, out and in":   {program{"main": 100, "main/parse": 10, "main/render": 130}, "10%", ""},
		"inlined beside growth": {program{"main": 140, "main/render": 100, "timer": 10}, "10%", "app.timer"},
	} {
		result, err := Profiles(sampledHeap(1<<10, nil, before), sampledHeap(1<<10, nil, c.after), budgetOf(c.budget))
		if err != nil || namesOverBudget(result) != c.want || result.OverBudget() != (c.want != "") {
			t.Errorf("%s: got %q, want %q; %v", name, namesOverBudget(result), c.want, err)
		}
	}
}

func TestProfileDiffsAddUpAndMirror(t *testing.T) {
	programs := rapid.MapOf(rapid.StringMatching(`[a-d](/[a-d]){0,3}`), rapid.Float64Range(0, 100))
	rapid.Check(t, func(t *rapid.T) {
		a, b := sampledHeap(1<<15, nil, programs.Draw(t, "old")), sampledHeap(1<<17, nil, programs.Draw(t, "new"))
		there, _ := Profiles(a, b, Budget{})
		back, _ := Profiles(b, a, Budget{})
		same, _ := Profiles(a, a, budgetOf("0"))
		sum := 0.0
		for i, c := range there.Changes {
			sum += c.Growth()
			mirror := back.Changes[slices.IndexFunc(back.Changes, func(m Change) bool { return m.Name == c.Name })]
			if mirror.Growth() != -c.Growth() || mirror.Significant != c.Significant || mirror.Ungated != c.Ungated {
				t.Errorf("%+v is not the mirror of %+v", mirror, c)
			}
			if i > 0 && c.Growth() > there.Changes[i-1].Growth() {
				t.Errorf("%s is out of order", c.Name)
			}
		}
		if sum != there.Total.Growth() || there.OverBudget() || same.OverBudget() {
			t.Errorf("the rows add up to %g of %g; over with no budget: %t, with no change: %t", sum, there.Total.Growth(), there.OverBudget(), same.OverBudget())
		}
	})
}

func TestModesAreNotCompared(t *testing.T) {
	if _, err := Profiles(&heap.Heap{Mode: heap.Alloc}, &heap.Heap{Mode: heap.Live}, Budget{}); err == nil || !strings.Contains(err.Error(), "--mode") {
		t.Errorf("got %v", err)
	}
}

func TestBadBudgets(t *testing.T) {
	for _, text := range []string{"", "%", "-5%", "-1MiB", "NaN%", "Inf%", "ten", "5 miles"} {
		if new(Budget).Set(text) == nil {
			t.Errorf("%q is accepted", text)
		}
	}
}
