rule_files: [alerts.yml]
evaluation_interval: 5m

tests:
  - name: only a lasting slope is a leak
    interval: 1m
    input_series:
      - { series: 'heapspy_js_heap_bytes{instance="leaks", target="main"}', values: 50000000+204800x180 }
      - { series: 'heapspy_js_heap_bytes{instance="big", target="main"}', values: 3000000000x180 }
      - { series: 'heapspy_js_heap_bytes{instance="warms-up", target="main"}', values: 50000000+5000000x25 175000000x155 }
      - { series: 'heapspy_js_heap_bytes{instance="steps", target="main"}', values: 50000000x70 900000000x110 }
      - { series: 'heapspy_rss_bytes{instance="creeps", target="main"}', values: 50000000+204800x180 }
    alert_rule_test:
      - { eval_time: 50m, alertname: HeapspyMemoryGrowing }
      - &leak
        eval_time: 80m
        alertname: HeapspyMemoryGrowing
        exp_alerts:
          - exp_labels: { severity: warning, instance: leaks, target: main, metric: js_heap }
            exp_annotations: { summary: "js_heap of main on leaks has grown for an hour, by 200kiB a minute" }
      - { <<: *leak, eval_time: 95m }
      - { <<: *leak, eval_time: 110m }
      - { <<: *leak, eval_time: 170m }

  - name: the limit matters only with a slope
    interval: 1m
    input_series:
      - { series: 'heapspy_js_heap_bytes{instance="fast", target="main"}', values: 100000000+10000000x90 }
      - { series: 'heapspy_js_heap_limit_bytes{instance="fast", target="main"}', values: 1100000000x90 }
      - { series: 'heapspy_js_heap_bytes{instance="full", target="main"}', values: 1000000000x90 }
      - { series: 'heapspy_js_heap_limit_bytes{instance="full", target="main"}', values: 1100000000x90 }
    alert_rule_test:
      - { eval_time: 35m, alertname: HeapspyHeapWillRunOut }
      - eval_time: 65m
        alertname: HeapspyHeapWillRunOut
        exp_alerts:
          - exp_labels: { severity: critical, instance: fast, target: main }
            exp_annotations: { summary: "main on fast reaches V8's heap limit within an hour at its present slope" }

  - name: a restart is no outage
    interval: 1m
    input_series:
      - { series: 'heapspy_target_up{instance="gone"}', values: 1x4 0x20 }
      - { series: 'heapspy_target_up{instance="restarts"}', values: 1x18 0x2 1x4 }
    alert_rule_test:
      - eval_time: 20m
        alertname: HeapspyTargetDown
        exp_alerts:
          - exp_labels: { severity: warning, instance: gone }
            exp_annotations: { summary: heapspy on gone has not reached its target for 10 minutes }

  - name: a release is compared within one method, and only with enough beacons
    interval: 5m
    input_series:
      # Yesterday's release: a median of 150 by method a, and of 300 by method b.
      - { series: 'heapspy_field_page_bytes_bucket{method="a", release="old", le="100"}', values: 0x324 }
      - { series: 'heapspy_field_page_bytes_bucket{method="a", release="old", le="200"}', values: 0+50x324 }
      - { series: 'heapspy_field_page_bytes_bucket{method="a", release="old", le="+Inf"}', values: 0+50x324 }
      - { series: 'heapspy_field_page_bytes_bucket{method="b", release="old", le="200"}', values: 0x324 }
      - { series: 'heapspy_field_page_bytes_bucket{method="b", release="old", le="400"}', values: 0+50x324 }
      - { series: 'heapspy_field_page_bytes_bucket{method="b", release="old", le="+Inf"}', values: 0+50x324 }
      # Today's: 300 by both.
      - { series: 'heapspy_field_page_bytes_bucket{method="a", release="new", le="200"}', values: _x300 0x24 }
      - { series: 'heapspy_field_page_bytes_bucket{method="a", release="new", le="400"}', values: _x300 0+50x24 }
      - { series: 'heapspy_field_page_bytes_bucket{method="a", release="new", le="+Inf"}', values: _x300 0+50x24 }
      - { series: 'heapspy_field_page_bytes_bucket{method="b", release="new", le="200"}', values: _x300 0x24 }
      - { series: 'heapspy_field_page_bytes_bucket{method="b", release="new", le="400"}', values: _x300 0+50x24 }
      - { series: 'heapspy_field_page_bytes_bucket{method="b", release="new", le="+Inf"}', values: _x300 0+50x24 }
      - { series: 'heapspy_field_page_bytes_bucket{method="a", release="rare", le="200"}', values: _x300 0x24 }
      - { series: 'heapspy_field_page_bytes_bucket{method="a", release="rare", le="400"}', values: _x300 0+1x24 }
      - { series: 'heapspy_field_page_bytes_bucket{method="a", release="rare", le="+Inf"}', values: _x300 0+1x24 }
    alert_rule_test:
      - { eval_time: 25h, alertname: HeapspyReleaseUsesMoreMemory }
      - eval_time: 27h
        alertname: HeapspyReleaseUsesMoreMemory
        exp_alerts:
          - exp_labels: { severity: warning, method: a, release: new, metric: page }
            exp_annotations: { summary: "The median page size of release new is 2.0 times yesterday's" }

  - name: a few growing visits are not the median
    interval: 5m
    input_series:
      - { series: 'heapspy_field_page_growth_bytes_per_minute_bucket{release="leaks", le="1"}', values: 0+10x24 }
      - { series: 'heapspy_field_page_growth_bytes_per_minute_bucket{release="leaks", le="4194304"}', values: 0+50x24 }
      - { series: 'heapspy_field_page_growth_bytes_per_minute_bucket{release="leaks", le="+Inf"}', values: 0+50x24 }
      - { series: 'heapspy_field_page_growth_bytes_per_minute_count{release="leaks"}', values: 0+50x24 }
      - { series: 'heapspy_field_page_growth_bytes_per_minute_bucket{release="steady", le="1"}', values: 0+40x24 }
      - { series: 'heapspy_field_page_growth_bytes_per_minute_bucket{release="steady", le="4194304"}', values: 0+50x24 }
      - { series: 'heapspy_field_page_growth_bytes_per_minute_bucket{release="steady", le="+Inf"}', values: 0+50x24 }
      - { series: 'heapspy_field_page_growth_bytes_per_minute_count{release="steady"}', values: 0+50x24 }
    alert_rule_test:
      - eval_time: 2h
        alertname: HeapspyVisitsGrowing
        exp_alerts:
          - exp_labels: { severity: warning, release: leaks }
            exp_annotations: { summary: The median visit to release leaks grows by over 1 MiB a minute }
