"""What the head and the turns share: a position's keyed hashes of its prefix, and which blocks get one.

Requests of different lengths must choose the same positions, or their hashes could not be compared.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from msgspec import Struct

from otel_cache.fingerprint import HASH_RANGE, SECTION_HASH_RANGE
from otel_cache.prompt.opening import Inside
from otel_cache.prompt.pieces import power_of_two
from otel_cache.prompt.tables import KeyedHashes

# With more positions than this, a run of blocks is thinned further.
_MANY_POSITIONS = 26
# OpenAI looks at the first two breakpoints and the newest ones; Claude allows only four.
_FIRST_BREAKPOINTS, _LAST_BREAKPOINTS = 2, 4


class BlockStart(Struct, kw_only=True, gc=False):
    """A block of the opening, and all that comes before it: in the prompt, and in its own section."""

    kind: int
    number: int
    size: int
    order: int
    # Unkeyed.
    digest: bytes
    values: int
    section_number: int
    section_digest: bytes
    section_values: int


def insert_position(
    prints: Any,
    at: int,
    *,
    size: int,
    block: int,
    place: int,
    flags: int,
    kind: int = 0,
    stable: int = 0,
    values: int = 0,
    order: int = 0,
    section_stable: int = 0,
    section_values: int = 0,
) -> None:
    """One that comes before the history, where each block is a step."""
    prints.point_stable.insert(at, stable)
    prints.point_values.insert(at, values)
    prints.point_order.insert(at, order)
    prints.point_bytes.insert(at, size)
    prints.point_block.insert(at, block)
    prints.point_step.insert(at, block)
    prints.point_place.insert(at, place)
    prints.point_flags.insert(at, flags)
    prints.point_section_stable.insert(at, section_stable)
    prints.point_section_values.insert(at, section_values)
    prints.point_kind.insert(at, kind)


def insert_inside(
    prints: Any,
    at: int,
    start: BlockStart,
    inside: Inside,
    value_digests: Sequence[bytes],
    hashes: KeyedHashes,
) -> None:
    """The positions inside a long text, the first of them at this index."""
    here, count = slice(at, at), len(value_digests)
    values, section_values = {}, {}
    for digest in set(value_digests):
        values[digest] = add_values(hashes, start.values, start.number, digest)
        section_values[digest] = (
            add_values(hashes, start.section_values, start.section_number, digest) % SECTION_HASH_RANGE
        )
    prints.point_stable[here] = [hashes[start.digest + digest] for digest in inside.digests]
    prints.point_values[here] = map(values.__getitem__, value_digests)
    prints.point_order[here] = [start.order] * count
    prints.point_bytes[here] = [start.size + offset for offset in inside.offsets]
    prints.point_block[here] = prints.point_step[here] = [start.number] * count
    prints.point_place[here] = inside.places
    prints.point_flags[here] = inside.flags
    prints.point_section_stable[here] = [
        hashes[start.section_digest + digest] % SECTION_HASH_RANGE for digest in inside.digests
    ]
    prints.point_section_values[here] = map(section_values.__getitem__, value_digests)
    prints.point_kind[here] = [start.kind] * count


def add_values(hashes: KeyedHashes, earlier: int, block: int, digest: bytes) -> int:
    """A sum over the blocks, so that the difference between two positions shows whose values vary."""
    return (earlier + hashes[b"values %d " % block + digest]) % HASH_RANGE if digest else earlier


def kept_breakpoints(breakpoints: dict[int, int]) -> dict[int, int]:
    if len(breakpoints) <= _FIRST_BREAKPOINTS + _LAST_BREAKPOINTS:
        return breakpoints
    ordered = sorted(breakpoints.items())
    return dict(ordered[:_FIRST_BREAKPOINTS] + ordered[-_LAST_BREAKPOINTS:])


@lru_cache(maxsize=1024)
def kept_blocks(count: int) -> tuple[int, ...]:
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
