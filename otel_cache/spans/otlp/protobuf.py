"""OTLP in protobuf, parsed one record at a time."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from google.protobuf.descriptor import Descriptor
from google.protobuf.message import DecodeError
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, InstrumentationScope, KeyValue
from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord, LogsData, ResourceLogs, ScopeLogs
from opentelemetry.proto.resource.v1.resource_pb2 import Resource
from opentelemetry.proto.trace.v1.trace_pb2 import ResourceSpans, ScopeSpans, Span, Status, TracesData

from otel_cache.errors import OtelCacheError
from otel_cache.spans.dialects import READ_PREFIXES
from otel_cache.spans.otlp.common import KEPT_NAMES, TooManyPartsError, event_record
from otel_cache.spans.otlp.protobuf_fields import NO_CONTENT, fields, repeated, single
from otel_cache.spans.record import MAX_PARTS, SpanRecord

# A tag and a length.
_MIN_PART_BYTES = 2
# A span of this size can be parsed whatever it holds, since only one is in memory at a time.
_SMALL_SPAN_BYTES = 1 << 16
_SPAN_LISTS = (ResourceSpans.DESCRIPTOR, ScopeSpans.DESCRIPTOR, ResourceLogs.DESCRIPTOR, ScopeLogs.DESCRIPTOR)
# Numbers in a log record. Under these field numbers, a span or a metric has only fields with a length.
_LOG_TIMES = (LogRecord.TIME_UNIX_NANO_FIELD_NUMBER, LogRecord.OBSERVED_TIME_UNIX_NANO_FIELD_NUMBER)


def decode_protobuf(body: bytes) -> Iterator[SpanRecord]:
    return _decode_records(body, TracesData.DESCRIPTOR, _span_record)


def decode_protobuf_logs(body: bytes) -> Iterator[SpanRecord]:
    return _decode_records(body, LogsData.DESCRIPTOR, _log_record)


def holds_logs(body: bytes) -> bool:
    """Whether a protobuf request's first record is a log's. Nothing else in it names the signal."""
    records = (
        record
        for by_resource in repeated(memoryview(body), LogsData.RESOURCE_LOGS_FIELD_NUMBER)
        for by_scope in repeated(by_resource, ResourceLogs.SCOPE_LOGS_FIELD_NUMBER)
        for record in repeated(by_scope, ScopeLogs.LOG_RECORDS_FIELD_NUMBER)
    )
    try:
        first = fields(next(records, NO_CONTENT))
        return any(number in _LOG_TIMES and content is NO_CONTENT for number, content in first)
    except DecodeError:
        return False


def _decode_records(
    body: bytes, kind: Descriptor, read: Callable[[bytes, str, dict[str, Any]], SpanRecord]
) -> Iterator[SpanRecord]:
    try:
        if len(body) > _MIN_PART_BYTES * MAX_PARTS:
            _check_parts(body, kind)
        # TracesData has the same fields as an export request. Down to the records, so has LogsData.
        for by_resource in repeated(memoryview(body), TracesData.RESOURCE_SPANS_FIELD_NUMBER):
            resource = _read_pairs(
                Resource.FromString(single(by_resource, ResourceSpans.RESOURCE_FIELD_NUMBER)).attributes
            )
            for by_scope in repeated(by_resource, ResourceSpans.SCOPE_SPANS_FIELD_NUMBER):
                scope = InstrumentationScope.FromString(single(by_scope, ScopeSpans.SCOPE_FIELD_NUMBER)).name
                for span in repeated(by_scope, ScopeSpans.SPANS_FIELD_NUMBER):
                    yield read(bytes(span), scope, resource)
    except DecodeError as error:
        raise OtelCacheError(f"not an OTLP request in protobuf: {error}") from None


def _log_record(encoded: bytes, scope: str, resource: dict[str, Any]) -> SpanRecord:
    log = LogRecord.FromString(encoded)
    return event_record(log, _read_attributes(log.attributes[:]), scope, resource)


def _span_record(encoded: bytes, scope: str, resource: dict[str, Any]) -> SpanRecord:
    span = Span.FromString(encoded)
    return SpanRecord(
        trace_id=span.trace_id.hex(),
        span_id=span.span_id.hex(),
        parent_span_id=span.parent_span_id.hex(),
        name=span.name,
        scope=scope,
        start_ns=span.start_time_unix_nano,
        end_ns=span.end_time_unix_nano,
        attributes=_read_attributes(span.attributes[:]),
        resource=resource,
        trace_state=span.trace_state,
        failed=span.status.code == Status.STATUS_CODE_ERROR,
        dropped_attributes=span.dropped_attributes_count,
    )


def _read_attributes(pairs: Iterable[KeyValue]) -> dict[str, Any]:
    return {
        name: (value := pair.value).string_value or value.int_value or _read_value(value)
        for pair in pairs
        if (name := pair.key) in KEPT_NAMES or name.startswith(READ_PREFIXES)
    }


def _read_pairs(pairs: Iterable[KeyValue]) -> dict[str, Any]:
    return {pair.key: _read_value(pair.value) for pair in pairs}


def _read_value(value: AnyValue) -> Any:
    kind = value.WhichOneof("value")
    if kind == "array_value":
        return [_read_value(item) for item in value.array_value.values]
    if kind == "kvlist_value":
        return _read_pairs(value.kvlist_value.values)
    return getattr(value, kind) if kind else None


def _check_parts(body: bytes, request: Descriptor) -> None:
    """Counts the resources, scopes and spans, and the fields of those that are large."""
    parts = 0
    pending: list[tuple[Descriptor, memoryview]] = [(request, memoryview(body))]
    while pending:
        kind, message = pending.pop()
        inner_kinds = {each.number: each.message_type for each in kind.fields}
        for number, content in fields(message):
            if (parts := parts + 1) > MAX_PARTS:
                raise TooManyPartsError
            inner = inner_kinds.get(number)
            if inner and content and (len(content) > _SMALL_SPAN_BYTES or inner in _SPAN_LISTS):
                pending.append((inner, content))
