package sidecar

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/heapspy/heapspy/internal/analysis/trend"
)

var meanings = map[string]string{
	trend.JSHeap:       "JavaScript heap in use after a collection",
	trend.JSHeapTotal:  "Memory that V8 has taken for the JavaScript heap",
	trend.RSS:          "Resident size of the process",
	trend.External:     "Native memory that JavaScript objects hold",
	trend.ArrayBuffers: "Contents of ArrayBuffers and Buffers",
	trend.DOMNodes:     "DOM nodes, attached or not",
	trend.Listeners:    "Event listeners",
	trend.WasmMemory:   "Size of a Wasm memory",
	trend.WasmInUse:    "What the allocator has handed out of a Wasm memory",
	trend.PageTotal:    "A page's isolates and Wasm memories together",
	trend.PageMeasured: "A page's size by the browser's own measure",
}

func (s *sidecar) serveMetrics(w http.ResponseWriter, r *http.Request) {
	var metrics []prometheus.Metric
	up := 0.0
	if a, err := s.attached(); err == nil {
		if read, err := a.rounds.level(r.Context()); err == nil {
			up, metrics = 1, slices.Clone(read.metrics)
		}
	}
	own := func(name, help string, kind prometheus.ValueType, value float64) {
		metrics = append(metrics, prometheus.MustNewConstMetric(prometheus.NewDesc("heapspy_"+name, help, nil, nil), kind, value))
	}
	own("target_up", "Whether the target is attached and answered the last read.", prometheus.GaugeValue, up)
	s.mu.Lock()
	own("target_attaches_total", "Times the target was attached. It rises at each restart.", prometheus.CounterValue, float64(s.attaches))
	own("reads_total", "Reads that clients have caused. Each makes the target collect garbage.", prometheus.CounterValue, float64(s.reads))
	own("read_pause_seconds_total", "For how long those reads paused the target.", prometheus.CounterValue, s.paused.Seconds())
	s.mu.Unlock()

	registry := prometheus.NewRegistry()
	registry.MustRegister(prometheus.CollectorFunc(func(out chan<- prometheus.Metric) {
		for _, metric := range metrics {
			out <- metric
		}
	}))
	promhttp.HandlerFor(registry, promhttp.HandlerOpts{}).ServeHTTP(w, r)
}

// metrics turns a reading into gauges. There is no label for the pid, which is new at each restart.
func (i *isolate) metrics(values []trend.Value) (metrics []prometheus.Metric) {
	i.labelMemories(values)
	for _, v := range values {
		names, labels := []string{"target", "method"}, []string{i.label, v.Method}
		if v.Instance != "" {
			// Prometheus keeps the name "instance" for itself.
			if names, labels = append(names, "memory"), append(labels, i.memories[v.Instance]); i.memories[v.Instance] == "" {
				continue
			}
		}
		gauge := func(name, help string, value float64) {
			if !trend.IsCount(v.Metric) {
				name += "_bytes"
			}
			metrics = append(metrics, prometheus.MustNewConstMetric(prometheus.NewDesc("heapspy_"+name, help+".", names, nil), prometheus.GaugeValue, value, labels...))
		}
		gauge(v.Metric, cmp.Or(meanings[v.Metric], v.Metric), v.Value)
		if v.Limit > 0 {
			gauge(v.Metric+"_limit", "The most that "+v.Metric+" can reach", v.Limit)
		}
	}
	return metrics
}

// labelMemories gives the Wasm memories of a reading their labels, and frees those of any others.
func (i *isolate) labelMemories(values []trend.Value) {
	for name, label := range i.memories {
		if !slices.ContainsFunc(values, func(v trend.Value) bool { return v.Instance == name }) {
			i.owner.memories.release(label)
			delete(i.memories, name)
		}
	}
	for _, v := range values {
		if v.Instance == "" || i.memories[v.Instance] != "" {
			continue
		}
		if label, ok := i.owner.memories.take(v.Instance, "wasm"); ok {
			i.memories[v.Instance] = label
		} else {
			i.owner.recorder.Warn(fmt.Sprintf("there are over %d Wasm memories, and the rest have no metrics", maxInUse))
		}
	}
}
