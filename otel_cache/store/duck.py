"""An in-memory DuckDB session, with the settings that every use of DuckDB here shares."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from tempfile import gettempdir
from typing import Any, TypeVar

import duckdb

from otel_cache.errors import OtelCacheError
from otel_cache.store.engine import Parameter, Row

T = TypeVar("T")

_MOST_THREADS = 8
_THREADS = min(os.cpu_count() or 1, _MOST_THREADS)
# DuckDB needs working memory for each thread, so the limit grows with them.
_MB_A_THREAD, _LEAST_MB = 500, 1000
_ROW_GROUP_ROWS = 16_384
_NEVER_REACHED = "1TB"
_MEMORY_LIMIT = f"{max(_THREADS * _MB_A_THREAD, _LEAST_MB)}MB"


def connect() -> duckdb.DuckDBPyConnection:
    """Work beyond the memory limit spills to a directory that DuckDB makes on need and removes on close."""
    try:
        connection = duckdb.connect(
            config={
                "memory_limit": os.environ.get("OTEL_CACHE_MEMORY_LIMIT") or _MEMORY_LIMIT,
                "threads": _THREADS,
                "temp_directory": str(Path(gettempdir(), f"otel-cache-{os.urandom(8).hex()}")),
                # On the replay's many small tables, these two passes cost more than they save.
                "disabled_optimizers": "compressed_materialization,common_subplan",
                "autoinstall_known_extensions": False,
                "autoload_known_extensions": False,
                "python_enable_replacements": False,
            }
        )
    except duckdb.Error as error:
        raise OtelCacheError(f"OTEL_CACHE_MEMORY_LIMIT must be a size such as 2GB: {error}") from error
    connection.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
    return connection


def literal(value: object) -> str:
    """Binding a parameter makes DuckDB import pandas where it is installed, which takes most of a second."""
    if value is None:
        return "NULL"
    if isinstance(value, int):
        return str(value)
    if isinstance(value, float):
        return f"'{value!r}'::DOUBLE"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(literal, value))}]"
    text = str(value).encode(errors="backslashreplace").decode()
    return "'" + text.replace("'", "''").replace("\0", "' || chr(0) || '") + "'"


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def read_parquet(paths: Iterable[Path], options: str = "") -> str:
    # DuckDB reads patterns in a path, and columns in a folder named like `service=x`.
    exact = [str(path).translate({ord(letter): f"[{letter}]" for letter in "[*?"}) for path in paths]
    return f"read_parquet({literal(exact)}, hive_partitioning = false{options})"


class DuckSession:
    """The Engine protocol on a bare connection."""

    def __init__(self, connection: duckdb.DuckDBPyConnection) -> None:
        self.connection = connection
        # The statements that built the session, which can build it again here or in the DuckDB shell.
        self.script: list[str] = []
        self._kinds: dict[str, str] = {}

    def set_parameters(self, parameters: Mapping[str, Parameter]) -> None:
        for name, value in parameters.items():
            self.run(f"SET VARIABLE {identifier(name)} = {literal(value)}")

    def define(self, name: str, sql: str, *, materialize: bool) -> None:
        kind = "TABLE" if materialize else "VIEW"
        if self._kinds.get(name, kind) != kind:
            self.drop(name)
        # A view is bound wherever it is read. Binding it here too takes a fifth of a small report's time.
        options = "" if materialize else " WITH (DEFER_BINDING)"
        self.run(f"CREATE OR REPLACE {kind} {identifier(name)}{options} AS\n{sql.strip().removesuffix(';')}")
        self._kinds[name] = kind

    def define_macro(self, statement: str) -> None:
        self.run(statement)

    def load(self, name: str, columns: Mapping[str, str], rows: Sequence[Sequence[Any]]) -> None:
        typed = ", ".join(f"NULL::{kind} AS {identifier(column)}" for column, kind in columns.items())
        self.define(name, f"SELECT {typed} LIMIT 0", materialize=True)
        if rows:
            values = ",\n".join(f"({', '.join(map(literal, row))})" for row in rows)
            self.run(f"INSERT INTO {identifier(name)} VALUES\n{values}")

    def drop(self, name: str) -> None:
        if kind := self._kinds.pop(name, None):
            self.run(f"DROP {kind} IF EXISTS {identifier(name)}")

    def fetch(self, sql: str) -> list[Row]:
        # Text with only comments gives no result.
        if not (result := self.connection.execute(sql)):
            raise OtelCacheError("The SQL holds no statement.")
        names = distinct_names([column[0] for column in result.description or ()])
        return [dict(zip(names, row, strict=True)) for row in result.fetchall()]

    def columns_of(self, table: str) -> set[str]:
        return {row["column_name"] for row in self.fetch(f"DESCRIBE FROM {table}")}

    def run(self, statement: str) -> None:
        self.connection.execute(statement)
        self.script.append(statement)

    def close(self) -> None:
        self.connection.close()


class DuckEngine(DuckSession):
    """A session whose errors are ours."""

    def fetch(self, sql: str) -> list[Row]:
        return self._attempt(partial(super().fetch, sql))

    def run(self, statement: str) -> None:
        self._attempt(partial(super().run, statement))

    def _attempt(self, action: Callable[[], T]) -> T:
        try:
            return action()
        except duckdb.Error as error:
            raise explain(error) from error


class ParallelEngine(DuckEngine):
    """A session whose own tables are scanned on all cores, as the replay's need to be.

    DuckDB gives each row group to one thread, and only a database in a file can have small ones. So the
    session's database is a file, which is deleted at once and never written to.
    """

    def __init__(self) -> None:
        super().__init__(connect())
        path = Path(gettempdir(), f"otel-cache-{os.urandom(8).hex()}.duckdb")
        options = f"ROW_GROUP_SIZE {_ROW_GROUP_ROWS}, RECOVERY_MODE no_wal_writes"
        # It takes the name of the default database, which is the one that a cursor sees.
        self._attempt(
            lambda: self.connection.execute(
                "ATTACH ':memory:' AS spare; USE spare; DETACH memory;"
                f"ATTACH {literal(path)} AS memory ({options}); USE memory; DETACH spare;"
                f"SET enable_optimistic_write = false; SET checkpoint_threshold = '{_NEVER_REACHED}'"
            )
        )
        # Windows cannot delete a file that is open.
        with suppress(PermissionError):
            path.unlink()

    def close(self) -> None:
        with suppress(duckdb.Error):
            self.connection.execute("PRAGMA disable_checkpoint_on_shutdown")
        super().close()


def explain(error: duckdb.Error) -> OtelCacheError:
    if isinstance(error, duckdb.OutOfMemoryException):
        return OtelCacheError(
            f"{str(error).splitlines()[0]}\nRaise OTEL_CACHE_MEMORY_LIMIT (such as 8GB), or ask about less."
        )
    return OtelCacheError(str(error))


def distinct_names(names: Sequence[str]) -> list[str]:
    """A row is a dictionary, so a repeated column name gets a number."""
    found: list[str] = []
    for name in names:
        candidates = (f"{name}_{number}" if number else name for number in range(len(names) + 1))
        found.append(next(candidate for candidate in candidates if candidate not in found))
    return found
