"""OTLP/HTTP as the specification has it, against the real process."""

import gzip
import os
import socket
import time
from contextlib import ExitStack

import httpx
import pytest
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from prometheus_client.parser import text_string_to_metric_families

from otel_cache.call import Call
from otel_cache.errors import OtelCacheError
from otel_cache.server.settings import Settings, read_token
from otel_cache.store import open_store
from otel_cache.wire.compression import zstd_module
from tests.support.otlp import (
    CHAT,
    CLAUDE,
    INPUT,
    JSON,
    OUTPUT,
    PROTOBUF,
    READ,
    as_protobuf,
    receiver,
    request,
    span,
    stored,
)

LIMIT = 1 << 20
HEAD = b"POST /v1/traces HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"


@pytest.fixture(scope="module")
def db(tmp_path_factory):
    return tmp_path_factory.mktemp("store")


@pytest.fixture(scope="module")
def client(db):
    with receiver(db, "--max-body-mb", 1) as server, httpx.Client(base_url=server.url, timeout=60) as client:
        yield client


def post(client, body, headers=JSON, path="/v1/traces", encoding=None):
    return client.post(
        path, content=body, headers=headers | ({"content-encoding": encoding} if encoding else {})
    )


def connect(client):
    return socket.create_connection(("127.0.0.1", client.base_url.port), timeout=60)


def until(condition):
    deadline = time.monotonic() + 60
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return result


def metrics(client):
    families = text_string_to_metric_families(client.get("/metrics").text)
    return {(it.name, *it.labels.values()): it.value for family in families for it in family.samples}


def test_an_empty_request_succeeds(client):
    assert client.get("/healthz").status_code == 200
    assert post(client, b"{}", {"content-type": "application/json; charset=utf-8"}).json() == {}
    reply = post(client, b"", PROTOBUF)
    assert (reply.status_code, reply.content, reply.headers["content-type"]) == (200, b"", *PROTOBUF.values())


def test_a_resent_batch_changes_nothing_however_it_travels(client, db):
    body = request(span(0xAB1), span(0xAB2), span(3, {"http.route": "/"}), service="resent")
    assert post(client, body).is_success
    assert post(client, body.replace(b"0ab", b"0AB")).is_success
    assert post(client, iter([body[:100], body[100:]])).is_success
    assert post(client, zstd_module().compress(as_protobuf(body)), PROTOBUF, encoding="zstd").is_success
    assert [row["input_tokens"] for row in stored(db, "service = 'resent'")] == [1000, 1000]


@pytest.mark.parametrize(("number", "order"), [(10, 1), (20, -1)])
def test_the_span_nearest_the_wire_wins_in_any_order(client, db, number, order):
    outer = span(number, CLAUDE | {INPUT: 1000, READ: 0})
    inner = span(number + 1, CLAUDE | {INPUT: 1000, READ: 900}, trace=number, parent=number)
    for one in [outer, inner][::order]:
        post(client, request(one, service=f"nested{number}"))
    (row,) = stored(db, f"service = 'nested{number}'")
    assert (row["input_tokens"], row["cache_read_tokens"]) == (1000, 900)


def test_four_copies_in_two_traces_and_two_services_are_one_call(client, db):
    usage = CHAT | {"gen_ai.response.id": "msg_01copies"}
    name = {"name": "anthropic.messages.create"}
    for body in [
        request(
            span(53, usage, trace=51, parent=52, **name), service="api", scope="com.anthropic.claude-platform"
        ),
        request(
            span(54, usage | {OUTPUT: 6}), service="copies", scope="opentelemetry.instrumentation.anthropic"
        ),
        request(
            span(51, CHAT | {"gen_ai.response.id": "chatcmpl-rewritten"}), service="copies", scope="litellm"
        ),
        request(
            span(52, usage, trace=51, parent=51, **name), service="copies", scope="com.anthropic.sdk.python"
        ),
    ]:
        post(client, body)
    (row,) = stored(db, "service IN ('copies', 'api')")
    assert (row["service"], row["response_id"], row["output_tokens"]) == ("copies", "msg_01copies", 5)


def test_unusable_spans_are_a_partial_success(client, db):
    reply = post(client, request(span(31), span(32, CHAT | {INPUT: -5}), service="partial"))
    assert reply.status_code == 200
    assert reply.json()["partialSuccess"]["rejectedSpans"] == "1"
    assert "token count" in reply.json()["partialSuccess"]["errorMessage"]
    assert len(stored(db, "service = 'partial'")) == 1


def nested_protobuf():
    message = ExportTraceServiceRequest()
    value = message.resource_spans.add().scope_spans.add().spans.add().attributes.add(key="a").value
    for _ in range(80):
        value = value.array_value.values.add()
    return message.SerializeToString()


def nested_json(depth):
    value = b'{"arrayValue":{"values":[' * depth + b"]}}" * depth
    return request(span(1)).replace(b'{"stringValue": "chat"}', value)


