"""Reads a client's request, and stands in for the reader of its response's body."""

import io
from collections.abc import Iterable
from typing import Any

from otel_cache.capture.recorder import Attempt
from otel_cache.wire.sender import REQUEST_HEADERS


class BodyProxy:
    """Has the reader's type and attributes. A subclass overrides the methods that hand out bytes."""

    __slots__ = ("_attempt", "_reader")
    _attempt: Attempt
    _reader: Any

    def __init__(self, reader: Any, attempt: Attempt) -> None:
        object.__setattr__(self, "_reader", reader)
        object.__setattr__(self, "_attempt", attempt)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._reader)

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_reader"), name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._reader, name, value)

    def __repr__(self) -> str:
        return repr(self._reader)


def wanted_headers(headers: Any) -> dict[str, str]:
    """Of a mapping. An iterator of pairs is left for the client to use up."""
    return {
        name.lower(): value.decode("latin-1") if isinstance(value, bytes) else str(value)
        for name, value in (headers.items() if hasattr(headers, "items") else ())
        if name.lower() in REQUEST_HEADERS
    }


def decoded_headers(pairs: Iterable[tuple[str, str]]) -> dict[str, str]:
    """A response's headers, as they would be for the body that the client has decompressed."""
    headers = {name.lower(): value for name, value in pairs}
    headers.pop("content-encoding", None)
    return headers


def as_bytes(body: object) -> bytes | None:
    """A request body that is in memory. Files and generators are left unread."""
    if isinstance(body, str):
        return body.encode(errors="replace")
    if isinstance(body, io.BytesIO):
        return body.getvalue()[body.tell() :]
    return bytes(body) if isinstance(body, bytes | bytearray | memoryview) else None
