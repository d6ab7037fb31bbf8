"""Keyed hashes of a prompt from its start up to a few positions: first in the head, then in the messages.

Requests of different lengths must choose the same positions, or their hashes could not be compared.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import lru_cache

from msgspec import Struct
from msgspec.structs import replace
from xxhash import xxh3_64_digest, xxh3_64_intdigest

from otel_cache import fingerprint as flag
from otel_cache.fingerprint import (
    HASH_RANGE,
    MAX_TOOL_PIECES,
    MESSAGES,
    SAMPLE_BITS,
    SECTION_HASH_RANGE,
    pack_place,
    place_of_byte,
    unpack_place,
)
from otel_cache.hash_key import HashKey
from otel_cache.prompt.blocks import ASSISTANT_ROLE, SYSTEM_ROLE, PlacedBlock, with_sorted_keys
from otel_cache.prompt.digests import (
    DIGEST_BYTES,
    History,
    PartialDigest,
    digest_opening,
    hash_of_block,
    mask_opening,
    sample_values,
    spread,
)
from otel_cache.prompt.masking import mask_values
from otel_cache.prompt.parse import Prompt
from otel_cache.prompt.pieces import NO_PIECES, Pieces, hash_piece, hash_pieces, power_of_two

# Up to so many tools, or system blocks, each one gets a position.
_FEW_TOOLS, _FEW_SYSTEM_BLOCKS = 6, 8
# With more positions than this, a run of blocks is thinned further.
_MANY_POSITIONS = 26
# OpenAI looks at the first two breakpoints and the newest ones; Claude allows only four.
_FIRST_BREAKPOINTS, _LAST_BREAKPOINTS = 2, 4
# Past its second turn, a conversation no longer needs positions inside its first message.
_MESSAGES_IN_TWO_TURNS = 3
_LOOK_BACK_BLOCKS = 20
_LINKED_MESSAGES = 2
# Wide enough for a sum of digests.
_SUM_BYTES = 2 * DIGEST_BYTES


class Position(Struct, kw_only=True, gc=False):
    """One element of each of a Fingerprint's `point_` lists, in their order. Shared, so never changed."""

    stable: int
    values: int
    order: int
    size: int
    block: int
    step: int
    place: int
    flags: int
    section_stable: int
    section_values: int
    kind: int


class Head(Struct, kw_only=True, gc=False):
    """The tools and the system prompt: their positions, and the running totals that the messages carry on."""

    positions: list[Position]
    stable: bytes = b""
    values: int = 0
    order: int = 0
    size: int = 0
    blocks: int = 0
    tools_bytes: int = 0
    masked_bytes: int = 0
    samples: Sequence[bytes] = ()
    masked_sample: int = 0
    # How many of the positions lie ahead of the list of messages.
    own_positions: int = 0
    # Like `stable` and `values`, for the system text alone.
    system_stable: bytes = b""
    system_values: int = 0
    tool_count: int = 0
    tool_pieces: Pieces = NO_PIECES
    system_pieces: Pieces = NO_PIECES


class _Before(Struct, kw_only=True, gc=False):
    """Unkeyed digests of what comes before a block, in all and in its section, and its number there."""

    prefix: bytes
    section: bytes
    section_block: int


def hash_tools(tools: list[PlacedBlock], key: HashKey) -> Head:
    """Sums of digests ignore the tools' order, which a third hash keeps."""
    head = Head(positions=[], tool_count=len(tools))
    breakpoints = _breakpoints_among(tools)
    kept = {*_kept_tools(len(tools)), *breakpoints}
    stable_sum = values_sum = 0
    order = b""
    all_values, hashes = [], []
    for number, placed in enumerate(tools, 1):
        tool = placed.block
        sorted_keys = with_sorted_keys(tool)
        masked = mask_values(sorted_keys)
        stable_sum += xxh3_64_intdigest(masked.text)
        values_sum += xxh3_64_intdigest(sorted_keys) if masked.values else 0
        order = xxh3_64_digest(order + tool.data)
        all_values += masked.values
        hashes.append(hash_piece(masked.text, key))
        head.size += tool.size
        head.blocks = number
        if number in kept:
            head.stable = stable_sum.to_bytes(_SUM_BYTES)
            head.values = _add_values(key, 0, 0, values_sum.to_bytes(_SUM_BYTES)) if values_sum else 0
            head.order = key.hash(b"order" + order)
            head.positions.append(_end_of(head, placed.place, breakpoints.get(number, 0), key))
    head.tools_bytes = head.size
    sampled = sorted(sorted(range(len(tools)), key=hashes.__getitem__)[:MAX_TOOL_PIECES])
    head.tool_pieces = Pieces(
        hashes=[hashes[at] for at in sampled],
        sizes=[tools[at].block.size for at in sampled],
        places=[tools[at].place for at in sampled],
    )
    head.masked_bytes, head.samples = sum(map(len, all_values)), sample_values(sorted(all_values))
    return head


