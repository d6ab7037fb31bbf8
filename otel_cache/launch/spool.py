"""The files through which an application's processes hand their calls to `run`, one JSON record a line."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from otel_cache.call import Call

# `run` empties a file every few seconds, so one this long has lost its reader.
_ABANDONED_BYTES = 64 << 20
_FLAGS = os.O_WRONLY | os.O_APPEND | os.O_CREAT | getattr(os, "O_BINARY", 0)


class Settings(Struct, kw_only=True):
    """What `run` tells the application's processes, through the environment."""

    spool: str
    db: str
    service: str | None
    default_service: str
    version: str | None
    forwards: bool
    # For an application in another environment, which borrows our packages if it can load them.
    import_roots: list[str]
    extension_suffix: str
    # With `--show-diffs` on a terminal: the socket at which `run` takes requests.
    diffs_socket: str | None = None


class HttpSpan(Struct, array_like=True):
    """Its fields keep their order, as a spool that an older version left behind must still be read."""

    name: str
    scope: str
    start_ns: int
    end_ns: int
    attributes: dict[str, Any]
    failed: bool


class Record(Struct, array_like=True):
    call: Call
    error_type: str | None = None
    # True when the application has no tracing, so that `run` sends the call to the OTLP endpoint.
    forward: bool = False
    http_span: HttpSpan | None = None


_encode = msgspec.json.Encoder().encode
decode = msgspec.json.Decoder(Record).decode


def encode(record: Record) -> bytes:
    """The line break comes first, so that a torn record does not spoil the next."""
    return b"\n" + _encode(record)


def append(spool: str, record: Record) -> bool:
    """False if `run` will not see the record. It may see one twice."""
    # Opened for each call: the application could close a descriptor that we kept, and reuse its number.
    path = f"{spool}/{os.getpid()}.open"
    line = encode(record)
    for _ in range(3):
        try:
            file = os.open(path, _FLAGS, 0o600)
            try:
                opened = os.fstat(file)
                if opened.st_size > _ABANDONED_BYTES or os.write(file, line) < len(line):
                    return False
                # Still under this name, so `run` has yet to take the file. Asked while it is open, because
                # a new file can be given the inode of one that is closed and deleted.
                with suppress(FileNotFoundError):
                    if os.path.samestat(opened, os.stat(path)):
                        return True
            finally:
                os.close(file)
        except OSError:
            return False
    return False


def take(spool: Path) -> list[Path]:
    """Renames the open files, after which no record is added that is not also written elsewhere."""
    taken = []
    for path in list(spool.glob("*.open")):
        with suppress(OSError):
            taken.append(path.rename(spool / f"{os.urandom(8).hex()}.taken"))
    return taken


def read(path: Path) -> Iterator[Record]:
    with path.open("rb") as lines:
        for line in lines:
            # Whoever wrote a broken line knew it, and wrote the record again.
            with suppress(msgspec.DecodeError):
                yield decode(line)
