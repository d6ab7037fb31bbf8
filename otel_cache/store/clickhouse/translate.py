"""DuckDB's SQL as ClickHouse's.

Every star, alias and column is first resolved by DuckDB's rules, since ClickHouse lets an alias shadow a
column. Then `rewrites` replaces whatever would fail, or quietly give another answer.
"""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

import sqlglot
from sqlglot import exp
from sqlglot.errors import ErrorLevel, SqlglotError
from sqlglot.optimizer.qualify import qualify

from otel_cache.errors import OtelCacheError
from otel_cache.store.clickhouse.fractions import widen_to_fractions
from otel_cache.store.clickhouse.rewrites import rewrite
from otel_cache.store.clickhouse.types import PYTHON_TYPES
from otel_cache.store.engine import Parameter

# Each column's name and DuckDB type.
Columns = tuple[tuple[str, str], ...]

_VARIABLE = re.compile(r"getvariable\('(\w+)'\)", re.IGNORECASE)
_TABLE_MARK = "\x01"


class Translation(NamedTuple):
    # SQL and the names of tables, in turn.
    parts: list[str]
    variables: tuple[str, ...]


def quoted(name: str) -> str:
    return exp.to_identifier(name, quoted=True).sql("clickhouse")


@lru_cache(maxsize=512)
def tables_in(sql: str) -> tuple[str, ...]:
    return tuple(sorted({table.name.lower() for table in _parse(sql).find_all(exp.Table)}))


def translate(
    sql: str, tables: Mapping[str, Columns], variables: Mapping[str, Parameter], macros: Sequence[str]
) -> Translation:
    """A variable becomes a query parameter, so its value is never part of the SQL."""
    macros = _called(sql, macros)
    mentioned = _VARIABLE.findall(" ".join([sql, *macros]))
    names = sorted({name for name in mentioned if variables.get(name) is not None})
    types = tuple((name, _type_of(variables[name])) for name in names)
    try:
        return _translate(sql, tuple(tables.items()), types, tuple(macros))
    except SqlglotError as error:
        raise OtelCacheError(f"This SQL cannot be carried to ClickHouse: {error}") from error


def _called(sql: str, macros: Sequence[str]) -> list[str]:
    """The macros that the SQL may reach, last first, as a macro may call those defined before it."""
    called: list[str] = []
    for statement in reversed(macros):
        if any(_parse_macro(statement)[0] in caller for caller in (sql, *called)):
            called.append(statement)
    return called


def _is_searched(node: exp.Expr) -> bool:
    """Whether it is the list of a look-up, which ClickHouse refuses to be NULL."""
    parent = node.parent
    if isinstance(parent, exp.Anonymous):
        return parent.name == "list_position" and node.index == 0
    return isinstance(parent, exp.Bracket | exp.ArrayPosition) and node.arg_key == "this"


def _type_of(value: Parameter) -> str:
    return f"Array({_type_of(value[0])})" if isinstance(value, list) else PYTHON_TYPES[type(value)]


@lru_cache(maxsize=512)
def _parse(sql: str) -> exp.Query:
    try:
        statements = [found for found in sqlglot.parse(sql, "duckdb") if not isinstance(found, exp.Semicolon)]
    except SqlglotError as error:
        raise OtelCacheError(f"Cannot read this SQL: {str(error).splitlines()[0]}") from error
    if len(statements) != 1 or not isinstance(statements[0], exp.Query):
        raise OtelCacheError("On ClickHouse, only a single SELECT can be run.")
    return statements[0]


@lru_cache(maxsize=64)
def _parse_macro(statement: str) -> tuple[str, list[str], exp.Expr]:
    """Its name, its parameters and its body."""
    created = sqlglot.parse_one(statement, "duckdb")
    return created.this.this.name, [it.name for it in created.this.expressions], created.expression


def _write_out_macros(query: exp.Query, macros: Sequence[str]) -> exp.Query:
    """ClickHouse's own functions outlast a session. A macro comes ahead of those that it calls."""
    for name, parameters, body in map(_parse_macro, macros):
        for call in reversed([it for it in query.find_all(exp.Anonymous) if it.name == name]):
            arguments = dict(zip(parameters, call.expressions, strict=True))
            filled = exp.paren(body)
            for column in list(filled.find_all(exp.Column)):
                column.replace(exp.paren(arguments[column.name]))
            call.replace(filled)
    return query


@lru_cache(maxsize=512)
def _translate(
    sql: str, tables: tuple[tuple[str, Columns], ...], variables: Columns, macros: tuple[str, ...]
) -> Translation:
    schema = {name: dict(columns) for name, columns in tables}
    query = qualify(
        _write_out_macros(_parse(sql).copy(), macros),
        dialect="duckdb",
        schema={name: dict.fromkeys(columns, "UNKNOWN") for name, columns in schema.items()},
    )
    types = dict(variables)
    for call in list(query.find_all(exp.Anonymous)):
        if call.name.lower() == "getvariable":
            name = call.expressions[0].name
            if name in types:
                call.replace(exp.Placeholder(this=name, kind=exp.var(types[name])))
            else:
                (call.parent if call.parent and _is_searched(call) else call).replace(exp.Null())
    for table in widen_to_fractions(query, schema):
        table.set("this", exp.var(f"{_TABLE_MARK}{table.name}{_TABLE_MARK}"))
    text = rewrite(query).sql("clickhouse", copy=False, comments=False, unsupported_level=ErrorLevel.RAISE)
    if text.count(_TABLE_MARK) % 2 or not set(text.split(_TABLE_MARK)[1::2]) <= set(schema):
        raise OtelCacheError("This SQL holds a control character, which cannot be carried to ClickHouse.")
    # With parameters that the text does not use, the driver would take each % in it for a placeholder.
    return Translation(text.split(_TABLE_MARK), tuple(name for name in types if f"{{{name}:" in text))
