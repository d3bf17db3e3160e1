package trend

import (
	"cmp"
	"math"
	"slices"
)

// curve is points in the order of time. Its statistics go by ranks and medians, because a reading
// that caught a request in flight can be off by more than the whole trend.
type curve []Point

// beyondNoise is the multiple of a curve's noise that no single step reaches by chance.
const beyondNoise = 8

// last is that share of the points, from the end.
func (c curve) last(share float64) curve {
	return c[len(c)-int(math.Ceil(share*float64(len(c)))):]
}

func (c curve) span() float64 { return c[len(c)-1].Second - c[0].Second }

func (c curve) evenlySpaced() curve {
	even := slices.Clone(c)
	for i := range even {
		even[i].Second = float64(i)
	}
	return even
}

// bridged is the curve without its one sudden fall. It is not ok if there is none, or if there are more.
func (c curve) bridged(material float64) (bridged curve, ok bool) {
	least := max(material, beyondNoise*c.noise())
	falls := 0
	fallen := 0.0
	bridged = slices.Clone(c)
	for i := 1; i < len(c); i++ {
		if fall := c[i-1].Value - c[i].Value; fall > least {
			falls++
			fallen = fall
		}
		bridged[i].Value += fallen
	}
	return bridged, falls == 1
}

func byValue(a, b Point) int { return cmp.Compare(a.Value, b.Value) }

// ranked is the point with that share of the others below it.
func (c curve) ranked(share float64) Point {
	if share == 0 {
		return slices.MinFunc(c, byValue)
	}
	sorted := slices.Clone(c)
	slices.SortStableFunc(sorted, byValue)
	return sorted[int(share*float64(len(c)-1))]
}

func (c curve) quantile(share float64) float64 { return c.ranked(share).Value }

// floors cuts the curve into parts, and gives a low quantile of each at the time of its middle.
func (c curve) floors(parts int, share float64) curve {
	floors := make(curve, parts)
	for i := range floors {
		part := c[i*len(c)/parts : (i+1)*len(c)/parts]
		floors[i] = Point{part[int(share*float64(len(part)-1))].Second, part.quantile(share)}
	}
	return floors
}

// slope is the median slope between points that lie well apart (after Theil and Sen).
func (c curve) slope() float64 {
	var slopes []float64
	stride := 1 + len(c)/32
	for i, from := range c {
		for j := i + max(1, len(c)/4); j < len(c); j += stride {
			if elapsed := c[j].Second - from.Second; elapsed > 1e-9 {
				slopes = append(slopes, (c[j].Value-from.Value)/elapsed)
			}
		}
	}
	return median(slopes)
}

// slopeLeverage is the standard error of a slope through these points, for a noise of 1.
func (c curve) slopeLeverage() float64 {
	return math.Sqrt(12/float64(len(c))) / max(c.span(), 1e-9)
}

func (c curve) slopeError() float64 { return c.noise() * c.slopeLeverage() }

// noise is the standard deviation of a point around the line through its neighbours.
func (c curve) noise() float64 {
	var bends []float64
	for i := 2; i < len(c); i++ {
		share := 0.5
		if span := c[i].Second - c[i-2].Second; span > 0 {
			share = (c[i-1].Second - c[i-2].Second) / span
		}
		bends = append(bends, math.Abs(c[i-1].Value-(1-share)*c[i-2].Value-share*c[i].Value))
	}
	const medianBendOfUnitNoise = 0.826
	return median(bends) / medianBendOfUnitNoise
}

// typicalStep is the median distance from one value to the next.
func (c curve) typicalStep() float64 {
	var steps []float64
	for i := 1; i < len(c); i++ {
		steps = append(steps, math.Abs(c[i].Value-c[i-1].Value))
	}
	return median(steps)
}

// medianChange is typicalStep with its sign.
func (c curve) medianChange() float64 {
	var changes []float64
	for i := 1; i < len(c); i++ {
		changes = append(changes, c[i].Value-c[i-1].Value)
	}
	return median(changes)
}

// monotony is by how many standard deviations later values exceed earlier ones more often than
// chance would have it (Mann and Kendall's test).
func (c curve) monotony() float64 {
	score := 0
	for i, earlier := range c {
		for _, later := range c[i+1:] {
			score += cmp.Compare(later.Value, earlier.Value)
		}
	}
	n := float64(len(c))
	return float64(score) / math.Sqrt(n*(n-1)*(2*n+5)/18)
}

func median(values []float64) float64 {
	if len(values) == 0 {
		return 0
	}
	slices.Sort(values)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}

// Level is where a series ended, and the standard error of that figure. One reading can catch the
// program in the middle of something, so it takes the middle of the last few.
func (s Series) Level() (level, standardError float64) {
	c := curve(s.Floor)
	if s.Verdict == Growing || len(c) < 5 {
		return s.Last, c.noise()
	}
	tail := c[len(c)-max(3, len(c)/8):]
	const rangeOfUnitNoise = 2.56 // From the 10th to the 90th percentile.
	spread := (tail.quantile(0.9) - tail.quantile(0.1)) / rangeOfUnitNoise
	return tail.quantile(0.5), max(spread, c.last(0.5).noise())
}
