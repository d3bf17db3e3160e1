package trend

import (
	"math"
	"slices"
)

// Verdict is the shape of a series.
type Verdict string

// The verdicts.
const (
	Growing      Verdict = "growing"
	Plateau      Verdict = "plateau"
	Inconclusive Verdict = "inconclusive"
)

// The usual reason for each verdict.
const (
	RisesSteadily  = "rises steadily"
	Level          = "level"
	TooFewReadings = "too few readings"
)

// MinReadings is the fewest readings that get a verdict.
const MinReadings = 12

// A trend is certain, or worth a doubt, at these many standard deviations from chance.
const (
	certain  = 3.9
	doubtful = 2.8
)

const (
	// afterStartUp is the share of a run that is judged.
	afterStartUp = 0.8
	// A rise must be this many times the material one, if a fall was taken out of it or its readings were spaced evenly.
	mendedFactor, unclockedFactor = 4, 8
)

// Judgement is a verdict with its grounds.
type Judgement struct {
	Verdict Verdict
	Reason  string
	// Slope is the change in a second, over the part of the run that decided the verdict.
	Slope float64
}

// Judge tells whether a level keeps rising once start-up is over. A rise of less than material is
// no rise. The unit of time does not matter, so Point.Second may as well count cycles.
func Judge(points []Point, material float64) Judgement {
	all := curve(points)
	if len(all) < MinReadings {
		return Judgement{Inconclusive, TooFewReadings, all.slope()}
	}
	settled := all.last(afterStartUp)
	judged := all.judgeShape(settled, material)
	// V8 gives back memory once, within a process's first minutes. That can hide a rise, and looks like a cache's first eviction.
	bridged, fellOnce := settled.bridged(material)
	if !fellOnce || !bridged.climbsClearly(material) {
		return judged
	}
	if judged.Verdict != Growing {
		return Judgement{Inconclusive, risesButForAFall, bridged.slope()}
	}
	judged.Slope = bridged.slope()
	return judged
}

// climbsClearly asks more of a curve that has been mended, and more again if its clock is ignored.
func (c curve) climbsClearly(material float64) bool {
	return c.climbs(mendedFactor*material) || c.evenlySpaced().climbs(unclockedFactor*material)
}

func (c curve) judgeShape(settled curve, material float64) Judgement {
	// The shorter windows find a leak that began late, or that a long warm-up dwarfs.
	for _, window := range []curve{settled, c.last(0.5), c.last(0.3)} {
		before := settled[:len(settled)-len(window)]
		if window.climbs(material) && window.tops(before) && !window.fades(before) {
			return Judgement{Growing, RisesSteadily, window.slope()}
		}
	}
	if slope, ok := c.last(0.9).stairs(material); ok {
		return Judgement{Growing, "rises in steps", slope}
	}
	level := c.judgeLevel(material)
	// Long pauses between readings, as for snapshots, bend a line that is straight from reading to reading.
	if level.Reason == roseLate && settled.evenlySpaced().climbs(unclockedFactor*material) {
		return Judgement{Growing, RisesSteadily, settled.slope()}
	}
	return level
}

const (
	roseLate         = "rose near the end"
	risesButForAFall = "rises, but for one fall"
)

// Rises reports a steady rise, even if one fall in it leaves open where it leads.
func (j Judgement) Rises() bool { return j.Verdict == Growing || j.Reason == risesButForAFall }

// judgeSparse is for a large heap, which affords few collections. Those tell that a rise is not
// garbage, and all the readings together tell its shape.
func judgeSparse(collected, all curve, material float64) Judgement {
	const fewestCollected, fewestOfAll = 4, 20
	undecided := Judge(collected, material)
	if len(collected) < fewestCollected || len(all) < fewestOfAll {
		return undecided
	}
	// The first may be from start-up.
	settled := collected[1:]
	if settled.span() < all.span()/2 {
		return undecided
	}
	slope := settled.slope()
	if settled.quantile(1)-settled.quantile(0) < material/2 {
		return Judgement{Plateau, Level, slope}
	}
	for i := 1; i < len(settled); i++ {
		if step := settled[i-1 : i+1]; step.slope() < 0.8*slope || step[1].Value-step[0].Value < material {
			return undecided
		}
	}
	if Judge(all, material).Verdict != Growing {
		return undecided
	}
	return Judgement{Growing, "rises at each collection", slope}
}

