"""What is kept of a prompt: lengths and keyed hashes at a bounded number of positions, and no text."""

from binascii import b2a_base64
from operator import attrgetter
from typing import Annotated, NamedTuple

import msgspec
from msgspec import Meta, Struct

# Hashes have 48 bits, so SQL can combine several by adding them, with no overflow.
HASH_BYTES = 6
HASH_RANGE = 1 << 8 * HASH_BYTES
Hash = Annotated[int, Meta(ge=0, lt=HASH_RANGE)]
Count = Annotated[int, Meta(ge=0, lt=1 << 31)]
PackedPlace = Annotated[int, Meta(ge=0, lt=1 << 62)]

MAX_POSITIONS = 128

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

    def to_text(self) -> str:
        """The span attribute. A hash that repeats the one before it is sent as zero."""
        brief = msgspec.structs.replace(
            self, point_values=_changes(self.point_values), point_order=_changes(self.point_order)
        )
        return b2a_base64(_encode(brief), newline=False).decode()

    @staticmethod
    def from_text(text: str) -> "Fingerprint":
        """Raises ValueError if the text was cut short or is no fingerprint."""
        try:
            found = _decode(msgspec.convert(text, bytes))
        except msgspec.DecodeError as error:
            raise ValueError(f"not a fingerprint: {error}") from None
        if len(set(map(len, _point_lists(found)))) != 1:
            raise ValueError("not a fingerprint: its lists differ in length")
        found.point_values = _repeats(found.point_values)
        found.point_order = _repeats(found.point_order)
        return found


_point_lists = attrgetter(*(name for name in Fingerprint.__struct_fields__ if name.startswith("point_")))
_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(Fingerprint).decode


def _changes(hashes: list[int]) -> list[int]:
    # A prompt with no tools or no masked values has only zeros here.
    if not any(hashes):
        return hashes
    last = 0
    return [0 if last == (last := now) else now for now in hashes]


def _repeats(changes: list[int]) -> list[int]:
    last = 0
    return [last := change or last for change in changes]
