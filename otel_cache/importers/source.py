"""What the user asked to import: a file that may be compressed, a folder or an address."""

import gzip
import io
import os
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any, TypeVar, cast

import msgspec

from otel_cache.errors import OtelCacheError
from otel_cache.importers import parquet
from otel_cache.importers.protocol import Problem
from otel_cache.wire.compression import zstd_module
from otel_cache.wire.formats.base import decode

T = TypeVar("T")

MAX_LINE_BYTES = 128 << 20
MAX_DOCUMENT_BYTES = 512 << 20
ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
_GZIP_MAGIC = b"\x1f\x8b"
_BOM = b"\xef\xbb\xbf"
_HEAD_BYTES = 1 << 20
_START_BYTES = 1 << 14
_BUFFER_BYTES = 1 << 16
# No compressed file of nothing is larger.
_MAX_EMPTY_BYTES = 64
_FIELDS = msgspec.json.Decoder(dict[str, msgspec.Raw])


class Line(msgspec.Struct, gc=False):
    number: int
    # Without a byte order mark or the white space around it.
    text: bytes
    is_indented: bool


class Source:
    def __init__(self, name: str) -> None:
        # An address may hold a password, so no message repeats one.
        self.address = name if "://" in name else None
        self.path = Path(name)
        # Known once the file has been opened.
        self.is_compressed = False
        # What the last reading of the file had to leave out. The driver reports these.
        self.problems: list[Problem] = []
        # Damage that cut `start` or `head` short.
        self.early_damage: Problem | None = None
        # Gives `share_read`, where the position in the file does not.
        self.measure_share: Callable[[], float] | None = None
        self._disk: io.BufferedReader | None = None

    def copy(self) -> "Source":
        """For a look at the file that leaves the progress and the problems of this reading alone."""
        return Source(str(self.path))

    @cached_property
    def start(self) -> bytes:
        """Enough of the head to tell its format. Each file of a folder is asked for this."""
        return self._first(_START_BYTES)

    @cached_property
    def head(self) -> bytes:
        """The first megabyte, uncompressed. A folder or an address has none."""
        return self._first(_HEAD_BYTES)

    @cached_property
    def head_text(self) -> bytes:
        return self.head.removeprefix(_BOM).strip()

    @property
    def is_array_or_indented(self) -> bool:
        """JSON that cannot be read as one object a line."""
        text = self.start.removeprefix(_BOM).lstrip()
        return text.startswith((b"[{", b"[\n", b"[\r", b"[ ", b"{\n", b"{\r"))

    @property
    def is_json_document(self) -> bool:
        """True also of JSON Lines whose head holds only one line, since the two look alike."""
        return self.is_array_or_indented or (self.head_text.startswith(b"{") and b"\n" not in self.head_text)

    @cached_property
    def fields(self) -> set[str]:
        """In JSON Lines, the top-level names of all lines of the head, since the first may be bad ones."""
        names: set[str] = set()
        if self.is_array_or_indented or b"{" not in self.head or self.start.startswith(parquet.MAGIC):
            return names
        size = 0
        # Read again, as the head may end in the middle of its first line.
        for line in self.copy().lines():
            if line.text.startswith(b"{"):
                with suppress(ValueError, RecursionError):
                    names.update(decode(_FIELDS, line.text))
            if (size := size + len(line.text)) >= _HEAD_BYTES:
                break
        return names

    @cached_property
    def parquet_columns(self) -> dict[str, str]:
        """Each with its type in DuckDB. Empty for any other format."""
        return parquet.column_types(self.path) if self.start.startswith(parquet.MAGIC) else {}

    @property
    def size(self) -> int:
        """In bytes on disk. 0 for what is no file."""
        return os.path.getsize(self.path) if os.path.isfile(self.path) else 0

    @property
    def bytes_read(self) -> int:
        """Of those on disk."""
        return self._disk.tell() if self._disk and not self._disk.closed else self.size

    @property
    def share_read(self) -> float:
        if self.measure_share:
            return self.measure_share()
        return self.bytes_read / size if (size := self.size) else 0

    def track(self, records: Iterable[T], count: Callable[[], int]) -> Iterator[T]:
        """Makes `share_read` follow these records. They are counted only if it is asked for."""
        done, count = 0, cache(count)
        self.measure_share = lambda: done / (count() or 1)
        for record in records:
            yield record
            done += 1

    @contextmanager
    def open(self) -> Iterator[io.BufferedReader]:
        """The uncompressed bytes. Damage ends the `with` block and joins `problems`."""
        self.problems = []
        with self._open_disk() as self._disk:
            start = self._disk.peek()
            stream: Any = self._disk
            damage: tuple[type[Exception], ...] = ()
            if start.startswith(_GZIP_MAGIC):
                stream, damage = gzip.GzipFile(fileobj=stream), (EOFError, zlib.error, gzip.BadGzipFile)
            elif start.startswith(ZSTD_MAGIC):
                stream, damage = zstd_module().ZstdFile(stream), (EOFError, zstd_module().ZstdError)
            self.is_compressed = stream is not self._disk
            try:
                yield stream
            except damage as error:
                cause = f"cannot read further: the compressed data is cut short or damaged ({error})"
                self.problems.append(Problem(cause))

    def read_whole(self) -> bytes:
        """Without a byte order mark. Raises OtelCacheError if the file is damaged or too large."""
        document = bytearray()
        with self.open() as stream:
            while len(document) <= MAX_DOCUMENT_BYTES and (chunk := stream.read(_BUFFER_BYTES)):
                document += chunk if document else chunk.removeprefix(_BOM)
        if self.problems:
            raise OtelCacheError(f"{self.path}: {self.problems[0].cause}.")
        if len(document) > MAX_DOCUMENT_BYTES:
            raise OtelCacheError(
                f"{self.path} is one JSON document beyond the limit of {MAX_DOCUMENT_BYTES >> 20} MB. "
                "Export a shorter period."
            )
        # A copy as bytes would double the memory.
        return cast(bytes, document)

    def read_json(self, shape: Any = Any) -> Any:
        """The whole file as one document. Raises OtelCacheError with the cause if it is none, or too large.

        `shape` is a type for msgspec. What it leaves out or keeps as `Raw` takes no further memory.
        """
        try:
            return decode(msgspec.json.Decoder(shape), self.read_whole())
        except msgspec.ValidationError as error:
            raise OtelCacheError(f"{self.path} is not laid out as its kind is: {error}.") from None
        except (ValueError, RecursionError) as error:
            raise OtelCacheError(f"{self.path} is not valid JSON: {error}.") from None

    def lines(self, *, offset: int = 0, first_number: int = 1) -> Iterator[Line]:
        """Those that are not blank. One beyond the limit is never held in memory, and joins `problems`."""
        with self.open() as stream:
            stream.seek(offset)
            read_line = partial(stream.readline, MAX_LINE_BYTES + 1)
            for number, line in enumerate(iter(read_line, b""), first_number):
                if len(line) > MAX_LINE_BYTES:
                    cause = f"the line is longer than the limit of {MAX_LINE_BYTES >> 20} MB"
                    self.problems.append(Problem(cause, number))
                    while line and not line.endswith(b"\n"):
                        line = stream.readline(_BUFFER_BYTES)
                elif text := line.strip().removeprefix(_BOM):
                    yield Line(number, text, line[:1].isspace())

    def _first(self, size: int) -> bytes:
        if self.address or os.path.isdir(self.path):
            return b""
        first, copy = bytearray(), self.copy()
        with copy.open() as stream:
            # Each read gives what it can, so damage further on does not cost the start.
            while len(first) < size and (chunk := stream.read1(size - len(first))):
                first += chunk
        if not first and self.size > _MAX_EMPTY_BYTES:
            raise OtelCacheError(f"{self.path} is compressed, and cut short or damaged from the start.")
        self.early_damage = next(iter(copy.problems), self.early_damage)
        return bytes(first)

    def _open_disk(self) -> io.BufferedReader:
        if self.address:
            raise OtelCacheError("This kind is read from a file, and was given an address.")
        try:
            if self.path.exists() and not self.path.is_file():
                raise OtelCacheError(f"{self.path} is not a regular file. Save it to one.")
            return io.BufferedReader(io.FileIO(self.path), _BUFFER_BYTES)
        except OSError as error:
            raise OtelCacheError(f"Cannot read {self.path}: {error.strerror}.") from None
