"""Spans from a binary OTLP export request."""

from collections.abc import Iterable, Iterator
from typing import Any

from google.protobuf.descriptor_pb2 import FieldDescriptorProto, FileDescriptorProto
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message import DecodeError
from google.protobuf.message_factory import GetMessageClass
from opentelemetry.proto.common.v1 import common_pb2
from opentelemetry.proto.resource.v1 import resource_pb2
from opentelemetry.proto.trace.v1 import trace_pb2

from otel_cache.errors import OtelCacheError
from otel_cache.ingest.dialects import READ_NAMES, READ_PREFIXES
from otel_cache.ingest.span_record import SpanRecord

_ERROR = trace_pb2.Status.STATUS_CODE_ERROR
_UNREAD = ("", None)
_MAX_REMEMBERED = 10_000


def _shallow_request() -> Any:
    """The request's class, except that a span's attributes, events and links stay as bytes."""
    file = FileDescriptorProto.FromString(trace_pb2.DESCRIPTOR.serialized_pb)
    (span,) = (message for message in file.message_type if message.name == "Span")
    for field in span.field:
        if field.name in ("attributes", "events", "links"):
            field.type = FieldDescriptorProto.TYPE_BYTES
            field.ClearField("type_name")
    pool = DescriptorPool()
    for serialized in (common_pb2.DESCRIPTOR.serialized_pb, resource_pb2.DESCRIPTOR.serialized_pb):
        pool.AddSerializedFile(serialized)
    pool.AddSerializedFile(file.SerializeToString())
    # It has the same fields as ExportTraceServiceRequest.
    return GetMessageClass(pool.FindMessageTypeByName(trace_pb2.TracesData.DESCRIPTOR.full_name))


_parse_request = _shallow_request().FromString
_parse_pair = common_pb2.KeyValue.FromString


class _Attributes(dict[bytes, tuple[str, Any]]):
    """Most attributes repeat from span to span, so one request decodes each only once."""

    def __missing__(self, encoded: bytes) -> tuple[str, Any]:
        pair = _parse_pair(encoded)
        found: tuple[str, Any] = _UNREAD
        if (name := pair.key) in READ_NAMES or name.startswith(READ_PREFIXES):
            # Most values are a string or a number, and asking which costs more than trying both.
            found = name, (value := pair.value).string_value or value.int_value or _value(value)
        if len(self) < _MAX_REMEMBERED:
            self[encoded] = found
        return found


def decode_protobuf(body: bytes) -> Iterator[SpanRecord]:
    """Raises OtelCacheError if the body is damaged or nested too deeply."""
    try:
        yield from _spans(_parse_request(body))
    except DecodeError as error:
        raise OtelCacheError(f"not an OTLP trace request in protobuf: {error}") from None


def _spans(request: Any) -> Iterator[SpanRecord]:
    decoded = _Attributes().__getitem__
    for by_resource in request.resource_spans:
        resource = _pairs(by_resource.resource.attributes)
        for by_scope in by_resource.scope_spans:
            scope = by_scope.scope.name
            for span in by_scope.spans:
                attributes = dict(map(decoded, span.attributes[:]))
                attributes.pop("", None)
                yield SpanRecord(
                    span.trace_id.hex(),
                    span.span_id.hex(),
                    span.parent_span_id.hex(),
                    span.name,
                    scope,
                    span.start_time_unix_nano,
                    span.end_time_unix_nano,
                    attributes,
                    resource,
                    span.trace_state,
                    span.status.code == _ERROR,
                    span.dropped_attributes_count,
                )


def _pairs(pairs: Iterable[common_pb2.KeyValue]) -> dict[str, Any]:
    return {pair.key: _value(pair.value) for pair in pairs}


def _value(value: common_pb2.AnyValue) -> Any:
    kind = value.WhichOneof("value")
    if kind == "array_value":
        return [_value(item) for item in value.array_value.values]
    if kind == "kvlist_value":
        return _pairs(value.kvlist_value.values)
    return getattr(value, kind) if kind else None
