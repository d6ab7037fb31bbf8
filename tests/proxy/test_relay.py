"""A proxy on a thread, between real clients and servers on loopback."""

import asyncio
import gzip
import json
import shutil
import socket
import ssl
import subprocess
import threading
import time
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace

import anthropic
import boto3
import brotli
import httpx
import openai
import pytest
from botocore.exceptions import ClientError
from google import genai

from otel_cache.exchange import Exchange
from otel_cache.proxy.recording import Label, Recorder
from otel_cache.proxy.relay import Relay
from otel_cache.proxy.upstream import Upstream
from otel_cache.server.listening import run_loop
from otel_cache.server.settings import Settings
from otel_cache.wire.compression import zstd_module
from tests.support.loopback import REPLY, Loopback
from tests.support.loopback_requests import (
    BEDROCK_CLAUDE,
    CHAT_STREAM,
    CONVERSE,
    GEMINI,
    MESSAGES,
    RESPONSES,
    bedrock_options,
    counts,
    truth,
)

STREAM = MESSAGES | {"stream": True}
BODY = json.dumps(MESSAGES).encode()
CALL = b"POST /v1/messages HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%b" % (len(BODY), BODY)
LABELS = {"service": Label(header="X-Team", default="shop"), "version": Label(), "route": Label()}
http = httpx.Client(verify=False, limits=httpx.Limits(max_keepalive_connections=0))


@contextmanager
def relaying(upstream, **settings):
    listener, ended, calls = socket.create_server(("127.0.0.1", 0)), threading.Event(), []
    address = listener.getsockname()

    async def relay():
        recorder = Recorder(lambda record: calls.append(record.call), LABELS, forwards=False)
        async with Relay(Upstream.parse(upstream), Settings(**settings), recorder).serving(listener):
            await asyncio.to_thread(ended.wait)

    thread = threading.Thread(target=run_loop, args=[relay()])
    thread.start()
    try:
        yield SimpleNamespace(url=f"http://127.0.0.1:{address[1]}", address=address, calls=calls)
    finally:
        ended.set()
        thread.join()


@pytest.fixture
def proxy(provider):
    with relaying(provider.url) as running:
        yield running


def read_until(connection, ending):
    data = b""
    while not data.endswith(ending):
        data += (chunk := connection.recv(1 << 16))
        assert chunk, data
    return data


@pytest.fixture
def wire():
    """Both ends as bare sockets. `send` gives the upstream's end."""
    with ExitStack() as stack:
        server = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        server.settimeout(20)
        host = f"127.0.0.1:{server.getsockname()[1]}"
        proxy = stack.enter_context(relaying(f"http://{host}/base/"))
        caller = stack.enter_context(socket.create_connection(proxy.address, timeout=20))

        def send(request):
            caller.sendall(request)
            upstream = stack.enter_context(server.accept()[0])
            upstream.settimeout(20)
            return upstream

        yield SimpleNamespace(send=send, caller=caller, host=host.encode(), calls=proxy.calls)


def test_real_sdks_get_their_answers_and_every_call_is_recorded(proxy, provider):
    claude = anthropic.Anthropic(base_url=proxy.url, api_key="secret-key")
    gpt = openai.OpenAI(base_url=f"{proxy.url}/v1", api_key="secret-key")
    gemini = genai.Client(api_key="secret-key", http_options={"base_url": proxy.url})
    assert claude.messages.create(**MESSAGES).content[0].text == REPLY
    provider.twist(gzip=True)
    with claude.messages.stream(**MESSAGES) as stream:
        assert stream.get_final_text().strip() == REPLY
    chunks = gpt.chat.completions.create(**CHAT_STREAM)
    assert "".join(c.delta.content or "" for chunk in chunks for c in chunk.choices).strip() == REPLY
    assert gpt.responses.create(**RESPONSES).output_text == REPLY
    assert (
        "".join(part.text or "" for part in gemini.models.generate_content_stream(**GEMINI)).strip() == REPLY
    )
    assert list(map(counts, proxy.calls)) == list(map(truth, provider.served))
    assert all(call.outcome == "complete" and call.fingerprint and call.account for call in proxy.calls)
    assert proxy.calls[1].cache_read_tokens > 0
    assert "secret-key" not in repr(proxy.calls)


