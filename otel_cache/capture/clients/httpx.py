"""httpx and httpx2, sync and async.

The wrapped method is the client's step that calls its transport. It sees every kind of transport, and it lies
outside the stock httpx instrumentation, so the current span is the SDK's whichever was installed first.
"""

from collections.abc import AsyncIterator, Awaitable, Iterator
from types import ModuleType
from typing import Any

from otel_cache.capture.exchange import Exchange, Recorder
from otel_cache.capture.guard import guarded
from otel_cache.capture.patching import Method, Patches

SEND = "_send_single_request"


def _read(request: Any) -> tuple[bytes | None, str | None]:
    betas = [value for name, value in request.headers.raw if name.lower() == b"anthropic-beta"]
    # A streamed body has no content, and reading it would use it up.
    return getattr(request, "_content", None), b",".join(betas).decode("latin-1")


class _Tee:
    def __init__(self, stream: Any, exchange: Exchange) -> None:
        self._stream = stream
        self._exchange = exchange

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_stream"), name)


class _SyncTee(_Tee):
    def __iter__(self) -> Iterator[bytes]:
        exchange, is_plain = self._exchange, None
        try:
            for chunk in self._stream:
                if not (is_plain and type(chunk) is bytes and is_plain(chunk)):
                    exchange.feed(chunk)
                    is_plain = exchange.is_plain
                yield chunk
        except BaseException as error:
            exchange.abandon(error)
            raise
        exchange.end()

    def close(self) -> None:
        self._exchange.abandon()
        self._stream.close()


class _AsyncTee(_Tee):
    def __aiter__(self) -> AsyncIterator[bytes]:
        return _Chunks(self._stream.__aiter__(), self._exchange)

    async def aclose(self) -> None:
        self._exchange.abandon()
        await self._stream.aclose()


class _Chunks:
    """Stands in for the stream's generator. A real one around it would race the event loop to finalise it."""

    def __init__(self, chunks: Any, exchange: Exchange) -> None:
        self._chunks = chunks
        self._exchange = exchange

    def __aiter__(self) -> "_Chunks":
        return self

    async def __anext__(self) -> bytes:
        try:
            chunk: bytes = await self._chunks.__anext__()
        except StopAsyncIteration:
            self._exchange.end()
            raise
        except BaseException as error:
            self._exchange.abandon(error)
            raise
        is_plain = self._exchange.is_plain
        if not (is_plain and type(chunk) is bytes and is_plain(chunk)):
            self._exchange.feed(chunk)
        return chunk

    def asend(self, value: None) -> Awaitable[bytes]:
        return self.__anext__()

    async def athrow(self, *error: Any) -> Any:
        return await self._chunks.athrow(*error)

    async def aclose(self) -> None:
        if hasattr(self._chunks, "aclose"):
            await self._chunks.aclose()


@guarded
def _watch(response: Any, exchange: Exchange, tee: type[_Tee]) -> None:
    headers = {
        name.decode("latin-1").lower(): value.decode("latin-1") for name, value in response.headers.raw
    }
    # Some transports hand over a response that is already read and decoded.
    content = getattr(response, "_content", None)
    if content is not None:
        headers.pop("content-encoding", None)
        headers.pop("content-length", None)
    if not exchange.respond(response.status_code, headers):
        return
    if content is None:
        response.stream = tee(response.stream, exchange)
    else:
        exchange.feed(content)
        exchange.end()


def patch(httpx: ModuleType, patches: Patches, recorder: Recorder) -> None:
    sync_tee = type("SyncTee", (_SyncTee, httpx.SyncByteStream), {})
    async_tee = type("AsyncTee", (_AsyncTee, httpx.AsyncByteStream), {})

    def begin(request: Any) -> Exchange | None:
        return recorder.begin(request.method, request.url, lambda: _read(request))

    def wrap_sync(send: Method) -> Method:
        def watched(client: Any, request: Any) -> Any:
            exchange = begin(request)
            if exchange is None:
                return send(client, request)
            with exchange:
                if exchange.detour is None:
                    response = send(client, request)
                else:
                    response = exchange.detour.send(httpx, request, lambda: send(client, request))
            _watch(response, exchange, sync_tee)
            return response

        return watched

    def wrap_async(send: Method) -> Method:
        async def watched(client: Any, request: Any) -> Any:
            exchange = begin(request)
            if exchange is None:
                return await send(client, request)
            with exchange:
                if exchange.detour is None:
                    response = await send(client, request)
                else:
                    response = await exchange.detour.asend(httpx, request, lambda: send(client, request))
            _watch(response, exchange, async_tee)
            return response

        return watched

    patches.wrap(httpx.Client, SEND, wrap_sync)
    patches.wrap(httpx.AsyncClient, SEND, wrap_async)
