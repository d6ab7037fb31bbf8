"""A report's session on ClickHouse.

An empty DuckDB database shadows it. That checks each statement, and gives its columns the names and types
that they would have on a local store.
"""

from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from typing import Any

import msgspec

from otel_cache.errors import OtelCacheError
from otel_cache.store.clickhouse.server import Server
from otel_cache.store.clickhouse.tables import describe, spans_table
from otel_cache.store.clickhouse.translate import Columns, quoted, tables_in, translate
from otel_cache.store.clickhouse.types import column_type, python_value
from otel_cache.store.duck import DuckEngine, connect, distinct_names, identifier
from otel_cache.store.engine import NoCallsError, Parameter, Row
from otel_cache.store.merge import HORIZON_US, calls_after_merge, merge_related, stage_sql
from otel_cache.store.schema import COLUMNS

# Copies are sought among this many rows at a time, which bounds the server's memory.
SLICE_ROWS = 30_000_000

_SETTINGS = {
    "session_timeout": 3600,
    "join_use_nulls": 1,
    "prefer_global_in_and_join": 1,
    "least_greatest_legacy_null_behavior": 0,
    "wait_for_async_insert": 1,
    "max_query_size": 50_000_000,
    "max_ast_elements": 5_000_000,
    "max_expanded_ast_elements": 50_000_000,
    # A conversation takes one step for each turn, and the default stops at 1,000.
    "max_recursive_cte_evaluation_depth": 1_000_000,
}


class ClickHouseEngine:
    def __init__(self, address: str, *, before_us: int | None = None) -> None:
        self._server = Server(address, _SETTINGS, session=True)
        self._shadow = DuckEngine(connect())
        self._shadow.run("SET enable_external_access = false")
        self._variables: dict[str, Parameter] = {}
        self._views: dict[str, str] = {}
        self._macros: list[str] = []
        # What stands for each table in ClickHouse's SQL.
        self._tables: dict[str, str] = {}
        self._columns: dict[str, Columns] = {}
        self._temporary: set[str] = set()
        self._created = 0
        try:
            self._open(before_us)
        except OtelCacheError:
            self.close()
            raise

    def set_parameters(self, parameters: Mapping[str, Parameter]) -> None:
        self._shadow.set_parameters(parameters)
        self._variables.update(parameters)

    def define(self, name: str, sql: str, *, materialize: bool) -> None:
        if not materialize:
            self._shadow.define(name, sql, materialize=False)
            self._release(name)
            self._views[name] = sql
            self._columns[name] = self._describe(identifier(name))
            return
        columns = self._describe(sql)
        parameters: dict[str, Parameter] = {}
        query = self._translate(sql, parameters)
        table = self._create(columns, f"AS {query}", parameters)
        self._register(name, table, columns)

    def define_macro(self, statement: str) -> None:
        self._shadow.define_macro(statement)
        self._macros.append(statement)

    def load(self, name: str, columns: Mapping[str, str], rows: Sequence[Sequence[Any]]) -> None:
        table = self._create(tuple(columns.items()))
        if rows:
            content = msgspec.json.Encoder().encode_lines(rows)
            self._server.insert(table, list(columns), content, "JSONCompactEachRow")
        self._register(name, table, tuple(columns.items()))

    def drop(self, name: str) -> None:
        self._shadow.drop(name)
        self._release(name)

    def fetch(self, sql: str) -> list[Row]:
        if sql.startswith("DESCRIBE "):
            return self._shadow.fetch(sql)
        tables_in(sql)
        columns = self._describe(sql)
        parameters: dict[str, Parameter] = {}
        rows = self._server.rows(self._translate(sql, parameters), parameters)
        names = distinct_names([name for name, _ in columns])
        return [
            {
                name: python_value(value, *column)
                for name, column, value in zip(names, columns, row, strict=True)
            }
            for row in rows
        ]

    def close(self) -> None:
        with closing(self._shadow), closing(self._server), suppress(OtelCacheError):
            while self._temporary:
                self._server.command(f"DROP TEMPORARY TABLE {self._temporary.pop()}")

    def _open(self, before_us: int | None) -> None:
        table = spans_table(self._server)
        if (found := describe(self._server)) is None:
            raise NoCallsError(
                f"There is no store at {self._server.address}. `serve`, `import` and `export` make one."
            )
        [(now_us,)] = self._server.rows("SELECT toUnixTimestamp64Micro(now64(6))")
        stored = f"FROM {table} WHERE stored_us <= {now_us}"
        if before_us is not None:
            stored += f" AND start_us < {before_us}"
        columns = tuple((column.name, column.sql_type) for column in COLUMNS)
        related = self._create((("call_key", "BIGINT"),))
        days = self._server.rows(f"SELECT min(start_us), count() {stored} GROUP BY day ORDER BY day")
        for condition in _slices(days):
            self._register("_spans", f"(SELECT {found.select_list()} {stored} AND {condition})", columns)
            self._server.command(f"INSERT INTO {related} {self._translate(stage_sql('related'), {})}")
        self._register("_spans", f"(SELECT {found.select_list()} {stored})", columns)
        self._register("_related", related, (("call_key", "BIGINT"),))
        self.define("stored_calls", calls_after_merge(merge_related(self)), materialize=False)
        self.drop("_copies")

    def _translate(self, sql: str, parameters: dict[str, Parameter]) -> str:
        """Views are written out in place, so they see the variables' present values."""
        names = [name for name in tables_in(sql) if name in self._columns]
        translation = translate(
            sql, {name: self._columns[name] for name in names}, self._variables, self._macros
        )
        parameters.update({name: self._variables[name] for name in translation.variables})
        parts = translation.parts.copy()
        parts[1::2] = [
            self._tables.get(name) or f"({self._translate(self._views[name], parameters)})"
            for name in parts[1::2]
        ]
        return "".join(parts)

    def _describe(self, sql: str) -> Columns:
        return tuple(
            (row["column_name"], row["column_type"]) for row in self._shadow.fetch(f"DESCRIBE\n{sql}")
        )

    def _create(
        self, columns: Columns, content: str = "", parameters: dict[str, Parameter] | None = None
    ) -> str:
        self._created += 1
        table = f"session_table_{self._created}"
        declared = ", ".join(f"{quoted(name)} {column_type(kind)}" for name, kind in columns)
        self._server.command(
            f"CREATE TEMPORARY TABLE {table} ({declared}) ENGINE = Log {content}", parameters
        )
        self._temporary.add(table)
        return table

    def _register(self, name: str, table: str, columns: Columns) -> None:
        self._release(name)
        self._shadow.load(name, dict(columns), [])
        self._tables[name], self._columns[name] = table, columns

    def _release(self, name: str) -> None:
        self._views.pop(name, None)
        self._columns.pop(name, None)
        if (table := self._tables.pop(name, None)) in self._temporary:
            self._temporary.remove(table)
            self._server.command(f"DROP TEMPORARY TABLE {table}")


def _slices(days: Sequence[Sequence[int]]) -> list[str]:
    """Conditions that cover all times, and overlap enough that any two copies of a call meet in one."""
    conditions, lower, size = [], "true", 0
    for first_us, rows in days:
        if size >= SLICE_ROWS:
            conditions.append(f"{lower} AND start_us < {first_us + HORIZON_US}")
            lower, size = f"start_us >= {first_us}", 0
        size += rows
    return [*conditions, lower]
