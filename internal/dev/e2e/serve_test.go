package e2e

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	pprof "github.com/google/pprof/profile"
	"github.com/prometheus/client_golang/prometheus/testutil/promlint"

	"github.com/heapspy/heapspy/internal/dev/testkit"
)

const (
	heapRoute   = "/debug/pprof/heap"
	allocsRoute = "/debug/pprof/allocs"
)

var servedProgram = testkit.Data("production", "service.js")

// served is a running heapspy serve or collect.
type served struct {
	*testkit.Process
	t   *testing.T
	url string
}

func startServed(t *testing.T, command string, args ...string) served {
	t.Helper()
	p := testkit.Start(t, t.TempDir(), testkit.Binary, append([]string{command, "--listen", "127.0.0.1:0"}, args...)...)
	return served{p, t, p.Await(`serving (http://\S+)`)}
}

func startAttached(t *testing.T, args ...string) served {
	t.Helper()
	s := startServed(t, "serve", args...)
	s.Await("attached to")
	return s
}

// get is safe in any goroutine. Its status is 0 if there was no answer.
func (s served) get(path string, host ...string) (status int, body string) {
	request, _ := http.NewRequestWithContext(s.t.Context(), http.MethodGet, s.url+path, nil)
	request.Host = strings.Join(host, "")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, err.Error()
	}
	defer func() { _ = response.Body.Close() }()
	content, _ := io.ReadAll(response.Body)
	return response.StatusCode, string(content)
}

func (s served) expect(path string, want int, text string) string {
	s.t.Helper()
	status, body := s.get(path)
	if status != want || !strings.Contains(body, text) {
		s.t.Fatalf("%s: want %d with %q, got %d: %.2000q\n%s", path, want, text, status, body, s.Stderr())
	}
	return body
}

func (s served) profile(path string) *pprof.Profile {
	s.t.Helper()
	p, err := pprof.ParseData([]byte(s.expect(path, http.StatusOK, "")))
	testkit.Must(s.t, err)
	return p
}

// metric sums the series of a name that have each of the texts among their labels.
func (s served) metric(name string, labels ...string) (sum float64) {
	s.t.Helper()
lines:
	for line := range strings.Lines(s.expect("/metrics", http.StatusOK, "")) {
		for _, label := range labels {
			if !strings.Contains(line, label) {
				continue lines
			}
		}
		if strings.HasPrefix(line, name+"{") || strings.HasPrefix(line, name+" ") {
			value, err := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndex(line, " "):]), 64)
			testkit.Must(s.t, err)
			sum += value
		}
	}
	return sum
}

// nextRead waits for a read that began after now.
func (s served) nextRead() {
	s.t.Helper()
	before := s.metric("heapspy_reads_total")
	testkit.Eventually(s.t, "a new read", func() bool { return s.metric("heapspy_reads_total") > before })
}

func servedMiB(p *pprof.Profile, function string) (mib float64) {
	for _, sample := range p.Sample {
		for _, location := range sample.Location {
			if location.Line[0].Function.Name == function {
				mib += float64(sample.Value[len(sample.Value)-1]) / (1 << 20)
				break
			}
		}
	}
	return mib
}

// expectServedMiB allows 15%, which is over five standard errors at 40 MiB and an interval of 16 KiB.
func expectServedMiB(t *testing.T, p *pprof.Profile, function string, want float64) {
	t.Helper()
	if got := servedMiB(p, function); got < want-0.15*max(want, -want) || got > want+0.15*max(want, -want) {
		t.Errorf("%s has %.1f MiB, want %.0f; %v", function, got, want, p.Comments)
	}
}

// deltaAround asks for a delta, and acts between its two reads.
func (s served) deltaAround(route string, node testkit.Inspected, action string) *pprof.Profile {
	s.t.Helper()
	// The target sees the first read as a collection.
	node.Eval(fmt.Sprintf(`collections().then((before) => {
		const poll = setInterval(async () => (await collections()) > before && !poll.done && ((poll.done = true), clearInterval(poll), %s), 30);
	})`, action))
	return s.profile(route + "?seconds=2")
}

func TestNodeServeLive(t *testing.T) {
	node := testkit.Node(t, servedProgram)
	s := startAttached(t, node.Address, "--interval", "16KiB")
	node.Eval("keep(40), churn(40)")

	top := testkit.Pprof(t, t.TempDir(), "-top", s.url+heapRoute)
	if !strings.Contains(top, "Type: inuse_space") || !strings.Contains(top, "service.keep") {
		t.Errorf("go tool pprof printed:\n%s", top)
	}
	p := s.profile(heapRoute + "?gc=1")
	expectServedMiB(t, p, "service.keep", 40)
	if churned := servedMiB(p, "service.churn"); churned > 1 || p.DurationNanos != 0 || p.Period != 16<<10 {
		t.Errorf("%.1f MiB of garbage, duration %d, period %d", churned, p.DurationNanos, p.Period)
	}
	if heap := s.metric("heapspy_js_heap_bytes", `target="main"`) / (1 << 20); heap < 40 || heap > 55 {
		t.Errorf("the heap has %.1f MiB", heap)
	}
	metrics := s.expect("/metrics", http.StatusOK, "heapspy_target_up 1")
	for _, name := range []string{"js_heap_total", "js_heap_limit", "rss", "external", "array_buffers"} {
		if !strings.Contains(metrics, "\nheapspy_"+name+"_bytes{") {
			t.Errorf("no %s in:\n%s", name, metrics)
		}
	}
	if problems, err := promlint.New(strings.NewReader(metrics)).Lint(); err != nil || len(problems) > 0 {
		t.Errorf("against Prometheus' conventions: %v %v", problems, err)
	}

	s.Signal(os.Interrupt)
	s.Wait().Expect(0)
	testkit.Heapspy(t, t.TempDir(), "record", node.Address, "--eval", "churn(1)").Expect(0)
}

