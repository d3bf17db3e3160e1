# Prometheus rules for heapspy serve and heapspy collect. They watch the slope, not the level: a big
# heap may be healthy, and a small one may be leaking. Test a change with:
#   promtool test rules deploy/alerts_test.yml
groups:
  - name: heapspy-serve
    rules:
      - record: heapspy:growth_bytes_per_minute:30m
        expr: 60 * deriv(heapspy_js_heap_bytes[30m])
        labels: { metric: js_heap }
      - record: heapspy:growth_bytes_per_minute:30m
        expr: 60 * deriv(heapspy_array_buffers_bytes[30m])
        labels: { metric: array_buffers }
      - record: heapspy:growth_bytes_per_minute:30m
        expr: 60 * deriv(heapspy_wasm_memory_bytes[30m])
        labels: { metric: wasm_memory }
      - record: heapspy:growth_bytes_per_minute:30m
        expr: 60 * deriv(heapspy_rss_bytes[30m])
        labels: { metric: rss }

      # One step raises the slope for 30 minutes, and a leak for longer. A series' first hour is warm-up.
      - record: heapspy:sustained_growth_bytes_per_minute:1h
        expr: min_over_time(heapspy:growth_bytes_per_minute:30m[35m]) and heapspy:growth_bytes_per_minute:30m offset 1h

      - alert: HeapspyMemoryGrowing
        # RSS also moves with the allocator's slack, so it gets more room.
        expr: |
          heapspy:sustained_growth_bytes_per_minute:1h{metric!="rss"} > 100 * 1024
          or heapspy:sustained_growth_bytes_per_minute:1h{metric="rss"} > 1024 * 1024
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.metric }} of {{ $labels.target }} on {{ $labels.instance }} has grown for an hour, by {{ $value | humanize1024 }}B a minute"

      - alert: HeapspyHeapWillRunOut
        expr: |
          (heapspy_js_heap_limit_bytes - heapspy_js_heap_bytes)
          / ignoring (metric) (heapspy:growth_bytes_per_minute:30m{metric="js_heap"} > 0) < 60
        for: 15m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.target }} on {{ $labels.instance }} reaches V8's heap limit within an hour at its present slope"

      - alert: HeapspyTargetDown
        expr: heapspy_target_up == 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "heapspy on {{ $labels.instance }} has not reached its target for 10 minutes"

  - name: heapspy-collect
    rules:
      # Methods measure different things, and devices hold different amounts: neither is summed over.
      - record: heapspy:field_bytes_bucket:increase1h
        expr: sum by (le, job, method, device, release) (increase(heapspy_field_page_bytes_bucket[1h]))
        labels: { metric: page }
      - record: heapspy:field_bytes_bucket:increase1h
        expr: sum by (le, job, method, device, release) (increase(heapspy_field_wasm_bytes_bucket[1h]))
        labels: { metric: wasm }
      - record: heapspy:field_bytes:median1h
        expr: |
          histogram_quantile(0.5, heapspy:field_bytes_bucket:increase1h)
          and ignoring (le) heapspy:field_bytes_bucket:increase1h{le="+Inf"} >= 200

      # A release that is less than a day old, against the others at the same hour of the day before.
      - alert: HeapspyReleaseUsesMoreMemory
        expr: |
          (heapspy:field_bytes:median1h{release!="other"} unless heapspy:field_bytes:median1h offset 1d)
          / ignoring (release) group_left
          max without (release) (heapspy:field_bytes:median1h{release!="other"} offset 1d) > 1.25
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: "The median {{ $labels.metric }} size of release {{ $labels.release }} is {{ $value | printf \"%.1f\" }} times yesterday's"

      - alert: HeapspyVisitsGrowing
        expr: |
          histogram_quantile(0.5, sum by (le, job, method, release) (rate(heapspy_field_page_growth_bytes_per_minute_bucket[1h]))) > 1024 * 1024
          and sum by (job, method, release) (increase(heapspy_field_page_growth_bytes_per_minute_count[1h])) >= 200
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: "The median visit to release {{ $labels.release }} grows by over 1 MiB a minute"
