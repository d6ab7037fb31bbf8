"""Reduces blocks to fast, unkeyed digests. They hold no text, and never leave the process."""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate, pairwise

from msgspec import Struct
from xxhash import xxh3_64_digest, xxh3_64_intdigest

from otel_cache.prompt import masking
from otel_cache.prompt.blocks import TEXT, THINKING, TOOL_RESULT, TOOL_USE, Block
from otel_cache.prompt.positions import LONG_TEXT, cuts

DIGEST_BYTES = 8
SAMPLES = 6
# Less than this at the end of a first message is a question, not a template with values in it.
_TEMPLATE_BYTES = 1024


class Cut(Struct, gc=False):
    """A position inside a block."""

    offset: int
    # How much further shared text may run: to the next position, unless this one is at a line break.
    width: int
    stable: bytes
    values: bytes


class Values(Struct, gc=False):
    """What was masked in a run of blocks."""

    # For each block, a digest of its values, or nothing.
    digests: list[bytes]
    total_bytes: int
    samples: list[bytes]
    # The last long text among the blocks, by number from 0, and the positions inside it.
    cut_block: int
    cuts: list[Cut]


class Digest(Struct, gc=False):
    """One message, or a run of system blocks."""

    role: str
    hashes: bytes
    # Each block's size; false if it continues a run of tool calls or results; its part; and its marker.
    blocks: tuple[tuple[int, bool, int, int], ...]
    # Leaves out thinking, which clients often drop from history.
    link: bytes
    thinking_blocks: int
    has_image: bool
    values: Values | None = None


def digest_message(role: str, blocks: list[Block]) -> Digest:
    hashes, spoken, outlines = [], [], []
    before, has_image = None, False
    for block in blocks:
        kind = block.kind
        hashes.append(digest := _digest(block, block.data))
        if kind != THINKING:
            spoken.append(digest)
        is_step = kind != before or kind not in (TOOL_USE, TOOL_RESULT)
        outlines.append((block.size, is_step, block.part, block.marker))
        before = kind
        has_image |= block.has_image
    # Thinking that is a whole message is still a link.
    linked = hashes if len(hashes) == 1 else spoken
    link = linked[0] if len(linked) == 1 else xxh3_64_digest(b"".join(linked))
    return Digest(role, b"".join(hashes), tuple(outlines), link, len(hashes) - len(spoken), has_image)


def digest_opening(role: str, blocks: list[Block], *, may_be_question: bool) -> Digest:
    """Like `digest_message`, but the hashes are of the masked text and the values are kept apart."""
    digest = digest_message(role, blocks)
    remaining = sum([block.size for block in blocks])
    hashes, value_digests, all_values = [], [], []
    long_block, long_masked = -1, None
    for number, block in enumerate(blocks):
        if block.kind != TEXT:
            text, values = block.data, list[bytes]()
        elif may_be_question and remaining < _TEMPLATE_BYTES:
            text, values = masking.mask_times(block.data)
        else:
            text, values = masking.mask_values(block.data)
            if len(text) >= LONG_TEXT:
                long_block, long_masked = number, (text, values)
        remaining -= block.size
        plain = digest.hashes[number * DIGEST_BYTES : (number + 1) * DIGEST_BYTES]
        hashes.append(_digest(block, text) if values else plain)
        value_digests.append(digest_values(values))
        all_values += values
    digest.hashes = b"".join(hashes)
    inside = _cuts(blocks[long_block], *long_masked) if long_masked else []
    digest.values = Values(value_digests, *sample_values(all_values), long_block, inside)
    return digest


def sample_values(values: list[bytes]) -> tuple[int, list[bytes]]:
    """Their length in all, and the digests of a few."""
    if not values:
        return 0, []
    lengths = list(map(len, values))
    return sum(lengths), [xxh3_64_digest(values[number]) for number in spread(lengths)]


def digest_values(values: Sequence[bytes]) -> bytes:
    return xxh3_64_digest(masking.PLACEHOLDER.join(values)) if values else b""


def spread(weights: Sequence[float]) -> list[int]:
    """The numbers of the items at evenly spaced points of the total weight."""
    ends = list(accumulate(weights))
    if not ends or not ends[-1]:
        return []
    return [bisect_right(ends, ends[-1] * (sample + 0.5) / SAMPLES) for sample in range(SAMPLES)]


def _digest(block: Block, data: bytes | memoryview) -> bytes:
    return xxh3_64_digest(data, xxh3_64_intdigest(block.label))


def _cuts(block: Block, text: bytes, values: list[bytes]) -> list[Cut]:
    found = []
    view = memoryview(text)
    passed = start = shrunk = 0
    values_digest = b""
    for offset, following in pairwise([*cuts(text), len(text)]):
        if count := text.count(masking.PLACEHOLDER, start, offset) if values else 0:
            shrunk += sum(map(len, values[passed : passed + count])) - count
            passed += count
            values_digest = digest_values(values[:passed])
        width = 0 if text[offset] == 10 else following - offset
        found.append(Cut(offset + shrunk, width, _digest(block, view[:offset]) + b"cut", values_digest))
        start = offset
    return found
