"""Passes each request to the upstream and its answer back, unchanged and chunk by chunk."""

import asyncio
import logging
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from http import HTTPStatus

from aiohttp import (
    BytesPayload,
    ClientConnectionError,
    ClientConnectorCertificateError,
    ClientConnectorError,
    ClientError,
    ClientHandlerType,
    ClientOSError,
    ClientRequest,
    ClientResponse,
    HttpVersion11,
    ServerDisconnectedError,
    StreamReader,
    web,
)
from aiohttp.abc import AbstractStreamWriter
from aiohttp.http import HttpProcessingError

from otel_cache.proxy.admission import ProxyError, admit, read_within_limit
from otel_cache.proxy.assumption import providers_own
from otel_cache.proxy.headers import as_text, end_to_end
from otel_cache.proxy.recording import Recorder, Recording, recognize_call
from otel_cache.proxy.upstream import Upstream, open_session
from otel_cache.server.listening import HttpServer, invite_body
from otel_cache.server.settings import Settings

_TRUST_IT = ". Name a private authority's certificate in SSL_CERT_FILE."
_BROKEN = (ClientError, HttpProcessingError, OSError)


class Relay:
    """Make it on the loop that is to run it."""

    def __init__(self, upstream: Upstream, settings: Settings, recorder: Recorder) -> None:
        self._upstream, self._settings, self._recorder = upstream, settings, recorder
        self._session = open_session()
        # When the caller leaves, so do we, even if the upstream is silent.
        self.server = HttpServer(self._handle, cancels_when_caller_leaves=True)

    @asynccontextmanager
    async def serving(self, listener: socket.socket) -> AsyncIterator[None]:
        """Leaving it cuts off what is still under way, and records that."""
        async with self._session, self.server.serving(listener):
            yield

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        try:
            answer, recording = await self._ask(request)
            return await self._pass_back(answer, request, recording)
        except ProxyError as error:
            return error.response()
        except Exception as error:
            # Its message could quote the request.
            logging.getLogger("otel_cache").warning("the proxy failed a request: %s", type(error).__name__)
            raise

    async def _ask(self, request: web.BaseRequest) -> tuple[ClientResponse, Recording | None]:
        admit(request, self._settings, self._upstream)
        url = self._upstream.url_for(request.raw_path)
        call, recording = recognize_call(request.method, str(url)), None
        body: _HeldBody | StreamReader | None = None
        if call is not None:
            content = await read_within_limit(request, self._settings)
            recording = self._recorder.begin(call, request.method, str(url), request.headers, content)
            body = _HeldBody(content) if content else None
        elif request.body_exists:
            await invite_body(request)
            body = request.content
        headers = end_to_end(request.headers)
        try:
            answer = await self._session.request(
                request.method,
                url,
                headers=providers_own(headers) if self._upstream.assumption else headers,
                data=body,
                allow_redirects=False,
                middlewares=[_send_once] if body is request.content else None,
            )
        except BaseException as error:
            if recording:
                has_left = isinstance(error, asyncio.CancelledError)
                may_be_billed = has_left and isinstance(body, _HeldBody) and body.is_sent
                recording.finish(type(error).__name__, may_be_billed=may_be_billed)
            if not isinstance(error, _BROKEN):
                raise
            # Other errors quote the URL, which can hold a key.
            cause = error if isinstance(error, ClientConnectorError) else type(error).__name__
            remedy = _TRUST_IT if isinstance(error, ClientConnectorCertificateError) else ""
            raise ProxyError(
                HTTPStatus.BAD_GATEWAY, f"no answer from {self._upstream.origin}: {cause}{remedy}"
            ) from None
        return answer, recording

    async def _pass_back(
        self, answer: ClientResponse, request: web.BaseRequest, recording: Recording | None
    ) -> web.StreamResponse:
        response = _Verbatim(answer)
        # HTTP/1.0 has no chunks, so only closing can end an answer without a length.
        if self.server.is_stopping or (request.version < HttpVersion11 and response.content_length is None):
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


async def _send_once(request: ClientRequest, send: ClientHandlerType) -> ClientResponse:
    """aiohttp would repeat a PUT after these errors, but an upload is not held, so its start is gone."""
    try:
        return await send(request)
    except ClientConnectorError:
        raise
    except (ClientOSError, ServerDisconnectedError):
        raise ClientConnectionError from None


class _HeldBody(BytesPayload):
    is_sent = False

    async def write_with_length(self, writer: AbstractStreamWriter, content_length: int | None) -> None:
        await super().write_with_length(writer, content_length)
        self.is_sent = True


class _Verbatim(web.StreamResponse):
    """The answer's status and headers, without those that aiohttp makes up where they are missing.

    aiohttp's public hook needs a `web.Application`, which routes each request and answers `Expect` itself.
    A version without the two private names here would still relay, and add its headers.
    """

    def __init__(self, answer: ClientResponse) -> None:
        reason = answer.reason and as_text(answer.reason)
        super().__init__(status=answer.status, reason=reason, headers=end_to_end(answer.headers))
        # An answer that has come whole goes on in one write.
        self._send_headers_immediately = not answer.content.is_eof()

    async def _prepare_headers(self) -> None:
        missing = [name for name in ("Content-Type", "Date", "Server") if name not in self.headers]
        await super()._prepare_headers()
        for name in missing:
            self.headers.popall(name, None)
