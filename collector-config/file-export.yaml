# Writes spans and log events to files, for a Collector (contrib, v0.146 or later) that cannot reach an
# otel-cache receiver. Later, anywhere:
#
#   otel-cache import /var/lib/otelcol/spans/*
#
# Importing a file twice changes nothing. The spans hold any prompt content that your apps capture.
# To make them smaller, add filter/llm from beside-your-backend.yaml.

receivers:
  otlp:
    protocols:
      grpc:
        endpoint: 127.0.0.1:4317
      http:
        endpoint: 127.0.0.1:4318

processors:
  batch:
    # A request in a file may be 128 MiB at most.
    send_batch_size: 256
    send_batch_max_size: 256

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

exporters:
  file/otel_cache:
    path: /var/lib/otelcol/spans/spans.otlp
    create_directory: true
    # json works too, and so does no compression.
    format: proto
    compression: zstd
    # With neither rotation nor `append: true`, a restart empties the file.
    # Import the files before more than max_backups pile up: the oldest are deleted.
    rotation:
      max_megabytes: 100
      max_backups: 100

service:
  pipelines:
    traces/otel_cache:
      receivers: [otlp]
      processors: [batch]
      exporters: [file/otel_cache]
    logs/otel_cache:
      receivers: [otlp]
      processors: [filter/llm_events, transform/no_content, batch]
      exporters: [file/otel_cache]
