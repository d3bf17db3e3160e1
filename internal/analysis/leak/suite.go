package leak

import (
	"cmp"
	"regexp"
	"slices"

	"github.com/heapspy/heapspy/internal/analysis/trend"
)

// A test runner keeps results, names and transformed modules for every file. That grows by the file just as a leak
// does, and is neither the program's doing nor what fills a heap.

// countRealms notes how many global scopes each growth keeps. Jest gives one to each test file.
func (c *Comparison) countRealms() {
	for _, n := range c.heap.paths.Order() {
		if owner := c.owner[c.pathOf(n)]; owner > 0 && c.heap.Graph.IsRealm(n) {
			c.Growths[owner-1].Realms++
		}
	}
}

var (
	// runnerPackage matches Jest, Vitest, and what they compile, map and cover a test file with.
	runnerPackage = regexp.MustCompile(
		`^(@(jest|vitest|babel|jridgewell)/.+|(jest|babel|istanbul|source-map)(-.+)?|vitest|vite|vite-node|tinyspy|ts-jest|typescript)(@|$)`)
	bufferClass = regexp.MustCompile(`^(Buffer|(Shared)?ArrayBuffer|\w+\d+(Clamped)?Array)$`)
)

// weighSuite dismisses what a runner may keep, unless that is whole test files or much of what they made.
func (j *judgement) weighSuite(c *candidate, w window) {
	keepsFiles := c.Realms >= minGain || c.Realms >= minRealms && c.bytes >= suiteBytes
	switch {
	case !j.isSuite:
	case keepsFiles:
		c.remark = &Reason{Code: KeepsTestFiles, Amount: float64(c.Realms)}
	case c.mayBeRunners(w):
		c.dismissed = &Reason{Code: TestRecords}
	}
}

func (c *candidate) mayBeRunners(w window) bool {
	isLargeForEachFile := w.clock == Cycles && c.bytes >= suiteBytes*w.span()
	repeats := c.Timeout != nil && c.Timeout.Repeats
	leavesCallbacks := (c.kind == Listener || repeats) && c.Closure.isOwn() && c.registers(w)
	switch {
	case runnerPackage.MatchString(c.Package), runnerPackage.MatchString(c.lead.Package):
		return !isLargeForEachFile || c.isMadeByRunner()
	case leavesCallbacks:
		return false
	// The contents of buffers are not sampled, so there may be no function to go by.
	case c.lead.isOwn(), bufferClass.MatchString(c.Class):
		return c.bytes < suiteBytes
	}
	return !isLargeForEachFile
}

// isMadeByRunner goes by the innermost frames, since a runner decodes a source map within the test that needs it.
func (c *candidate) isMadeByRunner() bool {
	if len(c.Makers) == 0 {
		return false
	}
	heaviest := slices.MaxFunc(c.Makers, func(a, b Maker) int { return cmp.Compare(a.Bytes, b.Bytes) })
	return runnerPackage.MatchString(heaviest.innermost().Package)
}

// readingsOf leaves a suite's series as it was read. There every step follows a heap, so no usual step
// could stand in for those that V8's snapshot has disturbed.
func (j *judgement) readingsOf(s *trend.Series) []trend.Point {
	if j.fileEnds != nil {
		return s.Outline
	}
	return s.Floor
}

// gainsPerFile has one figure for each step between two readings, which get further apart as the suite goes on.
func (j *judgement) gainsPerFile(readings []trend.Point) (gains []float64) {
	points := ByCycle(readings, j.fileEnds)
	for k := 1; k < len(points); k++ {
		gains = append(gains, (points[k].Value-points[k-1].Value)/(points[k].Second-points[k-1].Second))
	}
	return gains
}

// risesByTheFile goes by the steps between the heaps that are compared. A suite has too few readings for more.
func (j *judgement) risesByTheFile(readings []trend.Point) bool {
	const steps = MaxHeaps - 1
	gains := j.gainsPerFile(readings)
	return len(gains) >= steps && slices.Min(gains[len(gains)-steps:]) >= outsidePerFile
}
