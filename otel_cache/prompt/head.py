"""The positions and pieces of the tools and the system prompt."""

from bisect import bisect_left
from collections.abc import Collection, Sequence

from msgspec import Struct
from msgspec.structs import replace
from xxhash import xxh3_64_digest, xxh3_64_intdigest

from otel_cache.fingerprint import (
    ENCODING,
    HEAD_END,
    MAX_TOOL_PIECES,
    MESSAGES,
    OPENING,
    POSITION_FIELDS,
    SECTION_HASH_RANGE,
    SYSTEM_TEXT,
    TOOL_DEFINITION,
    Fingerprint,
    section_of,
)
from otel_cache.prompt.blocks import DIGEST_BYTES, Block, PlacedBlock, with_sorted_keys
from otel_cache.prompt.masking import mask_values
from otel_cache.prompt.opening import OpeningMemo, digest_opening, hash_samples, sample_values, spread
from otel_cache.prompt.pieces import hash_piece, power_of_two
from otel_cache.prompt.positions import (
    BlockStart,
    add_values,
    insert_inside,
    insert_position,
    kept_blocks,
    kept_breakpoints,
)
from otel_cache.prompt.tables import KeyedHashes, Table
from otel_cache.prompt.value_kinds import NO_TIMES, Times, digest_times

# Up to so many tools, or system blocks, each one gets a position.
_FEW_TOOLS, _FEW_SYSTEM_BLOCKS = 6, 8
# Wide enough for a sum of digests.
_SUM_BYTES = 2 * DIGEST_BYTES
_LISTS = *POSITION_FIELDS, "tool_hashes", "tool_sizes", "piece_hashes", "piece_sizes", "piece_places"
# Of a request with no prompt, where every count and hash is zero.
_EMPTY = Fingerprint(
    **dict.fromkeys(Fingerprint.__struct_fields__, 0)  # type: ignore[arg-type]
    | {name: [] for name in _LISTS}
    | dict.fromkeys(("cache_mode", "previous_turn_hash", "conversation_hash"))
    | {"encoding": ENCODING, "approximate": False, "has_thinking_budget": False}
)


class Head(Struct, kw_only=True, gc=False):
    """The tools and the system prompt, and the running totals that the messages carry on."""

    # The fingerprint of a request that holds nothing else.
    prints: Fingerprint
    stable: bytes = b""
    values: int = 0
    order: int = 0
    size: int = 0
    blocks: int = 0
    samples: Sequence[bytes] = ()
    times: Times = NO_TIMES


class ToolDigest(Struct, kw_only=True, gc=False):
    """One tool, with its keys sorted."""

    # Unkeyed: of it masked, and of it whole if it has values.
    masked: int
    whole: int
    piece: int
    values: list[bytes]


def hash_tools(tools: list[PlacedBlock], key_id: str, hashes: KeyedHashes, known: Table[ToolDigest]) -> Head:
    """Sums of digests ignore the tools' order, which a third hash keeps."""
    prints = replace(_EMPTY, key_id=key_id, tool_count=len(tools))
    _own_positions(prints)
    head = Head(prints=prints)
    breakpoints = _breakpoints_among(tools)
    kept = {*_kept_tools(len(tools)), *breakpoints}
    stable_sum = values_sum = 0
    order = b""
    all_values, pieces = [], []
    for number, placed in enumerate(tools, 1):
        tool = placed.block
        digest = _digest_tool(tool, hashes, known)
        stable_sum += digest.masked
        values_sum += digest.whole
        order = xxh3_64_digest(order + tool.data)
        all_values += digest.values
        pieces.append(digest.piece)
        head.size += tool.size
        head.blocks = number
        if number in kept:
            head.stable = stable_sum.to_bytes(_SUM_BYTES)
            head.values = add_values(hashes, 0, 0, values_sum.to_bytes(_SUM_BYTES)) if values_sum else 0
            head.order = hashes[b"order" + order]
            # Their section is the whole prefix.
            _add_end(
                head,
                placed.place,
                breakpoints.get(number, 0),
                hashes,
                kind=TOOL_DEFINITION,
                section_stable=hashes[head.stable],
                section_values=head.values,
            )
    sampled = sorted(sorted(range(len(tools)), key=pieces.__getitem__)[:MAX_TOOL_PIECES])
    prints.tool_hashes = [pieces[at] for at in sampled]
    prints.tool_sizes = [tools[at].block.size for at in sampled]
    prints.tools_bytes, prints.masked_bytes = head.size, sum(map(len, all_values))
    head.samples, head.times = sample_values(sorted(all_values)), digest_times(all_values)
    return head


