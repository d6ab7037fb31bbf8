"""The positions in a request's tools and system prompt. Most requests repeat a head, so it is one unit."""

from collections.abc import Sequence

from msgspec import Struct
from xxhash import xxh3_64_digest, xxh3_64_intdigest

from otel_cache.fingerprint import HEAD_END, MESSAGES, OPENING, TOOLS, pack_place, unpack_place
from otel_cache.hash_key import HashKey
from otel_cache.prompt.blocks import SYSTEM_ROLE, Block, with_sorted_keys
from otel_cache.prompt.digests import DIGEST_BYTES, digest_opening, sample_values, spread
from otel_cache.prompt.masking import mask_values
from otel_cache.prompt.points import Point, add_values, bounded, cut_points, with_flags
from otel_cache.prompt.positions import ladder, tool_ends

_EVERY_SYSTEM_BLOCK = 8


class Head(Struct, gc=False):
    """A head's points, and the running state that the messages continue from."""

    points: list[Point]
    stable: bytes = b""
    values: int = 0
    order: int = 0
    size: int = 0
    blocks: int = 0
    masked_bytes: int = 0
    samples: Sequence[bytes] = ()
    masked_sample: int = 0
    own_points: int = 0
    tools_bytes: int = 0


def read_tools(tools: list[Block], key: HashKey) -> Head:
    """Sums of digests ignore the tools' order, which a third hash keeps."""
    head = Head([])
    markers = bounded({number: tool.marker for number, tool in enumerate(tools, 1) if tool.marker})
    kept = tool_ends(len(tools)) | markers.keys()
    stable_sum = values_sum = 0
    order = b""
    masked_values = []
    for number, tool in enumerate(tools, 1):
        sorted_keys = with_sorted_keys(tool)
        masked, values = mask_values(sorted_keys)
        stable_sum += xxh3_64_intdigest(masked)
        values_sum += xxh3_64_intdigest(sorted_keys) if values else 0
        order = xxh3_64_digest(order + tool.data)
        masked_values += values
        head.size += tool.size
        if number in kept:
            head.stable = stable_sum.to_bytes(16)
            head.values = add_values(key, 0, 0, values_sum.to_bytes(16)) if values_sum else 0
            head.order, head.blocks = key.hash(b"order" + order), number
            hashes = key.hash(head.stable), head.values, head.order
            flags = OPENING | markers.get(number, 0)
            head.points.append((*hashes, head.size, number, number, pack_place(TOOLS, number - 1), flags))
    head.masked_bytes, head.samples = sample_values(sorted(masked_values))
    return head


def read_head(tools: Head, system: list[tuple[int, Block]], key: HashKey) -> Head:
    """Continues from the tools through the system blocks, each given with its place."""
    points = tools.points.copy()
    stable, values, size = tools.stable, tools.values, tools.size
    masked_bytes, samples = tools.masked_bytes, tools.samples
    if system:
        digest = digest_opening(SYSTEM_ROLE, [block for _, block in system], may_be_question=False)
        masked = digest.values
        assert masked is not None
        markers = bounded({index: block.marker for index, (_, block) in enumerate(system) if block.marker})
        kept = ladder(len(system)) if len(system) > _EVERY_SYSTEM_BLOCK else range(1, len(system) + 1)
        for index, (place, block) in enumerate(system):
            number = tools.blocks + index + 1
            if index == masked.cut_block:
                points += cut_points(key, masked.cuts, stable, values, tools.order, size, number, place)
            stable = xxh3_64_digest(stable + digest.hashes[index * DIGEST_BYTES : (index + 1) * DIGEST_BYTES])
            values = add_values(key, values, number, masked.digests[index])
            size += block.size
            if index + 1 in kept or index in markers:
                hashes = key.hash(stable), values, tools.order
                points.append((*hashes, size, number, number, place, OPENING | markers.get(index, 0)))
        pooled = [*samples, *masked.samples]
        weights = [masked_bytes] * len(samples) + [masked.total_bytes] * len(masked.samples)
        samples = [pooled[number] for number in spread(weights)]
        masked_bytes += masked.total_bytes
    if points:
        points[-1] = with_flags(points[-1], HEAD_END)
    blocks = tools.blocks + len(system)
    own = sum(unpack_place(point[6])[0] != MESSAGES for point in points)
    return Head(
        points,
        stable,
        values,
        tools.order,
        size,
        blocks,
        masked_bytes,
        (),
        sketch(samples, key),
        own,
        tools.size,
    )


def sketch(samples: Sequence[bytes], key: HashKey) -> int:
    """Four keyed bits of each sample."""
    bits = {sample: key.hash(b"sample" + sample) & 15 for sample in set(samples)}
    return sum(bits[sample] << 4 * number for number, sample in enumerate(samples))
