"""aiohttp, which google-genai and aiobotocore use for their async calls."""

from collections.abc import Awaitable
from types import ModuleType
from typing import Any

import msgspec

from otel_cache.capture.ancestry import loaded
from otel_cache.capture.clients.body_reader import BodyProxy, as_bytes, wanted_headers
from otel_cache.capture.guard import guarded, report
from otel_cache.capture.patching import Method, Patches
from otel_cache.capture.recorder import Attempt, Begin


class _ContentTee(BodyProxy):
    """An aiohttp StreamReader."""

    __slots__ = ()

    def _passed(self, chunk: bytes) -> bytes:
        self._attempt.feed(chunk)
        if self._reader.at_eof():
            self._attempt.end()
        return chunk

    async def _pull(self, reading: Awaitable[Any]) -> Any:
        try:
            return await reading
        except BaseException as error:
            # A reader survives a cancelled read, which is how `wait_for` polls a slow stream.
            if self._reader.exception() is not None:
                self._attempt.abandon(error)
            raise

    async def read(self, n: int = -1) -> bytes:
        return self._passed(await self._pull(self._reader.read(n)))

    async def readany(self) -> bytes:
        return self._passed(await self._pull(self._reader.readany()))

    async def readline(self, **options: Any) -> bytes:
        return self._passed(await self._pull(self._reader.readline(**options)))

    async def readuntil(self, *args: Any, **options: Any) -> bytes:
        return self._passed(await self._pull(self._reader.readuntil(*args, **options)))

    async def readexactly(self, n: int) -> bytes:
        return self._passed(await self._pull(self._reader.readexactly(n)))

    async def readchunk(self) -> tuple[bytes, bool]:
        chunk, ends_chunk = await self._pull(self._reader.readchunk())
        return self._passed(chunk), ends_chunk

    def read_nowait(self, n: int = -1) -> bytes:
        return self._passed(self._reader.read_nowait(n))

    # aiohttp's own iterators, reading through this object.
    def __aiter__(self) -> Any:
        return type(self._reader).__aiter__(self)

    def iter_any(self) -> Any:
        return type(self._reader).iter_any(self)

    def iter_chunked(self, n: int) -> Any:
        return type(self._reader).iter_chunked(self, n)

    def iter_chunks(self) -> Any:
        return type(self._reader).iter_chunks(self)

    def set_exception(self, *args: Any, **kwargs: Any) -> None:
        """Called when the response is closed or released."""
        self._attempt.abandon()
        self._reader.set_exception(*args, **kwargs)


@guarded
def request_body(options: dict[str, Any]) -> bytes | None:
    if (value := options.get("json")) is not None:
        try:
            return msgspec.json.encode(value)
        except (TypeError, ValueError):
            return None
    data: Any = options.get("data")
    # aiohttp's in-memory payloads keep their bytes here.
    return as_bytes(data._value if isinstance(data, loaded("aiohttp.payload", "Payload")) else data)


def request_url(session: Any, url: object) -> object:
    """The URL with the session's base. One that aiohttp will refuse is left for it to refuse."""
    try:
        return url if session._base_url is None else session._build_url(url)
    except AttributeError as error:
        # aiohttp has renamed these. An absolute URL can do without them.
        report(error)
        return url
    except Exception:
        return ""


@guarded
def _watch(response: Any, attempt: Attempt, session: Any, options: dict[str, Any]) -> None:
    headers = {name.lower(): value for name, value in response.headers.items()}
    decompress = options.get("auto_decompress")
    if session.auto_decompress if decompress is None else decompress:
        headers.pop("content-encoding", None)
    if not attempt.respond(response.status, headers):
        return
    if response.content.at_eof():
        # Empty, or already read by a middleware.
        attempt.feed(response._body or b"")
        attempt.end()
    else:
        response.content = _ContentTee(response.content, attempt)


def patch(client: ModuleType, patches: Patches, begin: Begin) -> None:
    def wrap(send: Method) -> Method:
        async def watched(session: Any, method: str, str_or_url: Any, **options: Any) -> Any:
            attempt = begin(
                str(method).upper(),
                request_url(session, str_or_url),
                lambda: (
                    request_body(options),
                    wanted_headers(session.headers) | wanted_headers(options.get("headers")),
                ),
            )
            if attempt is None:
                return await send(session, method, str_or_url, **options)
            with attempt:
                response = await send(session, method, str_or_url, **options)
            _watch(response, attempt, session, options)
            return response

        return watched

    patches.wrap(client.ClientSession, "_request", wrap)
