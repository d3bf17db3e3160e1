object_storage:
  bucket:
    type: FILESYSTEM
    config:
      directory: ./data

scrape_configs:
  - job_name: shop
    scrape_interval: 15s
    static_configs:
      - targets: ["127.0.0.1:6060"]
    profiling_config:
      pprof_config:
        # With --mode alloc, the path is /debug/pprof/allocs. Add "delta: true" there to store what
        # each interval allocated, and not the total so far.
        memory:
          enabled: true
          path: /debug/pprof/heap
        # These are on by default, and heapspy has none of them.
        process_cpu: { enabled: false }
        goroutine: { enabled: false }
        block: { enabled: false }
        mutex: { enabled: false }
