"""Real senders: the Python SDK's exporters, with a token and TLS, and rotel as a forwarding collector."""

import os
import shutil
import socket
import ssl
import subprocess
import sysconfig
import time
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

import grpc
import httpx
import pytest
from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter as GrpcExporter
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter as HttpExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

from otel_cache.errors import OtelCacheError
from tests.support.otlp import CHAT, JSON, as_protobuf, receiver, request, span, stored

AUTHORIZED = {"authorization": "Bearer sesame"}
TRACES = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    if not shutil.which("openssl"):
        pytest.skip("openssl is needed to make a certificate")
    home = tmp_path_factory.mktemp("tls")
    cert, key = home / "cert.pem", home / "key.pem"
    making = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*making.split(), "-out", cert, "-keyout", key], check=True, capture_output=True)
    options = ["--grpc-port", 0, "--tls-cert", cert, "--tls-key", key, "--max-body-mb", 1]
    with receiver(home / "store", *options, env=os.environ | {"OTEL_CACHE_TOKEN": "sesame"}) as process:
        process.db, process.cert = home / "store", cert
        process.trust = grpc.ssl_channel_credentials(cert.read_bytes())
        yield process
        process.terminate()
        assert (process.wait(), process.stderr.read()) == (0, "")


def send(exporter, service):
    provider = TracerProvider(resource=Resource({"service.name": service}))
    provider.add_span_processor(BatchSpanProcessor(exporter, max_export_batch_size=8))
    for _ in range(20):
        with provider.get_tracer("app").start_as_current_span("GET /"):
            provider.get_tracer("app").start_span("chat", attributes=CHAT).end()
    provider.shutdown()


def reads(db, service):
    return [row["cache_read_tokens"] for row in stored(db, f"service = '{service}'")]


def test_the_sdks_http_exporter(server, monkeypatch):
    # These would outrank the certificate given below.
    for name in ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"):
        monkeypatch.delenv(name, raising=False)
    url = f"{server.url}/v1/traces"
    send(HttpExporter(url, str(server.cert), headers=AUTHORIZED, compression=Compression.Gzip), "http")
    assert reads(server.db, "http") == [900] * 20


def test_the_sdks_grpc_exporter(server):
    options = {"credentials": server.trust, "headers": AUTHORIZED, "compression": grpc.Compression.Gzip}
    send(GrpcExporter(f"https://{server.grpc}", **options), "grpc")
    assert reads(server.db, "grpc") == [900] * 20


def test_only_the_health_check_needs_no_token(server):
    with httpx.Client(base_url=server.url, verify=ssl.create_default_context(cafile=server.cert)) as client:
        assert client.get("/healthz").status_code == 200
        assert client.get("/metrics").status_code == 401
        assert "otel_cache_store_writable 1" in client.get("/metrics", headers=AUTHORIZED, timeout=60).text
        for headers in ({}, {"authorization": "Bearer wrong"}, {"authorization": "sesame"}):
            assert (
                client.post("/v1/traces", content=request(span(1)), headers=JSON | headers).status_code == 401
            )


@pytest.mark.parametrize(
    ("body", "headers", "code"),
    [
        (as_protobuf(request(span(1))), {}, grpc.StatusCode.UNAUTHENTICATED),
        (b"\xff\xff", AUTHORIZED, grpc.StatusCode.INVALID_ARGUMENT),
        (bytes(2 << 20), AUTHORIZED, grpc.StatusCode.RESOURCE_EXHAUSTED),
    ],
    ids=["no token", "damaged", "too large once uncompressed"],
)
def test_grpc_refusals(server, body, headers, code):
    with grpc.secure_channel(server.grpc, server.trust) as channel, pytest.raises(grpc.RpcError) as refusal:
        channel.unary_unary(TRACES)(body, metadata=list(headers.items()), compression=grpc.Compression.Gzip)
    assert refusal.value.code() == code


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@pytest.mark.parametrize("protocol", ["http", "grpc"])
def test_rotel_forwards_to_it(protocol, tmp_path):
    if not (package := find_spec("rotel")):
        pytest.skip("rotel is not installed")
    port = free_port()
    with receiver(tmp_path, "--grpc-port", 0) as server:
        target = server.url if protocol == "http" else f"http://{server.grpc}"
        options = (
            f"start --otlp-http-endpoint 127.0.0.1:{port} --otlp-grpc-endpoint 127.0.0.1:{free_port()} "
            f"--exporter otlp --otlp-exporter-protocol {protocol} --otlp-exporter-endpoint {target}"
        )
        command = [Path(package.origin).with_name("rotel-agent"), *options.split()]
        # It links to libpython, which the loader does not find outside the system's folders.
        environment = os.environ | {"LD_LIBRARY_PATH": sysconfig.get_config_var("LIBDIR")}
        with subprocess.Popen(command, env=environment) as rotel:
            try:
                send(HttpExporter(f"http://127.0.0.1:{port}/v1/traces"), "forwarded")
                found, deadline = [], time.monotonic() + 30
                while len(found) < 20 and time.monotonic() < deadline:
                    time.sleep(0.3)
                    with suppress(OtelCacheError):
                        found = reads(tmp_path, "forwarded")
            finally:
                rotel.kill()
    assert found == [900] * 20
