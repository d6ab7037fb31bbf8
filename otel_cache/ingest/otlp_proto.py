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
from otel_cache.ingest.otlp_proto_parts import check_parts
from otel_cache.ingest.span_record import SpanRecord

_ERROR = trace_pb2.Status.STATUS_CODE_ERROR
_UNREAD = ("", None)
_MAX_REMEMBERED = 10_000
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
    """Raises OtelCacheError if the body is damaged, nested too deeply or made of too many parts."""
    try:
        check_parts(body)
        yield from _spans(_Request.FromString(body))
    except DecodeError as error:
        raise OtelCacheError(f"not an OTLP trace request in protobuf: {error}") from None


def _spans(request: Any) -> Iterator[SpanRecord]:
    decoded = _Attributes().__getitem__
    for by_resource in request.resource_spans:
        resource = _pairs(resource_pb2.Resource.FromString(by_resource.resource).attributes)
        for by_scope in by_resource.scope_spans:
            scope = common_pb2.InstrumentationScope.FromString(by_scope.scope).name
            for span in map(_Span.FromString, by_scope.spans):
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
