"""The files of a local store, and the order of steps that keeps them consistent.

inbox/          segments as writers left them; they may repeat each other
data/           compacted segments; only those that the manifest names count
tmp/            unfinished files
manifest.json   replacing it is the only commit point of a compaction
"""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import msgspec
from xxhash import xxh3_64_hexdigest

from otel_cache.errors import OtelCacheError

FORMAT_VERSION = 1
# Nothing else is ever read or deleted, so a store can share a directory with other files.
PREFIX = "otel-cache-"
# How long a replaced segment stays for its readers.
GRACE_S = 600
SEGMENTS = f"{PREFIX}*-*-*.parquet"


class LiveFile(msgspec.Struct, frozen=True):
    name: str
    first_us: int
    last_us: int


class _Versioned(msgspec.Struct):
    format_version: int


class Manifest(_Versioned):
    live: list[LiveFile] = []
    # Segments whose rows have moved on, and when. Each stays for a while, for readers that still use it.
    retired: dict[str, float] = {}

    def retired_for(self, seconds: float) -> set[str]:
        # The age is absolute, so that a clock which was once ahead cannot keep a file for ever.
        return {name for name, since in self.retired.items() if abs(time.time() - since) >= seconds}


class Snapshot(NamedTuple):
    inbox: list[Path]
    live: dict[Path, LiveFile]


def rows_in(segment: Path) -> int:
    return int(segment.stem.split("-")[-2])


def is_intact(segment: Path) -> bool:
    return segment.stem.endswith(xxh3_64_hexdigest(segment.read_bytes()))


def set_aside(segment: Path) -> Path:
    """The name that a segment gets once it fails its checksum."""
    return segment.with_suffix(".damaged")


class Directory:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.inbox = root / "inbox"
        self.data = root / "data"
        self.tmp = root / "tmp"
        self.manifest_path = root / "manifest.json"

    def add_segment(self, folder: Path, content: bytes, rows: int) -> Path:
        """Names sort by age, and end with the row count and a checksum."""
        unique = f"{time.time_ns():016x}{os.urandom(4).hex()}"
        path = folder / f"{PREFIX}{unique}-{rows}-{xxh3_64_hexdigest(content)}.parquet"
        self.publish(path, content)
        return path

    def commit(self, manifest: Manifest) -> None:
        self.publish(self.manifest_path, msgspec.json.format(msgspec.json.encode(manifest)))

    def manifest(self) -> Manifest:
        try:
            text = self.manifest_path.read_bytes()
            if (version := msgspec.json.decode(text, type=_Versioned).format_version) > FORMAT_VERSION:
                raise OtelCacheError(
                    f"The store at {self.root} has format {version}, and this version of otel-cache "
                    f"reads format {FORMAT_VERSION}. Upgrade otel-cache."
                )
            return msgspec.json.decode(text, type=Manifest)
        except FileNotFoundError:
            # The first compaction commits an empty manifest before it writes any data.
            if not any(self.data.glob(SEGMENTS)):
                return Manifest(FORMAT_VERSION)
            if self.manifest_path.exists():
                return self.manifest()
            problem = "is missing"
        except msgspec.DecodeError as error:
            problem = f"is not a store's manifest ({error})"
        raise OtelCacheError(
            f"{self.manifest_path} {problem}. If this is a store, move the files of data/ into inbox/ "
            "and remove the manifest: it will be rebuilt."
        )

    def snapshot(self) -> Snapshot:
        # The inbox comes first: a segment compacted in between is then seen as retired, never missed.
        waiting = sorted(self.inbox.glob(SEGMENTS))
        manifest = self.manifest()
        return Snapshot(
            [path for path in waiting if f"inbox/{path.name}" not in manifest.retired],
            {self.data / file.name: file for file in manifest.live},
        )

    def scratch_path(self) -> Path:
        self._create(self.tmp)
        return self.tmp / f"{PREFIX}{os.urandom(12).hex()}"

    @contextmanager
    def explaining(self, action: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise OtelCacheError(
                f"Cannot {action} the store at {self.root}: {error.strerror or error}."
            ) from error

    def _create(self, folder: Path) -> None:
        if not folder.is_dir():
            self._create(folder.parent)
            folder.mkdir(exist_ok=True)
            _sync(folder.parent)

    def publish(self, path: Path, content: bytes) -> None:
        unfinished = self.scratch_path()
        try:
            with unfinished.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            self._create(path.parent)
            unfinished.replace(path)
        except OSError:
            with suppress(OSError):
                unfinished.unlink()
            raise
        _sync(path.parent)


def _sync(folder: Path) -> None:
    if sys.platform != "win32":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
