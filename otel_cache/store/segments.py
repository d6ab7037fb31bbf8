"""A snapshot of a local store as SQL views, for queries and for compaction alike.

A compacted segment keeps the copies of a merged call beside it, so that a late copy or a resend is merged with
the originals. Its two extra columns tell them apart: `group_key` is set on a merged call and on its copies, and
`is_merged` is true for the call, false for a copy and NULL for a call that has only one description.
"""

import logging
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from otel_cache.store.directory import PREFIX, Directory, Snapshot, is_intact, set_aside
from otel_cache.store.duck import DuckSession, read_parquet
from otel_cache.store.merge import HORIZON_US, calls_after_merge, merge_copies, step_sql, unrelated_spans
from otel_cache.store.schema import COLUMN_LIST, COLUMNS

_log = logging.getLogger("otel_cache.store")
_NO_ROWS = ", ".join(f"NULL::{column.sql_type} AS {column.name}" for column in COLUMNS)
_NOT_NEIGHBOUR = "call_key NOT IN (SELECT call_key FROM _neighbours)"


class Merge:
    """Merges the inbox with the compacted rows that are linked to it."""

    def __init__(self, session: DuckSession, snapshot: Snapshot) -> None:
        self._session = session
        self._snapshot = snapshot
        # The compacted segments that hold a row which the merge replaces.
        self.touched: set[Path] = set()
        self._define_spans()
        self._has_copies = bool(snapshot.inbox) and merge_copies(session)

    def calls(self) -> str:
        """A query for every call of the snapshot."""
        parts = [calls_after_merge(self._has_copies)] if self._snapshot.inbox else []
        for rows in self._compacted(self._snapshot.live):
            parts.append(f"SELECT {COLUMN_LIST} FROM ({rows}) WHERE is_merged IS NOT false")
        return "\nUNION ALL\n".join(parts) or f"SELECT {_NO_ROWS} LIMIT 0"

    def rows(self, rewritten: Iterable[Path]) -> str:
        """A query for the rows that replace the inbox and the given compacted segments."""
        single = f"{COLUMN_LIST}, NULL::BIGINT AS group_key, NULL::BOOLEAN AS is_merged"
        parts = [unrelated_spans(self._has_copies, single), *self._compacted(rewritten)]
        if self._has_copies:
            parts += [
                f"SELECT {single} FROM _merged WHERE group_size = 1",
                f"SELECT {COLUMN_LIST}, group_key, true FROM _merged WHERE group_size > 1",
                f"SELECT {COLUMN_LIST}, group_key, false FROM _copies WHERE group_size > 1",
            ]
        return "\nUNION ALL\n".join(parts)

    def _compacted(self, segments: Iterable[Path]) -> list[str]:
        groups = {f"WHERE {_NOT_NEIGHBOUR}": self.touched & set(segments), "": set(segments) - self.touched}
        return [
            f"SELECT {COLUMN_LIST}, group_key, is_merged FROM {read_parquet(sorted(paths))} {condition}"
            for condition, paths in groups.items()
            if paths
        ]

    def _define_spans(self) -> None:
        spans = f"SELECT {_NO_ROWS} LIMIT 0"
        if self._snapshot.inbox:
            spans = f"SELECT {COLUMN_LIST} FROM {read_parquet(self._snapshot.inbox)}"
        self._session.define("_spans", spans, materialize=False)
        if self._snapshot.inbox and self._snapshot.live:
            self._find_neighbours()
        if self.touched:
            originals = (
                f"SELECT {COLUMN_LIST} FROM {read_parquet(sorted(self.touched))} "
                f"WHERE is_merged IS NOT true AND NOT ({_NOT_NEIGHBOUR})"
            )
            self._session.define("_originals", originals, materialize=True)
            self._session.define("_spans", f"{spans} UNION ALL FROM _originals", materialize=False)

    def _find_neighbours(self) -> None:
        session = self._session
        [span] = session.fetch("SELECT min(start_us) AS first_us, max(start_us) AS last_us FROM _spans")
        # A merged call starts when its best copy does, so it may lie one horizon beyond a linked copy.
        first_us, last_us = span["first_us"] - 2 * HORIZON_US, span["last_us"] + 2 * HORIZON_US
        nearby = {
            path.name: path
            for path, file in self._snapshot.live.items()
            if file.first_us <= last_us and file.last_us >= first_us
        }
        if not nearby:
            return
        session.define(
            "_nearby", f"SELECT *, filename FROM {read_parquet(nearby.values())}", materialize=False
        )
        new = "SELECT span_id, parent_span_id, response_id, NULL::BIGINT AS group_key FROM _spans"
        session.define("_found", new, materialize=False)
        known = 0
        while True:
            session.define("_neighbours", step_sql("neighbours"), materialize=True)
            files = session.fetch("SELECT filename, count(*) AS found FROM _neighbours GROUP BY filename")
            if known == (known := sum(file["found"] for file in files)):
                break
            linked = "SELECT span_id, parent_span_id, response_id, group_key FROM _neighbours"
            session.define("_found", f"{new} UNION ALL {linked}", materialize=True)
        self.touched = {nearby[Path(file["filename"]).name] for file in files}


def sound_snapshot(directory: Directory, *, thorough: bool = False) -> tuple[Snapshot, list[Path]]:
    """The segments that can be read, and those that cannot. `thorough` checks the compacted ones' content too."""
    while True:
        snapshot = directory.snapshot()
        try:
            lost = [path for path in snapshot.inbox if not is_intact(path)]
        except FileNotFoundError:
            continue
        lost += [path for path in snapshot.live if not _is_usable(path, thorough)]
        # A compacted segment may be gone only because a compaction has just replaced it.
        if not lost or directory.snapshot().live == snapshot.live:
            break
    for path in lost:
        with suppress(OSError):
            path.rename(set_aside(path))
    inbox = [path for path in snapshot.inbox if path not in lost]
    return Snapshot(inbox, {path: file for path, file in snapshot.live.items() if path not in lost}), lost


def report_damage(directory: Directory, lost: Iterable[Path]) -> bool:
    damaged = {path.with_suffix(""): path for path in (*lost, *directory.root.glob(f"*/{PREFIX}*.damaged"))}
    if damaged:
        _log.warning(
            "otel-cache: %d damaged or missing segment(s) were set aside, and their calls are left out. "
            "A good copy can go into inbox/. The first is %s",
            len(damaged),
            min(damaged.values()),
        )
    return bool(damaged)


def _is_usable(segment: Path, thorough: bool) -> bool:
    try:
        return is_intact(segment) if thorough else segment.stat().st_size > 0
    except FileNotFoundError:
        return False
