"""Rewrites segments. Everything here runs under the store's maintenance lock."""

import time
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from itertools import accumulate
from pathlib import Path

from otel_cache.store.directory import PREFIX, SEGMENTS, Directory, LiveFile, Snapshot, is_intact, rows_in
from otel_cache.store.duck import DuckSession, connect, literal, read_parquet
from otel_cache.store.segments import Merge, report_damage, sound_snapshot

DAY_US = 86_400_000_000
MEMORY_LIMIT = "1GB"
# One round takes at most this much of the inbox, which bounds its memory.
ROUND_ROWS = 200_000
ROUND_SEGMENTS = 1_000
# A smaller segment is rewritten with the next calls, and a quieter day shares its segment with the next day.
FULL_ROWS = 64_000
# How long a replaced segment stays for its readers, and an unfinished file for its writer.
GRACE_S = 600
ABANDONED_S = 3600


def compact(directory: Directory) -> None:
    """Empties the inbox of what it holds now."""
    snapshot, lost = sound_snapshot(directory)
    waiting = snapshot.inbox
    while waiting:
        totals = accumulate(map(rows_in, waiting[:ROUND_SEGMENTS]))
        taken = max(1, sum(total <= ROUND_ROWS for total in totals))
        _compact_round(directory, waiting[:taken])
        waiting = waiting[taken:]
    if lost:
        report_damage(directory, lost)


def _compact_round(directory: Directory, inbox: list[Path]) -> None:
    live = {path: file for path, file in directory.snapshot().live.items() if path.exists()}
    with closing(DuckSession(connect(MEMORY_LIMIT))) as session:
        merge = Merge(session, Snapshot(inbox, live))
        small = sorted((path for path in live if rows_in(path) < FULL_ROWS), key=rows_in)
        totals = accumulate(map(rows_in, small))
        rewritten = merge.touched | {
            path for path, total in zip(small, totals, strict=True) if total < ROUND_ROWS
        }
        _replace(directory, session, [*inbox, *rewritten], merge.rows(rewritten))


def remove_before(directory: Directory, before_us: int) -> int:
    """Returns the number of calls removed. The inbox must have been compacted."""
    live = sound_snapshot(directory)[0].live
    old = [path for path, file in live.items() if file.first_us < before_us]
    if not old:
        return 0
    with closing(DuckSession(connect(MEMORY_LIMIT))) as session:
        # A merged call goes with its copies, and stays with them, whichever side of the line they are on.
        session.define(
            "_old",
            f"SELECT group_key FROM {read_parquet(old)} WHERE start_us < {before_us} AND is_merged IS NOT false",
            materialize=True,
        )
        is_kept = (
            f"CASE WHEN group_key IS NULL THEN start_us >= {before_us} "
            "ELSE group_key NOT IN (SELECT group_key FROM _old WHERE group_key IS NOT NULL) END"
        )
        _replace(directory, session, old, f"SELECT * FROM {read_parquet(old)} WHERE {is_kept}")
        removed: int = session.fetch("SELECT count(*) AS calls FROM _old")[0]["calls"]
    return removed


def _replace(directory: Directory, session: DuckSession, replaced: list[Path], rows: str) -> None:
    # Rewriting would give damaged rows a valid checksum.
    if not all(is_intact(path) for path in replaced if path.parent == directory.data):
        raise DamagedSegmentError
    manifest = directory.manifest()
    if not directory.manifest_path.exists():
        directory.commit(manifest)
    session.define("_rows", rows, materialize=False)
    written = [_write(directory, session, piece) for piece in _pieces(session)]
    gone = {path.name for path in replaced}
    manifest.live = [file for file in manifest.live if file.name not in gone] + written
    manifest.retired |= {f"{path.parent.name}/{path.name}": time.time() for path in replaced}
    directory.commit(manifest)


class DamagedSegmentError(Exception):
    """A compacted segment fails its checksum."""


def _pieces(session: DuckSession) -> Iterator[tuple[int, int, int]]:
    """The first start, last start and row count of each run of days that fills a segment."""
    days = session.fetch(
        "SELECT min(start_us) AS first_us, max(start_us) AS last_us, count(*) AS size FROM _rows "
        f"GROUP BY start_us // {DAY_US} ORDER BY first_us"
    )
    first_us = size = 0
    for day in days:
        first_us = first_us if size else day["first_us"]
        size += day["size"]
        if size >= FULL_ROWS or day is days[-1]:
            yield first_us, day["last_us"], size
            size = 0


def _write(directory: Directory, session: DuckSession, piece: tuple[int, int, int]) -> LiveFile:
    first_us, last_us, size = piece
    scratch = directory.scratch_path()
    try:
        # The turns of a conversation repeat each other's hashes, which compress well side by side.
        session.run(
            f"COPY (FROM _rows WHERE start_us BETWEEN {first_us} AND {last_us} "
            "ORDER BY service, conversation_hash, start_us) "
            f"TO {literal(scratch)} (FORMAT parquet, COMPRESSION zstd, ROW_GROUP_SIZE 65536)"
        )
        return LiveFile(
            directory.add_segment(directory.data, scratch.read_bytes(), size).name, first_us, last_us
        )
    finally:
        scratch.unlink(missing_ok=True)


def sweep(directory: Directory, grace_s: float) -> None:
    """Deletes replaced segments, and whatever a killed process left behind."""
    manifest = directory.manifest()
    now = time.time()
    named = {file.name for file in manifest.live}
    # Ages are absolute, so that a clock which was once ahead cannot keep a file for ever.
    expired = [name for name, since in manifest.retired.items() if abs(now - since) >= grace_s]
    _delete(
        path
        for folder in (directory.inbox, directory.data)
        for path in folder.glob(SEGMENTS)
        if (name := f"{folder.name}/{path.name}") in manifest.retired
        and abs(now - manifest.retired[name]) >= grace_s
    )
    _delete(
        path
        for path in directory.data.glob(SEGMENTS)
        if path.name not in named and f"data/{path.name}" not in manifest.retired
    )
    for path in directory.tmp.glob(f"{PREFIX}*"):
        with suppress(OSError):
            if abs(now - path.stat().st_mtime) > ABANDONED_S:
                path.unlink()
    forgotten = {name for name in expired if not (directory.root / name).exists()}
    if forgotten:
        manifest.retired = {name: since for name, since in manifest.retired.items() if name not in forgotten}
        directory.commit(manifest)


def _delete(paths: Iterable[Path]) -> None:
    for path in list(paths):
        # Windows refuses while a reader has the file open; the next sweep tries again.
        with suppress(OSError):
            path.unlink()
