package sampler

import "time"

// Each window's end costs the target a full collection, and each sample in a window costs it memory.
const (
	// firstWindow is short, to learn the rate of allocation.
	firstWindow    = time.Second
	shortestWindow = 100 * time.Millisecond
	usualWindow    = 2 * time.Second
	longestWindow  = time.Minute
	// costShare keeps the pauses for reading under 1/300 of the target's time. A forced collection
	// costs as much again afterwards, in scavenges and recompiling.
	costShare = 300
	quickRead = 200 * time.Millisecond
	// windowSamples bounds the target's growth: it needs about 400 bytes a sample while it replies.
	windowSamples = 25_000
	// samplesPerSecond is what an adaptive interval aims for. It costs the target about 1%.
	samplesPerSecond = 250
	widestInterval   = 4 << 20
)

// pace is what the last window showed.
type pace struct {
	bytesPerSecond float64
	// cost is how long the target took to answer.
	cost time.Duration
	// elapsed is the age of the recording.
	elapsed time.Duration
}

// interval widens base by powers of two while the target allocates fast.
func (p pace) interval(base int64) int64 {
	interval := base
	for interval < widestInterval && p.bytesPerSecond/float64(interval) > samplesPerSecond {
		interval *= 2
	}
	return interval
}

// window is the length of the next window. Windows grow with the recording, so that a long one
// stays small.
func (p pace) window(config Config) time.Duration {
	length := max(p.cost*costShare, min(max(usualWindow, p.elapsed/10), longestWindow))
	if config.Live {
		return length
	}
	length = min(length, longestWindow)
	if untilFull := windowSamples * float64(config.Interval) / p.bytesPerSecond; untilFull < length.Seconds() {
		length = time.Duration(untilFull * float64(time.Second))
	}
	return max(length, shortestWindow)
}

// firstWindowOf is shorter for a fine interval, which fills a window sooner.
func firstWindowOf(config Config) time.Duration {
	if config.Live {
		return firstWindow
	}
	return min(firstWindow, max(shortestWindow, firstWindow*time.Duration(config.Interval)/(32<<10)))
}
