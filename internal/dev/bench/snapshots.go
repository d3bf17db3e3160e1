package main

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"syscall"
	"time"

	"github.com/heapspy/heapspy/internal/dev/testkit"
)

const (
	fastestPeer = "@heap-snapshot/tool"
	bareScan    = "a bare scan of the digits"
	// quickRounds is how often the quick readers run, in turns. The slow ones run once.
	quickRounds = 3
	// largeHeap, in MB, is asked of make-heap.js, whose file comes out a little shorter.
	largeHeap = 400

	memlabScript = `require("@memlab/heap-analysis").getFullHeapFromFile(process.argv[1]).then((heap) => {
		const shallow = new Map();
		heap.nodes.forEach((n) => { const c = n.type === "object" ? n.name : n.type; shallow.set(c, (shallow.get(c) ?? 0) + n.self_size) });
		console.log(shallow.size) })`
)

// readCost is what one reading of a snapshot took.
type readCost struct{ cpu, wall, peakMiB float64 }

func benchSnapshots(b *bench) {
	peers := snapshotPeers(b)
	var own []readCost
	var sizes []float64
	for _, megabytes := range []int{largeHeap / 10, largeHeap} {
		file := shopHeap(b, megabytes)
		info, err := os.Stat(file)
		testkit.Must(b, err)
		costs := timeReaders(b, peers, file)
		mine, peer := costs["heapspy"], costs[fastestPeer]
		var rows [][]string
		for _, name := range []string{"heapspy", fastestPeer, "memlab", "DevTools", bareScan} {
			c := costs[name]
			rows = append(rows, []string{
				name, fmt.Sprintf("%.2f", c.cpu), fmt.Sprintf("%.2f", c.wall), fmt.Sprintf("%.0f", c.peakMiB), fmt.Sprintf("%.1f", c.cpu/mine.cpu),
			})
		}
		rows[len(rows)-1][3] = "-"
		b.table(fmt.Sprintf("From a snapshot of %d MB to its class table; every class equals DevTools'", info.Size()/1e6),
			[]string{"reader", "CPU s", "wall s", "peak MiB", "CPU, heapspy = 1"}, rows...)
		b.atMost("CPU time against the fastest peer", mine.cpu/peer.cpu, 0.2)
		b.atMost("peak memory against the fastest peer", mine.peakMiB/peer.peakMiB, 0.4)
		b.atMost("wall time against the fastest peer (an aim)", mine.wall/peer.wall, 0.2)
		fmt.Println()
		if megabytes == largeHeap {
			timeExplorer(b, file, float64(info.Size()), costs["DevTools"].wall)
		}
		own = append(own, mine)
		sizes = append(sizes, float64(info.Size()))
	}
	tenfold := 10 * sizes[0] / sizes[1]
	b.atMost("CPU time for ten times the input", own[1].cpu/own[0].cpu*tenfold, 12)
	b.atMost("wall time for ten times the input", own[1].wall/own[0].wall*tenfold, 12)
}

func timeReaders(b *bench, peers, file string) map[string]readCost {
	rust, runs := rustTool(b, peers), map[string][]readCost{}
	timed := func(name string, cmd *exec.Cmd) string {
		cmd.Dir = peers
		began := time.Now()
		p := testkit.StartCmd(b, cmd)
		result := p.WaitFor(5 * testkit.Patience)
		wall := time.Since(began)
		runs[name] = append(runs[name], readCost{result.CPU.Seconds(), wall.Seconds(), peakMiB(cmd.ProcessState)})
		return result.Expect(0).Stdout
	}
	var mine string
	for range quickRounds {
		runs[bareScan] = append(runs[bareScan], scanDigits(b, file)) // first, as it also fills the disk cache
		mine = timed("heapspy", exec.Command(testkit.Binary, "report", "--json", file))
		timed(fastestPeer, exec.Command(rust[0], slices.Concat(rust[1:], []string{"summary", file})...))
	}
	timed("memlab", exec.Command("node", "--max-old-space-size=8192", "-e", memlabScript, file))
	expectSameClasses(b, file, mine, timed("DevTools", devToolsCommand(b, peers, file)))

	medians := map[string]readCost{}
	for name, costs := range runs {
		var cpu, wall, peak []float64
		for _, c := range costs {
			cpu = append(cpu, c.cpu)
			wall = append(wall, c.wall)
			peak = append(peak, c.peakMiB)
		}
		medians[name] = readCost{median(cpu), median(wall), median(peak)}
	}
	return medians
}

