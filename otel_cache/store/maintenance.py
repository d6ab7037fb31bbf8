"""When a store is compacted and pruned. DuckDB is imported only once there is work for it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from filelock import FileLock, Timeout

from otel_cache.errors import OtelCacheError
from otel_cache.store import lease
from otel_cache.store.directory import GRACE_S, Directory, rows_in
from otel_cache.store.location import Db, resolve

T = TypeVar("T")

DUE_SEGMENTS = 50
DUE_ROWS = 100_000


def compact_if_due(db: Db = None, *, force: bool = False) -> None:
    """Cheap when nothing is due. If another process is compacting, only `force` waits for it."""
    location = resolve(db)
    if not isinstance(location, Path) or not location.is_dir():
        return
    directory = Directory(location)
    with directory.explaining("compact"), suppress(Timeout):
        inbox = directory.snapshot().inbox
        is_bulk = force or sum(map(rows_in, inbox)) >= DUE_ROWS
        if inbox and (is_bulk or len(inbox) >= DUE_SEGMENTS):
            from otel_cache.store.compaction import compact

            with _maintaining(directory, wait=force, free_now=is_bulk):
                _past_damage(directory, lambda: compact(directory))
        elif directory.manifest().retired_for(0 if force else GRACE_S):
            with _maintaining(directory, wait=force, free_now=force):
                pass


def compact_for_reading(root: Path) -> None:
    """A report gains from a compaction, but can do without: the store may be read-only, or the disk full."""
    with suppress(OtelCacheError):
        compact_if_due(root)


def prune(db: Db, before_us: int) -> int:
    """Deletes the calls that began before the given time, and returns how many."""
    from otel_cache.store.compaction import compact, remove_before

    location = resolve(db)
    if not isinstance(location, Path):
        from otel_cache.store.clickhouse import engine

        return engine.prune(location, before_us)
    if not location.is_dir():
        raise OtelCacheError(f"There is no store directory at {location}.")
    directory = Directory(location)
    with directory.explaining("prune"):
        if not any(directory.snapshot()):
            return 0
        with _maintaining(directory, wait=True, free_now=True):
            _past_damage(directory, lambda: compact(directory))
            return _past_damage(directory, lambda: remove_before(directory, before_us))


@contextmanager
def _maintaining(directory: Directory, *, wait: bool, free_now: bool) -> Iterator[None]:
    from otel_cache.store.compaction import sweep

    with FileLock(directory.root / "maintenance.lock", timeout=-1 if wait else 0):
        try:
            yield
        finally:
            sweep(directory, 0 if free_now and not lease.has_readers(directory.root) else GRACE_S)


def _past_damage(directory: Directory, work: Callable[[], T]) -> T:
    import duckdb

    from otel_cache.store.compaction import DamagedSegmentError
    from otel_cache.store.segments import sound_snapshot

    try:
        try:
            return work()
        except (duckdb.Error, DamagedSegmentError):
            if not sound_snapshot(directory, thorough=True)[1]:
                raise
            return work()
    except (duckdb.Error, DamagedSegmentError) as error:
        raise OtelCacheError(f"Cannot compact the store at {directory.root}: {error}") from error
