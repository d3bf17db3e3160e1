package main

import (
	"bufio"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shirou/gopsutil/v4/process"

	"github.com/heapspy/heapspy/internal/dev/testkit"
)

const (
	scrapeEvery = 15 * time.Second
	servedFor   = 2 * scrapeEvery
	servedPairs = 2
	// ballast brings the heap to 50 MB with small objects, which cost a collection the most.
	ballast = `void (globalThis.ballast = Array.from({ length: 420000 }, (_, n) => ({ n, name: "item " + n, next: { n } })))`
)

// benchServe runs a served and an unprofiled process side by side on one core, so that both meet the same noise.
func benchServe(b *bench) {
	var rows [][]string
	ratios := map[string][]float64{}
	for pair := range servedPairs {
		for _, mode := range []string{"live", "alloc"} {
			plain, served, heap, rss := servedPair(b, mode)
			ratios[mode] = append(ratios[mode], served/plain)
			rows = append(rows, []string{fmt.Sprint(mode, " ", pair+1), fmt.Sprintf("%.0f", heap/1e6),
				fmt.Sprintf("%.0f", plain), fmt.Sprintf("%.0f", served), fmt.Sprintf("%.3f", served/plain), fmt.Sprintf("%.0f", rss/1e6)})
		}
	}
	b.table("A busy service's CPU time for the same work; "+
		"its profile and its metrics are each scraped once in 15 s of that work, at different moments",
		[]string{"mode", "heap MB", "unprofiled ms", "served ms", "ratio", "heapspy's MB"}, rows...)
	b.atMost("serve --mode live against unprofiled", median(ratios["live"]), 1.03)
	b.atMost("serve --mode alloc against unprofiled", median(ratios["alloc"]), 1.03)
}

func servedPair(b *bench, mode string) (plainMS, servedMS, heap, rss float64) {
	const warmUp = 40_000
	var nodes [2]testkit.Inspected
	var perRequestMS float64
	for i := range nodes {
		nodes[i] = testkit.Node(b, "--expose-gc", testkit.Data("alloc", "service.js"), "--wait")
		defer nodes[i].Kill()
		testkit.Start(b, "", "taskset", "--all-tasks", "--cpu-list", "--pid", "0", fmt.Sprint(nodes[i].PID())).Wait().Expect(0)
		nodes[i].Eval(ballast)
		perRequestMS = nodes[i].Eval(fmt.Sprintf("work(%d).then(() => work(%[1]d)).then((r) => r.elapsed_ms)", warmUp)).(float64) / warmUp
		heap = nodes[i].Eval("gc(), process.memoryUsage().heapUsed").(float64)
	}
	serve := testkit.Start(b, b.TempDir(), testkit.Binary, "serve", nodes[1].Address, "--mode", mode, "--listen", "127.0.0.1:0")
	defer serve.Kill()
	url := serve.Await(`serving (http://\S+)`)
	paths := []string{serve.Await(`with (/debug/pprof/\w+)`), "/metrics"}
	serve.Await("attached to")
	// The first profile reads the scripts, which a service that runs for hours does once.
	fetchAll(b, url+paths[0])

	// Each has half of the core, so 15 s of its work take 30. The metrics come 7.5 s after the profile.
	gaps := []time.Duration{scrapeEvery / 2, 2*scrapeEvery - scrapeEvery/2}
	for _, node := range nodes {
		requests := float64(servedFor.Milliseconds()) / perRequestMS
		node.Eval(fmt.Sprintf(`void setTimeout(() => work(%.0f).then((r) => console.log("took", r.cpu_ms, "ms")), 200)`, requests))
	}
	next := time.Now().Add(scrapeEvery)
	for scrapes := 0; !strings.Contains(nodes[1].Stdout(), "took") && nodes[1].Running(); time.Sleep(100 * time.Millisecond) {
		if time.Now().After(next) {
			fetchAll(b, url+paths[scrapes%2])
			next = next.Add(gaps[scrapes%2])
			scrapes++
		}
	}
	took := func(node testkit.Inspected) float64 { return testkit.Decode[float64](b, node.Await(`took (\d+) ms`)) }
	return took(nodes[0]), took(nodes[1]), heap, residentSize(b, serve)
}