func peakMiB(state *os.ProcessState) float64 {
	peak := float64(state.SysUsage().(*syscall.Rusage).Maxrss)
	if runtime.GOOS == "darwin" {
		return peak / (1 << 20)
	}
	return peak / (1 << 10)
}

// scanDigits reads every number of a file in the plainest way, and keeps none.
func scanDigits(b *bench, path string) readCost {
	cpu := func() float64 {
		var usage syscall.Rusage
		testkit.Must(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
		return time.Duration(usage.Utime.Nano() + usage.Stime.Nano()).Seconds()
	}
	began, cpuBefore := time.Now(), cpu()
	file, err := os.Open(path)
	testkit.Must(b, err)
	defer file.Close()
	var sum digitSum
	_, err = io.Copy(&sum, file)
	testkit.Must(b, err)
	return readCost{cpu: cpu() - cpuBefore, wall: time.Since(began).Seconds()}
}

type digitSum struct{ number, total uint64 }

func (s *digitSum) Write(p []byte) (int, error) {
	number, total := s.number, s.total
	for _, c := range p {
		if c-'0' <= 9 {
			number = number*10 + uint64(c-'0')
		} else {
			total += number
			number = 0
		}
	}
	s.number, s.total = number, total
	return len(p), nil
}

// shopHeap makes a snapshot of about that size, once.
func shopHeap(b *bench, megabytes int) string {
	file := filepath.Join(b.cache("heaps"), fmt.Sprintf("shop-%d.heapsnapshot", megabytes))
	if _, err := os.Stat(file); err != nil {
		testkit.Start(b, "", "node", "--max-old-space-size=4096", testkit.Data("snapshots", "make-heap.js"), fmt.Sprint(megabytes), file+".part").
			WaitFor(5 * testkit.Patience).Expect(0)
		testkit.Must(b, os.Rename(file+".part", file))
	}
	return file
}

func snapshotPeers(b *bench) string {
	return b.peer("snapshot-peers", "@heap-snapshot/tool@0.0.10", "@memlab/core@2.0.7", "@memlab/heap-analysis@2.0.7", "chrome-devtools-mcp@1.13.0")
}

// rustTool returns the command of the fastest peer, without npm's wrapper, which would add a Node to its figures.
func rustTool(b *bench, peers string) []string {
	found, _ := filepath.Glob(filepath.Join(peers, "node_modules", "@heap-snapshot", "*-*", "heap-snapshot"))
	if len(found) != 1 {
		b.Fatalf("%s has no binary for this machine", fastestPeer)
	}
	if exec.Command(found[0], "--help").Run() == nil {
		return found
	}
	// It needs a newer glibc than Debian 12 has.
	lib := filepath.Join(condaPrefix(b, "glibc", "sysroot_linux-64=2.39=he3f20f0_6"), "x86_64-conda-linux-gnu", "sysroot", "lib64")
	return []string{filepath.Join(lib, "ld-linux-x86-64.so.2"), "--library-path", lib, found[0]}
}

// condaPrefix installs a package once, where the Makefile keeps its Nodes.
func condaPrefix(b *bench, name, spec string) string {
	prefix := filepath.Join(b.cache(""), "..", name)
	if _, err := os.Stat(filepath.Join(prefix, "conda-meta", "history")); err != nil {
		testkit.Start(b, "", "micromamba", "create", "--quiet", "--yes", "--prefix", prefix, "--channel", "conda-forge", spec).
			WaitFor(5 * testkit.Patience).Expect(0)
	}
	return prefix
}
