package field

import (
	"math"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

// metrics holds no visit: field.js works out each visit's growth, so collectors scale by adding more.
type metrics struct {
	registry               *prometheus.Registry
	beacons, refused       *prometheus.CounterVec
	page, wasm             *prometheus.HistogramVec
	pageGrowth, wasmGrowth *prometheus.HistogramVec

	// mu also keeps an observation from bringing back a release that has just been evicted.
	mu       sync.Mutex
	releases *releases
}

func newMetrics() *metrics {
	m := &metrics{registry: prometheus.NewRegistry(), releases: newReleases(time.Now())}
	factory, labels := promauto.With(m.registry), []string{"method", "release", "device"}
	histogram := func(name, help string, buckets []float64) *prometheus.HistogramVec {
		return factory.NewHistogramVec(prometheus.HistogramOpts{Name: "heapspy_field_" + name, Help: help, Buckets: buckets}, labels)
	}
	m.page = histogram("page_bytes", "Size of a page, by the browser's method.", sizeBuckets())
	m.wasm = histogram("wasm_bytes", "Size of a page's tracked Wasm memories together.", sizeBuckets())
	m.pageGrowth = histogram("page_growth_bytes_per_minute", "Slope of a page's size over its visit so far.", growthBuckets())
	m.wasmGrowth = histogram("wasm_growth_bytes_per_minute", "Slope of a page's Wasm size over its visit so far.", growthBuckets())
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return factory.NewCounterVec(prometheus.CounterOpts{Name: "heapspy_field_" + name, Help: help}, labels)
	}
	m.beacons = counter("beacons_total", "Beacons accepted.", labels...)
	m.refused = counter("refused_total", "Beacons refused, by HTTP status.", "code")
	return m
}

// sizeBuckets has two bounds for each doubling from 1 MiB to 16 GiB, so that a quantile can show a
// shift of a quarter.
func sizeBuckets() []float64 {
	buckets := []float64{64 << 10, 256 << 10, 512 << 10}
	for halves := 2 * 20; halves <= 2*34; halves++ {
		buckets = append(buckets, math.Round(math.Exp2(float64(halves)/2)))
	}
	return buckets
}

// growthBuckets is finer above zero, where the leaks are. A narrow bucket around zero keeps the
// median of steady visits from being interpolated away from it.
func growthBuckets() []float64 {
	shrinking := []float64{-64 << 20, -8 << 20, -1 << 20, -128 << 10, -16 << 10}
	upToAGibibyte := prometheus.ExponentialBuckets(16<<10, 2, 17)
	return slices.Concat(shrinking, []float64{-1, 1}, upToAGibibyte)
}

func (m *metrics) observe(b beacon, now time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	release, evicted := m.releases.admit(b.release(), now)
	labels := []string{b.Method, release, b.device()}
	m.beacons.WithLabelValues(labels...).Inc()
	if evicted != "" {
		m.beacons.DeletePartialMatch(prometheus.Labels{"release": evicted})
	}
	for _, figure := range []struct {
		histogram *prometheus.HistogramVec
		value     *float64
	}{{m.page, b.Page}, {m.wasm, b.Wasm}, {m.pageGrowth, b.PageGrowth}, {m.wasmGrowth, b.WasmGrowth}} {
		if evicted != "" {
			figure.histogram.DeletePartialMatch(prometheus.Labels{"release": evicted})
		}
		if figure.value != nil {
			figure.histogram.WithLabelValues(labels...).Observe(*figure.value)
		}
	}
}

func (m *metrics) refuse(status int) { m.refused.WithLabelValues(strconv.Itoa(status)).Inc() }