def hash_head(tools: Head, system: list[PlacedBlock], key: HashKey) -> Head:
    """Carries on from the tools through the system blocks."""
    positions = tools.positions.copy()
    head = replace(tools, positions=positions)
    if system:
        blocks = [placed.block for placed in system]
        masks = mask_opening(blocks, may_be_question=False)
        digest = digest_opening(SYSTEM_ROLE, blocks, masks)
        head.system_pieces = hash_pieces(system, masks, key)
        masked = digest.masked
        assert masked is not None
        breakpoints = _breakpoints_among(system)
        for number, placed in enumerate(system, 1):
            head.blocks += 1
            if number == masked.long_block:
                start = _end_of(head, placed.place, 0, key)
                before = _Before(prefix=head.stable, section=head.system_stable, section_block=number)
                positions += _inside_block(start, before, masked.partials, key)
            head.stable = xxh3_64_digest(head.stable + hash_of_block(digest, number))
            head.values = _add_values(key, head.values, head.blocks, masked.digests[number - 1])
            head.system_stable = xxh3_64_digest(head.system_stable + hash_of_block(digest, number))
            head.system_values = _add_values(key, head.system_values, number, masked.digests[number - 1])
            head.size += placed.block.size
            if (
                len(system) <= _FEW_SYSTEM_BLOCKS
                or number in breakpoints
                or number in _kept_blocks(len(system))
            ):
                positions.append(_end_of(head, placed.place, breakpoints.get(number, 0), key))
        pooled = [*tools.samples, *masked.samples]
        weights = [tools.masked_bytes] * len(tools.samples) + [masked.total_bytes] * len(masked.samples)
        head.samples = [pooled[index] for index in spread(weights)]
        head.masked_bytes += masked.total_bytes
    if positions:
        positions[-1] = replace(positions[-1], flags=positions[-1].flags | flag.HEAD_END)
    head.masked_sample = hash_samples(head.samples, key)
    head.own_positions = bisect_left(positions, MESSAGES, key=lambda it: unpack_place(it.place).section)
    return head


def hash_samples(samples: Sequence[bytes], key: HashKey) -> int:
    """A few keyed bits of each sample, side by side."""
    bits = {sample: key.hash(b"sample" + sample) % (1 << SAMPLE_BITS) for sample in set(samples)}
    return sum(bits[sample] << SAMPLE_BITS * index for index, sample in enumerate(samples))


