# Prometheus alert rules for `otel-cache serve`.
# otel_cache_recent_* covers the last hour, and otel_cache_service_* the verdict's seven days.

groups:
  - name: prompt-caching
    rules:
      - alert: PromptCacheLosingMoney
        # As in the verdict, a loss within 2% is marginal. A few cold calls always lose, so it takes 50.
        expr: >-
          otel_cache_recent_net_saving_usd < -0.02 * otel_cache_recent_uncached_cost_usd
          and otel_cache_recent_calls >= 50
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: Prompt caching costs {{ $labels.service }} more than it saves.
          description: For the cause, run `otel-cache verdict --since 1h`.

      - alert: PromptCacheHitRateDropped
        expr: >-
          otel_cache_recent_hit_rate < otel_cache_service_hit_rate - 0.2
          and otel_cache_recent_calls >= 50
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: The hit rate of {{ $labels.service }} is over 20 points below its week's.
          description: To see whether a release did it, run `otel-cache hit-rate --by version`.

      - alert: PromptCacheUsageMissing
        expr: >-
          otel_cache_recent_calls_without_usage > 0.2 * otel_cache_recent_calls
          and otel_cache_recent_calls >= 50
        for: 1h
        labels:
          severity: info
        annotations:
          summary: Over a fifth of the calls of {{ $labels.service }} have no token counts.
          description: Its figures leave those calls out. OpenAI Chat streams need stream_options.include_usage.

  - name: otel-cache-receiver
    rules:
      - alert: OtelCacheDown
        expr: up{job="otel-cache"} == 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: The otel-cache receiver does not answer.

      - alert: OtelCacheCannotWrite
        expr: otel_cache_store_writable == 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: otel-cache cannot write to its store. Its log says why.

      - alert: OtelCacheRefusingSpans
        # Senders retry a 503, and drop the spans on any 4xx.
        expr: increase(otel_cache_requests_total{code=~"4.."}[15m]) > 0
        labels:
          severity: warning
        annotations:
          summary: otel-cache answers {{ $labels.code }} to a sender, whose spans are lost.

      - alert: OtelCacheUpkeepFailing
        expr: increase(otel_cache_upkeep_failures_total[2h]) > 1
        labels:
          severity: warning
        annotations:
          summary: otel-cache's background task "{{ $labels.task }}" fails. Its log says why.
