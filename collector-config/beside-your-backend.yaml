# An OpenTelemetry Collector (contrib, v0.146 or later) that feeds otel-cache beside your tracing backend.
# To add otel-cache to a Collector that you have, copy the two otel_cache pipelines, what they name,
# and file_storage.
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

  # Drops every log record but the events that describe a call.
  filter/llm_events:
    error_mode: ignore
    log_conditions:
      - >-
        log.event_name != "gen_ai.client.inference.operation.details" and
        log.attributes["event.name"] != "gen_ai.client.inference.operation.details" and
        log.attributes["event.name"] != "gemini_cli.api_response" and
        not (log.attributes["event.name"] == "codex.sse_event" and log.attributes["input_token_count"] != nil) and
        not (log.attributes["event.name"] == "api_request" and log.attributes["cache_read_tokens"] != nil) and
        log.attributes["event.name"] != "claude_code.api_request"

  # Leaves them their counts, times and labels: no prompt, answer, e-mail address or user id.
  transform/no_content:
    error_mode: propagate
    log_statements:
      - set(log.body, "")
      - keep_keys(resource.attributes, ["service.name", "service.version"])
      - >-
        keep_keys(log.attributes, [
        "event.name", "model", "duration_ms", "ttft_ms", "speed", "service_tier", "role",
        "session.id", "conversation.id", "request_id", "query_source", "query_source_safe", "anthropic.provider",
        "input_tokens", "output_tokens", "cache_read_tokens", "cache_creation_tokens",
        "cache_creation_5m_tokens", "cache_creation_1h_tokens",
        "input_token_count", "output_token_count", "cached_token_count", "cache_write_token_count",
        "cached_content_token_count", "thoughts_token_count", "tool_token_count",
        "gen_ai.operation.name", "gen_ai.provider.name", "gen_ai.system", "gen_ai.agent.name",
        "gen_ai.request.model", "gen_ai.request.stream", "gen_ai.request.previous_response.id",
        "gen_ai.response.model", "gen_ai.response.id", "gen_ai.response.time_to_first_chunk",
        "gen_ai.usage.input_tokens", "gen_ai.usage.output_tokens", "gen_ai.usage.cache_read.input_tokens",
        "gen_ai.usage.cache_write.input_tokens", "gen_ai.usage.cache_creation.input_tokens",
        "gen_ai.usage.audio.input_tokens", "gen_ai.usage.audio.cache_read.input_tokens",
        "gen_ai.usage.prompt_tokens", "gen_ai.usage.completion_tokens", "gen_ai.usage.cache_read_input_tokens",
        "gen_ai.usage.cache_creation_input_tokens", "gen_ai.usage.cache_write_input_tokens",
        "gen_ai.usage.details.cache_read_tokens", "gen_ai.usage.details.cache_read_input_tokens",
        "gen_ai.usage.details.cache_write_tokens", "gen_ai.usage.details.cache_creation_input_tokens",
        "gen_ai.usage.details.input_audio_tokens", "gen_ai.usage.details.cache_audio_read_tokens",
        "gen_ai.usage.details.ephemeral_1h_input_tokens",
        "anthropic.usage.cache_creation.ephemeral_5m_input_tokens",
        "anthropic.usage.cache_creation.ephemeral_1h_input_tokens",
        "anthropic.usage.compaction.input_tokens", "anthropic.usage.compaction.output_tokens",
        "gen_ai.openai.request.service_tier", "gen_ai.openai.response.service_tier", "litellm.cache_hit",
        "openai.request.service_tier", "openai.response.service_tier", "anthropic.response.service_tier",
        "server.address", "cloud.region", "error.type", "otel_cache.route"
        ])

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
    logs/otel_cache:
      receivers: [otlp]
      processors: [filter/llm_events, transform/no_content]
      exporters: [otlp_http/otel_cache]