class Turns:
    """The messages after the head. Blocks are numbered from 1, and 0 is the end of the head."""

    def __init__(self, head: Head, history: History, key: HashKey, first_item: int, held: bytes) -> None:
        """The history begins at `messages[first_item]`. `held` names what the server puts ahead of it."""
        self._head, self._history, self._key = head, history, key
        self._first_item, self._held = first_item, held
        self.previous_count = _turn_before(history.roles, len(history.roles))
        # By block number, the positions without this request's flags, which the next request can use again.
        self.unflagged: dict[int, Position] = {}
        # The values hash after each block of the first message: of the prefix, and of the history alone.
        self._values = values = [head.values]
        self._own_values = own = [0]
        for digest in history.masked.digests if history.masked else ():
            values.append(_add_values(key, values[-1], head.blocks + len(values), digest))
            own.append(_add_values(key, own[-1], len(own), digest))

    def link(self, count: int) -> int:
        """Names a turn by the last of its `count` messages, whatever came before them."""
        first = count - _LINKED_MESSAGES if count > _LINKED_MESSAGES else 0
        return self._key.hash(b"turn" + b"".join(self._history.links[first:count]))

    def positions(self, prompt: Prompt, known: dict[int, Position]) -> list[Position]:
        """The head's positions and the messages'. `known` has some of `unflagged` from an earlier request."""
        history, positions = self._history, self._head.positions.copy()
        flags = self._flags(prompt)
        head_flags = flags.pop(0, 0)
        if self._held:
            positions.append(self._held_history())
        elif positions and head_flags:
            positions[-1] = replace(positions[-1], flags=positions[-1].flags | head_flags)
        masked = history.masked
        long_block = masked.long_block if masked and len(history.roles) <= _MESSAGES_IN_TWO_TURNS else 0
        unflagged = self.unflagged
        for number in sorted({*_kept_blocks(history.block_counts[-1]), *flags}):
            if long_block and long_block <= number:
                positions += self._inside(long_block)
                long_block = 0
            unflagged[number] = position = known.get(number) or self._after(number)
            more = flags.get(number)
            positions.append(replace(position, flags=position.flags | more) if more else position)
        return positions

    def _flags(self, prompt: Prompt) -> dict[int, int]:
        """By number, each block that needs a position for its part in the conversation, even with no flag."""
        roles, ends, previous = self._history.roles, self._history.block_counts, self.previous_count
        flags = defaultdict(int, _kept_breakpoints(self._history.breakpoints))
        flags[ends[-1]] |= prompt.last_breakpoint
        flags.setdefault(ends[1 if roles else 0], 0)
        # A provider that places its own breakpoint passes over the model's and the system's last messages.
        flags[ends[len(roles.rstrip(ASSISTANT_ROLE + SYSTEM_ROLE))]] |= flag.AUTOMATIC | prompt.default_ttl
        for count, shift in ((len(roles), 0), (previous, flag.PREVIOUS_TURN_SHIFT)):
            if count:
                flags[ends[count]] |= flag.LAST_BLOCK << shift
                flags[ends[count] - 1] |= flag.BEFORE_LAST_BLOCK << shift
                flags[ends[count - 1]] |= flag.BEFORE_LAST_MESSAGE << shift
        # Where the requests before the previous one ended, as far back as a provider looks for them.
        while previous and ends[previous := _turn_before(roles, previous)] > ends[-1] - _LOOK_BACK_BLOCKS:
            flags.setdefault(ends[previous], 0)
        return flags

    def _held_history(self) -> Position:
        """What the server holds counts as one byte, and its hashes are unknown."""
        head = self._head
        return Position(
            stable=0,
            values=0,
            order=0,
            size=head.size + 1,
            block=head.blocks,
            step=head.blocks,
            place=pack_place(MESSAGES, 0),
            flags=flag.SERVER_HELD | flag.PREVIOUS_TURN,
            section_stable=0,
            section_values=0,
            kind=0,
        )

    def _after(self, number: int) -> Position:
        head, history, values = self._head, self._history, self._values
        end = history.ends[number]
        in_opening = number < len(values)
        chain = self._chain(number)
        return Position(
            stable=self._key.hash(head.stable + chain),
            values=values[number if in_opening else -1],
            order=head.order,
            size=head.size + end.size + (1 if self._held else 0),
            block=head.blocks + number,
            step=head.blocks + end.step,
            place=pack_place(
                MESSAGES, self._first_item + bisect_left(history.block_counts, number) - 1, end.index
            ),
            flags=flag.OPENING if in_opening else 0,
            section_stable=self._key.hash(chain) % SECTION_HASH_RANGE,
            section_values=self._own_values[number if in_opening else -1] % SECTION_HASH_RANGE,
            kind=end.purpose,
        )

    def _inside(self, number: int) -> list[Position]:
        head, history = self._head, self._history
        assert history.masked is not None
        start = Position(
            stable=0,
            values=self._values[number - 1],
            order=head.order,
            size=head.size + history.ends[number - 1].size,
            block=head.blocks + number,
            step=head.blocks + number,
            place=pack_place(MESSAGES, self._first_item, history.ends[number].index),
            flags=flag.OPENING,
            section_stable=0,
            section_values=self._own_values[number - 1] % SECTION_HASH_RANGE,
            kind=history.ends[number].purpose,
        )
        chain = self._chain(number - 1)
        before = _Before(prefix=head.stable + chain, section=chain, section_block=number)
        return _inside_block(start, before, history.masked.partials, self._key)

    def _chain(self, blocks: int) -> bytes:
        """Stands for the history up to here."""
        return self._held + xxh3_64_digest(self._history.hashes[: blocks * DIGEST_BYTES])


