"""Counts the parts of a binary OTLP request before they are built, as protobuf's parser has no limit."""

from google.protobuf.descriptor import Descriptor
from google.protobuf.message import DecodeError
from opentelemetry.proto.trace.v1.trace_pb2 import ResourceSpans, ScopeSpans, TracesData

from otel_cache.spans.record import MAX_PARTS, TooManyPartsError

# Spans, resources and scopes are parsed one at a time, so only the large ones need a look inside.
_SMALL_BYTES = 1 << 16
_PARSED_AT_ONCE = (ResourceSpans.DESCRIPTOR, ScopeSpans.DESCRIPTOR)
_VARINT, _SIZED = 0, 2
_FIXED_BYTES = {1: 8, 5: 4}


def check_parts(body: bytes) -> None:
    """Raises TooManyPartsError, or DecodeError."""
    if len(body) <= 2 * MAX_PARTS:
        return
    parts = 0
    pending: list[tuple[Descriptor, int, int]] = [(TracesData.DESCRIPTOR, 0, len(body))]
    while pending:
        message, at, end = pending.pop()
        inner = {field.number: field.message_type for field in message.fields}
        while at < end:
            if (parts := parts + 1) > MAX_PARTS:
                raise TooManyPartsError
            tag, at = _varint(body, at)
            if (kind := tag & 7) == _SIZED:
                size, at = _varint(body, at)
                if (child := inner.get(tag >> 3)) and (size > _SMALL_BYTES or child in _PARSED_AT_ONCE):
                    pending.append((child, at, at + size))
                at += size
            elif kind == _VARINT:
                _, at = _varint(body, at)
            elif kind in _FIXED_BYTES:
                at += _FIXED_BYTES[kind]
            else:
                raise DecodeError("a field has no known type")


def _varint(body: bytes, at: int) -> tuple[int, int]:
    """The number, and the place after it."""
    value = shift = 0
    for byte in body[at : at + 10]:
        value |= (byte & 0x7F) << shift
        shift += 7
        if byte < 0x80:
            return value, at + shift // 7
    raise DecodeError("a number is cut short")
