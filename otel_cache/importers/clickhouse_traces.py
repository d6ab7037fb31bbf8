"""The `otel_traces` table that the Collector's ClickHouse exporter writes.

The store notes how many spans each hour held when it was read. The next import reads only the hours that have
grown since, so a span is found however late it arrives.
"""

from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import TYPE_CHECKING, Any

import msgspec

from otel_cache import attributes
from otel_cache.errors import OtelCacheError
from otel_cache.importers.protocol import Checkpoint, Item, Note, Options, Problem
from otel_cache.importers.source import Source
from otel_cache.spans.convert import spans_to_calls
from otel_cache.spans.dialects import DIALECTS, NAMES, READ_NAMES, READ_PREFIXES
from otel_cache.spans.record import SpanRecord
from otel_cache.store import open_store, store_name

if TYPE_CHECKING:
    from otel_cache.store.clickhouse.server import Server

_HOURS_AT_ONCE = 24
_SPANS_AT_ONCE = 2000
_ADDRESS = "clickhouse://HOST[:PORT]/DATABASE[/TABLE]"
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


def claims(source: Source) -> bool:
    return source.address is not None


def read(source: Source, options: Options) -> Iterator[Item]:
    # Imported here, because its packages are optional.
    from otel_cache.store.clickhouse.server import Server

    if source.address is None:
        raise OtelCacheError(f"{source.path} is no address. That of a table is {_ADDRESS}.")
    settings = {"max_block_size": _SPANS_AT_ONCE}
    with closing(Server(store_name(source.address), settings, session=True)) as server:
        table = {"database": server.database, "table": server.table or "otel_traces"}
        _check_table(server, table)
        checkpoint = open_store(options.db).read_note(server.address)
        seen = msgspec.json.decode(checkpoint or "{}", type=dict[int, int])
        sizes = server.rows(
            f"SELECT {_HOUR} AS hour, count() FROM {{database:Identifier}}.{{table:Identifier}} "
            "GROUP BY hour ORDER BY hour",
            table,
        )
        grown = [(hour, size) for hour, size in sizes if size > seen.get(hour, 0)]
        starts = range(0, len(grown), _HOURS_AT_ONCE)
        for start in source.track(starts, lambda: len(starts)):
            hours = dict(grown[start : start + _HOURS_AT_ONCE])
            for spans in _read_spans(server, table, list(hours)):
                batch = spans_to_calls(spans, options.key)
                yield from batch.calls
                if batch.rejected:
                    yield Problem(f"skipped unusable spans: {batch.rejections()}")
            seen |= hours
            yield Checkpoint(server.address, msgspec.json.encode(seen).decode())
    if seen and not grown:
        yield Note("The table has no new spans since the last import.")


def _check_table(server: "Server", table: dict[str, str]) -> None:
    found = server.rows(
        "SELECT type FROM system.columns "
        "WHERE database = {database:String} AND table = {table:String} AND name = 'SpanAttributes'",
        table,
    )
    name = f"{table['database']}.{table['table']}"
    if not found:
        raise OtelCacheError(f"There is no table of spans called {name}. Its address is {_ADDRESS}.")
    if not found[0][0].startswith("Map("):
        raise OtelCacheError(
            f"{name} has the exporter's JSON layout. Only its default, with maps, can be read."
        )


def _read_spans(server: "Server", table: dict[str, str], hours: list[int]) -> Iterator[list[SpanRecord]]:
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
    """The query selects the fields in their order."""
    span = SpanRecord(*row)
    span.failed = bool(span.failed)
    return span
