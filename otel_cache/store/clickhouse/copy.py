"""Copies a local store to ClickHouse. Copying again adds only what is new."""

from contextlib import ExitStack, closing
from pathlib import Path
from tempfile import TemporaryDirectory

from otel_cache.store.clickhouse.writer import ClickHouseWriter
from otel_cache.store.connect import open_engine
from otel_cache.store.duck import literal
from otel_cache.store.local_engine import LocalEngine


def copy_store(source: Path, address: str) -> int:
    """Returns the number of spans. They go unmerged, so that a later resend still finds its original."""
    writer = ClickHouseWriter(address)
    with ExitStack() as held:
        engine = held.enter_context(closing(open_engine(source)))
        assert isinstance(engine, LocalEngine)
        scratch = Path(held.enter_context(TemporaryDirectory()), "spans.parquet")
        copied = 0
        for spans in engine.span_batches():
            copied += engine.fetch(f"COPY ({spans}) TO {literal(scratch)} (COMPRESSION zstd)")[0]["Count"]
            writer.write_parquet(scratch.read_bytes())
    return copied
