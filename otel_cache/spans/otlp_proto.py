"""Spans from a binary OTLP export request."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from google.protobuf.descriptor_pb2 import FieldDescriptorProto, FileDescriptorProto
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message import DecodeError
from google.protobuf.message_factory import GetMessageClass
from opentelemetry.proto.common.v1 import common_pb2
from opentelemetry.proto.resource.v1 import resource_pb2
from opentelemetry.proto.trace.v1 import trace_pb2

from otel_cache.errors import OtelCacheError
from otel_cache.spans.otlp_proto_pairs import Attributes, plain_pairs
from otel_cache.spans.otlp_proto_parts import check_parts
from otel_cache.spans.record import SpanRecord

_ERROR = trace_pb2.Status.STATUS_CODE_ERROR
# Enough to spread the cost of a parse, and few enough to bound what is held at once.
_SPANS_AT_ONCE = 32
_DEFERRED = {
    "ResourceSpans": ("resource",),
    "ScopeSpans": ("scope", "spans"),
    "Span": ("attributes", "events", "links"),
}


def _shallow_classes(*names: str) -> list[Any]:
    """OTLP's classes, except that the fields in _DEFERRED stay as bytes until they are needed."""
    file = FileDescriptorProto.FromString(trace_pb2.DESCRIPTOR.serialized_pb)
    for message in file.message_type:
        for field in message.field:
            if field.name in _DEFERRED.get(message.name, ()):
                field.type = FieldDescriptorProto.TYPE_BYTES
                field.ClearField("type_name")
    pool = DescriptorPool()
    for serialized in (common_pb2.DESCRIPTOR.serialized_pb, resource_pb2.DESCRIPTOR.serialized_pb):
        pool.AddSerializedFile(serialized)
    pool.AddSerializedFile(file.SerializeToString())
    return [GetMessageClass(pool.FindMessageTypeByName(f"{file.package}.{name}")) for name in names]


# TracesData has the same fields as ExportTraceServiceRequest.
_Request, _Span = _shallow_classes("TracesData", "Span")


def decode_protobuf(body: bytes) -> Iterator[SpanRecord]:
    """Raises OtelCacheError if the body is damaged, nested too deeply or made of too many parts."""
    try:
        check_parts(body)
        yield from _spans(_Request.FromString(body))
    except DecodeError as error:
        raise OtelCacheError(f"not an OTLP trace request in protobuf: {error}") from None


def _spans(request: Any) -> Iterator[SpanRecord]:
    placed, decode = _placed_spans(request), Attributes().decode
    while some := list(islice(placed, _SPANS_AT_ONCE)):
        decoded = decode([span.attributes[:] for span, _, _ in some])
        for (span, scope, resource), attributes in zip(some, decoded, strict=True):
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


def _placed_spans(request: Any) -> Iterator[tuple[Any, str, dict[str, Any]]]:
    for by_resource in request.resource_spans:
        resource = plain_pairs(resource_pb2.Resource.FromString(by_resource.resource).attributes)
        for by_scope in by_resource.scope_spans:
            scope = common_pb2.InstrumentationScope.FromString(by_scope.scope).name
            for span in map(_Span.FromString, by_scope.spans):
                yield span, scope, resource
