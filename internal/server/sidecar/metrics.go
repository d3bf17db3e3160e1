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
	trend.Workers:      "Workers that run",
	trend.ObjectURLs:   "Object URLs made since heapspy came, and not revoked",
	trend.CSSRules:     "Rules in the document's style sheets",
	trend.WasmMemory:   "Size of a Wasm memory",
	trend.WasmInUse:    "What the allocator has handed out of a Wasm memory",
	trend.PageTotal:    "A page's isolates and Wasm memories together",
	trend.PageMeasured: "A page's size by the browser's own measure",
	trend.MallocInUse:  "What malloc has handed out, other than for Buffers",
	trend.MallocFree:   "What malloc has got back and keeps resident",
}

func (s *sidecar) serveMetrics(w http.ResponseWriter, r *http.Request) {
	var metrics []prometheus.Metric
	up := 0.0
	if a, err := s.attached(); err == nil {
		if read, err := a.rounds.level(r.Context()); err == nil {
			up = 1
			metrics = slices.Clone(read.metrics)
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
		labels := prometheus.Labels{"target": i.label, "method": v.Method}
		if v.Instance != "" {
			if i.memories[v.Instance] == "" {
				continue
			}
			// Prometheus keeps the name "instance" for itself.
			labels["memory"] = i.memories[v.Instance]
		}
		unit := "_bytes"
		if trend.IsCount(v.Metric) {
			unit = ""
		}
		metrics = append(metrics, gauge(v.Metric+unit, cmp.Or(meanings[v.Metric], v.Metric), labels, v.Value))
		if v.Limit > 0 {
			metrics = append(metrics, gauge(v.Metric+"_limit"+unit, "The most that "+v.Metric+" can reach", labels, v.Limit))
		}
		if v.Metric == trend.RSS {
			metrics = append(metrics, i.partMetrics(v.Parts)...)
		}
	}
	return metrics
}

func (i *isolate) partMetrics(parts []trend.Part) (metrics []prometheus.Metric) {
	for _, part := range parts {
		labels := prometheus.Labels{"target": i.label, "part": part.Name}
		metrics = append(metrics, gauge("rss_part_bytes", "One of the parts that sum to the process's resident size", labels, part.Bytes))
	}
	return metrics
}

func gauge(name, help string, labels prometheus.Labels, value float64) prometheus.Metric {
	return prometheus.MustNewConstMetric(prometheus.NewDesc("heapspy_"+name, help+".", nil, labels), prometheus.GaugeValue, value)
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
		if v.Instance == "" || v.Metric == trend.Listeners || i.memories[v.Instance] != "" {
			continue
		}
		if label, ok := i.owner.memories.take(v.Instance, "wasm"); ok {
			i.memories[v.Instance] = label
		} else {
			i.owner.recorder.Warn(fmt.Sprintf("there are over %d Wasm memories, and the rest have no metrics", maxInUse))
		}
	}
}