func fetchAll(b *bench, url string) {
	response, err := http.Get(url)
	testkit.Must(b, err)
	defer func() { _ = response.Body.Close() }()
	if body, err := io.ReadAll(response.Body); err != nil || response.StatusCode != http.StatusOK {
		b.Fatalf("%s: %s %.200s %v", url, response.Status, body, err)
	}
}

func residentSize(b *bench, p *testkit.Process) float64 {
	memory, err := (&process.Process{Pid: int32(p.PID())}).MemoryInfo()
	testkit.Must(b, err)
	return float64(memory.RSS)
}

// benchCollect sends as fast as it can. Its peer is the same server's answer to a request that does nothing.
func benchCollect(b *bench) {
	collect := testkit.Start(b, b.TempDir(), testkit.Binary, "collect", "--listen", "127.0.0.1:0")
	address := collect.Await(`serving http://(\S+)`)
	beacon := func(releases int) func() string {
		return func() string {
			body := fmt.Sprintf(`{"method":%q,"release":"r%d","deviceMemory":%d,"seconds":412.5,"page":%d,"pageGrowth":2048,`+
				`"wasm":%[4]d,"wasmGrowth":0,"memories":{"editor":16777216},"marks":[{"name":"open","seconds":3.1,"wasm":16777216}]}`,
				[]string{"measureUserAgentSpecificMemory", "performance.memory"}[rand.N(2)], rand.N(releases), rand.N(9), rand.N(1<<30))
			return fmt.Sprintf("POST /beacon HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%s", len(body), body)
		}
	}
	idle, _ := flood(b, collect, address, func() string { return "GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n" })
	usual, usualRSS := flood(b, collect, address, beacon(3))
	worst, worstRSS := flood(b, collect, address, beacon(1<<30))
	row := func(name string, rate, rss float64) []string {
		return []string{name, fmt.Sprintf("%.0f", rate), fmt.Sprintf("%.2f", rate/idle), fmt.Sprintf("%.1f", rss/1e6)}
	}
	b.table("heapspy collect under 32 clients on this machine, scraped every second",
		[]string{"beacons", "a second", "of /healthz's rate", "peak MB"},
		row("of 3 releases", usual, usualRSS), row("each of a new release", worst, worstRSS))
	b.atMost("seconds for 10,000 beacons", 10_000/min(usual, worst), 1)
	b.atMost("peak resident MB", max(usualRSS, worstRSS)/1e6, 50)
}

func flood(b *bench, collect *testkit.Process, address string, request func() string) (perSecond, peakRSS float64) {
	began := time.Now()
	end := began.Add(8 * time.Second)
	var answered, failed atomic.Int64
	var clients sync.WaitGroup
	for range 32 {
		conn, err := net.Dial("tcp", address)
		testkit.Must(b, err)
		clients.Go(func() {
			defer func() { _ = conn.Close() }()
			for reader := bufio.NewReader(conn); time.Now().Before(end); answered.Add(1) {
				_, _ = io.WriteString(conn, request())
				response, err := http.ReadResponse(reader, nil)
				if err != nil || response.Body.Close() != nil || response.StatusCode >= 300 {
					failed.Add(1)
					return
				}
			}
		})
	}
	for tick := 1; time.Now().Before(end); tick++ {
		time.Sleep(50 * time.Millisecond)
		if tick%20 == 0 {
			fetchAll(b, "http://"+address+"/metrics")
		}
		peakRSS = max(peakRSS, residentSize(b, collect))
	}
	clients.Wait()
	if failed.Load() > 0 {
		b.Fatalf("%d clients were refused", failed.Load())
	}
	return float64(answered.Load()) / time.Since(began).Seconds(), peakRSS
}
