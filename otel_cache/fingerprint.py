"""What is kept of a prompt: lengths and keyed hashes at a bounded number of positions, and no text."""

import struct
from binascii import b2a_base64
from bisect import bisect_right
from itertools import accumulate, pairwise
from operator import attrgetter, sub
from typing import Annotated, Any, NamedTuple

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import astuple, replace

# Hashes have 48 bits, so SQL can combine several by adding them, with no overflow.
HASH_BYTES = 6
HASH_RANGE = 1 << 8 * HASH_BYTES
Hash = Annotated[int, Meta(ge=0, lt=HASH_RANGE)]
Count = Annotated[int, Meta(ge=0, lt=1 << 31)]
PackedPlace = Annotated[int, Meta(ge=0, lt=1 << 62)]
# Hashes that are compared among fewer others are shorter.
_SECTION_HASH_BYTES, _PIECE_HASH_BYTES, _TALLY_HASH_BYTES = 4, 3, 2
SECTION_HASH_RANGE = 1 << 8 * _SECTION_HASH_BYTES
PIECE_HASH_RANGE = 1 << 8 * _PIECE_HASH_BYTES
TALLY_HASH_RANGE = 1 << 8 * _TALLY_HASH_BYTES

# The version of what is observed, and of the text form.
ENCODING = 2

MAX_POSITIONS = 128
MAX_TOOL_PIECES = 40
# Of the system text, and again of the first message.
MAX_SECTION_PIECES = 56

# Values of `point_kind`, which are stored. Zero is unknown.
TOOL_DEFINITION, SYSTEM_TEXT, USER_CONTENT, TOOL_OUTPUT = 1, 2, 3, 4
ASSISTANT_TEXT, TOOL_CALL, REASONING, TURN_SCOPED_SYSTEM = 5, 6, 7, 8

# Bits of `point_flags`. They are stored, so none can change its meaning.
MARKED = 1
LONG_TTL = 2
AUTOMATIC = 4  # where a provider that places its own breakpoint would put it
HEAD_END = 8  # the end of the tools and the system prompt
LAST_BLOCK = 16
BEFORE_LAST_BLOCK = 32
BEFORE_LAST_MESSAGE = 64
PREVIOUS_TURN_SHIFT = 3  # the three flags above, shifted: the same places in the previous turn's request
PREVIOUS_TURN = LAST_BLOCK << PREVIOUS_TURN_SHIFT
OPENING = 1024  # within the tools, the system prompt or the first message
SERVER_HELD = 2048  # stands for history that the provider keeps
# Inside a block, the higher bits hold how much further shared text may run unnoticed.
WIDTH_SHIFT = 12
WIDTH_UNIT = 64  # bytes
MAX_WIDTH = 1 << 18  # units

# Of the values masked in the head, and again in the first message: so many samples, of so many keyed bits.
SAMPLES, SAMPLE_BITS = 6, 4

TOOLS, SYSTEM, MESSAGES = range(3)
SECTION_NAMES = ("tools", "system", "messages")

# A packed place is a decimal number. From the right, it has these digits for each part, and then the byte.
_SECTION_DIGITS, _ITEM_DIGITS, _BLOCK_DIGITS = 1, 6, 4
_ITEM_UNIT: int = 10**_SECTION_DIGITS
_BLOCK_UNIT: int = _ITEM_UNIT * 10**_ITEM_DIGITS
_BYTE_UNIT: int = _BLOCK_UNIT * 10**_BLOCK_DIGITS
_MAX_ITEM: int = 10**_ITEM_DIGITS - 1
_MAX_BLOCK: int = 10**_BLOCK_DIGITS - 1
# Keeps a packed place within its 62 bits.
_MAX_BYTE = 40_000_000


class Place(NamedTuple):
    """An address in a request as it was sent. Entries that the provider does not cache keep their indexes."""

    section: int
    # The index in the section's list. A section that is one string or object is its own item 0.
    item: int
    # The index in a message's content or parts, or in a tool's functionDeclarations. Tool calls that stand
    # beside a message's content are numbered on from its end, and reasoning that stands beside it is block 0.
    block: int = 0
    # An offset in the block's UTF-8 text. Zero stands for the block's end.
    byte: int = 0


def pack_place(section: int, item: int, block: int = 0) -> int:
    item = item if item < _MAX_ITEM else _MAX_ITEM
    block = block if block < _MAX_BLOCK else _MAX_BLOCK
    return section + _ITEM_UNIT * item + _BLOCK_UNIT * block


def place_of_byte(block_place: int, byte: int) -> int:
    return block_place + _BYTE_UNIT * (byte if byte < _MAX_BYTE else _MAX_BYTE)


