"""Rewrites segments. Everything here runs under the store's maintenance lock."""

import time
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple, TypeVar

import duckdb

from otel_cache.errors import OtelCacheError
from otel_cache.fingerprint import POSITION_FIELDS
from otel_cache.store.duck import DuckSession, connect, literal, read_parquet
from otel_cache.store.local.directory import Directory, LiveFile, Snapshot, is_intact, rows_in
from otel_cache.store.local.segments import MERGE_COLUMNS, Merge, select_from, unknown_columns
from otel_cache.store.schema import COLUMNS

T = TypeVar("T")

DAY_US = 86_400_000_000
# One round takes at most this much of the inbox, which bounds its memory.
ROUND_ROWS = 200_000
ROUND_SEGMENTS = 1_000
# A smaller segment is rewritten with the next calls, and a quieter day shares its segment with the next day.
FULL_ROWS = 64_000
# A sort holds its rows in memory, and an agent's fingerprint has ten times the numbers of a short prompt's.
# So this many numbers fill a segment too, which may have up to twice as many.
FULL_NUMBERS = 20_000_000
_NUMBERS_IN_ROW = (
    f"{len(COLUMNS)} + {len(POSITION_FIELDS)} * coalesce(len(point_bytes), 0) "
    "+ 3 * coalesce(len(piece_sizes), 0) + 2 * coalesce(len(tool_sizes), 0)"
)
_ROW_GROUP_ROWS = 65_536


class _DamagedSegmentError(Exception):
    """A compacted segment fails its checksum."""


class _Period(NamedTuple):
    """The time that one segment covers."""

    first_us: int
    last_us: int
    rows: int
    numbers: int

    @property
    def is_full(self) -> bool:
        return self.rows >= FULL_ROWS or self.numbers >= FULL_NUMBERS


def compact(directory: Directory) -> None:
    """Empties the inbox of what it holds now."""
    _retry_without_damaged(directory, partial(_compact, directory))


def remove_before(directory: Directory, before_us: int) -> int:
    """Returns the number of calls removed. The inbox must have been compacted."""
    return _retry_without_damaged(directory, partial(_remove_before, directory, before_us))


def _retry_without_damaged(directory: Directory, work: Callable[[], T]) -> T:
    try:
        try:
            return work()
        except (duckdb.Error, _DamagedSegmentError):
            if not directory.readable_snapshot(thorough=True).lost:
                raise
            return work()
    except (duckdb.Error, _DamagedSegmentError) as error:
        raise OtelCacheError(f"Cannot compact the store at {directory.root}: {error}") from error


def _compact(directory: Directory) -> None:
    snapshot = directory.readable_snapshot()
    waiting = snapshot.inbox
    while waiting:
        totals = accumulate(map(rows_in, waiting[:ROUND_SEGMENTS]))
        taken = max(1, sum(total <= ROUND_ROWS for total in totals))
        _compact_round(directory, waiting[:taken])
        waiting = waiting[taken:]
    if snapshot.lost:
        directory.report_damage(snapshot.lost)


def _compact_round(directory: Directory, inbox: list[Path]) -> None:
    live = {path: file for path, file in directory.snapshot().live.items() if path.exists()}
    with closing(DuckSession(connect())) as session:
        _refuse_unknown_columns(directory, session, [*inbox, *live])
        merge = Merge(session, Snapshot(inbox, live))
        small = sorted(
            (path for path, file in live.items() if rows_in(path) < FULL_ROWS and not file.is_full),
            key=rows_in,
        )
        totals = accumulate(map(rows_in, small))
        rewritten = merge.touched | {
            path for path, total in zip(small, totals, strict=True) if total < ROUND_ROWS
        }
        _replace(directory, session, [*inbox, *rewritten], merge.rows(rewritten))


