"""What the proxy must do with any request and answer: pass them on unchanged or refuse, and never fail.

An input is a byte that picks the settings, a request, `_THEN` and the upstream's answer. Both sides of the
proxy are Unix sockets of this process, so no input can reach another server.
"""

import asyncio
import json
import socket
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import mock

from aiohttp import UnixConnector

from otel_cache.capture import guard
from otel_cache.proxy.assumption import Assumption
from otel_cache.proxy.headers import OUR_HEADERS
from otel_cache.proxy.recording import Label, Recorder
from otel_cache.proxy.relay import Relay
from otel_cache.proxy.upstream import Upstream
from otel_cache.server.listening import run_loop
from otel_cache.server.settings import Settings
from otel_cache.store import spool
from otel_cache.store.batch import to_segments

_THEN, _END_OF_HEAD = b"\n--\n", b"\r\n\r\n"
_HOST, _PATH = b"upstream.invalid", b"/base"
_UPSTREAM = Upstream.parse(f"http://{_HOST.decode()}{_PATH.decode()}")
_SETUPS = [
    (_UPSTREAM, Settings()),
    (_UPSTREAM, Settings(token="token")),
    (replace(_UPSTREAM, assumption=Assumption("ANTHROPIC_BASE_URL", "sk-ant-")), Settings()),
]
_LABELS = {"service": Label(header="X-Team"), "version": Label(), "route": Label()}
# For an input that announces more of a body than it has.
_PATIENCE_S = 0.2


def seeds():
    request = {"model": "claude-sonnet-4-6", "messages": [{"role": "user", "content": "Why?"}]}
    response = {"type": "message", "id": "msg_1", "usage": {"input_tokens": 20, "output_tokens": 5}}
    headers = [
        "Host: localhost:8787",
        "Connection: keep-alive, X-Hop",
        "X-Hop: 1",
        "X-Api-Key: sk-ant-1",
        "X-Otel-Cache-Token: token",
        "X-Otel-Cache-Route: triage",
        "X-Team: shop",
        "User-Agent: Anthropic/Python 1.0",
        "Anthropic-Beta: extended-cache-ttl-2025-04-11",
        "Content-Encoding: identity",
        f"Traceparent: 00-{'1' * 32}-{'2' * 16}-01",
    ]
    answer = ["HTTP/1.1 200 OK", "Content-Type: application/json", "Request-Id: req_1", ""]
    return [
        bytes([setup])
        + "\r\n".join([f"{start} HTTP/1.1", *headers, "", json.dumps(request)]).encode()
        + _THEN
        + "\r\n".join([*answer, json.dumps(response)]).encode()
        for start in (
            "POST /v1/messages?beta=true",
            "POST /model/a%2Fb/invoke",
            "POST /v1beta/models/m:generateContent?key=sk-ant-1",
            "POST /v1/%2e./files",
            "GET /v1/responses/resp_1",
        )
        for setup in range(len(_SETUPS))
    ]


def relay(data, scratch):
    request, _, answer = data[1:].partition(_THEN)
    head, _, body = request.partition(_END_OF_HEAD)
    request = head + b"\r\nConnection: close\r\nContent-Length: %d" % len(body) + _END_OF_HEAD + body
    setup, records = _SETUPS[sum(data[:1]) % len(_SETUPS)], []
    # The guard keeps faults from the caller, and the relay logs its own.
    with (
        mock.patch.object(guard, "report") as report,
        mock.patch.object(guard.logger, "warning") as warn,
        TemporaryDirectory() as folder,
    ):
        passed_on = run_loop(_exchange(request, answer, setup, records.append, Path(folder)))
    if report.called:
        raise report.call_args.args[0]
    assert not warn.called, warn.call_args
    for sent in passed_on[:1]:
        _check_unchanged(head, sent)
    for record in records:
        assert spool.encode(record)
        assert list(to_segments([record.call]))


def _check_unchanged(head, sent):
    (start, *lines), (sent_start, *sent_lines) = (it.strip().split(b"\r\n") for it in (head, sent))
    method, target = start.split()[:2]
    assert sent_start.split()[:2] == [method, _PATH + target]
    fields, (host, *sent_fields) = (list(map(_field, it)) for it in (lines, sent_lines))
    assert host == (b"host", _HOST.decode())
    for name, value in sent_fields:
        assert not name.startswith(OUR_HEADERS.encode())
        assert (name, value) in fields or name == b"content-length"


def _field(line):
    name, _, value = line.partition(b":")
    try:
        return name.lower(), value.strip().decode()
    except UnicodeDecodeError:
        return name.lower(), value.strip().decode("latin-1")


async def _exchange(request, answer, setup, save, folder):
    """Returns the head of each request that the upstream got."""
    passed_on = []

    async def upstream(reader, writer):
        with suppress(OSError, asyncio.IncompleteReadError):
            passed_on.append(await reader.readuntil(_END_OF_HEAD))
            writer.write(answer)
            writer.write_eof()
            await reader.read()
        writer.close()

    connector = UnixConnector(str(folder / "upstream"))
    with (
        mock.patch("otel_cache.proxy.upstream.TCPConnector", return_value=connector),
        # Loading the certificates that it may name would take most of the time.
        mock.patch.dict("os.environ", OTEL_CACHE_HASH_KEY="fuzz", clear=True),
    ):
        proxy = Relay(*setup, Recorder(save, _LABELS, forwards=True))
    async with (
        await asyncio.start_unix_server(upstream, connector.path),
        proxy.serving(socket.create_server(str(folder / "proxy"), family=socket.AF_UNIX)),
    ):
        reader, writer = await asyncio.open_unix_connection(str(folder / "proxy"))
        writer.write(request)
        with suppress(OSError, TimeoutError):
            await asyncio.wait_for(reader.read(), _PATIENCE_S)
        writer.close()
    return passed_on
