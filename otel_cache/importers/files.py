"""Opens a file that may be compressed, and tells its kind from its content."""

import gzip
import io
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import IO, Any

import msgspec

from otel_cache.errors import OtelCacheError
from otel_cache.wire.compression import zstd_module

MAX_LINE_BYTES = 128 << 20
BOM = b"\xef\xbb\xbf"
_HEAD_BYTES = 1 << 20
_GZIP, _ZSTD = b"\x1f\x8b", b"\x28\xb5\x2f\xfd"
_fields = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
_UNREADABLE = {
    (b"\xff\xfe", b"\xfe\xff"): "is UTF-16 text. Save it as UTF-8",
    (
        b"PK\x03\x04",
        b"\xd0\xcf\x11\xe0",
    ): "is a workbook or a zip archive. Save the sheet as CSV, or unpack it",
    (b"BZh", b"\xfd7zXZ"): "is compressed with bzip2 or xz. Unpack it, or use gzip or zstd",
}


class Kind(StrEnum):
    empty = "empty file"
    exchange_log = "exchange log"
    otlp = "OTLP file"
    csv = "CSV usage table"
    json_lines = "JSON Lines usage table"
    parquet = "Parquet usage table"


class DamagedError(Exception):
    """The rest of a file cannot be read. What came before is good."""


@dataclass(frozen=True)
class Content:
    stream: IO[bytes]
    compressed: bool
    # How many of the bytes on disk have been read.
    position: Callable[[], int]

    def lines(self) -> Iterator[bytes | None]:
        """None stands for a line beyond the limit, which is never held in memory."""
        readline = self.stream.readline
        while line := readline(MAX_LINE_BYTES + 1):
            if len(line) <= MAX_LINE_BYTES:
                yield line
                continue
            while line and not line.endswith(b"\n"):
                line = readline(_HEAD_BYTES)
            yield None


TOO_LONG = f"the line is longer than the limit of {MAX_LINE_BYTES >> 20} MB"


@contextmanager
def open_content(path: Path) -> Iterator[Content]:
    """Raises DamagedError where compressed data is cut short or corrupt."""
    try:
        if path.exists() and not path.is_file():
            what = (
                "a directory. Name the files in it" if path.is_dir() else "not a regular file. Save it to one"
            )
            raise OtelCacheError(f"{path} is {what}.")
        raw = io.BufferedReader(io.FileIO(path), 1 << 18)
    except OSError as error:
        raise OtelCacheError(f"Cannot read {path}: {error.strerror}.") from None
    with raw:
        start = raw.peek(4)
        stream: Any = raw
        damage: tuple[type[Exception], ...] = (EOFError, zlib.error, gzip.BadGzipFile)
        if start.startswith(_GZIP):
            stream = gzip.GzipFile(fileobj=raw)
        elif start.startswith(_ZSTD):
            stream, damage = zstd_module().ZstdFile(raw), (EOFError, zstd_module().ZstdError)
        try:
            yield Content(stream, stream is not raw, raw.tell)
        except damage as error:
            raise DamagedError(f"the compressed data is cut short or damaged ({error})") from None


def detect(path: Path) -> Kind:
    head = bytearray()
    with suppress(DamagedError), open_content(path) as content:
        while len(head) < _HEAD_BYTES and (line := content.stream.readline(_HEAD_BYTES)):
            head += line
    if not head and path.stat().st_size > 64:
        raise OtelCacheError(f"{path} is compressed, and damaged from the start.")
    return _kind_of(path, bytes(head))


def _kind_of(path: Path, head: bytes) -> Kind:
    text = head.removeprefix(BOM).strip()
    if not text:
        return Kind.empty
    if head.startswith(b"PAR1"):
        return Kind.parquet
    for starts, reason in _UNREADABLE.items():
        if head.startswith(starts):
            raise OtelCacheError(f"{path} {reason}.")
    # The first lines may be the bad ones.
    names: set[str] = set()
    for line in text.split(b"\n", 100)[:100]:
        with suppress(msgspec.DecodeError, ValueError, RecursionError):
            names.update(_fields(line))
    is_exchange = bool(names & {"request", "response", "response_base64"})
    if is_exchange and "url" in names:
        return Kind.exchange_log
    from otel_cache.importers.otlp_file import looks_like_otlp
    from otel_cache.importers.usage_table_columns import holds_counts

    if looks_like_otlp(head):
        return Kind.otlp
    if text.startswith((b"[{", b"[\n", b"[\r", b"[ ", b"{\n", b"{\r")):
        raise OtelCacheError(
            f"{path} is one JSON document, and import needs one object a line. "
            "Convert it with `jq -c '.[]'` for an array, or `jq -c .` for indented objects."
        )
    if b"}\r{" in text:
        raise OtelCacheError(f"{path} ends its lines with a carriage return alone. Save it with LF or CRLF.")
    if holds_counts([*names, *(["input_tokens"] if "usage" in names else [])]):
        return Kind.json_lines
    if is_exchange or "url" in names or (not names and text.startswith(b"{")):
        return Kind.exchange_log
    return Kind.json_lines if names else Kind.csv