def _turn_before(roles: str, count: int) -> int:
    """The request before one of `count` messages ended where the model last began to speak."""
    answer_end = roles[:count].rstrip(ASSISTANT_ROLE).rfind(ASSISTANT_ROLE) + 1
    return len(roles[:answer_end].rstrip(ASSISTANT_ROLE))


def _end_of(head: Head, place: int, breakpoint_flags: int, key: HashKey) -> Position:
    """The position that a head's running totals have reached."""
    stable, in_tools = key.hash(head.stable), head.blocks <= head.tool_count
    return Position(
        stable=stable,
        values=head.values,
        order=head.order,
        size=head.size,
        block=head.blocks,
        step=head.blocks,
        place=place,
        flags=flag.OPENING | breakpoint_flags,
        section_stable=stable if in_tools else key.hash(head.system_stable) % SECTION_HASH_RANGE,
        section_values=head.values if in_tools else head.system_values % SECTION_HASH_RANGE,
        kind=flag.TOOL_DEFINITION if in_tools else flag.SYSTEM_TEXT,
    )


def _inside_block(
    start: Position, before: _Before, partials: list[PartialDigest], key: HashKey
) -> list[Position]:
    """`start` is the block's first byte."""
    positions = []
    last_values, values, own_values = b"", start.values, start.section_values
    for partial in partials:
        if partial.values != last_values:
            last_values, values = partial.values, _add_values(key, start.values, start.block, partial.values)
            own_values = _add_values(key, start.section_values, before.section_block, partial.values)
        positions.append(
            Position(
                stable=key.hash(before.prefix + partial.stable),
                values=values,
                order=start.order,
                size=start.size + partial.offset,
                block=start.block,
                step=start.step,
                place=place_of_byte(start.place, partial.offset),
                flags=start.flags | min(partial.width // flag.WIDTH_UNIT, flag.MAX_WIDTH) << flag.WIDTH_SHIFT,
                section_stable=key.hash(before.section + partial.stable) % SECTION_HASH_RANGE,
                section_values=own_values % SECTION_HASH_RANGE,
                kind=start.kind,
            )
        )
    return positions


def _add_values(key: HashKey, earlier: int, block: int, digest: bytes) -> int:
    """A sum over the blocks, so that the difference between two positions shows whose values vary."""
    return (earlier + key.hash(b"values %d " % block + digest)) % HASH_RANGE if digest else earlier


def _breakpoints_among(blocks: list[PlacedBlock]) -> dict[int, int]:
    return _kept_breakpoints(
        {
            number: placed.block.breakpoint
            for number, placed in enumerate(blocks, 1)
            if placed.block.breakpoint
        }
    )


def _kept_breakpoints(breakpoints: dict[int, int]) -> dict[int, int]:
    if len(breakpoints) <= _FIRST_BREAKPOINTS + _LAST_BREAKPOINTS:
        return breakpoints
    ordered = sorted(breakpoints.items())
    return dict(ordered[:_FIRST_BREAKPOINTS] + ordered[-_LAST_BREAKPOINTS:])


def _kept_tools(count: int) -> Collection[int]:
    """Tool numbers, from 1: the last, and the three largest powers of two."""
    if count <= _FEW_TOOLS:
        return range(1, count + 1)
    top = power_of_two(count - 1)
    return top >> 2, top >> 1, top, count


@lru_cache(maxsize=1024)
def _kept_blocks(count: int) -> tuple[int, ...]:
    """Block numbers, from 1: dense at both ends, and multiples of ever larger powers of two between."""
    kept = []
    number = 1
    while number <= count:
        stride = power_of_two(min(number, count - number) // 2)
        if number % stride == 0:
            kept.append(number)
        # Strides shrink only in the second half, and by half at a time, so this skips no block that is kept.
        stride = max(stride // 2, 1)
        number += stride - number % stride
    if len(kept) > _MANY_POSITIONS:
        # Long requests part near their ends, so the first half can do with powers of two.
        kept = [number for number in kept if number > count // 2 or number.bit_count() == 1]
    return tuple(kept)
