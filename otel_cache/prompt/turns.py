"""Adds a history to its head's fingerprint: its positions, and the hashes that link one turn to the next."""

from bisect import bisect_left
from typing import Any

from msgspec.structs import replace
from xxhash import xxh3_64, xxh3_64_digest

from otel_cache.fingerprint import (
    MESSAGES,
    PREVIOUS_TURN,
    SAMPLE_BITS,
    SAMPLES,
    SECTION_HASH_RANGE,
    SERVER_HELD,
    TALLY_HASH_RANGE,
    Fingerprint,
    pack_place,
)
from otel_cache.prompt.blocks import DIGEST_BYTES
from otel_cache.prompt.digests import NOTHING, PURPOSE, SHAPE, History, Tally
from otel_cache.prompt.head import Head
from otel_cache.prompt.opening import Opening, hash_samples
from otel_cache.prompt.outline import Outline
from otel_cache.prompt.positions import BlockStart, add_values, insert_inside, insert_position
from otel_cache.prompt.tables import KeyedHashes

# Past its second turn, a conversation no longer needs positions inside its first message.
_MESSAGES_IN_TWO_TURNS = 3
# A turn is named by its last two messages, whatever came before them.
_LINK_BYTES = 2 * DIGEST_BYTES


def add_turns(
    head: Head, history: History, outline: Outline, held: bytes, hashes: KeyedHashes
) -> Fingerprint:
    """A new fingerprint. `held` names what the server puts ahead of the history, which counts as one byte."""
    prints: Any = replace(head.prints)
    first, count = len(prints.point_stable), len(outline.numbers)
    stable = prints.point_stable = prints.point_stable.copy()
    section_stable = prints.point_section_stable = prints.point_section_stable.copy()
    sizes = prints.point_bytes = prints.point_bytes.copy()
    size_before = head.size + 1 if held else head.size
    chain, start = xxh3_64(), 0
    for number in outline.numbers:
        chain.update(history.hashes[start : (start := number * DIGEST_BYTES)])
        digest = held + chain.digest()
        stable.append(hashes[head.stable + digest])
        section_stable.append(hashes[digest] % SECTION_HASH_RANGE)
        sizes.append(size_before + history.sizes[number])
    # The lists are still the head's, which `+=` would change.
    prints.point_values = [*prints.point_values, *[head.values] * count]
    prints.point_order = [*prints.point_order, *[head.order] * count]
    prints.point_section_values = [*prints.point_section_values, *[0] * count]
    prints.point_block = prints.point_block + outline.blocks
    prints.point_step = prints.point_step + outline.steps
    prints.point_place = prints.point_place + outline.places
    prints.point_flags = prints.point_flags + outline.flags
    prints.point_kind = prints.point_kind + outline.kinds

    prints.message_count = outline.message_count
    prints.history_blocks = len(history.sizes) - 1
    prints.turn_hash = hashes[b"turn" + history.links[-_LINK_BYTES:]]
    if previous := outline.previous_message_count:
        prints.previous_message_count, prints.previous_history_blocks = previous, outline.previous_blocks
    if held:
        insert_position(
            prints,
            first,
            size=size_before,
            block=head.blocks,
            place=pack_place(MESSAGES, 0),
            flags=SERVER_HELD | PREVIOUS_TURN,
        )
    else:
        if first:
            prints.point_flags[first - 1] |= outline.head_flags
        if count:
            prints.first_block_hash = section_stable[first]
        if previous:
            prints.previous_turn_hash = hashes[
                b"turn" + history.links[: previous * DIGEST_BYTES][-_LINK_BYTES:]
            ]
    if history.tallies[-1] is not NOTHING:
        _add_tallies(prints, history.tallies[-1], history.tallies[previous], hashes)
    if history.opening:
        _add_opening(prints, head, history, history.opening, outline, hashes)
    return prints  # type: ignore[no-any-return]


def _add_tallies(prints: Fingerprint, now: Tally, previous: Tally, hashes: KeyedHashes) -> None:
    prints.thinking_blocks, prints.previous_thinking_blocks = now.thinking_blocks, previous.thinking_blocks
    prints.image_blocks, prints.previous_image_blocks = now.images, previous.images
    prints.tool_result_bytes, prints.previous_tool_result_bytes = now.result_bytes, previous.result_bytes
    prints.tool_ids_hash = _hash_calls(now.call_ids, hashes)
    prints.previous_tool_ids_hash = _hash_calls(previous.call_ids, hashes)
    prints.tool_arguments_hash = _hash_calls(now.arguments, hashes)
    prints.previous_tool_arguments_hash = _hash_calls(previous.arguments, hashes)


def _hash_calls(digest: bytes, hashes: KeyedHashes) -> int:
    return hashes[b"calls" + digest] % TALLY_HASH_RANGE if digest else 0


def _add_opening(
    prints: Any, head: Head, history: History, opening: Opening, outline: Outline, hashes: KeyedHashes
) -> None:
    """The first message's values, its pieces, and the positions inside it."""
    first, inside, pieces = len(head.prints.point_stable), opening.template.inside, opening.template.pieces
    # The values hash after each of its blocks: of the prefix, and of the history alone.
    values, section_values = [head.values], [0]
    for number, digest in enumerate(opening.value_digests, 1):
        values.append(add_values(hashes, values[-1], head.blocks + number, digest))
        section_values.append(add_values(hashes, section_values[-1], number, digest))
    if opening.total_bytes:
        reached = [number if number < len(values) else -1 for number in outline.numbers]
        prints.point_values[first:] = [values[number] for number in reached]
        prints.point_section_values[first:] = [
            section_values[number] % SECTION_HASH_RANGE for number in reached
        ]
        prints.masked_message_bytes = opening.total_bytes
        prints.masked_sample |= hash_samples(opening.samples, hashes) << SAMPLE_BITS * SAMPLES
    prints.piece_hashes = prints.piece_hashes + pieces.hashes
    prints.piece_sizes = prints.piece_sizes + pieces.sizes
    prints.piece_places = prints.piece_places + pieces.places
    if inside and outline.message_count <= _MESSAGES_IN_TWO_TURNS:
        before = inside.block - 1
        digest = xxh3_64_digest(history.hashes[: before * DIGEST_BYTES])
        start = BlockStart(
            kind=history.shapes[before * SHAPE.size + PURPOSE],
            number=head.blocks + inside.block,
            size=head.size + history.sizes[before],
            order=head.order,
            digest=head.stable + digest,
            values=values[before],
            section_number=inside.block,
            section_digest=digest,
            section_values=section_values[before],
        )
        at = first + bisect_left(outline.numbers, inside.block)
        insert_inside(prints, at, start, inside, opening.inside_values, hashes)
