"""The schema: one table with a row for each span, whose comment holds the format version."""

import logging
import os
import re
from functools import cache
from typing import NamedTuple

from otel_cache.errors import OtelCacheError
from otel_cache.store.clickhouse.server import Server
from otel_cache.store.clickhouse.types import PYTHON_TYPES
from otel_cache.store.schema import COLUMNS, FORMAT_VERSION, Column

SPANS = "otel_cache_spans"
RETENTION = "OTEL_CACHE_CLICKHOUSE_RETENTION_DAYS"

# A wrong clock must not overflow DateTime, or the retention added to it.
_LATEST_S = 3_000_000_000
_DAY = f"toDate(toDateTime(least(greatest(intDiv(start_us, 1000000), 0), {_LATEST_S}), 'UTC'))"
# Of rows with one key, ClickHouse keeps the highest in priority, so that counts down from here.
_HIGHEST_PRIORITY = 9 * 10**18

_log = logging.getLogger("otel_cache.store")


class Table(NamedTuple):
    # The ENGINE clause, with the TTL.
    engine: str
    columns: frozenset[str]

    def select_list(self) -> str:
        """All the store's columns, whichever of them the table has."""
        return ", ".join(
            column.name
            if column.name in self.columns
            else f"CAST({_default(column)} AS {_type(column)}) AS {column.name}"
            for column in COLUMNS
        )


def spans_table(server: Server) -> str:
    if server.table:
        raise OtelCacheError("A store's address ends with its database: clickhouse://HOST[:PORT][/DATABASE].")
    return f"`{server.database}`.{SPANS}"


def _definition(table: str) -> str:
    """Background merges drop a resend, and keep its first arrival so that a running report still sees it.

    `variant` keeps apart the sendings of a span that differ, so that the merge can choose the fuller one.
    """
    columns = "".join(f"    {_declaration(column)},\n" for column in COLUMNS)
    return f"""CREATE TABLE IF NOT EXISTS {table} (
{columns}    stored_us Int64 DEFAULT toUnixTimestamp64Micro(now64(6)) CODEC(ZSTD(1)),
    arrival_priority UInt64 DEFAULT {_HIGHEST_PRIORITY} - stored_us CODEC(ZSTD(1)),
    variant UInt8 DEFAULT cityHash64(toString((distance, source, input_tokens, output_tokens, key_id))) % 256,
    day Date DEFAULT {_DAY},
    INDEX by_start start_us TYPE minmax GRANULARITY 1
)
ENGINE = ReplacingMergeTree(arrival_priority)
PARTITION BY toYYYYMM(day)
ORDER BY (day, ifNull(service, ''), start_us, call_key, variant)
COMMENT 'otel-cache format {FORMAT_VERSION}'"""


def describe(server: Server) -> Table | None:
    """None if there is no table. Refuses one that this version cannot use."""
    where = {"database": server.database, "name": SPANS}
    found = server.rows(
        "SELECT comment, engine_full FROM system.tables "
        "WHERE database = {database:String} AND name = {name:String}",
        where,
    )
    if not found:
        return None
    comment, engine = found[0]
    version = re.fullmatch(r"otel-cache format (\d+)", comment)
    if not version:
        raise OtelCacheError(f"{SPANS} at {server.address} lacks the comment 'otel-cache format N'.")
    if int(version[1]) > FORMAT_VERSION:
        raise OtelCacheError(
            f"The store at {server.address} has format {version[1]}, and this version of otel-cache "
            f"reads format {FORMAT_VERSION}. Upgrade otel-cache."
        )
    columns = server.rows(
        "SELECT name FROM system.columns WHERE database = {database:String} AND table = {name:String}", where
    )
    return Table(engine, frozenset(name for (name,) in columns))


def prepare(server: Server) -> list[str]:
    """Returns the columns to insert. It changes nothing that is right, so a receiver needs only INSERT."""
    days = os.environ.get(RETENTION, "")
    if days and not re.fullmatch(r"[1-9][0-9]{0,3}", days):
        raise OtelCacheError(f"{RETENTION} must be a number of days from 1 to 9999, not {days!r}.")
    table = describe(server)
    if table is None:
        if not server.rows(
            "SELECT 1 FROM system.databases WHERE name = {name:String}", {"name": server.database}
        ):
            server.command(f"CREATE DATABASE IF NOT EXISTS `{server.database}`")
        server.command(_definition(spans_table(server)))
    # A day's calls lapse together, once the last of them is old enough.
    if days and f"toIntervalDay({int(days) + 1})" not in (table.engine if table else ""):
        server.command(f"ALTER TABLE {spans_table(server)} MODIFY TTL day + INTERVAL {int(days) + 1} DAY")
    names = [column.name for column in COLUMNS]
    if table is None or _add_absent_columns(server, table):
        return names
    return [name for name in names if name in table.columns]


def _add_absent_columns(server: Server, table: Table) -> bool:
    """False if an administrator must do it. Until then calls are stored without them, not refused."""
    if not (absent := [column for column in COLUMNS if column.name not in table.columns]):
        return True
    additions = ", ".join(f"ADD COLUMN IF NOT EXISTS {_declaration(column)}" for column in absent)
    statement = f"ALTER TABLE {spans_table(server)} {additions}"
    # A column that its shards lack would make a Distributed table fail every query that names it.
    if table.engine.startswith("Distributed"):
        _warn_once(
            server.address, f"this ON CLUSTER, first for the shards' table and then for this one: {statement}"
        )
        return False
    try:
        server.command(statement)
    except OtelCacheError as error:
        if "ACCESS_DENIED" not in str(error):
            raise
        _warn_once(server.address, f"this as a user who may alter the table: {statement}")
        return False
    return True


@cache
def _warn_once(address: str, remedy: str) -> None:
    _log.warning(
        "the table at %s lacks columns of this otel-cache, so calls are stored without them. "
        "Restart this process once you have run %s",
        address,
        remedy,
    )


def _declaration(column: Column) -> str:
    # The default also serves the rows that an older version inserts.
    default = "" if column.default is None else f" DEFAULT {column.default_sql}"
    return f"`{column.name}` {_type(column)}{default} CODEC(ZSTD(1))"


def _default(column: Column) -> str:
    return "[]" if column.kind is list else column.default_sql


def _type(column: Column) -> str:
    if column.kind is list:
        return "Array(Int64)"
    return PYTHON_TYPES[column.kind] if column.required else f"Nullable({PYTHON_TYPES[column.kind]})"
