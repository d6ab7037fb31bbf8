"""What an import added to a store. Only the store's merge can tell a new call from a copy."""

from contextlib import closing
from dataclasses import dataclass
from functools import partial
from glob import glob

from otel_cache.errors import OtelCacheError
from otel_cache.importers.workers import run_apart
from otel_cache.store import Db, open_store
from otel_cache.store.engine import Engine, NoCallsError

_SIZE_SQL = """
SELECT
    coalesce(sum(CASE WHEN is_sum THEN summed_calls ELSE 1 END), 0) AS calls,
    count(*) FILTER (WHERE is_sum AND summed_calls IS NULL) AS uncounted_sums
FROM stored_calls
WHERE operation = 'inference' AND outcome <> 'rejected'
"""


@dataclass(frozen=True)
class Size:
    calls: int = 0
    # Rows that add up calls, and do not say how many.
    uncounted_sums: int = 0

    def beyond(self, earlier: "Size") -> "Size":
        """Never negative, though the store was pruned meanwhile."""
        return Size(max(self.calls - earlier.calls, 0), max(self.uncounted_sums - earlier.uncounted_sums, 0))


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
