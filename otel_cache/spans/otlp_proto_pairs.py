"""Decodes the attributes of a binary OTLP request: each distinct one once, and many in one parse.

Messages that are joined parse as one. With its fields declared as repeated, that one holds them as columns.
"""

from collections.abc import Iterable
from itertools import chain, filterfalse
from typing import Any

from google.protobuf.descriptor_pb2 import FieldDescriptorProto as Field
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message_factory import GetMessageClass
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue

from otel_cache.spans.dialects import READ_NAMES, READ_PREFIXES

Columns = tuple[list[str], list[Any]]

_MAX_REMEMBERED = 10_000
# The first byte of an AnyValue that holds a string, or an integer.
_STRING, _INTEGER = 0x0A, 0x18


def _columns(**fields: tuple[int, Any]) -> Any:
    file = FileDescriptorProto(name="columns.proto", syntax="proto3")
    message = file.message_type.add(name="Columns")
    for name, (number, kind) in fields.items():
        message.field.add(name=name, number=number, type=kind, label=Field.LABEL_REPEATED)
    pool = DescriptorPool()
    pool.AddSerializedFile(file.SerializeToString())
    return GetMessageClass(pool.FindMessageTypeByName("Columns")).FromString


_parse_pairs = _columns(names=(1, Field.TYPE_STRING), values=(2, Field.TYPE_BYTES))
_parse_values = _columns(strings=(1, Field.TYPE_STRING), integers=(3, Field.TYPE_INT64))


class Attributes:
    """For one request, as most attributes repeat from span to span. Raises protobuf's DecodeError."""

    def __init__(self) -> None:
        self._known: dict[bytes, tuple[str, Any]] = {}

    def decode(self, spans: list[list[bytes]]) -> list[dict[str, Any]]:
        """From each span's encoded KeyValues, those that we read."""
        known = self._known
        if len(known) > _MAX_REMEMBERED:
            known.clear()
        new = list(set(filterfalse(known.__contains__, chain.from_iterable(spans))))
        names, values = _together(new) or _one_by_one(new)
        unread = {name for name in set(names) if not (name in READ_NAMES or name.startswith(READ_PREFIXES))}
        if unread:
            names = ["" if name in unread else name for name in names]
        known.update(zip(new, zip(names, values, strict=True), strict=True))
        decoded = [dict(map(known.__getitem__, encoded)) for encoded in spans]
        for attributes in decoded:
            attributes.pop("", None)
        return decoded


def _one_by_one(encoded: list[bytes]) -> Columns:
    pairs = list(map(KeyValue.FromString, encoded))
    return [pair.key for pair in pairs], [_plain(pair.value) for pair in pairs]


def _together(encoded: list[bytes]) -> Columns | None:
    """None where the columns do not line up, as when a key or a value is left out."""
    columns = _parse_pairs(b"".join(encoded))
    names, values = columns.names[:], columns.values[:]
    if not (len(names) == len(values) == len(encoded) and all(values)):
        return None
    typed = _parse_values(b"".join(values))
    kinds = [value[0] for value in values]
    if (kinds.count(_STRING), kinds.count(_INTEGER)) != (len(typed.strings), len(typed.integers)):
        return None
    strings, integers = iter(typed.strings[:]), iter(typed.integers[:])
    return names, [
        next(strings)
        if kind == _STRING
        else next(integers)
        if kind == _INTEGER
        else _plain(AnyValue.FromString(value))
        for kind, value in zip(kinds, values, strict=True)
    ]


def plain_pairs(pairs: Iterable[KeyValue]) -> dict[str, Any]:
    return {pair.key: _plain(pair.value) for pair in pairs}


def _plain(value: AnyValue) -> Any:
    kind = value.WhichOneof("value")
    if kind == "array_value":
        return [_plain(item) for item in value.array_value.values]
    if kind == "kvlist_value":
        return plain_pairs(value.kvlist_value.values)
    return getattr(value, kind) if kind else None
