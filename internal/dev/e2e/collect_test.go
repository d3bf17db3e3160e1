package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os/exec"
	"strings"
	"sync"
	"testing"

	"github.com/heapspy/heapspy/internal/dev/testkit"
)

// fieldWasm is what field.html tracks, in the page and in its worker.
const fieldWasm = 48 << 20

func fieldPage(site string, collector served, release string) string {
	return site + "/field.html?" + url.Values{"collector": {collector.url}, "release": {release}}.Encode()
}

// expectFieldMethod waits for a visit's growth, and checks that all of it came by one method.
func expectFieldMethod(collector served, release, method string) {
	t := collector.t
	t.Helper()
	visit := []string{fmt.Sprintf("release=%q", release), fmt.Sprintf("method=%q", method)}
	testkit.Eventually(t, release+" by "+method, func() bool {
		return collector.metric("heapspy_field_wasm_growth_bytes_per_minute_count", visit...) >= 5
	})
	for _, other := range []string{"measureUserAgentSpecificMemory", "performance.memory", "wasm"} {
		if other != method && collector.metric("heapspy_field_beacons_total", visit[0], fmt.Sprintf("method=%q", other)) > 0 {
			t.Errorf("%s also sent beacons by %s", release, other)
		}
	}
	bucket := func(bound string) float64 {
		return collector.metric("heapspy_field_wasm_bytes_bucket", append(visit, bound)...)
	}
	if bucket(`le="4.7453133e+07"`) != 0 || bucket(`le="6.7108864e+07"`) < 5 {
		t.Errorf("%s does not have 48 MiB of Wasm", release)
	}
	if method == "wasm" {
		if pages := collector.metric("heapspy_field_page_bytes_count", visit[0]); pages != 0 {
			t.Errorf("%s has a page size that it cannot measure", release)
		}
		return
	}
	testkit.Eventually(t, release+" to grow", func() bool {
		return collector.metric("heapspy_field_page_growth_bytes_per_minute_sum", visit...) > 1<<20
	})
}

func TestFieldReportsThreeMethods(t *testing.T) {
	plain, isolated := testkit.Serve(t, testkit.Data("production")), testkit.ServeIsolated(t, testkit.Data("production"))
	collector := startServed(t, "collect", "--allow-origin", plain, "--allow-origin", isolated)

	chrome := testkit.Chrome(t, fieldPage(plain, collector, "plain"), "ready")
	expectFieldMethod(collector, "plain", "performance.memory")
	chrome.Kill()

	// Without this flag the browser's own measure waits 15 seconds or so for a collection.
	chrome = testkit.Chrome(t, fieldPage(isolated, collector, "isolated"), "ready", "--enable-blink-features=ForceEagerMeasureMemory")
	expectFieldMethod(collector, "isolated", "measureUserAgentSpecificMemory")
	chrome.Kill()

	// Through a proxy that is not there, Firefox reaches nothing but loopback.
	home := t.TempDir()
	_, port, _ := strings.Cut(testkit.FreeAddress(t), ":")
	testkit.WriteFile(t, home, "user.js", fmt.Sprintf(`user_pref("network.proxy.type", 1);
		user_pref("network.proxy.socks", "127.0.0.1");
		user_pref("network.proxy.socks_port", %s);
		user_pref("network.proxy.failover_direct", false);
		user_pref("network.proxy.allow_bypass", false);`, port))
	firefox := exec.Command("firefox-esr", "--headless", "--no-remote", "--profile", home, fieldPage(plain, collector, "firefox"))
	firefox.Env = append(firefox.Environ(), "HOME="+home)
	testkit.StartCmd(t, firefox)
	expectFieldMethod(collector, "firefox", "wasm")
}

