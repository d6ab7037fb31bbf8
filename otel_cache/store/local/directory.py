"""The files of a local store, and the order of steps that keeps them consistent.

inbox/          segments as writers left them; they may repeat each other
data/           compacted segments; only those that the manifest names count
spool/          calls that wait to become a segment
notes/          small named texts
tmp/            unfinished files
manifest.json   replacing it is the only commit point of a compaction
"""

import logging
import os
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

import msgspec
from msgspec.structs import replace
from xxhash import xxh3_64_hexdigest, xxh32_hexdigest

from otel_cache.errors import OtelCacheError
from otel_cache.store.schema import COLUMN_LIST

# Version 0.1 drops the columns that it does not know when it compacts, but refuses a newer format.
# So a manifest has format 1 until calls with added columns are written, and this one from then on.
_NEWEST_FORMAT = 2
# Segments with one tag have the same columns, so a reader need not open each to find them.
COLUMNS_TAG = xxh32_hexdigest(COLUMN_LIST.encode())
# Nothing else is ever read or deleted, so a store can share a directory with other files.
PREFIX = "otel-cache-"
# How long a replaced segment stays for its readers.
GRACE_S = 600
SEGMENTS = f"{PREFIX}*-*-*.parquet"
# An unfinished file of this age has lost its writer.
_ABANDONED_S = 3600

_log = logging.getLogger("otel_cache.store")


class LiveFile(msgspec.Struct, frozen=True):
    name: str
    first_us: int
    last_us: int
    # A full segment takes no more calls. With long fingerprints, few rows fill one.
    is_full: bool = False


class _Versioned(msgspec.Struct):
    format_version: int


class Manifest(_Versioned):
    live: list[LiveFile] = []
    # Segments whose rows have moved on, and when. Each stays for a while, for readers that still use it.
    retired: dict[str, float] = {}

    def retired_for(self, seconds: float) -> set[str]:
        # The age is absolute, so that a clock which was once ahead cannot keep a file for ever.
        return {name for name, since in self.retired.items() if abs(time.time() - since) >= seconds}


class Snapshot(msgspec.Struct, frozen=True):
    inbox: list[Path]
    live: dict[Path, LiveFile]
    # Damaged or missing, and so in neither of the above.
    lost: list[Path] = []


def segment_name(content: bytes, rows: int) -> str:
    """Names sort by age, and end with the columns' tag, the row count and a checksum."""
    unique = f"{time.time_ns():016x}{os.urandom(4).hex()}"
    return f"{PREFIX}{unique}-{COLUMNS_TAG}-{rows}-{xxh3_64_hexdigest(content)}.parquet"


def rows_in(segment: Path) -> int:
    return int(segment.stem.split("-")[-2])


def columns_tag(segment: Path) -> str | None:
    """None for a segment of version 0.1, whose name has no tag."""
    _unique, *tag, _rows, _checksum = segment.stem.removeprefix(PREFIX).split("-")
    return tag[0] if tag else None


def is_intact(segment: Path) -> bool:
    return segment.stem.endswith(xxh3_64_hexdigest(segment.read_bytes()))


def _is_usable(segment: Path, thorough: bool) -> bool:
    try:
        return is_intact(segment) if thorough else segment.stat().st_size > 0
    except FileNotFoundError:
        return False


