global:
  scrape_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: heapspy-serve
    static_configs:
      - targets: ["127.0.0.1:6060"]

  - job_name: heapspy-collect
    static_configs:
      - targets: ["127.0.0.1:6061"]
