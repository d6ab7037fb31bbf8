"""Copies a local store to ClickHouse. Copying again adds only what is new."""

from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from otel_cache.store.clickhouse.store import ClickHouseStore
from otel_cache.store.duck import literal
from otel_cache.store.local.engine import DirectoryEngine, ExportEngine
from otel_cache.store.local.store import LocalStore


def copy_store(source: Path, address: str, on_progress: Callable[[float], None] = lambda share: None) -> int:
    """Returns the number of spans. They go unmerged, so that a later resend still finds its original."""
    target, copied = ClickHouseStore(address), 0
    with closing(LocalStore(source).open_engine()) as engine, TemporaryDirectory() as folder:
        assert isinstance(engine, DirectoryEngine | ExportEngine)
        scratch = Path(folder, "spans.parquet")
        batches = list(engine.span_batches())
        for done, spans in enumerate(batches):
            on_progress(done / len(batches))
            copied += engine.fetch(f"COPY ({spans}) TO {literal(scratch)} (COMPRESSION zstd)")[0]["Count"]
            target.write_parquet(scratch.read_bytes())
    return copied