@pytest.mark.parametrize("target", [b"/model/a%3Ab%2Fc/x?q=%7e+%20&q", b"//localhost/@a/../b?"])
def test_bytes_pass_as_they_are_in_both_directions(wire, target):
    headers = (
        b"X-Twice: 1\r\nX-Twice: 2\r\nCookie: a=b\r\nX-Name: Zo\xc3\xab\r\nContent-Length: 4\r\n\r\nbody"
    )
    ours = b"Connection: X-Hop\r\nX-Hop: 1\r\nX-Otel-Cache-Route: r\r\n"
    upstream = wire.send(b"PUT %b HTTP/1.1\r\nHost: localhost\r\n%b%b" % (target, ours, headers))
    expected = b"PUT /base%b HTTP/1.1\r\nHost: %b\r\n%b" % (target, wire.host, headers)
    assert read_until(upstream, b"body") == expected
    answer = (
        b"HTTP/1.1 307 Over There\r\nLocation: /elsewhere\r\nSet-Cookie: a=1\r\nSet-Cookie: b=2\r\n"
        b"Content-Encoding: gzip\r\nContent-Length: 8\r\n\r\nnot gzip"
    )
    upstream.sendall(answer)
    assert read_until(wire.caller, b"not gzip") == answer
    wire.caller.sendall(b"HEAD /next HTTP/1.1\r\nHost: localhost\r\n\r\n")
    assert read_until(upstream, b"\r\n\r\n") == b"HEAD /base/next HTTP/1.1\r\nHost: %b\r\n\r\n" % wire.host
    upstream.sendall(answer := b"HTTP/1.1 200 OK\r\nContent-Length: 8\r\n\r\n")
    assert read_until(wire.caller, b"\r\n\r\n") == answer
    assert wire.calls == []


def test_a_header_in_latin_1_keeps_its_letters_and_a_control_character_fails_no_call(wire):
    upstream = wire.send(CALL.replace(b"Content-Length", b"X-Team: Caf\xe9\r\nContent-Length"))
    assert "X-Team: Café\r\n".encode() in read_until(upstream, BODY)
    answer = b'HTTP/1.1 200 O\x01K\r\nX-A: a\x01b\r\nContent-Length: 29\r\n\r\n{"usage":{"input_tokens":70}}'
    upstream.sendall(answer)
    assert read_until(wire.caller, b"}}") == answer.replace(b"\x01", b" ")
    assert [(call.service, call.input_tokens) for call in wire.calls] == [("Café", 70)]


