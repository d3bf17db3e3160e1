// Package units writes sizes, counts and times for people to read.
package units

import (
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/dustin/go-humanize"
)

// Bytes writes a size in binary units, as pprof counts them.
func Bytes[N ~int | ~int64 | ~uint32 | ~uint64 | ~float64](size N) string {
	value := float64(size)
	if math.Abs(value) < 1024 {
		return fmt.Sprintf("%.0f B", value)
	}
	unit := 0
	for value /= 1024; math.Abs(value) >= 1024 && unit < 4; value /= 1024 {
		unit++
	}
	return fmt.Sprintf("%.1f %ciB", value, "KMGTP"[unit])
}

// BytesDelta writes a change in size, with its sign.
func BytesDelta[N ~int | ~int64 | ~float64](change N) string {
	if change > 0 {
		return "+" + Bytes(change)
	}
	return Bytes(change)
}

// Count writes a number with separators.
func Count[N ~int | ~int64 | ~uint32](n N) string { return humanize.Comma(int64(n)) }

// Plural writes a count with its noun.
func Plural[N ~int | ~int64](n N, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return Count(n) + " " + noun
}

// Share writes a part of a whole as a percentage.
func Share[N ~int | ~int64 | ~uint64 | ~float64](part, whole N) string {
	if whole == 0 {
		return "-"
	}
	return fmt.Sprintf("%.1f%%", 100*float64(part)/float64(whole))
}

// Seconds writes a length of time.
func Seconds(seconds float64) string {
	if seconds < 60 {
		return strconv.FormatFloat(math.Round(seconds*10)/10, 'f', -1, 64) + "s"
	}
	return (time.Duration(min(seconds, 1e9)) * time.Second).String()
}
