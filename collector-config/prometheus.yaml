# Scrapes the receiver of compose.yaml. Elsewhere, change the target and the token's path.

rule_files: [alerts.yaml]

scrape_configs:
  # The alert OtelCacheDown looks for this name.
  - job_name: otel-cache
    # A scrape after new spans runs a query on the store.
    scrape_interval: 1m
    # Leave this out for a receiver with no token.
    authorization:
      credentials_file: /run/secrets/token
    static_configs:
      - targets: ["otel-cache:4319"]