@pytest.mark.parametrize(
    ("body", "headers", "encoding", "status", "words"),
    [
        (b"{", JSON, None, 400, "not an OTLP"),
        (b"\xff\xff", PROTOBUF, None, 400, "not an OTLP"),
        (b'{"resource_spans": []}', JSON, None, 400, "lowerCamelCase"),
        (nested_json(100), JSON, None, 400, "nested"),
        (nested_json(20_000), JSON, None, 400, "nested"),
        (nested_protobuf(), PROTOBUF, None, 400, "not an OTLP"),
        (b"{}", JSON, "gzip", 400, "gzip"),
        (b"{}", JSON, "br", 400, "Content-Encoding"),
        (b"{}", {"content-type": "text/plain"}, None, 415, "Content-Type"),
        (b" " * (LIMIT + 1), JSON, None, 413, "--max-body-mb"),
        ([b" " * LIMIT, b" "], JSON, None, 413, "--max-body-mb"),
        (gzip.compress(b" " * LIMIT) * 500, JSON, "gzip", 413, "--max-body-mb"),
    ],
    ids=range(12),
)
def test_a_bad_request_is_refused_with_its_reason(client, body, headers, encoding, status, words):
    reply = post(client, body, headers, encoding=encoding)
    assert reply.status_code == status
    assert words in (
        Status.FromString(reply.content).message if headers is PROTOBUF else reply.json()["message"]
    )


def test_a_body_at_the_limit_is_taken(client):
    assert post(client, gzip.compress(b"{}".ljust(LIMIT)), encoding="gzip").status_code == 200


def test_other_paths_and_signals(client):
    assert client.get("/v1/traces").status_code == 405
    assert post(client, b"{}", path="/v2/traces").status_code == 404
    assert "no metrics" in post(client, b"{}", path="/v1/metrics").json()["partialSuccess"]["errorMessage"]
    reply = post(client, b"", PROTOBUF, path="/v1/logs")
    assert (reply.status_code, reply.content) == (200, b"")


@pytest.mark.parametrize("host", ["page.example:4318", "localhost.page.example", "127.0.0.1.page.example"])
def test_with_no_token_a_foreign_host_is_refused(client, db, host):
    refused = post(client, request(span(403), service="foreign"), JSON | {"host": host})
    assert (refused.status_code, client.get("/metrics", headers={"host": host}).status_code) == (403, 403)
    assert "OTEL_CACHE_TOKEN" in refused.json()["message"]
    assert stored(db, "service = 'foreign'") == []


@pytest.mark.parametrize(
    "host", ["LocalHost:4319", "localhost.", "[::1]:4319", "[::1]", "host.docker.internal:4319"]
)
def test_with_no_token_this_machines_names_are_answered(client, host):
    assert post(client, request(), JSON | {"host": host}).status_code == 200


def test_with_a_token_any_host_is_answered(tmp_path):
    """As in compose.yaml, where the Collector and Prometheus reach it by the name of its service."""
    headers = JSON | {"host": "otel-cache:4319", "authorization": "Bearer secret"}
    with receiver(tmp_path, env=os.environ | {"OTEL_CACHE_TOKEN": "secret"}) as server:
        assert httpx.post(f"{server.url}/v1/traces", content=request(), headers=headers).status_code == 200


def test_overload_is_a_503_and_passes(client):
    with ExitStack() as slow_senders:
        for _ in range(2):
            sender = slow_senders.enter_context(connect(client))
            sender.sendall(HEAD + b"Content-Length: %d\r\n\r\n" % LIMIT + b" " * (LIMIT - 1))
        time.sleep(0.2)
        assert until(lambda: post(client, b"{}   ").headers.get("retry-after")) == "5"
        assert client.get("/healthz").status_code == 200
    until(lambda: post(client, b"{}   ").status_code == 200)


def test_a_sender_that_waits_for_leave_is_told_to_go_on_or_refused(client):
    for length, status in [(LIMIT, b"100"), (LIMIT + 1, b"413")]:
        with connect(client) as sender:
            sender.sendall(HEAD + b"Expect: 100-continue\r\nContent-Length: %d\r\n\r\n" % length)
            assert sender.recv(100).split()[1] == status


@pytest.mark.parametrize("rest", [b"zz\r\n", b"2\r\n{}no line end"])
def test_a_damaged_chunk_is_a_bad_request(client, rest):
    with connect(client) as sender:
        sender.sendall(
            b"POST /v1/logs HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
            b"Expect: 100-continue\r\nTransfer-Encoding: chunked\r\n\r\n"
        )
        assert sender.recv(100).startswith(b"HTTP/1.1 100 ")
        sender.sendall(rest)
        assert sender.recv(100).startswith(b"HTTP/1.1 400 ")


def test_an_offer_of_http2_is_passed_over(client, db):
    """Java's own HTTP client makes it with every request."""
    offer = JSON | {"connection": "Upgrade, HTTP2-Settings", "upgrade": "h2c", "http2-settings": "AA"}
    for number in (61, 62):
        assert post(client, request(span(number), service="java"), offer).status_code == 200
    assert len(stored(db, "service = 'java'")) == 2


