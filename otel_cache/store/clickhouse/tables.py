"""The schema: one table with a row for each span, whose comment holds the format version."""

import os
import re

from otel_cache.errors import OtelCacheError
from otel_cache.store.clickhouse.server import Server
from otel_cache.store.schema import COLUMNS, FORMAT_VERSION, Column

SPANS = "otel_cache_spans"
RETENTION = "OTEL_CACHE_CLICKHOUSE_RETENTION_DAYS"

_TYPES = {str: "String", int: "Int64", float: "Float64", bool: "Bool"}
# A wrong clock must not overflow DateTime, or the retention added to it.
_DAY = "toDate(toDateTime(least(greatest(intDiv(start_us, 1000000), 0), 3000000000), 'UTC'))"


def spans_table(server: Server) -> str:
    if server.table:
        raise OtelCacheError("A store's address ends with its database: clickhouse://HOST[:PORT][/DATABASE].")
    return f"`{server.database}`.{SPANS}"


def definition(table: str) -> str:
    """Background merges drop a resend, and keep its first arrival so that a running report still sees it."""
    columns = "".join(f"    `{column.name}` {_type(column)} CODEC(ZSTD(1)),\n" for column in COLUMNS)
    return f"""CREATE TABLE IF NOT EXISTS {table} (
{columns}    stored_us Int64 DEFAULT toUnixTimestamp64Micro(now64(6)) CODEC(ZSTD(1)),
    seniority UInt64 DEFAULT 9000000000000000000 - stored_us CODEC(ZSTD(1)),
    variant UInt8 DEFAULT cityHash64(toString((distance, source, input_tokens, output_tokens, key_id))) % 256,
    day Date DEFAULT {_DAY},
    INDEX by_start start_us TYPE minmax GRANULARITY 1
)
ENGINE = ReplacingMergeTree(seniority)
PARTITION BY toYYYYMM(day)
ORDER BY (day, ifNull(service, ''), start_us, call_key, variant)
COMMENT 'otel-cache format {FORMAT_VERSION}'"""


def describe(server: Server) -> str | None:
    """The table's engine clause, or None if there is no table. Refuses one that this version cannot use."""
    found = server.rows(
        "SELECT comment, engine_full FROM system.tables "
        "WHERE database = {database:String} AND name = {name:String}",
        {"database": server.database, "name": SPANS},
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
    return str(engine)


def prepare(server: Server) -> None:
    """Changes nothing that is already right, so a receiver needs no right but INSERT."""
    days = os.environ.get(RETENTION, "")
    if days and not re.fullmatch(r"[1-9][0-9]{0,3}", days):
        raise OtelCacheError(f"{RETENTION} must be a number of days from 1 to 9999, not {days!r}.")
    engine = describe(server)
    if engine is None:
        if not server.rows(
            "SELECT 1 FROM system.databases WHERE name = {name:String}", {"name": server.database}
        ):
            server.command(f"CREATE DATABASE IF NOT EXISTS `{server.database}`")
        server.command(definition(spans_table(server)))
    # A day's calls lapse together, once the last of them is old enough.
    if days and f"toIntervalDay({int(days) + 1})" not in (engine or ""):
        server.command(f"ALTER TABLE {spans_table(server)} MODIFY TTL day + INTERVAL {int(days) + 1} DAY")


def _type(column: Column) -> str:
    if column.kind is list:
        return "Array(Int64)"
    return _TYPES[column.kind] if column.required else f"Nullable({_TYPES[column.kind]})"
