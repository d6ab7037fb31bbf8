"""What the receiver and the proxy share: opening a port, reading a request's body, and stopping."""

import asyncio
import logging
import signal
import socket
import ssl
import sys
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial
from typing import cast

from aiohttp import HttpVersion11, StreamReader, web
from aiohttp.http import HttpProcessingError

from otel_cache.errors import OtelCacheError
from otel_cache.server.settings import Settings

if sys.platform == "win32":
    from asyncio import run as run_loop
else:
    from uvloop import run as run_loop

__all__ = [
    "DAMAGED_BODY",
    "MAX_HEADER_BYTES",
    "HttpServer",
    "address_of",
    "catch_signals",
    "invite_body",
    "listen",
    "read_body",
    "run_loop",
]

# A gateway's cookies and policies make for longer headers than aiohttp expects.
MAX_HEADER_BYTES = 64 << 10
# What reading a body raises if its framing is wrong.
DAMAGED_BODY = (HttpProcessingError, web.RequestPayloadError)
_BACKLOG = 1024
_LOOK_EVERY_S = 0.05
# Longer than clients and load balancers keep an idle connection, so that they are the ones to close it.
_IDLE_S = 620
# aiohttp would log the lines of a malformed request, with any credential among them.
_SILENT = logging.Logger(__name__, logging.CRITICAL)


def listen(settings: Settings) -> socket.socket:
    try:
        found = socket.getaddrinfo(settings.host.strip("[]"), settings.port, type=socket.SOCK_STREAM)
        # Clients that are told "localhost" nearly all try IPv4.
        family, _, _, _, address = min(found, key=lambda entry: entry[0] != socket.AF_INET)
        settings.check_exposure(str(address[0]))
        return socket.create_server(address, family=family, backlog=_BACKLOG)
    except (OSError, UnicodeError) as error:
        raise OtelCacheError(
            f"cannot listen on {settings.host}, port {settings.port}: {error}. Change --host or --port."
        ) from None


def address_of(listener: socket.socket, port: int | None = None) -> str:
    """As a URL spells it, with the listener's own port unless another is given."""
    host, own_port = listener.getsockname()[:2]
    return f"{f'[{host}]' if ':' in host else host}:{own_port if port is None else port}"


def catch_signals() -> asyncio.Semaphore:
    """Released once for each SIGINT or SIGTERM."""
    loop, signalled = asyncio.get_running_loop(), asyncio.Semaphore(0)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: loop.is_closed() or loop.call_soon_threadsafe(signalled.release))
    return signalled


async def invite_body(request: web.BaseRequest) -> None:
    """For a caller that waits for leave to send it."""
    if request.headers.get("expect", "").lower() == "100-continue" and request.version == HttpVersion11:
        await request.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")


async def read_body(request: web.BaseRequest, check_size: Callable[[int], None]) -> bytes:
    """The body as it was sent. `check_size` is given the size so far, and raises to refuse the rest."""
    await invite_body(request)
    # `request.read` would keep the body for as long as the answer streams.
    chunks, size = [], 0
    while chunk := await request.content.readany():
        chunks.append(chunk)
        size += len(chunk)
        check_size(size)
    return b"".join(chunks)


class _Connection(web.RequestHandler):
    """aiohttp queues a parser's error behind the current request, which would wait on for its body."""

    body: StreamReader | None = None

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        self.fail_damaged_body()

    def fail_damaged_body(self) -> None:
        # Until a body ends, nothing but an error can follow it. The queue has no public name.
        if self.body is not None and getattr(self, "_messages", None) and not self.body.is_eof():
            self.body.set_exception(web.RequestPayloadError())


class HttpServer:
    """Make it on the loop that is to run it.

    aiohttp's own runner will not do: once told to stop, it discards the rest of a body that is arriving.
    """

    def __init__(
        self,
        handle: Callable[[web.BaseRequest], Awaitable[web.StreamResponse]],
        *,
        cancels_when_caller_leaves: bool = False,
        tls: ssl.SSLContext | None = None,
    ) -> None:
        self._handle, self._tls = handle, tls
        self._server = web.Server(self._track, handler_cancellation=cancels_when_caller_leaves)
        self._connect = partial(
            _Connection,
            self._server,
            loop=asyncio.get_running_loop(),
            auto_decompress=False,
            keepalive_timeout=_IDLE_S,
            max_line_size=MAX_HEADER_BYTES,
            max_field_size=MAX_HEADER_BYTES,
            access_log=None,  # type: ignore[arg-type]
            logger=_SILENT,
        )
        self._under_way: set[asyncio.Task[None]] = set()
        self.is_stopping = False

    @asynccontextmanager
    async def serving(self, listener: socket.socket) -> AsyncIterator[None]:
        """Leaving it cuts off the requests that are still under way, and waits for their handlers to end."""
        loop = asyncio.get_running_loop()
        self._listening = await loop.create_server(
            self._connect, sock=listener, backlog=_BACKLOG, ssl=self._tls
        )
        try:
            yield
        finally:
            self._listening.close()
            for transport in self._transports():
                transport.abort()
            for task in self._under_way:
                task.cancel()
            while self._under_way:
                await asyncio.sleep(_LOOK_EVERY_S)

    async def finish_requests(self) -> None:
        """Takes no more connections, and waits until every answer has been sent."""
        self._listening.close()
        self.is_stopping = True
        while self._under_way or any(transport.get_write_buffer_size() for transport in self._transports()):
            await asyncio.sleep(_LOOK_EVERY_S)

    def _transports(self) -> list[asyncio.Transport]:
        return [connection.transport for connection in self._server.connections if connection.transport]

    async def _track(self, request: web.BaseRequest) -> web.StreamResponse:
        connection = cast(_Connection, request.protocol)
        connection.body = request.content
        connection.fail_damaged_body()
        self._under_way.add(task := request.task)
        try:
            response = await self._handle(request)
        finally:
            self._under_way.discard(task)
        if self.is_stopping:
            response.force_close()
        return response
