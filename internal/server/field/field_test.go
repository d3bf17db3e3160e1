package field

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"
	"pgregory.net/rapid"
)

const goodBeacon = `{"method":"performance.memory","release":"1.2","deviceMemory":8,"page":5000000,"pageGrowth":-20,"wasm":65536}`

func newCollector(t testing.TB, origins ...string) http.Handler {
	t.Helper()
	handler, err := New(origins)
	if err != nil {
		t.Fatal(err)
	}
	return handler
}

func ask(handler http.Handler, method, path, body string, headers ...string) *httptest.ResponseRecorder {
	request := httptest.NewRequest(method, "http://collector.test"+path, strings.NewReader(body))
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response := httptest.NewRecorder()
	handler.ServeHTTP(response, request)
	return response
}

func scrape(t testing.TB, handler http.Handler) string {
	t.Helper()
	response := ask(handler, "GET", "/metrics", "")
	if response.Code != http.StatusOK {
		t.Fatalf("/metrics: %d %s", response.Code, response.Body)
	}
	return response.Body.String()
}

func TestBeaconStatus(t *testing.T) {
	handler := newCollector(t, "HTTPS://App.example.com:443/")
	padded := func(size int) string { return goodBeacon + strings.Repeat(" ", size-len(goodBeacon)) }
	for _, c := range []struct {
		name, body string
		headers    []string
		want       int
	}{
		{"no origin and no type", goodBeacon, nil, 204},
		{"a form's type", goodBeacon, []string{"Content-Type", "application/x-www-form-urlencoded"}, 204},
		{"allowed origin", goodBeacon, []string{"Origin", "https://app.example.com"}, 204},
		{"own origin", goodBeacon, []string{"Origin", "https://collector.test"}, 204},
		{"foreign origin", goodBeacon, []string{"Origin", "https://app.example.com.other.test"}, 403},
		{"other scheme", goodBeacon, []string{"Origin", "http://app.example.com"}, 403},
		{"opaque origin", goodBeacon, []string{"Origin", "null"}, 403},
		{"at the limit", padded(64 << 10), nil, 204},
		{"over the limit", padded(64<<10 + 1), nil, 413},
		{"empty", "", nil, 400},
		{"null", "null", nil, 400},
		{"cut", goodBeacon[:30], nil, 400},
		{"two", goodBeacon + goodBeacon, nil, 400},
		{"unknown method", `{"method":"guess","page":1}`, nil, 400},
		{"no page", `{"method":"performance.memory"}`, nil, 400},
		{"a page with no way to measure it", `{"method":"wasm","page":1}`, nil, 400},
		{"negative", `{"method":"wasm","wasm":-1}`, nil, 400},
		{"huge", `{"method":"wasm","wasm":1e308}`, nil, 400},
		{"text for a size", `{"method":"wasm","wasm":"1"}`, nil, 400},
		{"growth alone", `{"method":"wasm","wasmGrowth":1}`, nil, 400},
	} {
		if got := ask(handler, "POST", "/beacon", c.body, c.headers...); got.Code != c.want {
			t.Errorf("%s: got %d %s, want %d", c.name, got.Code, got.Body, c.want)
		}
	}
	if want := `heapspy_field_beacons_total{device="high",method="performance.memory",release="1.2"} 5`; !strings.Contains(scrape(t, handler), want) {
		t.Errorf("refused beacons must not count; want %s", want)
	}
}

