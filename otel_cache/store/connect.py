"""The former import path, until its callers have moved to `open_store`."""

from otel_cache.store import Db, open_store
from otel_cache.store.engine import Engine


def open_engine(db: Db = None) -> Engine:
    return open_store(db).open_engine()
