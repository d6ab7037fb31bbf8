"""`otel-cache serve`: the OTLP receiver, its metrics and the upkeep of its store."""
