rule_files: [../../collector-config/alerts.yaml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      # Only "broken" has a problem. "cold" has too few calls, and "marginal" loses 1%.
      - {series: 'otel_cache_recent_calls{service="broken"}', values: 100x70}
      - {series: 'otel_cache_recent_calls{service="cold"}', values: 3x70}
      - {series: 'otel_cache_recent_calls{service="marginal"}', values: 100x70}
      - {series: 'otel_cache_recent_net_saving_usd{service="broken"}', values: -2x70}
      - {series: 'otel_cache_recent_net_saving_usd{service="cold"}', values: -2x70}
      - {series: 'otel_cache_recent_net_saving_usd{service="marginal"}', values: -0.1x70}
      - {series: 'otel_cache_recent_uncached_cost_usd{service="broken"}', values: 10x70}
      - {series: 'otel_cache_recent_uncached_cost_usd{service="cold"}', values: 10x70}
      - {series: 'otel_cache_recent_uncached_cost_usd{service="marginal"}', values: 10x70}
      - {series: 'otel_cache_recent_hit_rate{service="broken"}', values: 0.1x70}
      - {series: 'otel_cache_recent_hit_rate{service="marginal"}', values: 0.7x70}
      - {series: 'otel_cache_service_hit_rate{service="broken"}', values: 0.8x70}
      - {series: 'otel_cache_service_hit_rate{service="marginal"}', values: 0.8x70}
      - {series: 'otel_cache_recent_calls_without_usage{service="broken"}', values: 30x70}
      - {series: 'otel_cache_recent_calls_without_usage{service="marginal"}', values: 10x70}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 20m, exp_samples: []}
      - expr: sum by (alertname, service) (ALERTS{alertstate="firing"})
        eval_time: 65m
        exp_samples:
          - {labels: '{alertname="PromptCacheLosingMoney", service="broken"}', value: 1}
          - {labels: '{alertname="PromptCacheHitRateDropped", service="broken"}', value: 1}
          - {labels: '{alertname="PromptCacheUsageMissing", service="broken"}', value: 1}

  - interval: 1m
    input_series:
      - {series: 'up{job="otel-cache"}', values: 1x10 0x10}
      - {series: otel_cache_store_writable, values: 1x10 0x10}
      - {series: 'otel_cache_requests_total{code="413"}', values: 0x10 1x10}
      - {series: 'otel_cache_requests_total{code="503"}', values: 0+1x20}
      - {series: 'otel_cache_upkeep_failures_total{task="compact"}', values: 0x10 1+1x10}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 9m, exp_samples: []}
      - expr: sum by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 19m
        exp_samples:
          - {labels: '{alertname="OtelCacheDown"}', value: 1}
          - {labels: '{alertname="OtelCacheCannotWrite"}', value: 1}
          - {labels: '{alertname="OtelCacheRefusingSpans"}', value: 1}
          - {labels: '{alertname="OtelCacheUpkeepFailing"}', value: 1}
