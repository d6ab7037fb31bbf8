"""Passes each request to the upstream and its answer back, unchanged and chunk by chunk."""

import logging
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from http import HTTPStatus

from aiohttp import (
    ClientConnectorCertificateError,
    ClientConnectorError,
    ClientError,
    ClientResponse,
    StreamReader,
    web,
)
from aiohttp.http import HttpProcessingError

from otel_cache.proxy.admission import ProxyError, admit, read_within_limit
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
        body: bytes | StreamReader
        # Uploads are not held. aiohttp may send any method but POST twice, which needs the whole body.
        if call is None and request.method == "POST" and request.body_exists:
            await invite_body(request)
            body = request.content
        else:
            body = await read_within_limit(request, self._settings)
            if call is not None:
                recording = self._recorder.begin(call, request.method, str(url), request.headers, body)
        headers = end_to_end(request.headers)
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

    async def _pass_back(
        self, answer: ClientResponse, request: web.BaseRequest, recording: Recording | None
    ) -> web.StreamResponse:
        response = _Verbatim(answer)
        if self.server.is_stopping:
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
