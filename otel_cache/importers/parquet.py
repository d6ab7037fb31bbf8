"""A user's Parquet file. DuckDB is imported late: it is slow to load, and keeps workers from forking."""

from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

from otel_cache.errors import OtelCacheError

MAGIC = b"PAR1"
_ROWS_AT_ONCE = 2048


def column_types(path: Path) -> dict[str, str]:
    return {name: kind for name, kind, *_ in _query(path, "DESCRIBE SELECT *")}


def count_rows(path: Path) -> int:
    [(count,)] = _query(path, "SELECT count(*)")
    return int(count)


def rows(path: Path, expressions: Iterable[str]) -> Iterator[tuple[Any, ...]]:
    return _query(path, f"SELECT {', '.join(expressions)}")


def json_rows(path: Path) -> Iterator[bytes]:
    # Some writers do not mark their strings as text.
    for (text,) in _query(path, "SELECT to_json(file_row)", ", binary_as_string = true"):
        yield text.encode()


def _query(path: Path, select: str, options: str = "") -> Iterator[tuple[Any, ...]]:
    import duckdb

    from otel_cache.store import duck

    table = duck.read_parquet([path.resolve()], options)
    try:
        with duck.connect() as connection:
            result = connection.execute(f"{select} FROM {table} AS file_row")
            yield from chain.from_iterable(iter(lambda: result.fetchmany(_ROWS_AT_ONCE), []))
    except duckdb.Error as error:
        # What DuckDB quotes may be a prompt.
        cause = str(error).partition('"')[0]
        raise OtelCacheError(f"Cannot read {path} as Parquet: {cause}") from None
