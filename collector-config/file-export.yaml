# Writes spans to files, for a Collector that cannot reach an otel-cache receiver. Later, anywhere:
#
#   otel-cache import /var/lib/otelcol/spans/*
#
# Importing a file twice changes nothing. The files hold any prompt content that your apps capture.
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
