"""Spans from a binary OTLP export request."""

from collections.abc import Iterable, Iterator
from typing import Any

from google.protobuf.descriptor import Descriptor
from google.protobuf.message import DecodeError
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, InstrumentationScope, KeyValue
from opentelemetry.proto.resource.v1.resource_pb2 import Resource
from opentelemetry.proto.trace.v1.trace_pb2 import ResourceSpans, ScopeSpans, Span, Status, TracesData

from otel_cache.errors import OtelCacheError
from otel_cache.spans.dialects import READ_NAMES, READ_PREFIXES
from otel_cache.spans.record import MAX_PARTS, SpanRecord, TooManyPartsError

# A tag and a length.
_MIN_PART_BYTES = 2
# A span of this size can be parsed whatever it holds, since only one is in memory at a time.
_SMALL_SPAN_BYTES = 1 << 16
_SPAN_LISTS = (ResourceSpans.DESCRIPTOR, ScopeSpans.DESCRIPTOR)
# Protobuf's wire types, and the sizes of those that have a fixed one.
_VARINT, _SIZED = 0, 2
_FIXED_BYTES = {1: 8, 5: 4}
_MAX_VARINT_BYTES = 10
_NOTHING = memoryview(b"")


def decode_protobuf(body: bytes) -> Iterator[SpanRecord]:
    """Raises OtelCacheError if the body is damaged, nested too deeply or made of too many parts.

    Protobuf's parser has no limit on memory, so it is given one span at a time.
    """
    try:
        if len(body) > _MIN_PART_BYTES * MAX_PARTS:
            _check_parts(body)
        # TracesData has the same fields as ExportTraceServiceRequest.
        for by_resource in _repeated(memoryview(body), TracesData.RESOURCE_SPANS_FIELD_NUMBER):
            resource = _plain_pairs(
                Resource.FromString(_single(by_resource, ResourceSpans.RESOURCE_FIELD_NUMBER)).attributes
            )
            for by_scope in _repeated(by_resource, ResourceSpans.SCOPE_SPANS_FIELD_NUMBER):
                scope = InstrumentationScope.FromString(_single(by_scope, ScopeSpans.SCOPE_FIELD_NUMBER)).name
                for span in _repeated(by_scope, ScopeSpans.SPANS_FIELD_NUMBER):
                    yield _record(Span.FromString(bytes(span)), scope, resource)
    except DecodeError as error:
        raise OtelCacheError(f"not an OTLP trace request in protobuf: {error}") from None


def _record(span: Span, scope: str, resource: dict[str, Any]) -> SpanRecord:
    return SpanRecord(
        trace_id=span.trace_id.hex(),
        span_id=span.span_id.hex(),
        parent_span_id=span.parent_span_id.hex(),
        name=span.name,
        scope=scope,
        start_ns=span.start_time_unix_nano,
        end_ns=span.end_time_unix_nano,
        attributes={
            name: (value := pair.value).string_value or value.int_value or _plain(value)
            for pair in span.attributes[:]
            if (name := pair.key) in READ_NAMES or name.startswith(READ_PREFIXES)
        },
        resource=resource,
        trace_state=span.trace_state,
        failed=span.status.code == Status.STATUS_CODE_ERROR,
        dropped_attributes=span.dropped_attributes_count,
    )


def _plain_pairs(pairs: Iterable[KeyValue]) -> dict[str, Any]:
    return {pair.key: _plain(pair.value) for pair in pairs}


def _plain(value: AnyValue) -> Any:
    kind = value.WhichOneof("value")
    if kind == "array_value":
        return [_plain(item) for item in value.array_value.values]
    if kind == "kvlist_value":
        return _plain_pairs(value.kvlist_value.values)
    return getattr(value, kind) if kind else None


def _check_parts(body: bytes) -> None:
    """Counts the resources, scopes and spans, and the fields of those that are large."""
    parts = 0
    pending: list[tuple[Descriptor, memoryview]] = [(TracesData.DESCRIPTOR, memoryview(body))]
    while pending:
        kind, message = pending.pop()
        inner_kinds = {field.number: field.message_type for field in kind.fields}
        for number, content in _fields(message):
            if (parts := parts + 1) > MAX_PARTS:
                raise TooManyPartsError
            inner = inner_kinds.get(number)
            if inner and content and (len(content) > _SMALL_SPAN_BYTES or inner in _SPAN_LISTS):
                pending.append((inner, content))


def _repeated(message: memoryview, wanted: int) -> Iterator[memoryview]:
    return (content for number, content in _fields(message) if number == wanted and content)


def _single(message: memoryview, wanted: int) -> bytes:
    return bytes(next(_repeated(message, wanted), b""))


def _fields(message: memoryview) -> Iterator[tuple[int, memoryview]]:
    """The number and the content of each field. Only a field that has a length has content."""
    at = 0
    while at < len(message):
        tag, at = _varint(message, at)
        number, wire_type = divmod(tag, 8)
        content = _NOTHING
        if wire_type == _SIZED:
            size, at = _varint(message, at)
            content = message[at : at + size]
            at += size
        elif wire_type == _VARINT:
            _, at = _varint(message, at)
        elif wire_type in _FIXED_BYTES:
            at += _FIXED_BYTES[wire_type]
        else:
            raise DecodeError("a field has no known type")
        if not number or at > len(message):
            raise DecodeError("a field is damaged or cut short")
        yield number, content


def _varint(message: memoryview, at: int) -> tuple[int, int]:
    """The number, and the offset after it. Each byte holds seven bits, and says whether another follows."""
    value = 0
    for index, byte in enumerate(message[at : at + _MAX_VARINT_BYTES]):
        value |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return value, at + index + 1
    raise DecodeError("a number is cut short")
