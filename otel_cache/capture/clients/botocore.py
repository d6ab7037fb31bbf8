"""botocore, and so boto3. aiobotocore sends through aiohttp or httpx, and is seen there."""

from collections.abc import Iterator
from types import ModuleType
from typing import Any

from otel_cache.capture.clients.body_reader import BodyProxy, as_bytes, wanted_headers
from otel_cache.capture.guard import guarded
from otel_cache.capture.patching import Method, Patches
from otel_cache.capture.recorder import Attempt, Begin


class _RawTee(BodyProxy):
    """A urllib3 response."""

    __slots__ = ()

    def _pull(self, read: Method, *args: Any, **kwargs: Any) -> Any:
        try:
            return read(*args, **kwargs)
        except BaseException as error:
            self._attempt.abandon(error)
            raise

    def _passed(self, chunk: bytes, *, last: bool) -> bytes:
        self._attempt.feed(chunk)
        if last:
            self._attempt.end()
        return chunk

    def read(self, amt: int | None = None, *args: Any, **kwargs: Any) -> bytes:
        chunk = self._pull(self._reader.read, amt, *args, **kwargs)
        return self._passed(chunk, last=amt is None or amt < 0 or (amt > 0 and not chunk))

    def read1(self, amt: int | None = None, *args: Any, **kwargs: Any) -> bytes:
        chunk = self._pull(self._reader.read1, amt, *args, **kwargs)
        return self._passed(chunk, last=amt != 0 and not chunk)

    def readline(self, size: int = -1) -> bytes:
        line = self._pull(self._reader.readline, size)
        return self._passed(line, last=size != 0 and not line)

    def readlines(self, hint: int = -1) -> list[bytes]:
        lines: list[bytes] = self._pull(self._reader.readlines, hint)
        self._passed(b"".join(lines), last=hint <= 0)
        return lines

    def readinto(self, buffer: Any) -> int:
        count: int = self._pull(self._reader.readinto, buffer)
        view = memoryview(buffer).cast("B")
        self._passed(bytes(view[:count]), last=len(view) > 0 and not count)
        return count

    def _tee(self, chunks: Iterator[bytes]) -> Iterator[bytes]:
        while (chunk := self._pull(next, chunks, None)) is not None:
            self._attempt.feed(chunk)
            yield chunk
        self._attempt.end()

    def stream(self, *args: Any, **kwargs: Any) -> Iterator[bytes]:
        return self._tee(self._reader.stream(*args, **kwargs))

    def __iter__(self) -> Iterator[bytes]:
        return self._tee(iter(self._reader))

    @property
    def data(self) -> bytes:
        return self._passed(self._reader.data, last=True)

    def close(self) -> None:
        self._attempt.abandon()
        self._reader.close()

    def __enter__(self) -> "_RawTee":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


@guarded
def _watch(response: Any, attempt: Attempt, *, is_read: bool) -> None:
    headers = {name.lower(): value for name, value in response.headers.items()}
    if not attempt.respond(response.status_code, headers):
        return
    if is_read:
        attempt.feed(response.content)
        attempt.end()
    else:
        response.raw = _RawTee(response.raw, attempt)


def patch(httpsession: ModuleType, patches: Patches, begin: Begin) -> None:
    def wrap(send: Method) -> Method:
        def watched(session: Any, request: Any) -> Any:
            attempt = begin(
                request.method, request.url, lambda: (as_bytes(request.body), wanted_headers(request.headers))
            )
            if attempt is None:
                return send(session, request)
            with attempt:
                response = send(session, request)
            _watch(response, attempt, is_read=not request.stream_output)
            return response

        return watched

    patches.wrap(httpsession.URLLib3Session, "send", wrap)