// judgeLevel decides between a plateau and a doubt, for a curve that does not clearly grow.
func (c curve) judgeLevel(material float64) Judgement {
	settled, tail := c.last(afterStartUp), c[len(c)-max(5, len(c)/4):]
	before := settled[:len(settled)-len(tail)]
	overall, late := settled.slope(), tail.slope()
	margin := 2 * tail.slopeError()

	// The end must clear the earlier highs, or it is one more tooth of a saw.
	gain := c[len(c)-2:].quantile(0) - max(tail[:len(tail)/2].quantile(0.5), before.quantile(0.95))
	if gain > max(material, 4*settled.noise(), (c.quantile(1)-c.quantile(0))/20) {
		return Judgement{Inconclusive, roseLate, overall}
	}
	rising := overall*settled.span() > material && settled.monotony() > doubtful
	ends := settled.floors(8, 0.5)
	pace := max(overall, curve{ends[0], ends[7]}.slope())
	mayKeepPace := late+margin > pace/2 && (late+margin)*tail.span() > material/4
	if rising && mayKeepPace && settled.lifted(material) {
		return Judgement{Inconclusive, "may be rising", overall}
	}
	reason := Level
	switch change := tail.quantile(0.5) - c[:2].quantile(0.5); {
	case math.Abs(change) <= max(material, settled.quantile(0.9)-settled.quantile(0.1)) && !rising:
	case change > 0 && settled.monotony() > certain && late > max(overall/2, margin):
		reason = "rises too little to count"
	case change > 0:
		reason = "rose, then levelled off"
	default:
		reason = "fell"
	}
	// The short window may lie on one tooth, and the long one may hold the end of the warm-up.
	if math.Abs(late) < math.Abs(overall) {
		overall = late
	}
	return Judgement{Plateau, reason, overall}
}

// climbs reports a rise that is no accident, is large enough to matter, runs through the whole
// window and has not stopped.
func (c curve) climbs(material float64) bool {
	if len(c) < 10 {
		return false
	}
	slope := c.slope()
	if slope*c.span() < max(material, c.typicalStep()) {
		return false
	}
	// Garbage comes and goes on top of a leak, and can hide it from all but the troughs.
	if c.monotony() < certain && (len(c) < 36 || c.floors(12, 0).monotony() < certain) {
		return false
	}
	quarters := c.floors(4, 0.2)
	var rates [3]float64
	for i := range rates {
		rates[i] = quarters[i : i+2].slope()
	}
	// One step leaves a quarter with no rise. A curve that saturates loses most of its pace.
	faint := rates[2]*c.span()/4 < max(material/2, 10*c.noise()/math.Sqrt(float64(len(c))))
	hasFlatQuarter := slices.Min(rates[:]) < slope/5
	saturates := rates[2] < 0.55*rates[0] && (faint || rates[2] < 0.8*rates[1])
	return !hasFlatQuarter && !saturates && !c.stopped(slope)
}

// regains reports a small rise that only makes up for a dip. Forced collections make V8 drop the
// bytecode of idle functions, which it then compiles again.
func (c curve) regains(material float64) bool {
	lowest, last := slices.Index(c, c.ranked(0)), c[len(c)-1].Value
	return lowest > 0 && last-c[lowest].Value < 4*material && last-c[:lowest].quantile(1) < material
}

// stopped reports a pause at the end, in a rise that had none so long before.
func (c curve) stopped(slope float64) bool {
	length := max(4, len(c)/6)
	slopeError := c.noise() * c[:length].slopeLeverage()
	paused := func(from int, margin float64) bool { return c[from:from+length].slope()+margin < slope/4 }
	if !paused(len(c)-length, 3*slopeError) {
		return false
	}
	for from := 0; from+2*length <= len(c); from += max(1, length/8) {
		if paused(from, 0) {
			return false
		}
	}
	return true
}

// tops reports whether the window ends above what came before it.
func (c curve) tops(before curve) bool {
	return len(before) == 0 || c.last(0.25).quantile(0.2) > before.quantile(0.9)
}

// fades reports a window that is slower than what came before it and slows further, as the tail of
// a warm-up does. A leak that follows a warm-up keeps its pace.
func (c curve) fades(before curve) bool {
	if len(before) < 3 || before.slope() < 2*c.slope() {
		return false
	}
	half := len(c) / 2
	ahead := before[max(0, len(before)-half):].slope()
	first := c[:half].slope()
	second := c[half:].slope()
	// Noise can hide the slowing within the window, but then it shows in the stretch just ahead.
	slowedAhead := ahead > 1.5*first && ahead < 6*first
	speedsUp := second >= first+c[half:].slopeError()
	return second < 0.75*first || (slowedAhead && !speedsUp)
}

// lifted reports whether the troughs of the second half lie above those of the first.
func (c curve) lifted(material float64) bool {
	halves := c.floors(2, 0.1)
	return halves[1].Value-halves[0].Value > material/2
}

// stairs finds memory that is taken in large pieces, as a Wasm memory or a table that doubles takes
// it: three or more lasting jumps that do not dwindle, with the next one not yet overdue.
func (c curve) stairs(material float64) (slope float64, ok bool) {
	var jumps curve
	var sizes []float64
	noise, high := c.typicalStep(), c[0].Value
	for i := 1; i < len(c); i++ {
		size := c[i:].quantile(0) - high
		if size > max(material, beyondNoise*noise, high/50) {
			jumps = append(jumps, c[i])
			sizes = append(sizes, size)
		}
		high = max(high, c[i].Value)
	}
	n := len(jumps)
	if n < 3 || sizes[n-1] < 0.6*min(sizes[n-2], sizes[n-3]) || jumps.span() < c.span()/3 {
		return 0, false
	}
	wait := max(jumps[n-2:].span(), jumps[n-3:n-1].span())
	return jumps.slope(), c[len(c)-1].Second-jumps[n-1].Second <= 1.5*wait
}