def test_broken_requests_are_not_logged(tmp_path):
    with receiver(tmp_path) as server, httpx.Client(base_url=server.url, timeout=60) as client:
        with connect(client) as sender:
            sender.sendall(HEAD + b"Authorization : Bearer secret\r\n\r\n")
            assert sender.recv(100).split()[1] == b"400"
        with connect(client) as sender:
            sender.sendall(HEAD + b"Expect: 100-continue\r\nContent-Length: 9\r\n\r\n{")
            sender.recv(100)
        server.terminate()
        assert (server.wait(), server.stderr.read()) == (0, "")


def test_metrics_give_each_service_its_hit_rate_and_saving(client):
    now_ns = time.time_ns()
    earlier = span(42, CHAT | {READ: 0}, start_ns=now_ns - 2 * 3600 * 10**9)
    post(client, request(span(41, start_ns=now_ns), earlier, service="shop"))
    post(client, request(span(43, CLAUDE, start_ns=now_ns), service="silent"))
    found = until(lambda: ("otel_cache_service_calls", "silent") in (page := metrics(client)) and page)
    assert found["otel_cache_service_hit_rate", "shop"] == pytest.approx(0.45)
    assert found["otel_cache_recent_hit_rate", "shop"] == pytest.approx(0.9)
    # At $3 a million, 900 reads save nine tenths and 80 writes cost a quarter more.
    assert found["otel_cache_recent_net_saving_usd", "shop"] == pytest.approx((810 - 20) * 3e-6)
    assert ("otel_cache_service_hit_rate", "silent") not in found
    assert found["otel_cache_spans_total", "stored"] >= 3


def test_nothing_is_acknowledged_while_the_store_cannot_be_written(tmp_path):
    with receiver(tmp_path) as server, httpx.Client(base_url=server.url, timeout=60) as client:
        (tmp_path / "inbox").write_text("in the way")
        replies = [post(client, request(span(1))) for _ in range(3)]
        assert [(it.status_code, it.headers["retry-after"]) for it in replies] == [(503, "5")] * 3
        assert metrics(client)["otel_cache_store_writable",] == 0
        (tmp_path / "inbox").unlink()
        assert post(client, request(span(1))).status_code == 200
        server.terminate()
        assert server.wait() == 0
        assert ["Cannot write" in line for line in server.stderr] == [True, False]
    assert len(stored(tmp_path)) == 1


def test_sigterm_lets_a_request_under_way_finish(tmp_path):
    body = request(span(1))
    with receiver(tmp_path) as server, httpx.Client(base_url=server.url) as client:

        def interrupted():
            yield body[:10]
            httpx.get(f"{server.url}/healthz")
            # `timeout` and its like pass a signal on to a child that has had it already.
            for _ in range(2):
                server.terminate()
                time.sleep(0.2)
            yield body[10:]

        client.get("/healthz")
        reply = post(client, interrupted())
        assert (reply.status_code, reply.headers["connection"]) == (200, "close")
        assert (server.wait(), server.stderr.read()) == (0, "")
    assert len(stored(tmp_path)) == 1


def test_it_compacts_in_the_background_and_deletes_only_past_the_retention(tmp_path):
    now_us, day_us = time.time_ns() // 1000, 86_400 * 10**6
    open_store(tmp_path).write([Call(span_id=str(age), start_us=now_us - age * day_us) for age in (29, 31)])
    with receiver(tmp_path, "--retention", "30d") as server, httpx.Client(base_url=server.url) as client:
        until(lambda: [row["span_id"] for row in stored(tmp_path)] == ["29"])
        for number in range(1, 201):
            post(client, request(span(number, start_ns=now_us * 1000)))
        compacted = (tmp_path / "manifest.json").read_text
        until(lambda: compacted().count("inbox/") >= 200 or not os.listdir(tmp_path / "inbox"))
    assert len(stored(tmp_path)) == 201


@pytest.mark.parametrize("address", ["0.0.0.0", "::", "192.0.2.1"])
def test_an_address_beyond_loopback_needs_a_token(address):
    with pytest.raises(OtelCacheError, match="OTEL_CACHE_TOKEN"):
        Settings().check_exposure(address)
    Settings(token="t").check_exposure(address)
    Settings().check_exposure("::1")


def test_the_token_comes_from_a_file_or_the_environment(tmp_path, monkeypatch):
    monkeypatch.setenv("OTEL_CACHE_TOKEN", "from-env")
    (file := tmp_path / "token").write_bytes(b"\xef\xbb\xbffrom-file\r\n")
    assert (read_token(None), read_token(file)) == ("from-env", "from-file")
    file.write_text("\n")
    with pytest.raises(OtelCacheError, match="empty"):
        read_token(file)


def test_mistakes_stop_the_start_with_a_message(cli, client, tmp_path):
    (file := tmp_path / "file").write_text("not a certificate")
    for options, code, words in [
        (["--port", client.base_url.port], 1, "--port"),
        (["--port", 0, "--db", file / "store"], 1, "Cannot write"),
        (["--port", 0, "--tls-cert", file, "--tls-key", file], 1, "PEM"),
        (["--port", 0, "--retention", "6m"], 2, "90d"),
    ]:
        assert words in cli("serve", "--db", tmp_path / "store", *options, expect=code).stderr
