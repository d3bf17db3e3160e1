package trend

import (
	"math"
	"math/rand/v2"
	"testing"

	"pgregory.net/rapid"
)

const (
	mib      = 1 << 20
	material = 96 << 10
)

// A shape gives the level at x, which runs from 0 to 1. It draws its parameters from random once.
type shape func(random *rand.Rand, readings int) func(x float64) float64

func between(random *rand.Rand, low, high float64) float64 { return low + (high-low)*random.Float64() }

func saw(random *rand.Rand, fewestTeeth, mostTeeth float64) func(float64) float64 {
	teeth, phase := between(random, fewestTeeth, mostTeeth), random.Float64()
	return func(x float64) float64 { return math.Mod(x*teeth+phase, 1) }
}

func fixed(level func(x float64) float64) shape {
	return func(*rand.Rand, int) func(float64) float64 { return level }
}

var shapes = []struct {
	name string
	want Verdict
	// noise is in the shape's own unit. doubt is the share of runs that may be inconclusive.
	noise, doubt float64
	fewest       int
	shape        shape
}{
	{"flat", Plateau, 0, 0, 12, fixed(func(float64) float64 { return 0 })},
	{"noisy", Plateau, 1, 0.04, 20, fixed(func(float64) float64 { return 0 })},
	{"falling", Plateau, 0.02, 0, 20, fixed(func(x float64) float64 { return -x })},
	{"spikes", Plateau, 0.01, 0.04, 20, func(r *rand.Rand, _ int) func(float64) float64 {
		return func(float64) float64 { return math.Floor(r.Float64() + 0.1) }
	}},
	{"sawtooth", Plateau, 0.01, 0.08, 20, func(r *rand.Rand, n int) func(float64) float64 { return saw(r, 2.5, float64(n)/4) }},
	{"warm-up, then flat", Plateau, 0.005, 0.02, 20, func(r *rand.Rand, _ int) func(float64) float64 {
		full := between(r, 0.05, 0.72)
		return func(x float64) float64 { return min(x/full, 1) }
	}},
	{"saturating", Plateau, 0.002, 0.08, 20, func(r *rand.Rand, _ int) func(float64) float64 {
		rate := between(r, 5, 15)
		return func(x float64) float64 { return 1 - math.Exp(-rate*x) }
	}},
	{"one step", Plateau, 0.01, 0.02, 20, func(r *rand.Rand, _ int) func(float64) float64 {
		at := between(r, 0.05, 0.72)
		return func(x float64) float64 { return math.Floor(x - at + 1) }
	}},
	{"linear", Growing, 0, 0, 12, fixed(func(x float64) float64 { return x })},
	{"noisy leak", Growing, 0.03, 0.03, 20, fixed(func(x float64) float64 { return x })},
	{"slow leak in much noise", Growing, 0.15, 0.05, 200, fixed(func(x float64) float64 { return x })},
	{"accelerating", Growing, 0.005, 0.01, 20, fixed(func(x float64) float64 { return x * x })},
	{"slow leak after a large warm-up", Growing, 0.0005, 0.02, 20, func(r *rand.Rand, _ int) func(float64) float64 {
		full := between(r, 0.05, 0.45)
		return func(x float64) float64 { return min(x/full, 1) + x/20 }
	}},
	{"leak that begins late", Growing, 0.002, 0.02, 40, func(r *rand.Rand, _ int) func(float64) float64 {
		from := between(r, 0.3, 0.65)
		return func(x float64) float64 { return max(x-from, 0) }
	}},
	{"leak under a sawtooth", Growing, 0.005, 0.08, 100, func(r *rand.Rand, n int) func(float64) float64 {
		tooth := saw(r, 12, float64(n)/5)
		return func(x float64) float64 { return x + tooth(x)/2 }
	}},
	{"leak with one jump", Growing, 0.002, 0.05, 20, func(r *rand.Rand, _ int) func(float64) float64 {
		at := r.Float64()
		return func(x float64) float64 { return x + math.Floor(x-at+1)/3 }
	}},
	{"stairs", Growing, 0, 0.03, 20, func(r *rand.Rand, _ int) func(float64) float64 {
		steps, phase := between(r, 4, 12), r.Float64()
		return func(x float64) float64 { return math.Floor(x*steps+phase) / steps }
	}},
}

func sample(random *rand.Rand, readings int, noise float64, level func(float64) float64) []Point {
	points := make([]Point, readings)
	for i := range points {
		value := level(float64(i)/float64(readings-1)) + noise*random.NormFloat64()
		points[i] = Point{float64(i), math.Round(100*mib + 20*mib*value)}
	}
	return points
}

