"""A fingerprint as a span attribute: its fields in order, some of them packed, as Base64 MessagePack."""

import struct
from binascii import b2a_base64
from bisect import bisect_right
from functools import lru_cache
from itertools import accumulate, pairwise
from operator import attrgetter, sub
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import astuple, replace

from otel_cache.fingerprint import (
    BYTE_UNIT,
    ENCODING,
    HASH_BYTES,
    HASH_RANGE,
    PIECE_HASH_BYTES,
    POSITION_FIELDS,
    SECTION_HASH_RANGE,
    Count,
    Fingerprint,
    places_of_bytes,
)

_FIELDS = Fingerprint.__struct_fields__
_second_encoding_fields = attrgetter(
    *_FIELDS[_FIELDS.index("encoding") : _FIELDS.index("has_thinking_budget") + 1]
)
_PARALLEL_LISTS = [
    attrgetter(*POSITION_FIELDS),
    attrgetter("tool_hashes", "tool_sizes"),
    attrgetter("piece_hashes", "piece_sizes", "piece_places"),
]
_DAMAGE = ValueError, TypeError, IndexError, RecursionError
_WORD_BYTES = 8
_REMEMBERED = 256
_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(list).decode


class _Packed(Struct, gc=False):
    """The fields that unpacking computes with, as they are sent."""

    tools_bytes: Count
    system_bytes: Count
    piece_sizes: list[Count]
    # Each as the distance from the position before.
    point_bytes: list[Count]
    # Negative for one that lies so many bytes further inside the block of the place before.
    point_place: list[int]
    # By index, only those of the blocks' first pieces.
    piece_places: dict[int, int]
    # Those after the first section.
    point_section_stable: list[int]
    # Side by side.
    point_stable: bytes
    tool_hashes: bytes
    piece_hashes: bytes
    # By index, each hash that differs from the one before it.
    point_values: dict[int, int]
    point_order: dict[int, int]
    point_section_values: dict[int, int]


def to_text(prints: Fingerprint) -> str:
    packed = _pack(prints) if prints.encoding == ENCODING else _pack_first_encoding(prints)
    return b2a_base64(_encode(packed), newline=False).decode()


def from_text(text: str) -> Fingerprint:
    """Raises ValueError if the text was cut short or is no fingerprint."""
    try:
        # A later release may have added fields.
        found = Fingerprint(*_decode(msgspec.convert(text, bytes))[: len(_FIELDS)])
        (_unpack if found.encoding == ENCODING else _unpack_first_encoding)(found)
        found = msgspec.convert(astuple(found), Fingerprint)
    except _DAMAGE as error:
        raise ValueError(f"not a fingerprint: {error}") from None
    if found.encoding == ENCODING and None in _second_encoding_fields(found):
        raise ValueError("not a fingerprint: a field is missing")
    for lists in _PARALLEL_LISTS:
        if len({len(each) for each in lists(found) if each is not None}) > 1:
            raise ValueError("not a fingerprint: its lists differ in length")
    return found


def _pack(whole: Any) -> Any:
    """Leaves out what `_unpack` can work out. The fields then have the types of `_Packed`."""
    packed, shared = replace(whole), _first_section_positions(whole)
    packed.head_hash = packed.exact_head_hash = packed.system_hash = packed.system_values_hash = None
    packed.point_stable = _join(whole.point_stable, HASH_BYTES)
    packed.point_section_stable = whole.point_section_stable[shared:]
    packed.point_values = _changes(whole.point_values)
    packed.point_section_values = _changes(whole.point_section_values[shared:])
    packed.point_bytes = list(map(sub, whole.point_bytes, [0, *whole.point_bytes]))
    if whole.point_step == whole.point_block:
        packed.point_step = None
    packed.point_place, packed.point_order = _pack_places(_encode((whole.point_place, whole.point_order)))
    packed.tool_hashes, packed.piece_hashes, packed.piece_places = _pack_pieces(
        _encode((whole.tool_hashes, whole.piece_hashes, whole.piece_places))
    )
    return packed


# These lists repeat from call to call. MessagePack is the quickest way to make a key of them.
@lru_cache(_REMEMBERED)
def _pack_places(lists: bytes) -> tuple[list[int], dict[int, int]]:
    places, order = _decode(lists)
    sent = []
    for before, place in pairwise([0, *places]):
        further, other_block = divmod(place - before, BYTE_UNIT)
        sent.append(place if other_block or further <= 0 else -further)
    return sent, _changes(order)


