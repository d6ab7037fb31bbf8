# A Collector, otel-cache and Prometheus. From this directory:
#
#   printf 'OTEL_CACHE_TOKEN=%s\nOTEL_CACHE_HASH_KEY=%s\n' $(openssl rand -hex 32) $(openssl rand -hex 32) > .env
#   echo 'BACKEND_ENDPOINT=https://your-backend:4318' >> .env
#   docker compose up --detach
#   docker compose exec otel-cache otel-cache verdict
#
# Apps send OTLP to localhost:4317 or 4318. Give those that use otel-cache's instrumentation the same hash key.

services:
  otel-cache:
    build:
      context: ..
      dockerfile_inline: |
        FROM python:3.13-slim
        COPY pyproject.toml README.md LICENSE /source/
        COPY otel_cache /source/otel_cache
        COPY queries /source/queries
        RUN pip install --no-cache-dir /source && useradd --create-home app && install -d -o app /store
        USER app
    command: [otel-cache, serve, --host, 0.0.0.0, --port, "4319", --token-file, /run/secrets/token]
    environment:
      OTEL_CACHE_DB: /store
      # Keep it: hashes under a new key match none of the stored ones.
      OTEL_CACHE_HASH_KEY: ${OTEL_CACHE_HASH_KEY:?see the top of compose.yaml}
    secrets: [token]
    volumes: ["store:/store"]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request; urllib.request.urlopen('http://127.0.0.1:4319/healthz')"]
    restart: unless-stopped

  # The Collector runs as user 10001, and a new volume belongs to root.
  queue-owner:
    image: busybox:1.37
    command: [chown, "10001:10001", /var/lib/otelcol]
    volumes: ["queue:/var/lib/otelcol"]

  collector:
    image: otel/opentelemetry-collector-contrib:0.159.0
    environment:
      RECEIVER_HOST: 0.0.0.0
      BACKEND_ENDPOINT: ${BACKEND_ENDPOINT:?see the top of compose.yaml}
      OTEL_CACHE_ENDPOINT: http://otel-cache:4319
      OTEL_CACHE_TOKEN: ${OTEL_CACHE_TOKEN:?see the top of compose.yaml}
    ports: ["127.0.0.1:4317:4317", "127.0.0.1:4318:4318"]
    volumes:
      - ./beside-your-backend.yaml:/etc/otelcol-contrib/config.yaml:ro
      - queue:/var/lib/otelcol
    depends_on:
      queue-owner:
        condition: service_completed_successfully
    restart: unless-stopped

  prometheus:
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    secrets: [token]
    volumes:
      - ./prometheus.yaml:/etc/prometheus/prometheus.yml:ro
      - ./alerts.yaml:/etc/prometheus/alerts.yaml:ro
      - metrics:/prometheus
    restart: unless-stopped

secrets:
  token:
    environment: OTEL_CACHE_TOKEN

volumes:
  store:
  queue:
  metrics:
