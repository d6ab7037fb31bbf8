"""The former import path, until its callers have moved to `open_store`."""

from otel_cache.store import Db, open_store


def compact_if_due(db: Db = None, *, force: bool = False) -> None:
    open_store(db).compact(force=force)
