"""Reduces blocks to fast, unkeyed digests. They hold no text, and never leave the process."""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate, pairwise

from msgspec import Struct
from xxhash import xxh3_64_digest, xxh3_64_intdigest

from otel_cache.fingerprint import SAMPLES
from otel_cache.prompt.blocks import (
    ASSISTANT_ROLE,
    TEXT,
    THINKING,
    TOOL_RESULT,
    TOOL_ROLE,
    TOOL_USE,
    USER_ROLE,
    Block,
)
from otel_cache.prompt.masking import PLACEHOLDER, Masked, mask_times, mask_values

DIGEST_BYTES = 8
# A text this long gets digests inside it too, from the offset below on.
_LONG_TEXT = 2048
_FIRST_OFFSET = 1024
# Offsets near a text's start: its largest power of two, halved this many times.
_HALVINGS = 3
# Offsets near its end: that power of two is divided into so many strides, and so many of the last are kept.
_LAST_STRIDES = {8: 2, 16: 2, 64: 1}
# Less than this at the end of a first message is a question, not a template with values in it.
_TEMPLATE_BYTES = 1024
_LINE_BREAK = ord("\n")


class PartialDigest(Struct, gc=False):
    """A long text up to some byte."""

    offset: int
    # How much further shared text may run: to the next offset, unless this one is at a line break.
    width: int
    stable: bytes
    values: bytes


class MaskedValues(Struct, gc=False):
    """What was masked in a run of blocks."""

    # For each block, a digest of its values, or nothing.
    digests: list[bytes]
    total_bytes: int
    samples: list[bytes]
    # The last long text among the blocks, by number from 1, and the digests inside it. Zero if there is none.
    long_block: int
    partials: list[PartialDigest]


class Outline(Struct, gc=False):
    """A block without its content."""

    size: int
    index: int
    breakpoint: int
    # False if it continues a run of tool calls or results.
    begins_step: bool


class Digest(Struct, gc=False):
    """One message, or a run of system blocks."""

    role: str
    # One for each block, joined.
    hashes: bytes
    blocks: list[Outline]
    # Leaves out thinking, which clients often drop from history.
    link: bytes
    thinking_blocks: int
    has_image: bool
    masked: MaskedValues | None = None


class BlockEnd(Struct, gc=False):
    """The bytes and the steps up to a block's end, and its index in its message."""

    size: int
    step: int
    index: int


class History(Struct, kw_only=True, gc=False):
    """The digests of a request's messages as running totals, which the next request can carry on.

    Never changed once made, so threads can share one. Blocks are numbered from 1.
    """

    # One for each message.
    roles: str = ""
    links: list[bytes]
    # By the number of messages so far.
    block_counts: list[int]
    thinking_blocks: list[int]
    # One for each block, joined.
    hashes: bytes = b""
    # By block number.
    ends: list[BlockEnd]
    breakpoints: dict[int, int]
    has_image: bool = False
    # What was masked in the first message.
    masked: MaskedValues | None = None

    def extended(self, messages: Sequence[Digest], by_message: bool) -> "History":
        if not messages:
            return self
        links, block_counts = self.links.copy(), self.block_counts.copy()
        thinking = self.thinking_blocks.copy()
        ends, breakpoints, has_image = self.ends.copy(), self.breakpoints.copy(), self.has_image
        roles, hashes, role = [self.roles], [self.hashes], self.roles[-1:]
        size, step = ends[-1].size, ends[-1].step
        for message in messages:
            before, role = role, message.role
            # OpenAI's formats count each user message as a step, and each run of tool results.
            if by_message and (role == USER_ROLE or (role == TOOL_ROLE and before == ASSISTANT_ROLE)):
                step += 1
            for block in message.blocks:
                size += block.size
                if block.begins_step and not by_message:
                    step += 1
                if block.breakpoint:
                    breakpoints[len(ends)] = block.breakpoint
                ends.append(BlockEnd(size, step, block.index))
            roles.append(role)
            hashes.append(message.hashes)
            links.append(message.link)
            block_counts.append(len(ends) - 1)
            thinking.append(thinking[-1] + message.thinking_blocks)
            has_image |= message.has_image
        return History(
            roles="".join(roles),
            links=links,
            block_counts=block_counts,
            thinking_blocks=thinking,
            hashes=b"".join(hashes),
            ends=ends,
            breakpoints=breakpoints,
            has_image=has_image,
            masked=self.masked if self.roles else messages[0].masked,
        )


NO_HISTORY = History(
    links=[], block_counts=[0], thinking_blocks=[0], ends=[BlockEnd(0, 0, 0)], breakpoints={}
)


