"""What an import added to a store. Only the store's merge can tell a new call from a copy."""

from collections.abc import Collection
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from glob import glob

from otel_cache.errors import OtelCacheError
from otel_cache.importers.workers import run_apart
from otel_cache.store import Db, open_store
from otel_cache.store.engine import Engine, NoCallsError
from otel_cache.store.merge import stage_sql

_IS_CALL = "operation = 'inference' AND outcome <> 'rejected'"
_SIZE_SQL = f"""
SELECT
    coalesce(sum(CASE WHEN is_sum THEN summed_calls ELSE 1 END), 0) AS calls,
    count(*) FILTER (WHERE is_sum AND summed_calls IS NULL) AS uncounted_sums
FROM stored_calls
WHERE {_IS_CALL}
"""


@dataclass(frozen=True)
class Size:
    calls: int = 0
    # Rows that add up calls, and do not say how many.
    uncounted_sums: int = 0

    def beyond(self, earlier: "Size") -> "Size":
        """Never negative, though the store was pruned meanwhile."""
        return Size(max(self.calls - earlier.calls, 0), max(self.uncounted_sums - earlier.uncounted_sums, 0))


@dataclass(frozen=True)
class Overlap:
    """Calls that were given one service, and that another holds: in its place if merged, else as well."""

    given: str
    holder: str
    is_merged: bool
    calls: int


def overlaps_with(engine: Engine, imported: Collection[str | None]) -> list[Overlap]:
    names = {service or "unknown_service" for service in imported}
    return [
        it
        for it in (Overlap(**row) for row in engine.fetch(stage_sql("in_two_services")))
        if (names & {it.given, it.holder} if it.is_merged else it.given in names and it.holder not in names)
    ]


def services_in(engine: Engine) -> set[str | None]:
    return {
        row["service"] for row in engine.fetch(f"SELECT DISTINCT service FROM stored_calls WHERE {_IS_CALL}")
    }


def size_in(engine: Engine) -> Size:
    [row] = engine.fetch(_SIZE_SQL)
    return Size(calls=int(row["calls"]), uncounted_sums=int(row["uncounted_sums"]))


def size_before_import(db: Db) -> Size | None:
    """None if the store cannot be read: the right to write may come without the right to read."""
    try:
        if (path := open_store(db).path) and not glob("*", root_dir=path):
            return Size()
        return run_apart(partial(_size_of, db))
    except NoCallsError:
        return Size()
    except OtelCacheError:
        return None


def _size_of(db: Db) -> Size:
    with closing(open_store(db).open_engine()) as engine:
        return size_in(engine)
