"""Writes a session's calls to one file."""

import os
from pathlib import Path

from otel_cache.errors import OtelCacheError
from otel_cache.store.duck import identifier, literal
from otel_cache.store.engine import Engine
from otel_cache.store.schema import FORMAT_VERSION

# Text that a spreadsheet would run as a formula.
_FORMULA = r"^(\s*[=+\-@]|[\t\r])"


def export_file(engine: Engine, path: Path, kind: str) -> int:
    """Needs the views `calls` and `stored_calls`, and the session's parameters. Returns the number of calls.

    The file appears whole or not at all.
    """
    unfinished = path.with_name(f".otel-cache-{os.urandom(8).hex()}")
    calls = f"SELECT * FROM calls WHERE {_selected('epoch_us(start_time)')} ORDER BY start_time, span_id"
    try:
        unfinished.touch()
        unfinished.unlink()
        if kind == "duckdb":
            count = _write_database(engine, unfinished, calls)
        elif kind == "parquet":
            count = _count(
                engine, f"COPY ({calls}) TO {literal(unfinished)} (FORMAT parquet, COMPRESSION zstd)"
            )
        else:
            count = _count(engine, f"COPY ({_as_text(engine, calls)}) TO {literal(unfinished)} (FORMAT csv)")
        unfinished.replace(path)
    except OSError as error:
        raise OtelCacheError(f"Cannot write {path}: {error.strerror}.") from error
    finally:
        if unfinished.exists():
            unfinished.unlink()
    return count


def _selected(start_us: str) -> str:
    return (
        f"{start_us} >= getvariable('since_us') AND {start_us} < getvariable('until_us') "
        "AND coalesce(coalesce(service, 'unknown_service') = getvariable('service'), true)"
    )


def _write_database(engine: Engine, path: Path, calls: str) -> int:
    # A report's session writes nothing early, and would hold the whole export in memory.
    engine.fetch(f"SET enable_optimistic_write = true; ATTACH {literal(path)} AS target (TYPE duckdb)")
    try:
        engine.fetch(f"CREATE TABLE target.otel_cache_export AS SELECT {FORMAT_VERSION} AS format_version")
        engine.fetch(f"CREATE TABLE target.stored_calls AS FROM stored_calls WHERE {_selected('start_us')}")
        return _count(engine, f"CREATE TABLE target.calls AS {calls}")
    finally:
        engine.fetch("DETACH target")


def _as_text(engine: Engine, calls: str) -> str:
    columns = engine.fetch(f"DESCRIBE {calls}")
    names = [identifier(column["column_name"]) for column in columns if column["column_type"] == "VARCHAR"]
    guarded = [
        f"if(regexp_matches({name}, '{_FORMULA}'), '''' || {name}, {name}) AS {name}" for name in names
    ]
    return f"SELECT * REPLACE ({', '.join(guarded)}) FROM ({calls})"


def _count(engine: Engine, statement: str) -> int:
    return int(engine.fetch(statement)[0]["Count"])