def _remove_before(directory: Directory, before_us: int) -> int:
    manifest = directory.manifest()
    missing = [file for file in manifest.live if not (directory.data / file.name).exists()]
    if lapsed := [file for file in missing if file.last_us < before_us]:
        manifest.live = [file for file in manifest.live if file not in lapsed]
        directory.commit(manifest)
    old = [
        directory.data / file.name
        for file in manifest.live
        if file.first_us < before_us and file not in missing
    ]
    if not old:
        return 0
    with closing(DuckSession(connect())) as session:
        _refuse_unknown_columns(directory, session, old)
        lapsed_rows = f"FROM {read_parquet(old)} WHERE start_us < {before_us}"
        [found] = session.fetch(f"SELECT count(*) AS calls {lapsed_rows} AND is_merged IS NOT false")
        # A merged call goes with its copies, or stays with them, whichever side of the line they are on.
        session.define("_lapsed", f"SELECT group_key {lapsed_rows} AND is_merged", materialize=True)
        is_kept = f"if(group_key IS NULL, start_us >= {before_us}, group_key NOT IN (FROM _lapsed))"
        for path in old if found["calls"] else ():
            _replace(
                directory, session, [path], select_from(session, [path], where=is_kept, also=MERGE_COLUMNS)
            )
    return int(found["calls"])


def _refuse_unknown_columns(directory: Directory, session: DuckSession, segments: list[Path]) -> None:
    if unknown := unknown_columns(session, segments):
        raise OtelCacheError(
            f"The store at {directory.root} has columns from a newer otel-cache, which rewriting it "
            f"would lose: {', '.join(sorted(unknown))}. Upgrade otel-cache to compact or prune it."
        )


def _replace(directory: Directory, session: DuckSession, replaced: list[Path], rows: str) -> None:
    # Rewriting would give damaged rows a valid checksum.
    if not all(is_intact(path) for path in replaced if path.parent == directory.data):
        raise _DamagedSegmentError
    manifest = directory.manifest()
    if not directory.manifest_path.exists():
        directory.commit(manifest)
    session.define("_rows", rows, materialize=False)
    written = [_write(directory, session, period) for period in _periods(session)]
    gone = {path.name for path in replaced}
    manifest.live = [file for file in manifest.live if file.name not in gone] + written
    manifest.retired |= {f"{path.parent.name}/{path.name}": time.time() for path in replaced}
    directory.commit(manifest)


def _periods(session: DuckSession) -> Iterator[_Period]:
    """Whole days, but for those that would overfill a segment."""
    parts = session.fetch(
        f"""
        WITH sized AS (SELECT start_us, start_us // {DAY_US} AS day, {_NUMBERS_IN_ROW} AS numbers FROM _rows),
        summed AS (SELECT *, sum(numbers) OVER (PARTITION BY day ORDER BY start_us) AS so_far FROM sized)
        SELECT min(start_us) AS first_us, max(start_us) AS last_us, count(*) AS rows, sum(numbers) AS numbers
        FROM summed GROUP BY day, so_far // {FULL_NUMBERS} ORDER BY first_us
        """
    )
    begun = None
    for part in parts:
        period = _Period(**part)
        if begun:
            period = _Period(
                begun.first_us, period.last_us, begun.rows + period.rows, begun.numbers + period.numbers
            )
        if period.is_full or part is parts[-1]:
            yield period
        begun = None if period.is_full else period


def _write(directory: Directory, session: DuckSession, period: _Period) -> LiveFile:
    scratch = directory.scratch_path()
    try:
        # Calls with one head repeat each other's hashes, which compress well side by side.
        session.run(
            f"COPY (FROM _rows WHERE start_us BETWEEN {period.first_us} AND {period.last_us} "
            "ORDER BY service, head_hash, conversation_hash, start_us) "
            f"TO {literal(scratch)} (FORMAT parquet, COMPRESSION zstd, ROW_GROUP_SIZE {_ROW_GROUP_ROWS})"
        )
        segment = directory.add_segment(directory.data, scratch.read_bytes(), period.rows)
        return LiveFile(segment.name, period.first_us, period.last_us, period.is_full)
    finally:
        scratch.unlink(missing_ok=True)
