package cli

import (
	"fmt"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/heapspy/heapspy/internal/capture/sampler"
)

func TestIntervalTakesWholeBytesInAnyUnit(t *testing.T) {
	units := map[string]int64{"": 1, "B": 1, "kb": 1000, "KiB": 1 << 10, " MiB": 1 << 20}
	rapid.Check(t, func(t *rapid.T) {
		number, unit := rapid.Int64Range(0, 3000).Draw(t, "number"), rapid.SampledFrom([]string{"", "B", "kb", "KiB", " MiB"}).Draw(t, "unit")
		var got int64
		err, want := intervalFlag(&got).Set(fmt.Sprint(number)+unit), number*units[unit]
		if valid := want >= 1 && want <= sampler.MaxInterval; valid != (err == nil) || (valid && got != want) {
			t.Fatalf("got %d, want %d: %v", got, want, err)
		}
	})
}

func FuzzNoValueThatCouldAbortV8Passes(f *testing.F) {
	for _, text := range []string{"0.5", "1.5KiB", "-1", "1e3", "NaN", "Inf", "0x10", "99999999999999999999EiB", "1ns", ""} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var interval int64
		if intervalFlag(&interval).Set(text) == nil && (interval < 1 || interval > sampler.MaxInterval) {
			t.Errorf("%q gives the interval %d", text, interval)
		}
		var length time.Duration
		if durationFlag(&length).Set(text) == nil && length <= 0 {
			t.Errorf("%q gives the duration %s", text, length)
		}
	})
}
