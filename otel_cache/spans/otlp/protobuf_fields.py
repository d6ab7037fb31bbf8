"""Steps through a protobuf message's fields, without copying or keeping them.

The library only parses a message whole, with no limit on memory, and a field of two bytes takes many times
that. The same goes for its `UnknownFieldSet`.
"""

from collections.abc import Iterator

from google.protobuf.message import DecodeError

# Protobuf's wire types, and the sizes of those that have a fixed one.
_VARINT, _SIZED = 0, 2
_FIXED_BYTES = {1: 8, 5: 4}
_MAX_VARINT_BYTES = 10
NO_CONTENT = memoryview(b"")


def repeated(message: memoryview, wanted: int) -> Iterator[memoryview]:
    return (content for number, content in fields(message) if number == wanted and content)


def single(message: memoryview, wanted: int) -> bytes:
    return bytes(next(repeated(message, wanted), b""))


def fields(message: memoryview) -> Iterator[tuple[int, memoryview]]:
    """The number and the content of each field. Only a field that has a length has content."""
    at = 0
    while at < len(message):
        tag, at = _varint(message, at)
        number, wire_type = divmod(tag, 8)
        content = NO_CONTENT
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
