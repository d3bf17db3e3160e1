package report

import (
	"fmt"
	"math"
	"strings"
	"unicode/utf8"

	"github.com/heapspy/heapspy/internal/units"
)

// The plot's edges, within a drawing of 520 by 200.
const (
	plotLeft, plotRight = 72.0, 508.0
	plotTop, plotBottom = 22.0, 178.0
	// letterWidth is about that of the labels' font.
	letterWidth = 6
	longestMark = 24
	// mostTips bounds the points that show their value under the pointer.
	mostTips = 60
)

// drawing is a Chart in the coordinates of its SVG.
type drawing struct {
	Chart
	Line, Area     string
	Boxes          []box
	XTicks, YTicks []label
	Flags          []label
	// Shade is the width of the warm-up.
	Shade float64
}

type box struct {
	X, Y, Width, Height float64
	Tip                 string
}

type label struct {
	At        float64
	Text, Tip string
}

// axis maps values from low to high on to coordinates from start to end.
type axis struct{ low, high, start, end float64 }

func (a axis) at(value float64) float64 {
	return tenth(a.start + (value-a.low)/(a.high-a.low)*(a.end-a.start))
}

func tenth(x float64) float64 { return math.Round(x*10) / 10 }

func (b Chart) html() (string, any) {
	d := &drawing{Chart: b}
	if len(b.Points) == 0 {
		return "chart", d
	}
	x, y := d.timeAxis(), d.valueAxis()
	if b.Bars {
		d.drawBars(x, y)
	} else {
		d.drawLine(x, y)
	}
	d.drawMarks(x)
	d.Shade = tenth(x.at(min(b.WarmUp, x.high)) - plotLeft)
	return "chart", d
}

func (d *drawing) timeAxis() axis {
	x := axis{high: max(d.Points[len(d.Points)-1].Second, 0.1), start: plotLeft, end: plotRight}
	if d.Bars {
		x.high += d.period()
	}
	step := niceStep(x.high/6, 1)
	if d.InCycles {
		for cycle := 0.0; cycle <= x.high; cycle += math.Ceil(step) {
			d.XTicks = append(d.XTicks, label{At: x.at(cycle), Text: units.Count(int64(cycle))})
		}
		d.XTicks[0].Text = "cycle 0"
		return x
	}
	if x.high > 120 {
		step = niceStep(x.high/6, 60)
	}
	if x.high > 3*3600 {
		step = niceStep(x.high/6, 3600)
	}
	for i := 0.0; i*step <= x.high; i++ {
		text := strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(units.Seconds(i * step))
		d.XTicks = append(d.XTicks, label{At: x.at(i * step), Text: text})
	}
	return x
}

// period is the time that one bar stands for.
func (d *drawing) period() float64 {
	period := math.Inf(1)
	for i := 1; i < len(d.Points); i++ {
		if gap := d.Points[i].Second - d.Points[i-1].Second; gap > 0 {
			period = min(period, gap)
		}
	}
	if math.IsInf(period, 1) {
		return 1
	}
	return period
}

func (d *drawing) valueAxis() axis {
	low, high := d.Points[0].Value, d.Points[0].Value
	for _, point := range d.Points {
		low = min(low, point.Value)
		high = max(high, point.Value)
	}
	// Sizes are written to a tenth of their unit, so ticks any closer than this would read alike.
	if d.Zoom > 0 && low >= 0 {
		slack := max(max(d.Zoom, high/4)-(high-low), 0)
		low = max(0, low-slack/2)
		high += slack / 2
	} else {
		low = min(low, 0)
	}
	high = max(high, low+4)
	unit := 1.0
	for strings.Contains(d.Format(high), "B") && unit*1024 <= high {
		unit *= 1024
	}
	step := niceStep((high-low)/4, unit)
	first, last := math.Floor(low/step), math.Ceil(high/step)
	y := axis{first * step, max(last, first+1) * step, plotBottom, plotTop}
	for i := range int(min(last-first, 10)) + 1 {
		value := (first + float64(i)) * step
		d.YTicks = append(d.YTicks, label{At: y.at(value), Text: d.Format(value)})
	}
	return y
}

// niceStep is the least of 1, 2 or 5 times a power of ten times unit that is at least step.
func niceStep(step, unit float64) float64 {
	power := unit * math.Pow(10, math.Floor(math.Log10(step/unit)))
	for _, factor := range []float64{1, 2, 5} {
		if factor*power >= step {
			return factor * power
		}
	}
	return 10 * power
}

func (d *drawing) tip(point Point) string {
	return d.Format(point.Value) + d.when(point.Second)
}

func (d *drawing) when(at float64) string {
	if d.InCycles {
		return fmt.Sprintf(" after cycle %.0f", at)
	}
	return " at " + units.Seconds(at)
}

func (d *drawing) drawBars(x, y axis) {
	period := d.period()
	for _, point := range d.Points {
		left, top := x.at(point.Second), y.at(max(point.Value, 0))
		width := max(tenth((x.at(point.Second+period)-left)*0.85), 0.5)
		d.Boxes = append(d.Boxes, box{left, top, width, tenth(y.at(min(point.Value, 0)) - top), d.tip(point)})
	}
}

func (d *drawing) drawLine(x, y axis) {
	var line strings.Builder
	stride := 1 + len(d.Points)/mostTips
	for i, point := range d.Points {
		fmt.Fprintf(&line, "%g,%g ", x.at(point.Second), y.at(point.Value))
		if i%stride == 0 {
			left := x.at(point.Second)
			right := x.at(d.Points[min(i+stride, len(d.Points)-1)].Second)
			d.Boxes = append(d.Boxes, box{left, plotTop, max(tenth(right-left), 3), plotBottom - plotTop, d.tip(point)})
		}
	}
	first, last := d.Points[0], d.Points[len(d.Points)-1]
	// The last point twice, so that a single one shows as a dot.
	d.Line = fmt.Sprintf("%s%g,%g", &line, x.at(last.Second), y.at(last.Value))
	d.Area = fmt.Sprintf("%g,%g %s %g,%g", x.at(first.Second), plotBottom, d.Line, x.at(last.Second), plotBottom)
}

// drawMarks draws the marks that can be told apart, and names those that have room.
func (d *drawing) drawMarks(x axis) {
	nextLine, nextName := plotLeft, plotLeft
	for _, mark := range d.Marks {
		flag := label{At: x.at(mark.Second), Tip: mark.Name + d.when(mark.Second)}
		if flag.At < nextLine || flag.At > plotRight {
			continue
		}
		nextLine = flag.At + 6
		if room := int(plotRight+10-flag.At) / letterWidth; flag.At >= nextName && room >= 4 {
			flag.Text = shorten(Printable(mark.Name), min(room, longestMark))
			nextName = flag.At + float64(letterWidth*(utf8.RuneCountInString(flag.Text)+1))
		}
		d.Flags = append(d.Flags, flag)
	}
}

// shorten cuts text to at most that many letters.
func shorten(text string, letters int) string {
	if runes := []rune(text); len(runes) > letters {
		return string(runes[:max(letters-1, 0)]) + "…"
	}
	return text
}
