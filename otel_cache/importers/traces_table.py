"""Imports the `otel_traces` table that the Collector's ClickHouse exporter writes.

The store notes how many spans each hour held when it was read. The next import reads only the hours that have
grown since, so a span is found however late it arrives.
"""

from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import Any

import msgspec

from otel_cache import attributes
from otel_cache.errors import OtelCacheError
from otel_cache.hash_key import HashKey
from otel_cache.importers.file_summary import Summary
from otel_cache.spans.convert import spans_to_calls
from otel_cache.spans.dialects import DIALECTS, NAMES, READ_NAMES, READ_PREFIXES
from otel_cache.spans.record import SpanRecord
from otel_cache.store.clickhouse.server import Server
from otel_cache.store.location import Db, resolve
from otel_cache.store.notes import read_note, write_note
from otel_cache.store.writer import open_writer

_HOURS_AT_ONCE = 24
_BATCH_CALLS = 20_000
_HOUR = "intDiv(toUnixTimestamp(Timestamp), 3600)"
# Only spans that can be calls leave the server, and of them only the attributes that are read.
_SPANS = f"""
SELECT lower(TraceId), lower(SpanId), lower(ParentSpanId), SpanName, ScopeName,
    toUnixTimestamp64Nano(Timestamp) AS start_ns, start_ns + Duration,
    mapFilter(
        (name, value) -> name IN {{read:Array(String)}}
            OR arrayExists(prefix -> startsWith(name, prefix), {{prefixes:Array(String)}}),
        SpanAttributes
    ),
    map('service.name', toString(ServiceName), 'service.version', ResourceAttributes['service.version']),
    TraceState, StatusCode IN ('Error', 'STATUS_CODE_ERROR')
FROM {{database:Identifier}}.{{table:Identifier}}
WHERE Timestamp >= toDateTime({{first:Int64}} * 3600) AND Timestamp < toDateTime(({{last:Int64}} + 1) * 3600)
    AND {_HOUR} IN {{hours:Array(Int64)}}
    AND (SpanName IN {{span_names:Array(String)}}
        OR hasAny(mapKeys(SpanAttributes), {{telling:Array(String)}}))
"""


def import_traces_table(address: str, db: Db, key: HashKey, service: str | None = None) -> Summary:
    """`address` is clickhouse://HOST[:PORT]/DATABASE[/TABLE]."""
    summary, writer = Summary(), open_writer(db)
    with closing(Server(str(resolve(address)), {"max_block_size": 2000}, session=True)) as server:
        table = {"database": server.database, "table": server.table or "otel_traces"}
        _check_table(server, table)
        seen = msgspec.json.decode(read_note(db, server.address) or "{}", type=dict[int, int])
        sizes = server.rows(
            f"SELECT {_HOUR} AS hour, count() FROM {{database:Identifier}}.{{table:Identifier}} "
            "GROUP BY hour ORDER BY hour",
            table,
        )
        grown = [(hour, size) for hour, size in sizes if size > seen.get(hour, 0)]
        for start in range(0, len(grown), _HOURS_AT_ONCE):
            hours = dict(grown[start : start + _HOURS_AT_ONCE])
            calls = []
            for spans in _read(server, table, list(hours)):
                batch = spans_to_calls(spans, key)
                for call in batch.calls:
                    call.service = call.service or service
                    summary.count(call)
                if batch.rejected:
                    summary.report(None, f"unusable spans: {batch.rejections()}")
                calls += batch.calls
                if len(calls) >= _BATCH_CALLS:
                    writer.write(calls)
                    calls = []
            writer.write(calls)
            seen |= hours
            write_note(db, server.address, msgspec.json.encode(seen).decode())
    if seen and not grown:
        summary.notes.append("The table has no new spans since the last import.")
    return summary


def _check_table(server: Server, table: dict[str, str]) -> None:
    found = server.rows(
        "SELECT type FROM system.columns "
        "WHERE database = {database:String} AND table = {table:String} AND name = 'SpanAttributes'",
        table,
    )
    name = f"{table['database']}.{table['table']}"
    if not found:
        raise OtelCacheError(
            f"There is no table of spans called {name}. Its address is clickhouse://HOST[:PORT]/DATABASE[/TABLE]."
        )
    if not found[0][0].startswith("Map("):
        raise OtelCacheError(
            f"{name} has the exporter's JSON layout. Only its default, with maps, can be read."
        )


def _read(server: Server, table: dict[str, str], hours: list[int]) -> Iterator[list[SpanRecord]]:
    tables = (NAMES, *(dialect.names for dialect in DIALECTS))
    telling = {name for names in tables for fact in ("operation", "input") for name in names.get(fact, ())}
    parameters: dict[str, Any] = table | {
        "first": hours[0],
        "last": hours[-1],
        "hours": hours,
        "read": sorted(READ_NAMES),
        "prefixes": list(READ_PREFIXES),
        "span_names": sorted({name for dialect in DIALECTS for name in dialect.span_names}),
        "telling": sorted({attributes.API, *telling}),
    }
    for rows in server.blocks(_SPANS, parameters):
        yield [_record(row) for row in rows]


def _record(row: Sequence[Any]) -> SpanRecord:
    span = SpanRecord(*row)
    span.failed = bool(span.failed)
    return span
