"""One trace, call by call."""

from datetime import datetime
from itertools import groupby

from msgspec import Struct

from otel_cache.errors import OtelCacheError
from otel_cache.query.period import to_datetime
from otel_cache.query.session import Session
from otel_cache.reports.faults import byte_range
from otel_cache.store.engine import Row

_SHORTEST_PREFIX = 6
_AROUND_US = 3_600_000_000


class Miss(Struct, frozen=True, kw_only=True):
    cause: str
    where: str | None
    byte_range: tuple[int, int] | None
    detail: str | None
    tokens: int
    cost_usd: float | None
    inferred: bool


class TracedCall(Struct, frozen=True, kw_only=True):
    trace_id: str
    start_time: datetime
    service: str
    route: str | None
    model: str | None
    call_site: str | None
    input_tokens: int | None
    cache_read_tokens: int | None
    cache_write_tokens: int | None
    input_cost_usd: float | None
    provider_reason: str | None
    misses: list[Miss]


def walk_trace(session: Session, trace_id: str) -> list[TracedCall]:
    """`trace_id` may be the start of one. The traffic around the trace explains it."""
    prefix = trace_id.strip().lower()
    if len(prefix) < _SHORTEST_PREFIX:
        raise OtelCacheError(f"a trace id needs at least its first {_SHORTEST_PREFIX} characters.")
    found = session.rows("trace_spans", trace_id=prefix)
    if not found:
        raise OtelCacheError(f"no call has the trace id {trace_id!r}. `otel-cache explain` lists examples.")
    if len(found) > 1:
        raise OtelCacheError(f"several trace ids start with {trace_id!r}: give more of it.")
    (trace,) = found
    around = session.narrowed(
        service=trace["only_service"],
        since_us=max(trace["first_us"] - _AROUND_US, 0),
        # Later calls reveal the token counts of this trace's prefixes too.
        until_us=trace["last_us"] + _AROUND_US,
    )
    rows = around.exact().rows("trace_walk", trace_id=trace["trace_id"])
    return [_call(trace["trace_id"], list(group)) for _, group in groupby(rows, lambda row: row["call_key"])]


def _call(trace_id: str, rows: list[Row]) -> TracedCall:
    call = rows[0]
    return TracedCall(
        trace_id=trace_id,
        start_time=to_datetime(call["start_us"]),
        service=call["service"],
        route=call["route"],
        model=call["model"],
        call_site=call["call_site"],
        input_tokens=call["input_tokens"],
        cache_read_tokens=call["cache_read_tokens"],
        cache_write_tokens=call["cache_write_tokens"],
        input_cost_usd=call["input_cost_usd"],
        provider_reason=call["miss_reason"],
        misses=[
            Miss(
                cause=row["cause"],
                where=row["place"],
                byte_range=byte_range(row),
                detail=row["detail"],
                tokens=row["tokens"],
                cost_usd=row["cost_usd"],
                inferred=row["inferred"],
            )
            for row in rows
            if row["cause"]
        ],
    )
