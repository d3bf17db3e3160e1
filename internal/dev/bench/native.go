package main

import (
	"fmt"
	"math/rand/v2"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/heapspy/heapspy/internal/dev/testkit"
)

const (
	churnMillions = "150"
	nativeRounds  = 500
	// One round in so many kills heapspy.
	killedEvery = 5
	sharp       = "sharp@0.35.6"
)

func underNative(b *bench, command ...string) *testkit.Process {
	return plain(b, append([]string{testkit.Binary, "record", "--native", "--"}, command...)...)
}

// underHeaptrack keeps taskset outermost, since heaptrack does not follow an exec.
func underHeaptrack(b *bench, command ...string) *testkit.Process {
	return plain(b, slices.Insert(slices.Clone(command), slices.Index(command, "node"), "heaptrack")...)
}

// benchNative runs each way at the same time as an unprofiled twin, on one core, so that both meet the same noise.
func benchNative(b *bench) {
	testkit.Start(b, "", testkit.Path("scripts", "need"), "heaptrack").Wait().Expect(0)
	pinned := []string{"taskset", "-c", "0", "node"}
	service := append(slices.Clone(pinned), testkit.Data("alloc", "service.js"))
	loop := append(slices.Clone(pinned), testkit.Data("native", "churn.js"), testkit.Addon(b, "churn.c"))

	serviceRatio := cpuRatio(b, underNative, overheadRounds, append(service, fmt.Sprint(overheadRequests)))
	withoutNative := cpuRatio(b, launched, overheadRounds, append(service, fmt.Sprint(overheadRequests)))
	loopRatio := cpuRatio(b, underNative, overheadRounds, append(loop, churnMillions))
	// heaptrack writes out every call, so it gets less work.
	serviceTracked := cpuRatio(b, underHeaptrack, 1, append(service, fmt.Sprint(overheadRequests/5)))
	loopTracked := cpuRatio(b, underHeaptrack, 1, append(loop, "3"))
	b.table("The target's CPU time for the same work, over that of an unprofiled twin", []string{"way", "service", "malloc loop"},
		[]string{"heapspy record", fmt.Sprintf("%.3f", withoutNative), ""},
		[]string{"heapspy record --native", fmt.Sprintf("%.3f", serviceRatio), fmt.Sprintf("%.3f", loopRatio)},
		[]string{"heaptrack", fmt.Sprintf("%.3f", serviceTracked), fmt.Sprintf("%.3f", loopTracked)})
	b.atMost("--native on a service, with V8's sampler", serviceRatio, 1.05)
	b.atMost("--native on a loop of malloc and free", loopRatio, 1.3)
}

func cpuRatio(b *bench, start func(*bench, ...string) *testkit.Process, rounds int, command []string) float64 {
	var ratios []float64
	for range rounds {
		profiled := start(b, command...)
		twin := plain(b, command...)
		ratios = append(ratios, cpuOf(b, profiled)/cpuOf(b, twin))
		profiled.Wait()
	}
	return median(ratios)
}

// benchNativeStress attaches, samples and leaves over and over. Its peer is the same program, left alone.
func benchNativeStress(b *bench) {
	command := []string{"--expose-gc", testkit.Data("native", "busy.js"), testkit.Addon(b, "kinds.cc")}
	node, twin := testkit.Node(b, command...), testkit.Node(b, command...)
	dir := b.TempDir()
	var rows [][]string
	var gains []float64
	for round := 1; round <= nativeRounds; round++ {
		sampleOnce(b, node, dir, round%killedEvery == 0)
		if round%(nativeRounds/5) == 0 {
			sampled, alone := mallocMB(node), mallocMB(twin)
			gains = append(gains, sampled-alone)
			rows = append(rows, []string{fmt.Sprint(round), fmt.Sprintf("%.1f", sampled), fmt.Sprintf("%.1f", alone),
				fmt.Sprintf("%.0f", residentSize(b, node.Process)/1e6), fmt.Sprintf("%.0f", residentSize(b, twin.Process)/1e6)})
		}
	}
	b.table("A process with workers, a busy thread pool and forks; heapspy is killed in every fifth round",
		[]string{"round", "malloc MB", "its twin's", "RSS MB", "its twin's"}, rows...)
	b.atMost("MB of malloc gained on the twin after the first 100 rounds", gains[len(gains)-1]-gains[0], 2)
}

func sampleOnce(b *bench, node testkit.Inspected, dir string, kill bool) {
	args := []string{"record", node.Address, "--native", "--mode", "live", "-o", "heap.pb.gz"}
	if !kill {
		if result := testkit.Heapspy(b, dir, append(args, "-d", "30ms")...).Expect(0); strings.Contains(result.Stdout, "native samples") {
			b.Fatalf("%s", result)
		}
		return
	}
	heapspy := testkit.Start(b, dir, testkit.Binary, args...)
	// Half of the kills fall while heapspy attaches.
	if rand.N(2) == 0 {
		heapspy.Await("recording")
	}
	time.Sleep(rand.N(60 * time.Millisecond))
	heapspy.KillAlone()
}

// mallocMB is the least of several readings, since work in flight only adds.
func mallocMB(node testkit.Inspected) float64 {
	const leastOf = `(async () => {
		let least = Infinity;
		for (let i = 0; i < 30; i++) {
			gc();
			least = Math.min(least, addon.inUse());
			await new Promise((done) => setTimeout(done, 50));
		}
		return least;
	})()`
	return node.Eval(leastOf).(float64) / 1e6
}

// benchFragmentation measures the remedies that the reports give.
func benchFragmentation(b *bench) {
	const report = `console.log("rss", process.memoryUsage().rss, "cpu", process.cpuUsage().user + process.cpuUsage().system)`
	holes := fmt.Sprintf(`const addon = require(%q); for (let i = 0; i < 150; i++) addon.index(); %s`, testkit.Addon(b, "thumbs.c"), report)
	images := fmt.Sprintf(`const sharp = require(%q); sharp.cache(false); sharp.concurrency(4);
		(async () => {
			const photo = await sharp({ create: { width: 3000, height: 2000, channels: 3, background: "red" } }).png().toBuffer();
			const resize = (_, i) => sharp(photo).rotate(90).resize(300 + 7 * i).png().toBuffer();
			for (let round = 0; round < 4; round++) await Promise.all(Array.from({ length: 12 }, resize));
			gc();
			%s;
		})()`, filepath.Join(b.peer("sharp", sharp), "node_modules", "sharp"), report)
	var rows [][]string
	for _, remedy := range []string{"none=", "MALLOC_ARENA_MAX=2", "MALLOC_MMAP_THRESHOLD_=16384", "LD_PRELOAD=libjemalloc.so.2"} {
		row := []string{strings.TrimSuffix(remedy, "=")}
		for _, script := range []string{holes, images} {
			cmd := exec.Command("node", "--expose-gc", "-e", script)
			cmd.Env = append(cmd.Environ(), remedy)
			var resident, microseconds float64
			_, err := fmt.Sscanf(testkit.StartCmd(b, cmd).Wait().Expect(0).Stdout, "rss %f cpu %f", &resident, &microseconds)
			testkit.Must(b, err)
			row = append(row, fmt.Sprintf("%.0f", resident/1e6), fmt.Sprintf("%.2f", microseconds/1e6))
		}
		rows = append(rows, row)
	}
	b.table("RSS and CPU time of an addon that leaves holes, and of sharp on many threads",
		[]string{"remedy", "holes MB", "CPU s", "sharp MB", "CPU s"}, rows...)
}