def unpack_place(place: int) -> Place:
    byte, rest = divmod(place, _BYTE_UNIT)
    block, rest = divmod(rest, _BLOCK_UNIT)
    item, section = divmod(rest, _ITEM_UNIT)
    return Place(section, item, block, byte)


class Fingerprint(Struct, array_like=True, gc=False):
    """The `point_` lists run in parallel, one element for each position, in cache order."""

    # Names the hash key. Hashes under different keys never match.
    key_id: str
    # Rebuilt from another instrumentation's copy of the content, with the breakpoints inferred.
    approximate: bool
    # "implicit", "explicit" (only breakpoints are cached) or "off", where the request says.
    cache_mode: str | None

    # Parameters in the cache key, by the first section that they invalidate.
    partition_hash: Hash
    tools_settings: Hash
    system_settings: Hash
    message_settings: Hash

    # Links between the turns of a conversation.
    message_count: Count
    previous_message_count: Count
    turn_hash: Hash
    previous_turn_hash: Hash | None
    conversation_hash: Hash | None
    thinking_blocks: Count
    previous_thinking_blocks: Count

    # Times, ids and numbers masked ahead of the messages, and in the first one. The samples show how many
    # of them really vary.
    masked_bytes: Count
    masked_message_bytes: Count
    masked_sample: Hash

    # The tools and the system prompt: stabilized, and as they are. Zero where there are none.
    head_hash: Hash
    exact_head_hash: Hash
    # How many of the positions lie ahead of the list of messages.
    own_head_points: Count
    tools_bytes: Count

    # The prefix with its values masked and its tools sorted; those values; the order of the tools.
    point_stable: Annotated[list[Hash], Meta(max_length=MAX_POSITIONS)]
    point_values: list[Hash]
    point_order: list[Hash]
    # Strictly increasing. Images and files count as the text that would cost about as much.
    point_bytes: list[Count]
    point_block: list[Count]
    # Like the block number, but in steps: the units in which the provider looks back.
    point_step: list[Count]
    point_place: list[PackedPlace]
    point_flags: list[Count]

    # The first encoding has none of the fields below this one.
    encoding: Annotated[int, Meta(ge=1, le=ENCODING)] = 1

    # Like `point_stable` and `point_values`, but from the start of the position's own section: the tools,
    # the system text (with the system messages that open the list) or the history.
    point_section_stable: list[Hash] | None = None
    point_section_values: list[Hash] | None = None
    point_kind: list[Count] | None = None

    # The whole system text, and the history's first block. Zero where there is none.
    system_hash: Hash | None = None
    system_values_hash: Hash | None = None
    system_bytes: Count | None = None
    first_block_hash: Hash | None = None

    # Tallies of the history, and of its first `previous_message_count` messages, show what an edit changed.
    history_blocks: Count | None = None
    previous_history_blocks: Count | None = None
    image_blocks: Count | None = None
    previous_image_blocks: Count | None = None
    tool_result_bytes: Count | None = None
    previous_tool_result_bytes: Count | None = None
    tool_ids_hash: Hash | None = None
    previous_tool_ids_hash: Hash | None = None
    tool_arguments_hash: Hash | None = None
    previous_tool_arguments_hash: Hash | None = None

    # Each tool alone, masked and with its keys sorted. Of too many, those with the smallest hashes.
    tool_count: Count | None = None
    tool_hashes: Annotated[list[Hash], Meta(max_length=MAX_TOOL_PIECES)] | None = None
    tool_sizes: list[Count] | None = None

    # Each piece of the system text and of a long first message alone, masked. A block's pieces add up to its
    # share of `point_bytes`, and a piece's place names the byte at which it starts.
    piece_hashes: Annotated[list[Hash], Meta(max_length=2 * MAX_SECTION_PIECES)] | None = None
    piece_sizes: list[Count] | None = None
    piece_places: list[PackedPlace] | None = None

    # The provider then requires room for output, so no request that refreshes the cache is free.
    has_thinking_budget: bool | None = None

    def to_text(self) -> str:
        """The span attribute: the fields in order, some of them packed, as Base64 MessagePack."""
        packed = _pack(self) if self.encoding == ENCODING else _pack_first_encoding(self)
        return b2a_base64(_encode(packed), newline=False).decode()

    @staticmethod
    def from_text(text: str) -> "Fingerprint":
        """Raises ValueError if the text was cut short or is no fingerprint."""
        try:
            # A later release may have added fields.
            found = Fingerprint(*_decode(msgspec.convert(text, bytes))[: len(_FIELDS)])
            (_unpack if found.encoding == ENCODING else _unpack_first_encoding)(found)
            found = msgspec.convert(astuple(found), Fingerprint)
        # The types are checked last, so a wrong one can fail in any of these ways.
        except (
            ValueError,
            TypeError,
            LookupError,
            AttributeError,
            OverflowError,
            RecursionError,
            struct.error,
        ) as error:
            raise ValueError(f"not a fingerprint: {error}") from None
        if found.encoding == ENCODING and None in _added_fields(found):
            raise ValueError("not a fingerprint: a field is missing")
        for lists in _PARALLEL_LISTS:
            if len({len(each) for each in lists(found) if each is not None}) > 1:
                raise ValueError("not a fingerprint: its lists differ in length")
        return found