def hash_head(tools: Head, system: list[PlacedBlock], memo: OpeningMemo) -> Head:
    prints = replace(tools.prints)
    _own_positions(prints)
    head = replace(tools, prints=prints)
    if system:
        _add_system(head, system, memo)
    if prints.point_stable:
        prints.point_flags[-1] |= HEAD_END
        prints.head_hash = prints.point_stable[-1]
        prints.exact_head_hash = prints.head_hash ^ prints.point_values[-1] ^ prints.point_order[-1]
    prints.masked_sample = hash_samples(head.samples, memo.hashes)
    prints.own_head_points = bisect_left(prints.point_place, MESSAGES, key=section_of)
    return head


def _digest_tool(tool: Block, hashes: KeyedHashes, known: Table[ToolDigest]) -> ToolDigest:
    name = xxh3_64_intdigest(tool.data)
    if digest := known.get(name):
        return digest
    sorted_keys = with_sorted_keys(tool)
    masked = mask_values(sorted_keys)
    digest = ToolDigest(
        masked=xxh3_64_intdigest(masked.text),
        whole=xxh3_64_intdigest(sorted_keys) if masked.values else 0,
        piece=hash_piece(masked.text, hashes),
        values=masked.values,
    )
    # Values are text, which is never remembered.
    return digest if digest.values else known.keep(name, digest)


def _own_positions(prints: Fingerprint) -> None:
    """Gives a copy of a fingerprint lists of its own to add to."""
    for name in POSITION_FIELDS:
        setattr(prints, name, getattr(prints, name).copy())


def _add_system(head: Head, system: list[PlacedBlock], memo: OpeningMemo) -> None:
    opening, hashes = digest_opening(system, memo, may_be_question=False), memo.hashes
    prints, inside, pieces = head.prints, opening.template.inside, opening.template.pieces
    breakpoints = _breakpoints_among(system)
    kept = range(1, len(system) + 1) if len(system) <= _FEW_SYSTEM_BLOCKS else kept_blocks(len(system))
    section_digest, section_values = b"", 0
    for number, placed in enumerate(system, 1):
        head.blocks += 1
        if inside and number == inside.block:
            start = BlockStart(
                kind=SYSTEM_TEXT,
                number=head.blocks,
                size=head.size,
                order=head.order,
                digest=head.stable,
                values=head.values,
                section_number=number,
                section_digest=section_digest,
                section_values=section_values,
            )
            insert_inside(prints, len(prints.point_stable), start, inside, opening.inside_values, hashes)
        digest, values = opening.digests[number - 1], opening.value_digests[number - 1]
        head.stable = xxh3_64_digest(head.stable + digest)
        head.values = add_values(hashes, head.values, head.blocks, values)
        head.size += placed.block.size
        section_digest = xxh3_64_digest(section_digest + digest)
        section_values = add_values(hashes, section_values, number, values)
        if number in kept or number in breakpoints:
            prints.system_hash = hashes[section_digest] % SECTION_HASH_RANGE
            prints.system_values_hash = section_values % SECTION_HASH_RANGE
            _add_end(
                head,
                placed.place,
                breakpoints.get(number, 0),
                hashes,
                kind=SYSTEM_TEXT,
                section_stable=prints.system_hash,
                section_values=prints.system_values_hash,
            )
    pooled = [*head.samples, *opening.samples]
    weights = [prints.masked_bytes] * len(head.samples) + [opening.total_bytes] * len(opening.samples)
    head.samples = [pooled[index] for index in spread(weights)] if head.samples else opening.samples
    head.times |= opening.times
    prints.masked_bytes += opening.total_bytes
    prints.system_bytes = head.size - prints.tools_bytes
    prints.system_unordered_hash = hashes[b"unordered %d" % opening.unordered_digest] % SECTION_HASH_RANGE
    prints.piece_hashes, prints.piece_sizes, prints.piece_places = pieces.hashes, pieces.sizes, pieces.places


def _add_end(
    head: Head,
    place: int,
    breakpoint_flags: int,
    hashes: KeyedHashes,
    *,
    kind: int,
    section_stable: int,
    section_values: int,
) -> None:
    """The position that the running totals have reached."""
    insert_position(
        head.prints,
        len(head.prints.point_stable),
        size=head.size,
        block=head.blocks,
        place=place,
        flags=OPENING | breakpoint_flags,
        kind=kind,
        stable=hashes[head.stable],
        values=head.values,
        order=head.order,
        section_stable=section_stable,
        section_values=section_values,
    )


def _breakpoints_among(blocks: list[PlacedBlock]) -> dict[int, int]:
    return kept_breakpoints(
        {
            number: placed.block.breakpoint
            for number, placed in enumerate(blocks, 1)
            if placed.block.breakpoint
        }
    )


def _kept_tools(count: int) -> Collection[int]:
    """Tool numbers, from 1: the last, and the three largest powers of two."""
    if count <= _FEW_TOOLS:
        return range(1, count + 1)
    top = power_of_two(count - 1)
    return top >> 2, top >> 1, top, count
