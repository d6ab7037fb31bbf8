"""`otel-cache serve`: the OTLP receiver and its metrics."""
