package sampler

import "time"

// Each window's end costs the target a full collection, and each sample in a window costs it memory.
const (
	// firstWindow is short, to learn the rate of allocation.
	firstWindow    = time.Second
	shortestWindow = 100 * time.Millisecond
	usualWindow    = 2 * time.Second
	longestWindow  = time.Minute
	// costShare keeps the pauses for reading under 1/600 of the target's time. A forced collection
	// costs as much again afterwards, in scavenges and recompiling.
	costShare = 600
	// quickRead is the longest pause that is worth spending on a better interval or an early checkpoint.
	quickRead = 200 * time.Millisecond
	// usualCollection is how many bytes of live objects V8 collects in a second.
	usualCollection = 700 << 20
	// At fineInterval and above, the first window cannot fill within firstWindow.
	fineInterval = 32 << 10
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

// expectedCost is the pause that reading a heap of this size is likely to take.
func expectedCost(heapSize int64) time.Duration {
	return time.Duration(float64(heapSize) / usualCollection * float64(time.Second))
}

// noteRead takes in a read that has just been answered.
func (p *pace) noteRead(bytes int64, opened, asked time.Time) {
	p.cost = time.Since(asked)
	// A mere moment says nothing of the rate.
	if asked.Sub(opened) > shortestWindow/2 {
		p.bytesPerSecond = float64(bytes) / time.Since(opened).Seconds()
	}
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

// firstWindow is shorter for a fine interval, which fills a window sooner. Live mode has no rate to learn,
// so it spares a large heap that early pause.
func (p pace) firstWindow(config Config) time.Duration {
	switch {
	case config.Live && p.cost >= quickRead:
		return p.window(config)
	case config.Live, config.Interval >= fineInterval:
		return firstWindow
	}
	return max(shortestWindow, firstWindow*time.Duration(config.Interval)/fineInterval)
}