func TestServeRefusals(t *testing.T) {
	s := startAttached(t, testkit.Node(t, servedProgram).Address)
	s.expect(allocsRoute, http.StatusConflict, "--mode alloc")
	for _, seconds := range []string{"1", "0", "-3", "2.5", "soon", "99999999999999999999"} {
		s.expect(heapRoute+"?seconds="+seconds, http.StatusBadRequest, "from 2")
	}
	s.expect("/debug/pprof/profile", http.StatusNotFound, heapRoute)
	s.expect("/json/list", http.StatusNotFound, "")
	for _, path := range []string{heapRoute, "/metrics", "/healthz"} {
		if status, _ := s.get(path, "other.test"); status != http.StatusForbidden {
			t.Errorf("%s with a foreign Host: %d", path, status)
		}
	}
	testkit.Start(t, t.TempDir(), "go", "tool", "pprof", "-top", s.url+allocsRoute).Wait().Expect(2, "--mode alloc")

	dir := t.TempDir()
	testkit.Heapspy(t, dir, "serve", testkit.FreeAddress(t), "--listen", strings.TrimPrefix(s.url, "http://")).Expect(1, "--listen")
	testkit.Heapspy(t, dir, "serve", "no such address", "--listen", "0").Expect(2)
	testkit.Heapspy(t, dir, "collect", "--listen", "everywhere").Expect(2, "host:port")
	testkit.Heapspy(t, dir, "collect", "--listen", "0", "--allow-origin", "example.com").Expect(2, "https://")
}

func TestServeLiveDeltaIsSigned(t *testing.T) {
	node := testkit.Node(t, servedProgram)
	s := startAttached(t, node.Address, "--interval", "16KiB")
	node.Eval("keep(40), countCollections()")
	p := s.deltaAround(heapRoute, node, "(held.length = 0), keepMore(40)")
	expectServedMiB(t, p, "service.keep", -40)
	expectServedMiB(t, p, "service.keepMore", 40)
	if p.DurationNanos < 2e9 {
		t.Errorf("the delta spans %d ns", p.DurationNanos)
	}
}

func TestServeAllocIsCumulative(t *testing.T) {
	node := testkit.Node(t, servedProgram)
	s := startAttached(t, node.Address, "--mode", "alloc", "--interval", "16KiB")
	s.expect(heapRoute, http.StatusConflict, "--mode live")
	node.Eval("churn(40)")
	first := s.profile(allocsRoute)
	expectServedMiB(t, first, "service.churn", 40)

	// Two workers come and go, and are read for the last time as they end.
	for range 2 {
		node.Eval("void (globalThis.finish = startWorker())")
		testkit.Eventually(t, "the worker", func() bool { return s.metric("heapspy_js_heap_bytes", `target="worker service.js"`) > 0 })
		node.Eval("finish(40)")
		testkit.Eventually(t, "its end", func() bool { return s.metric("heapspy_js_heap_bytes", `target="worker`) == 0 })
	}
	second := s.profile(allocsRoute)
	expectServedMiB(t, second, "service.churn", 120)

	// Pyroscope's scraper subtracts by addresses and labels, and must find each sum again, no smaller.
	sums := func(p *pprof.Profile) map[string]int64 {
		byStack := map[string]int64{}
		for _, sample := range p.Sample {
			key := fmt.Sprint(sample.Label)
			for _, location := range sample.Location {
				key += fmt.Sprint(" ", location.Address)
			}
			byStack[key] = sample.Value[0]
		}
		if len(byStack) != len(p.Sample) {
			t.Errorf("%d stacks have %d keys", len(p.Sample), len(byStack))
		}
		return byStack
	}
	// Grafana Alloy subtracts only the columns alloc_*, so any other would stay cumulative there.
	if len(second.SampleType) != 1 || second.SampleType[0].Type != "alloc_space" {
		t.Fatalf("the columns are %+v", second.SampleType)
	}
	var saved bytes.Buffer
	testkit.Must(t, second.Write(&saved))
	file := testkit.WriteFile(t, t.TempDir(), "allocs.pb.gz", saved.String())
	if report := testkit.Heapspy(t, t.TempDir(), "report", file).Expect(0, "service.churn").Stdout; strings.Contains(report, "sample") {
		t.Errorf("the report speaks of samples that the file does not count:\n%s", report)
	}
	before, after := sums(first), sums(second)
	for key := range maps.Keys(before) {
		if after[key] < before[key] {
			t.Errorf("%s fell from %d to %d", key, before[key], after[key])
		}
	}

	node.Eval("void setInterval(keep, 50, 0.25)")
	top := testkit.Pprof(t, t.TempDir(), "-top", "-nodefraction=0", "-seconds=2", s.url+allocsRoute)
	if !strings.Contains(top, "Type: alloc_space") || !strings.Contains(top, "service.keep") || strings.Contains(top, "service.churn") {
		t.Errorf("go tool pprof printed this delta:\n%s", top)
	}
}

