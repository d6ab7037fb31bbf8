# An OpenTelemetry Collector (contrib, v0.146 or later) that feeds otel-cache beside your tracing backend.
# To add otel-cache to a Collector that you have, copy file_storage, filter/llm, otlp_http/otel_cache
# and the traces/otel_cache pipeline.
#
#   otel-cache serve --port 4319
#   BACKEND_ENDPOINT=https://your-backend:4318 otelcol-contrib --config beside-your-backend.yaml

receivers:
  otlp:
    protocols:
      grpc:
        endpoint: ${env:RECEIVER_HOST:-127.0.0.1}:4317
      http:
        endpoint: ${env:RECEIVER_HOST:-127.0.0.1}:4318

extensions:
  # Keeps the queue across restarts. Queued spans still hold any prompt content that your apps capture.
  file_storage:
    directory: /var/lib/otelcol/queue
    create_directory: true

processors:
  # Drops a span when the condition is true. otel-cache would ignore these anyway: this saves the traffic.
  filter/llm:
    error_mode: ignore
    trace_conditions:
      - >-
        span.attributes["otel_cache.api"] == nil and
        span.attributes["gen_ai.operation.name"] == nil and
        span.attributes["gen_ai.request.model"] == nil and
        span.attributes["gen_ai.usage.input_tokens"] == nil and
        span.attributes["gen_ai.usage.prompt_tokens"] == nil and
        span.attributes["openinference.span.kind"] == nil and
        span.attributes["ai.operationId"] == nil and
        span.attributes["langfuse.observation.type"] == nil and
        span.name != "claude_code.llm_request"

  # Stands for whatever sampling you do. It belongs in your backend's pipeline only.
  tail_sampling:
    policies:
      - name: errors
        type: status_code
        status_code:
          status_codes: [ERROR]
      - name: one-in-ten
        type: probabilistic
        probabilistic:
          sampling_percentage: 10

exporters:
  otlp_http/backend:
    endpoint: ${env:BACKEND_ENDPOINT}

  otlp_http/otel_cache:
    endpoint: ${env:OTEL_CACHE_ENDPOINT:-http://127.0.0.1:4319}
    headers:
      # A receiver on loopback needs no token, and then ignores this.
      Authorization: Bearer ${env:OTEL_CACHE_TOKEN:-none}
    sending_queue:
      storage: file_storage
      # In requests. Once the queue is full, new spans are dropped.
      queue_size: 100000
      # Spans with content can be large, and otel-cache refuses a request over 64 MiB.
      batch:
        sizer: bytes
        min_size: 1000000
        max_size: 16000000
        flush_timeout: 5s
    retry_on_failure:
      # Never give up. The default drops the spans after five minutes.
      max_elapsed_time: 0s

service:
  extensions: [file_storage]
  pipelines:
    traces:
      receivers: [otlp]
      processors: [tail_sampling]
      exporters: [otlp_http/backend]
    # Unsampled: a missing call lengthens the gaps between the others, and shrinks the totals.
    traces/otel_cache:
      receivers: [otlp]
      processors: [filter/llm]
      exporters: [otlp_http/otel_cache]
