"""Opens a store for reading."""

from pathlib import Path

from otel_cache.errors import OtelCacheError
from otel_cache.store.engine import Engine
from otel_cache.store.local_engine import DirectoryEngine, ExportEngine
from otel_cache.store.location import Db, Location, resolve
from otel_cache.store.maintenance import compact_for_reading

_HOW_TO_FILL = "Record some with `otel-cache run`, `serve` or `import`, or try `otel-cache demo`."


def open_engine(db: Db = None) -> Engine:
    """Raises OtelCacheError for a missing or empty store, and never creates one."""
    location = resolve(db)
    engine = _open(location)
    try:
        if not engine.fetch("SELECT call_key FROM stored_calls LIMIT 1"):
            raise OtelCacheError(f"The store at {location} is empty: it has no calls. {_HOW_TO_FILL}")
    except OtelCacheError:
        engine.close()
        raise
    return engine


def _open(location: Location) -> Engine:
    if not isinstance(location, Path):
        from otel_cache.store.clickhouse.engine import ClickHouseEngine

        return ClickHouseEngine(location)
    if location.is_file():
        return ExportEngine(location)
    if not location.exists():
        raise OtelCacheError(f"There is no store at {location}, so no calls yet. {_HOW_TO_FILL}")
    compact_for_reading(location)
    return DirectoryEngine(location)
