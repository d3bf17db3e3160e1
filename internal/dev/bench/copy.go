package main

import (
	"fmt"
	"os"
	"regexp"
	"strconv"
	"time"

	"github.com/heapspy/heapspy/internal/dev/testkit"
)

// copyCost is what one run of heapspy cost the service, and itself. Sizes are in MiB.
type copyCost struct {
	stallMs, seconds    float64
	rssBefore, rssPeak  float64
	ownPeak             float64
	stallWithoutHeapspy float64
}

func (c copyCost) rssRise() float64 { return c.rssPeak/c.rssBefore - 1 }

func (c copyCost) row(name string) []string {
	return []string{name, fmt.Sprintf("%.0f", c.stallWithoutHeapspy), fmt.Sprintf("%.0f", c.stallMs), fmt.Sprintf("%.0f", c.rssBefore),
		fmt.Sprintf("%+.1f%%", 100*c.rssRise()), fmt.Sprintf("%.1f", c.seconds), fmt.Sprintf("%.0f", c.ownPeak)}
}

var copyHeading = []string{"run", "stall before, ms", "longest stall, ms", "target's MiB", "its peak", "s", "heapspy's MiB"}

// benchCopy compares the copy with V8's snapshot of the same process, which comes last since it swells the process for good.
func benchCopy(b *bench) {
	const heap = 300
	service := startService(b, heap)
	table := service.cost("snapshot", "--via", "copy")
	leaks := service.cost("leaks", "-d", "1m")
	v8 := service.cost("snapshot", "--via", "v8")
	b.table("big-service.js with a heap of 300 MiB", copyHeading,
		table.row("snapshot --via copy"), leaks.row("leaks -d 1m"), v8.row("snapshot --via v8"))
	b.mustAndAim("longest stall under leaks / V8's snapshot's", leaks.stallMs/v8.stallMs, 1.0/50, 1.0/500)
	b.mustAndAim("rise of the target's peak RSS", max(leaks.rssRise(), table.rssRise()), 0.10, 0.02)
	b.mustAndAim("time to a class table / V8's and our reader's", table.seconds/v8.seconds, 1.0/5, 1.0/20)
	b.mustAndAim("heapspy's peak memory / the heap", max(leaks.ownPeak, table.ownPeak)/heap, 3, 1.5)
}

// benchCopyLarge has no peer: V8's snapshot of this heap would take over 20 GiB.
func benchCopyLarge(b *bench) {
	const heap = 2048
	service := startService(b, heap)
	table := service.cost("snapshot", "--via", "copy")
	leaks := service.cost("leaks", "-d", "1m")
	b.table("big-service.js with a heap of 2 GiB", copyHeading, table.row("snapshot --via copy"), leaks.row("leaks -d 1m"))
	b.mustAndAim("rise of the target's peak RSS", max(leaks.rssRise(), table.rssRise()), 0.10, 0.02)
	b.mustAndAim("heapspy's peak memory / the heap", max(leaks.ownPeak, table.ownPeak)/heap, 3, 1.5)
}

func (b *bench) mustAndAim(what string, figure, must, aim float64) {
	verdict := "MISSED"
	if figure <= aim {
		verdict = "aim met"
	} else if figure <= must {
		verdict = "met, short of the aim"
	}
	fmt.Printf("%s: %.4f (at most %g, aim %g: %s)\n", what, figure, must, aim, verdict)
}

// service is a running big-service.js.
type service struct {
	*testkit.Process
	b *bench
}

var stallLine = regexp.MustCompile(`longest stall (\d+) ms`)

func startService(b *bench, mebibytes int) service {
	s := service{testkit.Start(b, b.TempDir(), "node", "--inspect-port=0", "--max-old-space-size=8000",
		testkit.Data("copy", "big-service.js"), strconv.Itoa(mebibytes)), b}
	s.Await("ready")
	// V8 collects once or twice more after the heap has been built.
	time.Sleep(10 * time.Second)
	return s
}

// stallSince is the longest stall that the service has printed from an offset of its output on.
func (s service) stallSince(offset int) (longest float64) {
	printed := len(s.Stdout())
	testkit.Eventually(s.b, "the service's next line", func() bool { return len(s.Stdout()) > printed })
	for _, line := range stallLine.FindAllStringSubmatch(s.Stdout()[offset:], -1) {
		longest = max(longest, testkit.Decode[float64](s.b, line[1]))
	}
	return longest
}

func (s service) cost(args ...string) (c copyCost) {
	const resetPeak = "5"
	c.stallWithoutHeapspy = s.stallSince(len(s.Stdout()))
	testkit.Must(s.b, os.WriteFile(fmt.Sprintf("/proc/%d/clear_refs", s.PID()), []byte(resetPeak), 0))
	c.rssBefore = highWaterMiB(s.PID())
	offset, began := len(s.Stdout()), time.Now()
	heapspy := testkit.Start(s.b, s.b.TempDir(), testkit.Binary, append(args, "--pid", strconv.Itoa(s.PID()))...)
	for ; heapspy.Running(); time.Sleep(10 * time.Millisecond) {
		c.ownPeak = max(c.ownPeak, highWaterMiB(heapspy.PID()))
	}
	c.seconds = time.Since(began).Seconds()
	if result := heapspy.Wait(); result.Status == 1 || result.Status == 2 {
		s.b.Fatalf("%s", result)
	}
	c.stallMs = s.stallSince(offset)
	c.rssPeak = highWaterMiB(s.PID())
	return c
}

var peakLine = regexp.MustCompile(`VmHWM:\s*(\d+) kB`)

// highWaterMiB is 0 for a process that has ended.
func highWaterMiB(pid int) float64 {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	match := peakLine.FindSubmatch(status)
	if match == nil {
		return 0
	}
	kibibytes, _ := strconv.ParseFloat(string(match[1]), 64)
	return kibibytes / 1024
}