func TestMethodsAndWasmStayApart(t *testing.T) {
	handler := newCollector(t)
	ask(handler, "POST", "/beacon", goodBeacon)
	ask(handler, "POST", "/beacon", `{"method":"measureUserAgentSpecificMemory","release":"1.2","deviceMemory":8,"page":7}`)
	ask(handler, "POST", "/beacon", `{"method":"wasm","release":"a\"} 1","wasm":9,"wasmGrowth":3}`)
	metrics := scrape(t, handler)
	var sums []string
	for line := range strings.Lines(metrics) {
		if strings.Contains(line, "_sum{") {
			sums = append(sums, strings.TrimPrefix(line, "heapspy_field_"))
		}
	}
	want := `page_bytes_sum{device="high",method="measureUserAgentSpecificMemory",release="1.2"} 7
page_bytes_sum{device="high",method="performance.memory",release="1.2"} 5e+06
page_growth_bytes_per_minute_sum{device="high",method="performance.memory",release="1.2"} -20
wasm_bytes_sum{device="high",method="performance.memory",release="1.2"} 65536
wasm_bytes_sum{device="unknown",method="wasm",release="a\"} 1"} 9
wasm_growth_bytes_per_minute_sum{device="unknown",method="wasm",release="a\"} 1"} 3
`
	if got := strings.Join(sums, ""); got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
	if problems, err := promlint.New(strings.NewReader(metrics)).Lint(); err != nil || len(problems) > 0 {
		t.Errorf("against Prometheus' conventions: %v %v", problems, err)
	}
}

func TestNoProfilingRoutes(t *testing.T) {
	for _, path := range []string{"/debug/pprof/", "/debug/pprof/heap", "/debug/pprof/allocs"} {
		if got := ask(newCollector(t), "GET", path, "").Code; got != http.StatusNotFound {
			t.Errorf("%s: got %d", path, got)
		}
	}
}

func TestBadOriginIsRefusedAtTheStart(t *testing.T) {
	for _, origin := range []string{"", "example.com", "https://example.com/app", "https://*.example.com", "https://"} {
		if _, err := New([]string{origin}); err == nil {
			t.Errorf("%q was accepted", origin)
		}
	}
}

func TestModuleIsUnder3KBGzipped(t *testing.T) {
	module := ask(newCollector(t), "GET", "/field.js", "").Body
	if !strings.Contains(module.String(), "export function monitor") {
		t.Fatalf("not the module: %s", module)
	}
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	_, _ = module.WriteTo(writer)
	if err := writer.Close(); err != nil || packed.Len() >= 3000 {
		t.Errorf("%d bytes gzipped, %v", packed.Len(), err)
	}
}

func TestNoStreamGrowsLabelsOrMemory(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m, now := newMetrics(), time.Now()
		for range rapid.IntRange(1, 6).Draw(t, "bursts") {
			now = now.Add(time.Duration(rapid.Int64Range(0, int64(100*turn)).Draw(t, "gap")))
			first, repeats := rapid.IntRange(0, 1000).Draw(t, "first"), rapid.IntRange(1, 3).Draw(t, "repeats")
			for i := range rapid.IntRange(1, 900).Draw(t, "beacons") {
				m.observe(beacon{Method: wasmOnly, Release: fmt.Sprint(first + i/repeats), Wasm: new(1.0)}, now)
			}
		}
		families, err := m.registry.Gather()
		if err != nil || len(families) != 2 || len(m.releases.waiting) > maxWaiting {
			t.Fatalf("%d families, %d names waiting, %v", len(families), len(m.releases.waiting), err)
		}
		for _, family := range families {
			if len(family.Metric) > maxReleases+1 {
				t.Fatalf("%s has %d label sets", family.GetName(), len(family.Metric))
			}
		}
	})
}

func TestRealReleaseWinsAPlaceAmongMadeUpOnes(t *testing.T) {
	now := time.Now()
	r := newReleases(now)
	var label string
	for i := range 5000 {
		now = now.Add(turn / 1000)
		r.admit(fmt.Sprint("junk", i), now)
		if i > 1000 && i%10 == 0 {
			label, _ = r.admit("2.0", now)
		}
	}
	if label != "2.0" {
		t.Errorf("the release is counted as %q", label)
	}
}

func FuzzBeacon(f *testing.F) {
	for _, seed := range []string{goodBeacon, `{"method":"wasm","release":"\ud800\u0000"}`, "{\"method\":\"wasm\",\"release\":\"\xff\"}", `[[[[`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, body string) {
		handler := newCollector(t)
		if code := ask(handler, "POST", "/beacon", body).Code; code != 204 && code != 400 && code != 413 {
			t.Fatalf("got %d", code)
		}
		if _, err := promlint.New(strings.NewReader(scrape(t, handler))).Lint(); err != nil {
			t.Fatal(err)
		}
	})
}
