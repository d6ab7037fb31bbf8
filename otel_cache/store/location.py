"""The former import path, until its callers have moved to `open_store`."""

from pathlib import Path

from otel_cache.store import Db as Db
from otel_cache.store import store_name


def resolve(db: Db) -> Path | str:
    return name if "://" in (name := store_name(db)) else Path(name)
