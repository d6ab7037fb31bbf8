"""Writes a session's calls to one file."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from threading import Event, Thread

from otel_cache.errors import OtelCacheError
from otel_cache.store.duck import DuckEngine, identifier, literal
from otel_cache.store.engine import Engine
from otel_cache.store.schema import FORMAT_VERSION

# Text that a spreadsheet would run as a formula.
_FORMULA = r"^(\s*[=+\-@]|[\t\r])"
_FORMATS = {"parquet": "FORMAT parquet, COMPRESSION zstd", "csv": "FORMAT csv"}
_LOOK_EVERY_S = 0.1

# Takes the share that is done.
OnProgress = Callable[[float], None]


def export_file(engine: Engine, path: Path, kind: str, on_progress: OnProgress) -> int:
    """Needs the views `calls` and `stored_calls`, and the session's parameters. Returns the number of calls.

    The file appears whole or not at all.
    """
    assert isinstance(engine, DuckEngine)
    unfinished = path.with_name(f".otel-cache-{os.urandom(8).hex()}")
    calls = f"SELECT * FROM calls WHERE {_selected('epoch_us(start_time)')} ORDER BY start_time, span_id"
    try:
        unfinished.touch()
        unfinished.unlink()
        if kind == "duckdb":
            count = _write_database(engine, unfinished, calls, on_progress)
        else:
            rows = calls if kind == "parquet" else _as_text(engine, calls)
            count = _write(
                engine, [f"COPY ({rows}) TO {literal(unfinished)} ({_FORMATS[kind]})"], on_progress
            )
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


def _write_database(engine: DuckEngine, path: Path, calls: str, on_progress: OnProgress) -> int:
    # A report's session writes nothing early, and would hold the whole export in memory.
    engine.fetch(f"SET enable_optimistic_write = true; ATTACH {literal(path)} AS target (TYPE duckdb)")
    try:
        engine.fetch(f"CREATE TABLE target.otel_cache_export AS SELECT {FORMAT_VERSION} AS format_version")
        tables = {"stored_calls": f"FROM stored_calls WHERE {_selected('start_us')}", "calls": calls}
        return _write(
            engine, [f"CREATE TABLE target.{name} AS {rows}" for name, rows in tables.items()], on_progress
        )
    finally:
        engine.fetch("DETACH target")


def _as_text(engine: Engine, calls: str) -> str:
    columns = engine.fetch(f"DESCRIBE {calls}")
    names = [identifier(column["column_name"]) for column in columns if column["column_type"] == "VARCHAR"]
    guarded = [
        f"if(regexp_matches({name}, '{_FORMULA}'), '''' || {name}, {name}) AS {name}" for name in names
    ]
    return f"SELECT * REPLACE ({', '.join(guarded)}) FROM ({calls})"


def _write(engine: DuckEngine, statements: Sequence[str], on_progress: OnProgress) -> int:
    """Returns the number of rows that the last statement wrote. Each is taken for an equal share."""
    engine.fetch("SET enable_progress_bar_print = false; SET enable_progress_bar = true")

    def watch(done: int, ended: Event) -> None:
        while not ended.wait(_LOOK_EVERY_S):
            # It is negative where DuckDB cannot tell.
            if (percent := engine.connection.query_progress()) >= 0:
                on_progress((done + percent / 100) / len(statements))

    for done, statement in enumerate(statements):
        watcher = Thread(target=watch, args=[done, ended := Event()])
        watcher.start()
        try:
            [written] = engine.fetch(statement)
        finally:
            ended.set()
            watcher.join()
        on_progress((done + 1) / len(statements))
    return int(written["Count"])
