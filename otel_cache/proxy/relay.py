"""Passes each request to the upstream and its answer back, unchanged and chunk by chunk."""

import asyncio
import logging
import socket
import sys
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from http import HTTPStatus

from aiohttp import ClientConnectorCertificateError, ClientConnectorError, ClientError, ClientResponse, web
from aiohttp.http import HttpProcessingError

from otel_cache.proxy.admission import ProxyError, admit
from otel_cache.proxy.recording import OUR_HEADERS, Recorder, Recording
from otel_cache.proxy.upstream import MAX_HEADER_BYTES, Upstream, open_session
from otel_cache.server.settings import Settings

if sys.platform == "win32":
    from asyncio import run as run_loop
else:
    from uvloop import run as run_loop

__all__ = ["Relay", "run_loop"]

# These describe one connection, and so end with it.
_HOP_HEADERS = frozenset(
    (
        "connection",
        "expect",
        "host",
        "keep-alive",
        "proxy-authenticate",
        "proxy-authorization",
        "proxy-connection",
        "te",
        "trailer",
        "transfer-encoding",
        "upgrade",
    )
)
_BACKLOG = 1024
_LOOK_EVERY_S = 0.05
_TRUST_IT = ". Name a private authority's certificate in SSL_CERT_FILE."
_BROKEN = (ClientError, HttpProcessingError, OSError)
# aiohttp would log the lines of a malformed request, with any credential among them.
_SILENT = logging.Logger(__name__, logging.CRITICAL)


class Relay:
    """Make it on the loop that is to run it."""

    def __init__(self, upstream: Upstream, settings: Settings, recorder: Recorder) -> None:
        self._upstream, self._settings, self._recorder = upstream, settings, recorder
        self._session = open_session()
        self._server = web.Server(
            self._handle,
            # When the caller leaves, so do we, even if the upstream is silent.
            handler_cancellation=True,
            auto_decompress=False,
            max_line_size=MAX_HEADER_BYTES,
            max_field_size=MAX_HEADER_BYTES,
            access_log=None,
            logger=_SILENT,
        )
        self._under_way = 0
        self._is_stopping = False

    @asynccontextmanager
    async def serving(self, listener: socket.socket) -> AsyncIterator[None]:
        """Leaving it cuts off what is still under way, and records that."""
        loop = asyncio.get_running_loop()
        self._listening = await loop.create_server(self._server, sock=listener, backlog=_BACKLOG)
        async with self._session:
            try:
                yield
            finally:
                self._listening.close()
                for transport in self._transports():
                    transport.abort()
                while self._under_way:
                    await asyncio.sleep(_LOOK_EVERY_S)

    async def finish_requests(self) -> None:
        """Takes no more connections, and waits until every answer has been sent."""
        self._listening.close()
        self._is_stopping = True
        while self._under_way or any(transport.get_write_buffer_size() for transport in self._transports()):
            await asyncio.sleep(_LOOK_EVERY_S)

    def _transports(self) -> list[asyncio.Transport]:
        return [connection.transport for connection in self._server.connections if connection.transport]

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        self._under_way += 1
        try:
            answer, recording = await self._ask(request)
            return await self._pass_back(answer, request, recording)
        except ProxyError as error:
            return error.response()
        except Exception as error:
            # Its message could quote the request.
            logging.getLogger("otel_cache").warning("the proxy failed a request: %s", type(error).__name__)
            raise
        finally:
            self._under_way -= 1

    async def _ask(self, request: web.BaseRequest) -> tuple[ClientResponse, Recording | None]:
        body = await admit(request, self._settings)
        self._check_destination(request)
        url = self._upstream.url_for(request.raw_path)
        recording = self._recorder.begin(request.method, str(url), request.headers, body)
        headers = _end_to_end(request.headers)
        try:
            answer = await self._session.request(
                request.method, url, headers=headers, data=body or None, allow_redirects=False
            )
        except BaseException as error:
            if recording:
                recording.finish(type(error).__name__)
            if not isinstance(error, _BROKEN):
                raise
            # Other errors quote the URL, which can hold a key.
            cause = error if isinstance(error, ClientConnectorError) else type(error).__name__
            remedy = _TRUST_IT if isinstance(error, ClientConnectorCertificateError) else ""
            raise ProxyError(
                HTTPStatus.BAD_GATEWAY, f"no answer from {self._upstream.origin}: {cause}{remedy}"
            ) from None
        return answer, recording

    def _check_destination(self, request: web.BaseRequest) -> None:
        upstream = self._upstream
        # Callers with a token may have no other way to the upstream, and were given only this path of it.
        if self._settings.token and upstream.may_leave_path(request.raw_path):
            raise ProxyError(HTTPStatus.BAD_REQUEST, "a path with `..` could leave the upstream's own.")
        if (assumption := upstream.assumption) and not assumption.holds_for(request.headers, request.query):
            raise ProxyError(
                HTTPStatus.BAD_REQUEST,
                f"nothing was sent to {upstream.origin}: the request has no key of that provider, or has "
                f"another's too. Export {assumption.variable} with the URL of your gateway, or of the "
                "provider, before `otel-cache run --proxy`.",
            )

    async def _pass_back(
        self, answer: ClientResponse, request: web.BaseRequest, recording: Recording | None
    ) -> web.StreamResponse:
        response = _Verbatim(status=answer.status, reason=answer.reason, headers=_end_to_end(answer.headers))
        if self._is_stopping:
            response.force_close()
        if recording:
            recording.respond(answer.status, answer.headers)
        try:
            await response.prepare(request)
            is_last = False
            while not is_last:
                chunk = await answer.content.readany()
                is_last = answer.content.at_eof()
                if recording:
                    recording.feed(chunk, is_last=is_last)
                await (response.write_eof if is_last else response.write)(chunk)
        except BaseException as error:
            if recording:
                recording.finish(type(error).__name__)
            # An answer that was cut off must not end as a whole one does.
            if request.transport:
                request.transport.close()
            if not isinstance(error, _BROKEN):
                raise
        finally:
            answer.close()
        return response


class _Verbatim(web.StreamResponse):
    """Without the headers that aiohttp makes up where they are missing.

    Its public hook for this needs a `web.Application`, which routes each request and answers `Expect` itself.
    """

    async def _prepare_headers(self) -> None:
        missing = [name for name in ("Content-Type", "Date", "Server") if name not in self.headers]
        await super()._prepare_headers()
        for name in missing:
            self.headers.popall(name, None)


def _end_to_end(headers: Mapping[str, str]) -> list[tuple[str, str]]:
    named = headers.get("connection", "").lower().replace(",", " ").split()
    # aiohttp's client keeps a repeated header only if it is spelled the same each time.
    spellings: dict[str, str] = {}
    return [
        (spellings.setdefault(lower, name), value)
        for name, value in headers.items()
        if not ((lower := name.lower()) in _HOP_HEADERS or lower in named or lower.startswith(OUR_HEADERS))
    ]