@lru_cache(_REMEMBERED)
def _pack_pieces(lists: bytes) -> tuple[bytearray, bytearray, dict[int, int]]:
    tool_hashes, piece_hashes, places = _decode(lists)
    first_places = {at: place for at, place in enumerate(places) if place < BYTE_UNIT}
    return _join(tool_hashes, PIECE_HASH_BYTES), _join(piece_hashes, PIECE_HASH_BYTES), first_places


def _unpack(found: Fingerprint) -> None:
    packed = msgspec.convert(found, _Packed, from_attributes=True)
    found.point_stable = stable = _divide(packed.point_stable, HASH_BYTES)
    found.point_values = values = _repeats(packed.point_values, len(stable))
    found.point_order = _repeats(packed.point_order, len(stable))
    found.point_bytes = list(accumulate(packed.point_bytes))
    found.point_step = found.point_step or found.point_block
    place = 0
    found.point_place = [
        place := place - BYTE_UNIT * sent if sent < 0 else sent for sent in packed.point_place
    ]
    found.tool_hashes = _divide(packed.tool_hashes, PIECE_HASH_BYTES)
    found.piece_hashes = _divide(packed.piece_hashes, PIECE_HASH_BYTES)

    shared = _first_section_positions(found)
    kept = HASH_RANGE if packed.tools_bytes else SECTION_HASH_RANGE
    later_stable = packed.point_section_stable
    later_values = _repeats(packed.point_section_values, len(later_stable))
    found.point_section_stable = [each % kept for each in stable[:shared]] + later_stable
    found.point_section_values = [each % kept for each in values[:shared]] + later_values

    end = bisect_right(found.point_bytes, packed.tools_bytes + packed.system_bytes) - 1
    found.head_hash = stable[end] if end >= 0 else 0
    found.exact_head_hash = stable[end] ^ values[end] ^ found.point_order[end] if end >= 0 else 0
    found.system_hash = found.point_section_stable[end] if packed.system_bytes else 0
    found.system_values_hash = found.point_section_values[end] if packed.system_bytes else 0

    found.piece_places = []
    for first, last in pairwise([*sorted(packed.piece_places), len(packed.piece_sizes)]):
        starts = [0, *accumulate(packed.piece_sizes[first : last - 1])]
        found.piece_places += places_of_bytes(packed.piece_places[first] % BYTE_UNIT, starts)


def _first_section_positions(prints: Fingerprint) -> int:
    """Nothing comes before the first section, so its own hashes follow from those of the prefix."""
    return bisect_right(prints.point_bytes, prints.tools_bytes or prints.system_bytes or 0)


def _join(hashes: list[int], width: int) -> bytearray:
    """The low `width` bytes of each."""
    joined = bytearray(struct.pack(f"<{len(hashes)}Q", *hashes))
    for size in range(_WORD_BYTES, width, -1):
        del joined[size - 1 :: size]
    return joined


def _divide(joined: bytes, width: int) -> list[int]:
    count = len(joined) // width
    words = bytearray(count * _WORD_BYTES)
    for byte in range(width):
        words[byte::_WORD_BYTES] = joined[byte::width]
    return list(struct.unpack(f"<{count}Q", words))


def _changes(hashes: list[int]) -> dict[int, int]:
    if not any(hashes):
        return {}
    last = 0
    return {at: now for at, now in enumerate(hashes) if last != (last := now)}


def _repeats(changes: dict[int, int], count: int) -> list[int]:
    last = 0
    return [last := changes.get(at, last) for at in range(count)] if changes else [0] * count


def _pack_first_encoding(whole: Fingerprint) -> Fingerprint:
    """A hash that repeats the one before it is sent as zero."""
    values, order = (
        [0 if now == before else now for before, now in pairwise([0, *hashes])]
        for hashes in (whole.point_values, whole.point_order)
    )
    return replace(whole, point_values=values, point_order=order)


def _unpack_first_encoding(found: Fingerprint) -> None:
    found.point_values, found.point_order = (
        _repeats({at: now for at, now in enumerate(hashes) if now}, len(hashes))
        for hashes in (found.point_values, found.point_order)
    )