func TestFieldSendsNoAddressAndNeverThrows(t *testing.T) {
	var mu sync.Mutex
	var beacons []string
	endpoint := testkit.ServeHandler(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		mu.Lock()
		defer mu.Unlock()
		beacons = append(beacons, string(body)+r.Referer()+r.Header.Get("Cookie"))
		w.WriteHeader(http.StatusInternalServerError)
	}))
	sent := func() []string {
		mu.Lock()
		defer mu.Unlock()
		return beacons
	}
	site := testkit.Serve(t, testkit.Data("production"))
	page := fieldPage(site, startServed(t, "collect"), "1.0") + "&secret=hidden&endpoint=" + endpoint
	chrome := testkit.Chrome(t, page, "ready")
	chrome.Eval(`document.cookie = "session=hidden"`)
	before := len(sent())
	testkit.Eventually(t, "beacons", func() bool { return len(sent()) > before+3 })
	for _, beacon := range sent() {
		var figures struct{ Wasm int }
		if err := json.Unmarshal([]byte(beacon), &figures); err != nil || figures.Wasm != fieldWasm || !strings.Contains(beacon, `"opened"`) ||
			strings.Contains(beacon, "hidden") || strings.Contains(beacon, "/") {
			t.Fatalf("a beacon, with its referrer and cookies: %s", beacon)
		}
	}

	got := chrome.Eval(`(async () => {
		for (const bad of [undefined, null, 7, Symbol(), Object.create(null), { endpoint: "http://[", meanSeconds: 0.001 }]) {
			field.track(bad, bad), field.track(bad, memory), field.mark(bad), field.monitor(bad);
		}
		await new Promise((resolve) => setTimeout(resolve, 100));
		field.track("page", memory);
		memory.grow(16);
		const grown = field.snapshot();
		field.track("page", (globalThis.small = new WebAssembly.Memory({ initial: 16 })));
		const { wasm, wasmPeak, page, pagePeak } = field.snapshot();

		const fetches = [];
		globalThis.fetch = async (url) => fetches.push(url);
		field.monitor({ endpoint: "/none", meanSeconds: 0.001, fraction: 0 });
		await new Promise((resolve) => setTimeout(resolve, 100));
		return JSON.stringify([errors, fetches, grown.wasm >> 20, wasm >> 20, wasmPeak >> 20, page > 0 && pagePeak >= page]);
	})()`)
	if want := `[[],[],49,33,49,true]`; got != want {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestPrometheusSeesTheSlopeAndTheMedian(t *testing.T) {
	leaking, steady := testkit.Node(t, servedProgram), testkit.Node(t, servedProgram)
	// 4 MiB a second by the clock, however late the timers run.
	leaking.Eval(`void setInterval((began) => keep((Date.now() - began) / 250 - held.length / 128), 50, Date.now())`)
	steady.Eval(`void setInterval(churn, 50, 1)`)
	collector := startServed(t, "collect")
	for mib := 1; mib <= 100; mib++ {
		response, err := http.Post(collector.url+"/beacon", "text/plain", strings.NewReader(fmt.Sprintf(`{"method":"performance.memory","page":%d}`, mib<<20)))
		testkit.Must(t, err)
		testkit.Must(t, response.Body.Close())
	}

	config := fmt.Sprintf("global: {scrape_interval: 500ms}\nrule_files: [%q]\nscrape_configs:\n", testkit.Path("deploy", "alerts.yml"))
	for job, s := range map[string]served{"leaking": startAttached(t, leaking.Address), "steady": startAttached(t, steady.Address), "field": collector} {
		config += fmt.Sprintf("  - {job_name: %s, static_configs: [{targets: [%q]}]}\n", job, strings.TrimPrefix(s.url, "http://"))
	}
	dir := t.TempDir()
	process := testkit.Start(t, dir, "prometheus", "--config.file", testkit.WriteFile(t, dir, "prometheus.yml", config),
		"--storage.tsdb.path", dir, "--web.listen-address", "127.0.0.1:0")
	prometheus := served{process, t, "http://" + process.Await(`"Listening on".* address=(\S+)`)}
	process.Await("ready to receive")
	query := func(expression string) (value string) {
		answer := testkit.Decode[struct {
			Data struct{ Result []struct{ Value [2]any } }
		}](t, prometheus.expect("/api/v1/query?query="+url.QueryEscape(expression), http.StatusOK, "success"))
		for _, result := range answer.Data.Result {
			value += fmt.Sprint(result.Value[1])
		}
		return value
	}

	testkit.Eventually(t, "ten scrapes of each", func() bool { return query(`count(count_over_time(heapspy_js_heap_bytes[1h]) >= 10)`) == "2" })
	for expression, bounds := range map[string]string{
		`deriv(heapspy_js_heap_bytes{job="leaking"}[1h]) / 2^20`:           "> 3 < 5",
		`deriv(heapspy_js_heap_bytes{job="steady"}[1h]) / 2^20`:            "> -0.3 < 0.3",
		`histogram_quantile(0.5, heapspy_field_page_bytes_bucket) / 2^20`:  "> 48 < 52",
		`histogram_quantile(0.95, heapspy_field_page_bytes_bucket) / 2^20`: "> 90 < 115",
	} {
		if query(expression+bounds) == "" {
			t.Errorf("%s is %q, want %s", expression, query(expression), bounds)
		}
	}
}

func TestAlertRules(t *testing.T) {
	dir := testkit.Path("deploy")
	testkit.Start(t, dir, "promtool", "check", "config", "prometheus.yml").Wait().Expect(0)
	testkit.Start(t, dir, "promtool", "test", "rules", "alerts_test.yml").Wait().Expect(0, "SUCCESS")
}
