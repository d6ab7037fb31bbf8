"""Spans from an OTLP export request in JSON. Protobuf's own parser is slow, and misreads the hex ids."""

from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import Struct, field

from otel_cache.errors import OtelCacheError
from otel_cache.spans.dialects import READ_NAMES, READ_PREFIXES
from otel_cache.spans.record import MAX_PARTS, SpanRecord, TooManyPartsError

# Real requests spend 15 bytes or more on each object, so their memory is a small multiple of their size.
_MIN_OBJECT_BYTES = 10
_MAX_DEPTH = 50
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
    key: str = ""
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


class _Request(_Message):
    resource_spans: list[_ResourceSpans] | None = None
    # Ignoring this, like any other unknown field, would acknowledge spans and lose them.
    misspelt: msgspec.Raw = field(default=msgspec.Raw(), name="resource_spans")


_decode = msgspec.json.Decoder(_Request, strict=False).decode


def decode_json(body: bytes) -> Iterator[SpanRecord]:
    """Raises OtelCacheError if the body is damaged, nested too deeply or made of tiny parts."""
    if len(body) > MAX_PARTS and body.count(b"{") > max(MAX_PARTS, len(body) // _MIN_OBJECT_BYTES):
        raise TooManyPartsError
    try:
        request = _decode(body)
    except RecursionError:
        raise OtelCacheError("not an OTLP trace request in JSON: it is nested too deeply") from None
    except ValueError as error:
        raise OtelCacheError(f"not an OTLP trace request in JSON: {error}") from None
    if len(request.misspelt):
        raise OtelCacheError(
            "OTLP in JSON spells its keys in lowerCamelCase: resourceSpans, not resource_spans"
        )
    for by_resource in request.resource_spans or ():
        resource = _pairs(by_resource.resource.attributes if by_resource.resource else None)
        for by_scope in by_resource.scope_spans or ():
            scope = (by_scope.scope.name if by_scope.scope else None) or ""
            for span in by_scope.spans or ():
                yield _json_record(span, scope, resource)


def _json_record(span: _Span, scope: str, resource: dict[str, Any]) -> SpanRecord:
    return SpanRecord(
        trace_id=(span.trace_id or "").lower(),
        span_id=(span.span_id or "").lower(),
        parent_span_id=(span.parent_span_id or "").lower(),
        name=span.name or "",
        scope=scope,
        start_ns=span.start_time_unix_nano or 0,
        end_ns=span.end_time_unix_nano or 0,
        attributes={
            name: value.string_value or value.int_value or _value(value)
            for pair in span.attributes or ()
            if ((name := pair.key) in READ_NAMES or name.startswith(READ_PREFIXES)) and (value := pair.value)
        },
        resource=resource,
        trace_state=span.trace_state or "",
        failed=span.status is not None and span.status.code in _ERROR_CODES,
        dropped_attributes=span.dropped_attributes_count or 0,
    )


def _pairs(pairs: list[_Pair] | None, depth: int = 0) -> dict[str, Any]:
    return {pair.key: _value(pair.value, depth) for pair in pairs or () if pair.value}


def _value(value: _Value, depth: int = 0) -> Any:
    if depth > _MAX_DEPTH:
        raise OtelCacheError("not an OTLP trace request in JSON: it is nested too deeply")
    if value.array_value:
        return [_value(item, depth + 1) for item in value.array_value.values or ()]
    if value.kvlist_value:
        return _pairs(value.kvlist_value.values, depth + 1)
    for plain in (value.int_value, value.bool_value, value.double_value):
        if plain is not None:
            return plain
    return value.string_value