@pytest.mark.parametrize("begun", [False, True])
def test_each_chunk_goes_at_once_and_the_callers_leaving_reaches_a_silent_upstream(wire, begun):
    upstream = wire.send(CALL)
    read_until(upstream, BODY)
    if begun:
        for piece in (b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n", b"8\r\n: ping\n\n\r\n"):
            upstream.sendall(piece)
            assert read_until(wire.caller, piece) == piece
    wire.caller.close()
    assert upstream.recv(1) == b""
    while not wire.calls:
        time.sleep(0.01)
    assert [call.outcome for call in wire.calls] == ["incomplete"]


def test_a_caller_that_leaves_before_anything_was_sent_made_no_call():
    # The upstream never answers the TLS handshake.
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(20)
        with relaying(f"https://127.0.0.1:{server.getsockname()[1]}") as proxy:
            with socket.create_connection(proxy.address, timeout=20) as caller:
                caller.sendall(CALL)
                upstream = server.accept()[0]
            with upstream:
                while not proxy.calls:
                    time.sleep(0.01)
    assert [call.outcome for call in proxy.calls] == ["rejected"]


def test_a_stream_to_an_http_1_0_caller_ends_though_it_asked_to_keep_the_connection(wire):
    upstream = wire.send(b"GET /x HTTP/1.0\r\nHost: localhost\r\nConnection: keep-alive\r\n\r\n")
    read_until(upstream, b"\r\n\r\n")
    upstream.sendall(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n3\r\nend\r\n0\r\n\r\n")
    assert read_until(wire.caller, b"end") == b"HTTP/1.0 200 OK\r\n\r\nend"
    assert wire.caller.recv(1) == b""


def test_a_damaged_chunk_is_answered_at_once(wire):
    wire.caller.sendall(
        b"POST /v1/messages HTTP/1.1\r\nHost: localhost\r\nExpect: 100-continue\r\n"
        b"Transfer-Encoding: chunked\r\n\r\n"
    )
    read_until(wire.caller, b"Continue\r\n\r\n")
    wire.caller.sendall(b"zz\r\n")
    assert read_until(wire.caller, b"}").startswith(b"HTTP/1.1 400 ")


def test_an_upload_that_the_upstream_drops_is_not_sent_again_without_its_start(wire):
    upstream = wire.send(b"GET /warm HTTP/1.1\r\nHost: localhost\r\n\r\n")
    read_until(upstream, b"\r\n\r\n")
    upstream.sendall(b"HTTP/1.1 204 No Content\r\n\r\n")
    read_until(wire.caller, b"\r\n\r\n")
    wire.caller.sendall(b"PUT /x HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\nstart")
    read_until(upstream, b"start")
    upstream.close()
    assert read_until(wire.caller, b"}").startswith(b"HTTP/1.1 502 ")


@pytest.mark.parametrize(
    ("framing", "start"),
    [(b"Content-Length: 5000000000", b"start"), (b"Transfer-Encoding: chunked", b"5\r\nstart\r\n")],
)
@pytest.mark.parametrize("is_refused", [False, True])
@pytest.mark.parametrize("method", [b"POST", b"PUT"])
def test_an_upload_goes_on_as_it_comes_until_either_side_ends_it(wire, method, framing, start, is_refused):
    rest = b"%b\r\n\r\n%b" % (framing, start)
    upstream = wire.send(b"%b /v1/files HTTP/1.1\r\nHost: localhost\r\n%b" % (method, rest))
    expected = b"%b /base/v1/files HTTP/1.1\r\nHost: %b\r\n%b" % (method, wire.host, rest)
    assert read_until(upstream, start) == expected
    if is_refused:
        upstream.sendall(answer := b"HTTP/1.1 413 Too Large\r\nContent-Length: 2\r\n\r\nno")
        assert read_until(wire.caller, b"no") == answer
    else:
        wire.caller.close()
    assert upstream.recv(100) == b""


def test_a_caller_may_wait_for_leave_to_send_or_offer_http2(proxy, provider):
    with socket.create_connection(proxy.address, timeout=20) as caller:
        caller.sendall(
            b"POST /v1/messages HTTP/1.1\r\nHost: localhost\r\nExpect: 100-continue\r\n"
            b"Connection: Upgrade\r\nUpgrade: h2c\r\nContent-Length: %d\r\n\r\n" % len(BODY)
        )
        assert read_until(caller, b"\r\n\r\n") == b"HTTP/1.1 100 Continue\r\n\r\n"
        caller.sendall(BODY)
        assert read_until(caller, b"}").startswith(b"HTTP/1.1 200")
    assert provider.received[0].body == BODY


def test_an_error_is_the_providers_own_and_a_cut_stream_stays_cut(proxy, provider):
    provider.twist(status=429, body=b'{"error": "slow down"}')
    answer = http.post(f"{proxy.url}/v1/messages", json=MESSAGES)
    assert (answer.status_code, answer.text) == (429, '{"error": "slow down"}')
    assert answer.headers["retry-after-ms"] == "1"
    provider.twist(cut_after=2)
    with pytest.raises(httpx.RemoteProtocolError):
        http.post(f"{proxy.url}/v1/messages", json=STREAM)
    assert [call.outcome for call in proxy.calls] == ["rejected", "incomplete"]


@pytest.mark.parametrize(
    ("coding", "pack"), [("gzip", gzip.compress), ("zstd", zstd_module().compress), ("br", brotli.compress)]
)
def test_a_compressed_request_goes_on_as_it_is_and_a_copy_is_read(proxy, provider, coding, pack):
    for body in (packed := pack(BODY), b"damaged"):
        provider.twist(body=b'{"type": "message", "usage": {"input_tokens": 7, "output_tokens": 1}}')
        http.post(f"{proxy.url}/v1/messages", content=body, headers={"content-encoding": coding})
    assert [request.body for request in provider.received] == [packed, b"damaged"]
    assert [(call.input_tokens, bool(call.fingerprint)) for call in proxy.calls] == [(7, True), (7, False)]


@pytest.mark.parametrize("step", ["read_request", "respond", "feed", "finish"])
def test_a_fault_in_recording_fails_no_call(proxy, monkeypatch, step):
    monkeypatch.setattr(Exchange, step, lambda *_, **__: 1 / 0)
    assert http.post(f"{proxy.url}/v1/messages", json=MESSAGES).json()["content"][0]["text"] == REPLY


def test_headers_name_the_caller_and_its_trace(proxy, provider):
    trace, parent = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
    ours = {"x-otel-cache-service": "mail", "x-otel-cache-version": "7", "x-otel-cache-route": "/draft"}
    theirs = {"x-team": "search", "traceparent": f"00-{trace}-{parent}-01"}
    for headers in (ours | theirs, theirs, {"traceparent": f"00-{'0' * 32}-{parent}-01"}):
        http.post(f"{proxy.url}/v1/messages", json=MESSAGES, headers=headers)
    assert [(c.service, c.version, c.route, c.parent_span_id, c.trace_id == trace) for c in proxy.calls] == [
        ("mail", "7", "/draft", parent, True),
        ("search", None, None, parent, True),
        ("shop", None, None, None, False),
    ]
    sent = provider.received[0].headers
    assert theirs.items() <= sent.items()
    assert not ours.keys() & sent.keys()


def test_the_host_is_the_upstreams(provider):
    with relaying(f"http://localhost:{provider.server_port}") as proxy:
        http.post(f"{proxy.url}/v1/messages", json=MESSAGES)
    assert [call.host for call in proxy.calls] == ["localhost"]


def test_a_brotli_answer_passes_packed_and_its_usage_is_read(wire):
    upstream = wire.send(CALL)
    read_until(upstream, BODY)
    packed = brotli.compress(b'{"type": "message", "usage": {"input_tokens": 7, "output_tokens": 1}}')
    answer = b"HTTP/1.1 200 OK\r\nContent-Encoding: br\r\nContent-Length: %d\r\n\r\n%b" % (
        len(packed),
        packed,
    )
    upstream.sendall(answer)
    assert read_until(wire.caller, packed) == answer
    assert [(call.outcome, call.input_tokens) for call in wire.calls] == [("complete", 7)]


def test_what_cannot_be_relayed_is_refused_and_goes_nowhere(provider):
    with relaying(provider.url, max_body_bytes=1 << 20) as proxy, Loopback() as other:
        url, large = f"{proxy.url}/v1/messages", bytes((1 << 20) + 1)
        assert http.post(url, headers={"host": "shop.example"}).status_code == 403
        assert http.get(url, headers={"connection": "Upgrade", "upgrade": "websocket"}).status_code == 426
        assert "--max-body-mb" in http.post(url, content=large).text
        assert http.post(url, content=iter([large])).status_code == 413
        with httpx.Client(proxy=proxy.url, verify=False) as misconfigured:
            assert misconfigured.post(f"{other.url}/v1/messages", json=MESSAGES).status_code == 400
            with pytest.raises(httpx.ProxyError, match="400"):
                misconfigured.get(other.url.replace("http", "https"))
        with pytest.raises(ClientError, match="Bedrock's model invocation logs"):
            boto3.client(**{"service_name": "bedrock-runtime"} | bedrock_options(proxy.url)).converse(
                **CONVERSE | {"modelId": BEDROCK_CLAUDE}
            )
    assert provider.received == other.received == proxy.calls == []


def test_a_token_is_needed_once_set_and_stays_here(provider):
    with relaying(provider.url, token="sesame") as proxy:
        offers = [
            {},
            {"authorization": "Bearer sesame"},
            {"x-otel-cache-token": "sesame", "host": "shop.example"},
        ]
        answers = [http.post(f"{proxy.url}/v1/messages", json=MESSAGES, headers=offer) for offer in offers]
    assert [answer.status_code for answer in answers] == [401, 401, 200]
    assert "sesame" not in repr(provider.received)


@pytest.mark.parametrize("path", ["/../x", "/a/%2e%2E/..", "/..%2Fx", "/..;/x", "/a%5C..%5C..?q"])
def test_a_caller_with_a_token_stays_under_the_upstreams_path(provider, path):
    with relaying(f"{provider.url}/team", token="sesame") as proxy:
        headers, inside = {"x-otel-cache-token": "sesame"}, "/a..b/v1/messages?q=/../"
        answers = [
            http.post(proxy.url, json=MESSAGES, headers=headers, extensions={"target": target.encode()})
            for target in (path, inside)
        ]
    assert [answer.status_code for answer in answers] == [400, 200]
    assert len(provider.received) == 1


@pytest.fixture
def private_gateway(tmp_path):
    """Its certificate, in `tmp_path / "cert"`, is its own authority."""
    if not shutil.which("openssl"):
        pytest.skip("needs openssl")
    make = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=localhost -keyout key -out cert"
    subprocess.run(make.split(), cwd=tmp_path, check=True, capture_output=True)
    context, server = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), Loopback()
    context.load_cert_chain(tmp_path / "cert", tmp_path / "key")
    server.socket = context.wrap_socket(server.socket, server_side=True)
    with server:
        yield server


def test_an_authority_that_the_program_trusts_is_trusted(private_gateway, tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("NODE_EXTRA_CA_CERTS", str(tmp_path / "cert"))
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tmp_path / "missing"))
    for host, status in (("localhost", 200), ("127.0.0.1", 502)):
        with relaying(f"https://{host}:{private_gateway.server_port}") as proxy:
            assert http.post(f"{proxy.url}/v1/messages", json=MESSAGES).status_code == status
    assert "cannot read REQUESTS_CA_BUNDLE" in caplog.text


def test_an_upstream_with_an_unknown_certificate_gets_nothing(private_gateway):
    with relaying(f"https://localhost:{private_gateway.server_port}") as proxy:
        answer = http.post(f"{proxy.url}/v1/messages?key=secret", json=MESSAGES)
    assert (answer.status_code, private_gateway.received) == (502, [])
    assert "certificate verify failed" in answer.text
    assert "SSL_CERT_FILE" in answer.text
    assert "secret" not in answer.text
