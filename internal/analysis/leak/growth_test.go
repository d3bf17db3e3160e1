package leak

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

var thirtyCycles = frame{at: []float64{12, 21, 27, 30}, inCycles: true}

func TestCourse(t *testing.T) {
	for name, c := range map[string]struct {
		amounts []float64
		want    course
	}{
		"a leak":                     {[]float64{120, 210, 270, 300}, steady},
		"one object a cycle":         {[]float64{12, 21, 27, 30}, steady},
		"a full cache":               {[]float64{400, 400, 400, 400}, level},
		"a table that is built once": {[]float64{0, 900, 900, 900}, level},
		"a pool that fills late":     {[]float64{120, 210, 250, 250}, stopped},
		"a memo that runs out":       {[]float64{1000, 1450, 1570, 1610}, slowing},
		"a leak that starts late":    {[]float64{0, 0, 60, 90}, late},
		"a step at the very end":     {[]float64{0, 0, 0, 90}, level},
	} {
		if got := thirtyCycles.courseOf(c.amounts); got != c.want {
			t.Errorf("%s: course %d, want %d", name, got, c.want)
		}
	}
}

func TestALeakAtRandomIsSteady(t *testing.T) {
	const runs = 2000
	random, missed := rand.New(rand.NewPCG(1, 2)), 0
	for range runs {
		var amounts []float64
		leaked := 0.0
		for cycle := 1.0; cycle <= 30; cycle++ {
			for range 20 {
				if random.Float64() < 0.2 {
					leaked++
				}
			}
			if slices.Contains(thirtyCycles.at, cycle) {
				amounts = append(amounts, leaked)
			}
		}
		if thirtyCycles.courseOf(amounts) != steady || thirtyCycles.wanes(amounts) {
			missed++
		}
	}
	if missed > runs/50 {
		t.Errorf("%d of %d runs are not steady", missed, runs)
	}
}

func TestAMemoWhoseKeysRunOutIsSeldomSteady(t *testing.T) {
	const runs = 2000
	random, accused := rand.New(rand.NewPCG(1, 2)), 0
	for range runs {
		var amounts []float64
		memo := map[int]bool{}
		for cycle := 1.0; cycle <= 30; cycle++ {
			for range 30 {
				memo[random.IntN(200)] = true
			}
			if slices.Contains(thirtyCycles.at, cycle) {
				amounts = append(amounts, float64(len(memo)))
			}
		}
		if thirtyCycles.courseOf(amounts) == steady && !thirtyCycles.wanes(amounts) {
			accused++
		}
	}
	if accused > runs/50 {
		t.Errorf("%d of %d runs are steady", accused, runs)
	}
}

// sampledBirths runs 30 cycles, and samples what each adds after the warm-up.
func sampledBirths(random *rand.Rand, adds func(cycle int) int) (births, amounts []float64) {
	total := 0
	for cycle := 1; cycle <= 30; cycle++ {
		added := adds(cycle)
		for range 2 * added {
			if float64(cycle) > thirtyCycles.at[0] && random.Float64() < 0.7 {
				births = append(births, float64(cycle)-random.Float64())
			}
		}
		if total += added; slices.Contains(thirtyCycles.at, float64(cycle)) {
			amounts = append(amounts, float64(total))
		}
	}
	slices.Sort(births)
	return births, amounts
}

func TestALeakThatPausesAtTheEndComesInBursts(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for period := 4; period <= 9; period++ {
		for phase := range period {
			births, amounts := sampledBirths(random, func(cycle int) int {
				if cycle%period == phase {
					return 50
				}
				return 0
			})
			if thirtyCycles.courseOf(amounts) == stopped && !comesInBursts(births, 30) {
				t.Errorf("a burst in cycle %d of every %d is missed", phase, period)
			}
		}
	}
}

func TestTheLastKeysOfAMemoAreNoBursts(t *testing.T) {
	const runs = 500
	for keys, perCycle := range map[int]int{150: 25, 300: 60, 2000: 600} {
		random, accused := rand.New(rand.NewPCG(1, 2)), 0
		for range runs {
			memo := make([]bool, keys)
			births, amounts := sampledBirths(random, func(int) (added int) {
				for range perCycle {
					if key := random.IntN(keys); !memo[key] {
						memo[key] = true
						added++
					}
				}
				return added
			})
			if thirtyCycles.courseOf(amounts) == stopped && comesInBursts(births, 30) {
				accused++
			}
		}
		if accused > runs/25 {
			t.Errorf("%d keys: %d of %d runs come in bursts", keys, accused, runs)
		}
	}
}

func TestUnevenLoadIsJudgedByWork(t *testing.T) {
	amounts := []float64{1000, 2000, 2200, 2300}
	f := frame{at: []float64{24, 42, 54, 60}}
	if f.courseOf(amounts) == steady {
		t.Error("by the clock it slows")
	}
	if f.work = []float64{0, 5000, 6000, 6500}; f.courseOf(amounts) != steady {
		t.Error("it keeps pace with the work")
	}
}

func TestEveryNumberOfCyclesEndsWithALook(t *testing.T) {
	for cycles := 1; cycles <= 200; cycles++ {
		s := scheduleOfCycles(cycles)
		if s.looks[len(s.looks)-1] != float64(cycles) || s.churnAt >= s.looks[0] || s.churnAt < 0 || cycles >= minCycles && len(s.looks) != maxLooks {
			t.Errorf("%d cycles: %+v", cycles, s)
		}
	}
}

func TestAnOpenRunLooksLessAndLess(t *testing.T) {
	const took, day = 3, 86400
	s, looks := scheduleOfSeconds(0), 0
	for at := s.looks[0]; at < day; at = s.looks[0] {
		s.takeLook(at)
		if s.extend(at, took); s.looks[0]-at < 9*took {
			t.Errorf("a look at %v is followed by one at %v", at, s.looks[0])
		}
		looks++
	}
	if looks > 16 || math.IsInf(s.next(), 0) {
		t.Errorf("%d looks in a day, and then %v", looks, s.next())
	}
}

func TestForcedCollectionsTakeAtMostAFifth(t *testing.T) {
	for _, length := range []time.Duration{time.Second, time.Minute, time.Hour} {
		for _, pause := range []time.Duration{time.Millisecond, 300 * time.Millisecond, 10 * time.Second} {
			if wait := readingPace(length, pause); wait < 4*pause || length == time.Hour && pause < time.Second && wait < 19*pause {
				t.Errorf("a run of %v with pauses of %v waits %v", length, pause, wait)
			}
		}
	}
}
