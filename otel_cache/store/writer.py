"""Appends calls to a store. It takes no lock and never imports DuckDB, so it can run inside any app."""

from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from otel_cache.call import Call
from otel_cache.errors import OtelCacheError
from otel_cache.store.batch import to_segments
from otel_cache.store.directory import Directory
from otel_cache.store.location import Db, resolve


class Writer(Protocol):
    def write(self, calls: Sequence[Call]) -> None:
        """The calls are durable on return; else OtelCacheError. Writing a call again is harmless."""


class SegmentWriter:
    """Safe to share between threads, and across a fork."""

    def __init__(self, root: Path) -> None:
        if root.suffix == ".duckdb" or root.is_file():
            raise OtelCacheError(
                f"Calls are written to a directory, and {root} names a file. "
                "`otel-cache export` makes a .duckdb file from a store."
            )
        self._directory = Directory(root)
        with self._directory.explaining("write to"):
            self._directory.manifest()

    def write(self, calls: Sequence[Call]) -> None:
        for content, rows in to_segments(calls):
            with self._directory.explaining("write to"):
                self._directory.add_segment(self._directory.inbox, content, rows)


def open_writer(db: Db = None) -> Writer:
    """Nothing is created until the first call is written."""
    location = resolve(db)
    if isinstance(location, Path):
        return SegmentWriter(location)
    from otel_cache.store.clickhouse.writer import ClickHouseWriter

    return ClickHouseWriter(location)
