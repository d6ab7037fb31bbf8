"""Undoes a Content-Encoding in pieces of bounded size, with the libraries that the client itself uses."""

import sys
import zlib
from collections.abc import Callable, Iterator
from functools import reduce
from importlib import import_module
from importlib.util import find_spec
from typing import Any

Inflate = Callable[[bytes], Iterator[bytes]]

_PIECE = 1 << 18
# As many stacked codings as the HTTP clients undo.
_MAX_CODINGS = 5
_GZIP_FIRST_BYTE = 0x1F
_ZLIB_METHOD_MASK = 0x0F
# Tells zlib to accept either its own wrapper or gzip's.
_EITHER_WRAPPER = 32 + zlib.MAX_WBITS


def zstd_module() -> Any:
    return import_module("compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd")


def inflater(content_encoding: str) -> Inflate | None:
    """None if nothing needs undoing. Like the HTTP clients, it ignores a coding that it does not know."""
    codings = [coding.strip() for coding in content_encoding.lower().split(",")]
    steps = [_CODINGS[coding]() for coding in reversed(codings[:_MAX_CODINGS]) if coding in _CODINGS]
    return reduce(_then, steps) if steps else None


def _then(first: Inflate, second: Inflate) -> Inflate:
    return lambda data: (piece for part in first(data) if part for piece in second(part))


class _Zlib:
    """gzip, or deflate with or without its wrapper. A body may hold several gzip members."""

    _state: Any = None

    def __call__(self, data: bytes) -> Iterator[bytes]:
        while data:
            if self._state is None or self._state.eof:
                wrapped = data[0] == _GZIP_FIRST_BYTE or data[0] & _ZLIB_METHOD_MASK == zlib.DEFLATED
                self._state = zlib.decompressobj(_EITHER_WRAPPER if wrapped else -zlib.MAX_WBITS)
            piece = self._state.decompress(data, _PIECE)
            yield piece
            while len(piece) == _PIECE and not self._state.eof:
                piece = self._state.decompress(self._state.unconsumed_tail, _PIECE)
                yield piece
            data = self._state.unused_data


class _Zstd:
    _state: Any = None

    def __call__(self, data: bytes) -> Iterator[bytes]:
        while data:
            if self._state is None or self._state.eof:
                self._state = zstd_module().ZstdDecompressor()
            yield self._state.decompress(data, _PIECE)
            while not (self._state.eof or self._state.needs_input):
                yield self._state.decompress(b"", _PIECE)
            data = self._state.unused_data


class _Brotli:
    """Needs version 1.2 of either binding, the first that can limit its output."""

    _state: Any = None

    def __call__(self, data: bytes) -> Iterator[bytes]:
        if self._state is None:
            self._state = import_module("brotli" if find_spec("brotli") else "brotlicffi").Decompressor()
        while piece := self._state.process(data, output_buffer_limit=_PIECE):
            yield piece
            data = b""


_CODINGS: dict[str, Callable[[], Inflate]] = {
    "gzip": _Zlib,
    "x-gzip": _Zlib,
    "deflate": _Zlib,
    "zstd": _Zstd,
    "br": _Brotli,
}