_FIELDS = Fingerprint.__struct_fields__
_added_fields = attrgetter(*_FIELDS[_FIELDS.index("encoding") : _FIELDS.index("has_thinking_budget")])
_PARALLEL_LISTS = [
    attrgetter(*(name for name in _FIELDS if name.startswith("point_"))),
    attrgetter("tool_hashes", "tool_sizes"),
    attrgetter("piece_hashes", "piece_sizes", "piece_places"),
]
_WORD_BYTES = 8
_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(list).decode


def _pack(whole: Any) -> Any:
    """Leaves out what `_unpack` can work out. The fields no longer have their declared types."""
    shared = _first_section_positions(whole)
    gaps = list(map(sub, whole.point_bytes, [0, *whole.point_bytes]))
    # Inside a block, a place is as far from the one before it as the position is.
    places = [
        None if place > _BYTE_UNIT and place == before + _BYTE_UNIT * gap else place
        for before, place, gap in zip([0, *whole.point_place], whole.point_place, gaps, strict=False)
    ]
    return replace(
        whole,
        head_hash=None,
        exact_head_hash=None,
        system_hash=None,
        system_values_hash=None,
        point_stable=_join(whole.point_stable, HASH_BYTES),
        point_values=_changes(whole.point_values),
        point_order=_changes(whole.point_order),
        point_bytes=gaps,
        point_step=None if whole.point_step == whole.point_block else whole.point_step,
        point_place=places,
        point_section_stable=_join(whole.point_section_stable[shared:], _SECTION_HASH_BYTES),
        point_section_values=_changes(whole.point_section_values[shared:]),
        tool_hashes=_join(whole.tool_hashes, _PIECE_HASH_BYTES),
        piece_hashes=_join(whole.piece_hashes, _PIECE_HASH_BYTES),
        piece_places={at: place for at, place in enumerate(whole.piece_places) if place < _BYTE_UNIT},
    )


def _unpack(found: Any) -> None:
    found.point_stable = stable = _divide(found.point_stable, HASH_BYTES)
    found.point_values = values = _repeats(found.point_values, len(stable))
    found.point_order = _repeats(found.point_order, len(stable))
    gaps, place = msgspec.convert(found.point_bytes, list[int]), 0
    found.point_bytes = list(accumulate(gaps))
    found.point_step = found.point_step or found.point_block
    found.point_place = [
        place := place + _BYTE_UNIT * gap if sent is None else sent
        for sent, gap in zip(found.point_place, gaps, strict=True)
    ]
    found.tool_hashes = _divide(found.tool_hashes, _PIECE_HASH_BYTES)
    found.piece_hashes = _divide(found.piece_hashes, _PIECE_HASH_BYTES)

    shared = _first_section_positions(found)
    kept = HASH_RANGE if found.tools_bytes else SECTION_HASH_RANGE
    later_stable = _divide(found.point_section_stable, _SECTION_HASH_BYTES)
    later_values = _repeats(found.point_section_values, len(later_stable))
    found.point_section_stable = [each % kept for each in stable[:shared]] + later_stable
    found.point_section_values = [each % kept for each in values[:shared]] + later_values

    end = bisect_right(found.point_bytes, found.tools_bytes + found.system_bytes) - 1
    found.head_hash = stable[end] if end >= 0 else 0
    found.exact_head_hash = stable[end] ^ values[end] ^ found.point_order[end] if end >= 0 else 0
    found.system_hash = found.point_section_stable[end] if found.system_bytes else 0
    found.system_values_hash = found.point_section_values[end] if found.system_bytes else 0

    # Only a block's first piece has its place sent. The others follow on.
    block_places, found.piece_places = found.piece_places, []
    block = byte = 0
    for at, size in enumerate(found.piece_sizes):
        if at in block_places:
            block, byte = block_places[at] % _BYTE_UNIT, 0
        found.piece_places.append(place_of_byte(block, byte))
        byte += size


def _first_section_positions(prints: Any) -> int:
    """Nothing comes before the first section, so its own hashes follow from those of the prefix."""
    return bisect_right(prints.point_bytes, prints.tools_bytes or prints.system_bytes)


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
    """By index, each hash that differs from the one before it."""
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
