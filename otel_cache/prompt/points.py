"""The growing list of a fingerprint's positions."""

from otel_cache.fingerprint import HASH_RANGE, OPENING, WIDTH_SHIFT, WIDTH_UNIT
from otel_cache.hash_key import HashKey
from otel_cache.prompt.digests import Cut

# Stable hash, values hash, order hash, bytes, block, step, place, flags: the order of `Fingerprint`.
Point = tuple[int, int, int, int, int, int, int, int]

# OpenAI looks at the first two markers and the newest ones; Claude allows only four.
_FIRST_MARKERS, _LAST_MARKERS = 2, 4


def bounded(markers: dict[int, int]) -> dict[int, int]:
    if len(markers) <= _FIRST_MARKERS + _LAST_MARKERS:
        return markers
    ordered = sorted(markers.items())
    return dict(ordered[:_FIRST_MARKERS] + ordered[-_LAST_MARKERS:])


def with_flags(point: Point, flags: int) -> Point:
    stable, values, order, size, block, step, place, own = point
    return stable, values, order, size, block, step, place, own | flags


def cut_points(
    key: HashKey,
    cuts: list[Cut],
    stable: bytes,
    values: int,
    order: int,
    start: int,
    block: int,
    place: int,
) -> list[Point]:
    """Positions inside a block, given the running digests and the byte count where it starts."""
    points = []
    last_values, values_hash = b"", values
    for cut in cuts:
        if cut.values != last_values:
            last_values, values_hash = cut.values, add_values(key, values, block, cut.values)
        inside = place + 10**11 * min(cut.offset, 40_000_000)
        flags = OPENING | min(cut.width // WIDTH_UNIT, 1 << 18) << WIDTH_SHIFT
        stable_hash = key.hash(stable + cut.stable)
        points.append((stable_hash, values_hash, order, start + cut.offset, block, block, inside, flags))
    return points


def add_values(key: HashKey, earlier: int, block: int, digest: bytes) -> int:
    """A sum over the blocks, so that the difference between two points shows whose values vary."""
    return (earlier + key.hash(b"values %d " % block + digest)) % HASH_RANGE if digest else earlier