func TestVerdictsOfShapes(t *testing.T) {
	const runs = 400
	for _, c := range shapes {
		t.Run(c.name, func(t *testing.T) {
			random := rand.New(rand.NewPCG(1, 2))
			got := map[Verdict]float64{}
			for run := range runs {
				readings := c.fewest + []int{0, 0, 5, 20, 100}[run%5]
				got[Judge(sample(random, readings, c.noise, c.shape(random, readings)), material).Verdict]++
			}
			if wrong := runs - got[c.want] - got[Inconclusive]; wrong > runs/200 || got[Inconclusive] > c.doubt*runs {
				t.Errorf("want %s, got %v", c.want, got)
			}
		})
	}
}

func TestFewReadingsDecideNothing(t *testing.T) {
	for readings := range MinReadings {
		points := make([]Point, readings)
		for i := range points {
			points[i] = Point{float64(i), float64(i * mib)}
		}
		if got := Judge(points, material).Verdict; got != Inconclusive {
			t.Errorf("%d readings: got %s", readings, got)
		}
	}
}

func TestStepAtTheEndIsInDoubt(t *testing.T) {
	points := sample(rand.New(rand.NewPCG(1, 2)), 30, 0.001, func(x float64) float64 { return math.Floor(x + 0.1) })
	if got := Judge(points, material); got.Verdict != Inconclusive {
		t.Errorf("got %+v", got)
	}
}

func TestCreepIsNotGrowth(t *testing.T) {
	points := sample(rand.New(rand.NewPCG(1, 2)), 100, 0, func(x float64) float64 { return x / 1000 })
	if got := Judge(points, material); got.Verdict != Plateau {
		t.Errorf("20 KiB in 100 MiB: got %+v", got)
	}
}

func TestVerdictIgnoresTheClock(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		c := rapid.SampledFrom(shapes).Draw(t, "shape")
		random := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
		points := sample(random, c.fewest, c.noise, c.shape(random, c.fewest))
		want := Judge(points, material)
		// A power of two scales without rounding.
		scale := math.Ldexp(1, rapid.IntRange(-10, 10).Draw(t, "scale"))
		for i := range points {
			points[i].Second *= scale
		}
		if got := Judge(points, material); got.Verdict != want.Verdict || got.Slope*scale != want.Slope {
			t.Errorf("at %g times the pace: got %+v, want %+v", scale, got, want)
		}
	})
}

func TestSlopeOfALineAtUnevenTimes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		slope := rapid.Float64Range(mib, 100*mib).Draw(t, "slope")
		var points []Point
		second := 0.0
		for _, gap := range rapid.SliceOfN(rapid.Float64Range(0.1, 30), 20, 60).Draw(t, "gaps") {
			second += gap
			points = append(points, Point{second, slope * second})
		}
		if got := Judge(points, material); got.Verdict != Growing || math.Abs(got.Slope/slope-1) > 1e-6 {
			t.Errorf("got %+v, want a slope of %g", got, slope)
		}
	})
}

func TestFewCollectionsAmongManyReadings(t *testing.T) {
	for name, c := range map[string]struct {
		level func(second float64) float64
		want  Verdict
	}{
		"a leak":         {func(s float64) float64 { return 50 + s }, Growing},
		"only garbage":   {func(float64) float64 { return 50 }, Plateau},
		"a warm-up":      {func(s float64) float64 { return 90 - 40*math.Exp(-s/25) }, Inconclusive},
		"a cache filled": {func(s float64) float64 { return 50 + min(s, 40) }, Inconclusive},
		"one step":       {func(s float64) float64 { return 50 + 20*math.Floor(s/35) }, Inconclusive},
	} {
		r := NewHistory(Header{})
		for second := range 62 {
			garbage := float64(second % 15)
			value := Value{Metric: JSHeap, Value: (c.level(float64(second)) + garbage/4) * mib, BeforeGC: garbage > 0}
			_, _ = r.Append(Event{Type: TypeReading, Second: float64(second)}, Reading{Values: []Value{value}})
		}
		if s := r.Series()[0]; s.Verdict != c.want || s.Readings != 5 || c.want == Growing && s.PerMinute != 60*mib {
			t.Errorf("%s: got %s (%s), %g a minute", name, s.Verdict, s.Reason, s.PerMinute)
		}
	}
}

func TestRegainingADipIsNoGrowth(t *testing.T) {
	rising := func(step float64) curve {
		c := curve{{0, 3.2e6}, {1, 3.25e6}}
		for i := range 20 {
			c = append(c, Point{float64(2 + i), 3.05e6 + step*float64(i)})
		}
		return c
	}
	if !rising(8e3).regains(96<<10) || rising(25e3).regains(96<<10) {
		t.Error("only the rise that ends near the earlier level is a regain")
	}
}

func TestPausesBetweenReadingsDoNotHideASteadyRise(t *testing.T) {
	var points []Point
	second := 0.0
	for i := range 31 {
		if second += 0.03; i == 21 || i == 27 || i == 30 {
			second += 1.5
		}
		points = append(points, Point{second, 4e6 + 8e4*float64(i)})
	}
	if got := Judge(points, 96<<10); got.Verdict != Growing {
		t.Errorf("got %+v", got)
	}
}