def _set_aside(segment: Path) -> Path:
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
        path = folder / segment_name(content, rows)
        self.publish(path, content)
        return path

    def prepare_for_writing(self) -> None:
        """Refuses a newer format, and raises an older one."""
        if self.manifest().format_version < _NEWEST_FORMAT:
            self._create(self.root)
            with self.maintaining(wait=True, free_now=False):
                self.commit(replace(self.manifest(), format_version=_NEWEST_FORMAT))

    def commit(self, manifest: Manifest) -> None:
        self.publish(self.manifest_path, msgspec.json.format(msgspec.json.encode(manifest)))

    def manifest(self) -> Manifest:
        try:
            text = self.manifest_path.read_bytes()
            if (version := msgspec.json.decode(text, type=_Versioned).format_version) > _NEWEST_FORMAT:
                raise OtelCacheError(
                    f"The store at {self.root} has format {version}, and this version of otel-cache "
                    f"reads format {_NEWEST_FORMAT}. Upgrade otel-cache."
                )
            return msgspec.json.decode(text, type=Manifest)
        except FileNotFoundError:
            # The first compaction commits an empty manifest before it writes any data.
            if not any(self.data.glob(SEGMENTS)):
                return Manifest(format_version=1)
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

    def readable_snapshot(self, *, thorough: bool = False) -> Snapshot:
        """Sets damaged segments aside. Only `thorough` checks the checksums of the compacted ones."""
        while True:
            found = self.snapshot()
            try:
                lost = [path for path in found.inbox if not is_intact(path)]
            except FileNotFoundError:
                continue
            lost += [path for path in found.live if not _is_usable(path, thorough)]
            # A compacted segment may be gone only because a compaction has just replaced it.
            if not lost or self.snapshot().live == found.live:
                break
        for path in lost:
            with suppress(OSError):
                path.rename(_set_aside(path))
        inbox = [path for path in found.inbox if path not in lost]
        return Snapshot(inbox, {path: file for path, file in found.live.items() if path not in lost}, lost)

    def report_damage(self, lost: Iterable[Path]) -> bool:
        damaged = {path.with_suffix(""): path for path in (*lost, *self.root.glob(f"*/{PREFIX}*.damaged"))}
        if damaged:
            _log.warning(
                "otel-cache: %d damaged or missing segment(s) were set aside, and their calls are left out. "
                "A good copy can go into inbox/. The first is %s",
                len(damaged),
                min(damaged.values()),
            )
        return bool(damaged)

    def reading(self) -> AbstractContextManager[bool]:
        """Keeps replaced segments for their grace period, which is skipped when nobody reads."""
        return _folder_lock(self.root, exclusive=False)

    @contextmanager
    def maintaining(self, *, wait: bool, free_now: bool) -> Iterator[None]:
        """Locks the manifest, and sweeps afterwards. Without `wait`, a held lock raises TimeoutError."""
        # Imported here because it is slow to load, and a writer seldom needs it.
        from filelock import FileLock

        with FileLock(self.root / "maintenance.lock", blocking=wait):
            try:
                yield
            finally:
                self.sweep(0 if free_now and not self._has_readers() else GRACE_S)

    def _has_readers(self) -> bool:
        with _folder_lock(self.root, exclusive=True) as locked:
            return not locked

    def sweep(self, grace_s: float) -> None:
        """Deletes replaced segments, and whatever a killed process left behind."""
        manifest = self.manifest()
        expired = manifest.retired_for(grace_s)
        named = {f"data/{file.name}" for file in manifest.live} | set(manifest.retired)
        for folder in (self.inbox, self.data):
            for path in folder.glob(SEGMENTS):
                name = f"{folder.name}/{path.name}"
                if name in expired or (folder == self.data and name not in named):
                    # Windows refuses while a reader has the file open; the next sweep tries again.
                    with suppress(OSError):
                        path.unlink()
        for path in self.tmp.glob(f"{PREFIX}*"):
            with suppress(OSError):
                if abs(time.time() - path.stat().st_mtime) > _ABANDONED_S:
                    path.unlink()
        gone = {name for name in expired if not (self.root / name).exists()}
        live = [file for file in manifest.live if not _set_aside(self.data / file.name).exists()]
        if gone or live != manifest.live:
            manifest.live = live
            manifest.retired = {name: since for name, since in manifest.retired.items() if name not in gone}
            self.commit(manifest)

    def note_path(self, name: str) -> Path:
        return self.root / "notes" / f"{PREFIX}{xxh3_64_hexdigest(name.encode())}.txt"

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


@contextmanager
def _folder_lock(folder: Path, *, exclusive: bool) -> Iterator[bool]:
    """Yields whether it was got. It needs no write access, and ends with its process.

    Where such locks do not work, a reader holds nothing and a compaction assumes that there are readers.
    """
    if sys.platform == "win32":
        yield False
        return
    import fcntl

    descriptor = os.open(folder, os.O_RDONLY)
    try:
        locked = False
        with suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB if exclusive else fcntl.LOCK_SH)
            locked = True
        yield locked
    finally:
        os.close(descriptor)


def _sync(folder: Path) -> None:
    if sys.platform != "win32":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
