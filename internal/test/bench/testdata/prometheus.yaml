global:
  scrape_interval: 1s
  scrape_timeout: 1s
  evaluation_interval: 1s
rule_files: [prometheus-rules.yaml]
scrape_configs:
  - job_name: usagebus
    authorization: {credentials_file: token}
    static_configs:
      - targets: ["127.0.0.1:9470"]