def digest_message(role: str, blocks: list[Block]) -> Digest:
    hashes, spoken, outlines = [], [], []
    before, has_image = None, False
    for block in blocks:
        kind = block.kind
        hashes.append(digest := _digest(block, block.data))
        if kind != THINKING:
            spoken.append(digest)
        begins_step = kind != before or kind not in (TOOL_USE, TOOL_RESULT)
        outlines.append(Outline(block.size, block.index, block.breakpoint, begins_step))
        before = kind
        has_image |= block.has_image
    # Thinking that is a whole message is still a link.
    linked = hashes if len(hashes) == 1 else spoken
    return Digest(
        role=role,
        hashes=b"".join(hashes),
        blocks=outlines,
        link=linked[0] if len(linked) == 1 else xxh3_64_digest(b"".join(linked)),
        thinking_blocks=len(hashes) - len(spoken),
        has_image=has_image,
    )


def digest_opening(role: str, blocks: list[Block], *, may_be_question: bool) -> Digest:
    """Like `digest_message`, but the hashes are of the masked text and the values are kept apart."""
    digest = digest_message(role, blocks)
    remaining = sum([block.size for block in blocks])
    hashes, value_digests, all_values = [], [], []
    long_block, long_text = 0, None
    for number, block in enumerate(blocks, 1):
        if block.kind != TEXT:
            masked = Masked(block.data, [])
        elif may_be_question and remaining < _TEMPLATE_BYTES:
            masked = mask_times(block.data)
        else:
            masked = mask_values(block.data)
            if len(masked.text) >= _LONG_TEXT:
                long_block, long_text = number, masked
        remaining -= block.size
        hashes.append(_digest(block, masked.text) if masked.values else hash_of_block(digest, number))
        value_digests.append(_digest_values(masked.values))
        all_values += masked.values
    digest.hashes = b"".join(hashes)
    digest.masked = MaskedValues(
        digests=value_digests,
        total_bytes=sum(map(len, all_values)),
        samples=sample_values(all_values),
        long_block=long_block,
        partials=_partial_digests(blocks[long_block - 1], long_text) if long_text else [],
    )
    return digest


def hash_of_block(digest: Digest, number: int) -> bytes:
    return digest.hashes[(number - 1) * DIGEST_BYTES : number * DIGEST_BYTES]


def sample_values(values: list[bytes]) -> list[bytes]:
    """The digests of a few, where a longer value is likelier to be among them."""
    return [xxh3_64_digest(values[index]) for index in spread(list(map(len, values)))] if values else []


def spread(weights: Sequence[int]) -> list[int]:
    """The indexes of the items at the middles of equal shares of the total weight."""
    ends = list(accumulate(weights))
    if not ends or not ends[-1]:
        return []
    return [bisect_right(ends, ends[-1] * (sample + 0.5) / SAMPLES) for sample in range(SAMPLES)]


def power_of_two(limit: int) -> int:
    """The largest one that is not above the limit, and at least 1."""
    return 1 << max(limit.bit_length() - 1, 0)


def _digest(block: Block, data: bytes | memoryview) -> bytes:
    return xxh3_64_digest(data, xxh3_64_intdigest(block.label))


def _digest_values(values: Sequence[bytes]) -> bytes:
    return xxh3_64_digest(PLACEHOLDER.join(values)) if values else b""


def _partial_digests(block: Block, masked: Masked) -> list[PartialDigest]:
    text, values, view = masked.text, masked.values, memoryview(masked.text)
    found = []
    # `removed` turns an offset in the masked text into one in the text as it was sent.
    passed = start = removed = 0
    values_digest = b""
    for offset, following in pairwise([*_offsets(text), len(text)]):
        if count := text.count(PLACEHOLDER, start, offset) if values else 0:
            removed += sum(map(len, values[passed : passed + count])) - count
            passed += count
            values_digest = _digest_values(values[:passed])
        width = 0 if text[offset] == _LINE_BREAK else following - offset
        found.append(
            PartialDigest(offset + removed, width, _digest(block, view[:offset]) + b"cut", values_digest)
        )
        start = offset
    return found


def _offsets(text: bytes) -> list[int]:
    """Round numbers, so that texts of different lengths choose the same ones, and the last line breaks.

    Those are where a document usually gives way to a question.
    """
    length = len(text)
    top = power_of_two(length - 1)
    offsets = {top >> shift for shift in range(_HALVINGS + 1)}
    # Halfway through the two widest gaps.
    offsets |= {_FIRST_OFFSET, (top // 2 + top) // 2, top + top // 2}
    for strides, kept in _LAST_STRIDES.items():
        stride = top // strides
        last = length - length % stride
        offsets.update(range(last - kept * stride, last, stride))
    content_end = len(text.rstrip())
    offsets |= {text.rfind(b"\n\n", 0, content_end), text.rfind(b"\n", 0, content_end)}
    chosen = sorted(offset for offset in offsets if _FIRST_OFFSET <= offset < length)
    return [now for before, now in pairwise([0, *chosen]) if now - before > 1]
