"""OTLP in JSON. Protobuf's own parser for it is slow, and misreads the hex ids."""

from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import Struct, field

from otel_cache.errors import OtelCacheError
from otel_cache.spans.dialects import READ_PREFIXES
from otel_cache.spans.otlp.common import KEPT_NAMES, TooManyPartsError, event_record
from otel_cache.spans.record import MAX_PARTS, SpanRecord
from otel_cache.wire.formats.base import BAD_JSON

# Real JSON requests spend 15 bytes or more on each object, so their memory is a small multiple of their size.
_MIN_OBJECT_BYTES = 10
_MAX_DEPTH = 50
_TOO_DEEP = "not an OTLP request in JSON: it is nested too deeply"
_ERROR_CODES = (2, "STATUS_CODE_ERROR")


# Any field may be absent or null, and a 64-bit number may be a string.
class _Message(Struct, rename="camel", gc=False):
    pass


class _Value(_Message):
    string_value: str | None = None
    int_value: int | None = None
    double_value: float | None = None
    bool_value: bool | None = None
    array_value: "_Array | None" = None
    kvlist_value: "_Pairs | None" = None


class _Array(_Message):
    values: list[_Value] | None = None


class _Pair(_Message):
    key: str | None = None
    value: _Value | None = None


class _Pairs(_Message):
    values: list[_Pair] | None = None


class _Status(_Message):
    code: int | str | None = None


class _Span(_Message):
    trace_id: str | None = None
    span_id: str | None = None
    parent_span_id: str | None = None
    trace_state: str | None = None
    name: str | None = None
    start_time_unix_nano: int | None = None
    end_time_unix_nano: int | None = None
    attributes: list[_Pair] | None = None
    dropped_attributes_count: int | None = None
    status: _Status | None = None


class _Scope(_Message):
    name: str | None = None


class _ScopeSpans(_Message):
    scope: _Scope | None = None
    spans: list[_Span] | None = None


class _Resource(_Message):
    attributes: list[_Pair] | None = None


class _ResourceSpans(_Message):
    resource: _Resource | None = None
    scope_spans: list[_ScopeSpans] | None = None


class _LogRecord(_Message):
    """The body may hold a prompt, and is never read."""

    trace_id: str | None = None
    span_id: str | None = None
    event_name: str | None = None
    time_unix_nano: int | None = None
    observed_time_unix_nano: int | None = None
    attributes: list[_Pair] | None = None
    dropped_attributes_count: int | None = None


class _ScopeLogs(_Message):
    scope: _Scope | None = None
    log_records: list[_LogRecord] | None = None


class _ResourceLogs(_Message):
    resource: _Resource | None = None
    scope_logs: list[_ScopeLogs] | None = None


class _Request(_Message):
    resource_spans: list[_ResourceSpans] | None = None
    resource_logs: list[_ResourceLogs] | None = None
    # Ignoring these, like any other unknown field, would acknowledge calls and lose them.
    misspelt_spans: msgspec.Raw = field(default=msgspec.Raw(), name="resource_spans")
    misspelt_logs: msgspec.Raw = field(default=msgspec.Raw(), name="resource_logs")


_parse_json = msgspec.json.Decoder(_Request, strict=False).decode


def decode_json(body: bytes) -> Iterator[SpanRecord]:
    if len(body) > MAX_PARTS and body.count(b"{") > max(MAX_PARTS, len(body) // _MIN_OBJECT_BYTES):
        raise TooManyPartsError
    try:
        request = _parse_json(body)
    except RecursionError:
        raise OtelCacheError(_TOO_DEEP) from None
    except BAD_JSON as error:
        raise OtelCacheError(f"not an OTLP request in JSON: {error}") from None
    if len(request.misspelt_spans) or len(request.misspelt_logs):
        signal = "spans" if len(request.misspelt_spans) else "logs"
        raise OtelCacheError(
            f"OTLP in JSON spells its keys in lowerCamelCase: resource{signal.title()}, not resource_{signal}"
        )
    for by_resource in request.resource_spans or ():
        resource = _read_pairs(by_resource.resource.attributes if by_resource.resource else None)
        for by_scope in by_resource.scope_spans or ():
            scope = (by_scope.scope.name if by_scope.scope else None) or ""
            for span in by_scope.spans or ():
                yield _span_record(span, scope, resource)
    for logs in request.resource_logs or ():
        resource = _read_pairs(logs.resource.attributes if logs.resource else None)
        for of_scope in logs.scope_logs or ():
            scope = (of_scope.scope.name if of_scope.scope else None) or ""
            for log in of_scope.log_records or ():
                yield event_record(log, _read_attributes(log.attributes), scope, resource)


def _span_record(span: _Span, scope: str, resource: dict[str, Any]) -> SpanRecord:
    return SpanRecord(
        trace_id=(span.trace_id or "").lower(),
        span_id=(span.span_id or "").lower(),
        parent_span_id=(span.parent_span_id or "").lower(),
        name=span.name or "",
        scope=scope,
        start_ns=span.start_time_unix_nano or 0,
        end_ns=span.end_time_unix_nano or 0,
        attributes=_read_attributes(span.attributes),
        resource=resource,
        trace_state=span.trace_state or "",
        failed=span.status is not None and span.status.code in _ERROR_CODES,
        dropped_attributes=span.dropped_attributes_count or 0,
    )


def _read_attributes(pairs: list[_Pair] | None) -> dict[str, Any]:
    return {
        name: value.string_value or value.int_value or _read_value(value)
        for pair in pairs or ()
        if (name := pair.key)
        and (name in KEPT_NAMES or name.startswith(READ_PREFIXES))
        and (value := pair.value)
    }


def _read_pairs(pairs: list[_Pair] | None, depth: int = 0) -> dict[str, Any]:
    return {pair.key or "": _read_value(pair.value, depth) for pair in pairs or () if pair.value}


def _read_value(value: _Value, depth: int = 0) -> Any:
    if depth > _MAX_DEPTH:
        raise OtelCacheError(_TOO_DEEP)
    if value.array_value:
        return [_read_value(item, depth + 1) for item in value.array_value.values or ()]
    if value.kvlist_value:
        return _read_pairs(value.kvlist_value.values, depth + 1)
    for plain in (value.int_value, value.bool_value, value.double_value):
        if plain is not None:
            return plain
    return value.string_value
