"""httpx and httpx2, sync and async.

The wrapped method is the client's step that calls its transport. It sees every kind of transport, and it lies
outside the stock httpx instrumentation, so the current span is the SDK's whichever was installed first.
"""

from collections.abc import AsyncIterator, Awaitable, Iterator
from functools import partial
from types import ModuleType
from typing import Any

from otel_cache.capture.guard import report
from otel_cache.capture.patching import Method, Patches
from otel_cache.capture.recorder import Attempt, Begin
from otel_cache.exchange import RESPONSE_HEADERS
from otel_cache.wire.sender import REQUEST_HEADERS

SEND = "_send_single_request"
_REQUEST_HEADERS = {name.encode(): name for name in REQUEST_HEADERS}
_RESPONSE_HEADERS = {name.encode(): name for name in RESPONSE_HEADERS}


def _read(request: Any) -> tuple[bytes | None, dict[str, str]]:
    found: dict[str, str] = {}
    for _, lower_name, value in _fields(request.headers):
        if lower_name in _REQUEST_HEADERS:
            name, text = _REQUEST_HEADERS[lower_name], value.decode("latin-1")
            found[name] = f"{found[name]},{text}" if name in found else text
    return _content(request), found


def _fields(headers: Any) -> list[tuple[bytes, bytes, bytes]]:
    """Each name, the same in lower case, and its value. Every public view of them is a copy."""
    return getattr(headers, "_list", None) or [(name, name.lower(), value) for name, value in headers.raw]


def _content(message: Any) -> bytes | None:
    """The body of a request or response. None for a stream, which reading would use up."""
    try:
        content: bytes = message.content
    # The base class of RequestNotRead and ResponseNotRead.
    except RuntimeError:
        return None
    return content


class _Tee:
    def __init__(self, stream: Any, attempt: Attempt) -> None:
        self._stream = stream
        self._attempt = attempt

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_stream"), name)


class SyncTee(_Tee):
    def __iter__(self) -> Iterator[bytes]:
        attempt, can_skip = self._attempt, None
        try:
            for chunk in self._stream:
                if not (can_skip and can_skip(chunk)):
                    attempt.feed(chunk)
                    can_skip = attempt.exchange.can_skip
                yield chunk
        except BaseException as error:
            attempt.abandon(error)
            raise
        attempt.end()

    def close(self) -> None:
        if self._attempt.is_open:
            self._attempt.abandon()
        self._stream.close()


class _AsyncTee(_Tee):
    def __aiter__(self) -> AsyncIterator[bytes]:
        return AsyncChunks(self._stream.__aiter__(), self._attempt)

    async def aclose(self) -> None:
        self._attempt.abandon()
        await self._stream.aclose()


class AsyncChunks:
    """Stands in for the stream's generator. A real one around it would race the event loop to finalise it."""

    def __init__(self, chunks: Any, attempt: Attempt) -> None:
        self._chunks = chunks
        self._attempt = attempt

    def __aiter__(self) -> "AsyncChunks":
        return self

    async def __anext__(self) -> bytes:
        try:
            chunk: bytes = await self._chunks.__anext__()
        except StopAsyncIteration:
            self._attempt.end()
            raise
        except BaseException as error:
            self._attempt.abandon(error)
            raise
        can_skip = self._attempt.exchange.can_skip
        if not (can_skip and can_skip(chunk)):
            self._attempt.feed(chunk)
        return chunk

    def asend(self, value: None) -> Awaitable[bytes]:
        return self.__anext__()

    async def athrow(self, *error: Any) -> Any:
        return await self._chunks.athrow(*error)

    async def aclose(self) -> None:
        if hasattr(self._chunks, "aclose"):
            await self._chunks.aclose()


def _watch(response: Any, attempt: Attempt, tee: type[_Tee]) -> None:
    try:
        headers = {}
        for _, lower_name, value in _fields(response.headers):
            if lower_name in _RESPONSE_HEADERS:
                headers[_RESPONSE_HEADERS[lower_name]] = value.decode("latin-1")
        # Some transports hand over a response that is already read and decoded.
        # Asking any other for its content would raise, which is slow.
        content = _content(response) if response.is_closed or hasattr(response, "_content") else None
        if content is not None:
            headers.pop("content-encoding", None)
        if not attempt.respond(response.status_code, headers):
            return
        if content is None:
            response.stream = tee(response.stream, attempt)
        else:
            attempt.feed(content)
            attempt.end()
    except Exception as error:
        report(error)


def patch(httpx: ModuleType, patches: Patches, begin: Begin) -> None:
    sync_tee = type("SyncTee", (SyncTee, httpx.SyncByteStream), {})
    async_tee = type("AsyncTee", (_AsyncTee, httpx.AsyncByteStream), {})

    def wrap_sync(send: Method) -> Method:
        def watched(client: Any, request: Any) -> Any:
            attempt = begin(request.method, request.url, partial(_read, request))
            if attempt is None:
                return send(client, request)
            with attempt:
                response = send(client, request)
            _watch(response, attempt, sync_tee)
            return response

        return watched

    def wrap_async(send: Method) -> Method:
        async def watched(client: Any, request: Any) -> Any:
            attempt = begin(request.method, request.url, partial(_read, request))
            if attempt is None:
                return await send(client, request)
            with attempt:
                response = await send(client, request)
            _watch(response, attempt, async_tee)
            return response

        return watched

    patches.wrap(httpx.Client, SEND, wrap_sync)
    patches.wrap(httpx.AsyncClient, SEND, wrap_async)