func TestServeSharesOneReadAmongFiftyScrapers(t *testing.T) {
	node := testkit.Node(t, "--no-memory-reducer", servedProgram)
	s := startAttached(t, node.Address)
	node.Eval("countCollections()")
	// While the target is stopped no read can finish, so all 50 overlap however loaded the machine is.
	node.Signal(syscall.SIGSTOP)
	var sent atomic.Int32
	var scrapers sync.WaitGroup
	for n := range 50 {
		conn, err := net.Dial("tcp", strings.TrimPrefix(s.url, "http://"))
		testkit.Must(t, err)
		_, err = fmt.Fprintf(conn, "GET %s HTTP/1.0\r\nHost: localhost\r\n\r\n", []string{heapRoute, "/metrics"}[n%2])
		testkit.Must(t, err)
		scrapers.Go(func() {
			defer func() { _ = conn.Close() }()
			if answer, _ := io.ReadAll(conn); strings.HasPrefix(string(answer), "HTTP/1.0 200") && !strings.Contains(string(answer), "heapspy_target_up 0") {
				sent.Add(1)
			}
		})
	}
	s.expect("/healthz", http.StatusOK, "ok")
	node.Signal(syscall.SIGCONT)
	scrapers.Wait()
	if collections := node.Eval("collections()"); collections != 1.0 || sent.Load() != 50 {
		t.Errorf("%d scrapers were answered, with %v collections", sent.Load(), collections)
	}
}

func TestNodeServeReconnects(t *testing.T) {
	address := testkit.FreeAddress(t)
	s := startServed(t, "serve", address)
	for life := 1.0; life <= 2; life++ {
		testkit.Eventually(t, "503", func() bool { status, _ := s.get("/healthz"); return status == http.StatusServiceUnavailable })
		s.expect(heapRoute, http.StatusServiceUnavailable, "no target")
		if metrics := s.expect("/metrics", http.StatusOK, "heapspy_target_up 0"); strings.Contains(metrics, "js_heap") {
			t.Errorf("a dead target has a size:\n%s", metrics)
		}
		node := testkit.Node(t, "--inspect="+address, servedProgram)
		testkit.Eventually(t, "200", func() bool { status, _ := s.get("/healthz"); return status == http.StatusOK })
		if left := servedMiB(s.profile(heapRoute), "service.keep"); left != 0 || s.metric("heapspy_target_attaches_total") != life {
			t.Errorf("life %.0f starts with %.1f MiB", life, left)
		}
		node.Eval("keep(10)")
		delta := make(chan int)
		go func() { status, _ := s.get(heapRoute + "?seconds=3600"); delta <- status }()
		// A process that ends by itself waits for its debuggers, so heapspy must let go.
		if node.Eval("void setTimeout(process.exit, 100)"); node.Wait().Status != 0 || <-delta != http.StatusServiceUnavailable {
			t.Error("the target must end as usual, and a delta with it")
		}
	}
}

func TestServeLeavesAnotherToolItsSampler(t *testing.T) {
	node := testkit.Node(t, servedProgram)
	other := node.Dial()
	testkit.Must(t, other.Call(t.Context(), "HeapProfiler.startSampling", nil, nil))
	s := startAttached(t, node.Address)
	s.expect(heapRoute, http.StatusServiceUnavailable, "already sampling")
	s.expect("/metrics", http.StatusOK, "heapspy_js_heap_bytes{")
	testkit.Must(t, other.Call(t.Context(), "HeapProfiler.stopSampling", nil, nil))
	testkit.Eventually(t, "a profile", func() bool { status, _ := s.get(heapRoute); return status == http.StatusOK })

	testkit.Must(t, other.Call(t.Context(), "HeapProfiler.stopSampling", nil, nil))
	s.nextRead()
	if comments := fmt.Sprint(s.profile(heapRoute).Comments); !strings.Contains(comments, "has a gap") {
		t.Errorf("no word of the lost samples in %s", comments)
	}
}

func TestServeEndsWithItsCommand(t *testing.T) {
	s := startAttached(t, "--", "node", "-e", "process.on('SIGUSR2', () => process.exit(7)); setInterval(() => {}, 1e6); console.log('pid=' + process.pid)")
	pid, err := strconv.Atoi(s.Await(`pid=(\d+)\n`))
	testkit.Must(t, err)
	s.profile(heapRoute)
	testkit.Must(t, syscall.Kill(pid, syscall.SIGUSR2))
	s.Wait().Expect(7)
}
