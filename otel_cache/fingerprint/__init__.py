"""What is kept of a prompt: lengths and keyed hashes at a bounded number of positions, and no text."""

from typing import Annotated, NamedTuple

from msgspec import Meta, Struct

# Hashes have 48 bits, so SQL can combine several by adding them, with no overflow.
HASH_BYTES = 6
HASH_RANGE = 1 << 8 * HASH_BYTES
Hash = Annotated[int, Meta(ge=0, lt=HASH_RANGE)]
Count = Annotated[int, Meta(ge=0, lt=1 << 31)]
PackedPlace = Annotated[int, Meta(ge=0, lt=1 << 62)]
# Hashes that are compared among fewer others are shorter.
_SECTION_HASH_BYTES, PIECE_HASH_BYTES, _TALLY_HASH_BYTES = 4, 3, 2
SECTION_HASH_RANGE = 1 << 8 * _SECTION_HASH_BYTES
PIECE_HASH_RANGE = 1 << 8 * PIECE_HASH_BYTES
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

# Kinds of masked values, which are stored. The date, and the date of the time, are those of the call.
NUMBERS, TODAYS_DATE, TIME_OR_ID, TODAYS_TIME = 0, 1, 2, 3

TOOLS, SYSTEM, MESSAGES = range(3)
SECTION_NAMES = ("tools", "system", "messages")

# A packed place is a decimal number. From the right, it has these digits for each part, and then the byte.
_SECTION_DIGITS, _ITEM_DIGITS, _BLOCK_DIGITS = 1, 6, 4
_ITEM_UNIT: int = 10**_SECTION_DIGITS
_BLOCK_UNIT: int = _ITEM_UNIT * 10**_ITEM_DIGITS
BYTE_UNIT: int = _BLOCK_UNIT * 10**_BLOCK_DIGITS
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


def places_of_bytes(block_place: int, offsets: list[int]) -> list[int]:
    return [block_place + BYTE_UNIT * (byte if byte < _MAX_BYTE else _MAX_BYTE) for byte in offsets]


def section_of(place: int) -> int:
    return place % _ITEM_UNIT


def unpack_place(place: int) -> Place:
    byte, rest = divmod(place, BYTE_UNIT)
    block, rest = divmod(rest, _BLOCK_UNIT)
    item, section = divmod(rest, _ITEM_UNIT)
    return Place(section, item, block, byte)


class Fingerprint(Struct, array_like=True, gc=False):
    """The `point_` lists run in parallel, one element for each position, in cache order.

    Fingerprints of one head share its lists of tools and pieces, so those are never changed in place.
    """

    # Names the hash key. Hashes under different keys never match.
    key_id: str
    # Rebuilt from another instrumentation's copy of the content, with the breakpoints inferred.
    approximate: bool
    # "implicit", "explicit" (only breakpoints are cached) or "off", where the request says.
    # Else its `prompt_cache_retention`, "in_memory" or "24h", which the catalog turns into a TTL.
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

    # Of the values in the head, and in the first message, the kind that is likeliest to change. Sizes do not
    # show such a change, and hashes under different keys cannot.
    head_values_kind: Count | None = None
    message_values_kind: Count | None = None

    # Of the system text's clauses in any order, and of its values if they are more than a time or an id.
    system_unordered_hash: Hash | None = None


POSITION_FIELDS = tuple(name for name in Fingerprint.__struct_fields__ if name.startswith("point_"))
