"""Reduces blocks to fast, unkeyed digests. They hold no text, and never leave the process."""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate, pairwise

from msgspec import Struct
from xxhash import xxh3_64_digest, xxh3_64_intdigest

from otel_cache.fingerprint import SAMPLES, TOOL_OUTPUT
from otel_cache.prompt.blocks import (
    ASSISTANT_ROLE,
    TEXT,
    THINKING,
    TOOL_RESULT,
    TOOL_ROLE,
    TOOL_USE,
    USER_ROLE,
    Block,
    purpose_of,
)
from otel_cache.prompt.masking import PLACEHOLDER, Masked, mask_times, mask_values
from otel_cache.prompt.pieces import NO_PIECES, Pieces, power_of_two

DIGEST_BYTES = 8
# A text this long gets digests inside it too, from the offset below on.
_LONG_TEXT = 2048
_FIRST_OFFSET = 1024
# Offsets near a text's start: its largest power of two, halved this many times.
_HALVINGS = 3
# Offsets near its end: that power of two is divided into so many strides, and so many of the last are kept.
_LAST_STRIDES = {8: 2, 16: 2, 64: 1}
# Less than this at the end of a first message is a question, not a template with values in it.
TEMPLATE_BYTES = 1024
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
    purpose: int


class Tally(Struct, kw_only=True, gc=False):
    """What some messages hold, of the things that edits of a history change."""

    thinking_blocks: int = 0
    images: int = 0
    result_bytes: int = 0
    # Digests of the tool calls' ids and arguments, in order. Empty where there are none.
    call_ids: bytes = b""
    arguments: bytes = b""

    def plus(self, later: "Tally") -> "Tally":
        return Tally(
            thinking_blocks=self.thinking_blocks + later.thinking_blocks,
            images=self.images + later.images,
            result_bytes=self.result_bytes + later.result_bytes,
            call_ids=xxh3_64_digest(self.call_ids + later.call_ids) if later.call_ids else self.call_ids,
            arguments=xxh3_64_digest(self.arguments + later.arguments) if later.arguments else self.arguments,
        )


_NOTHING = Tally()


class Digest(Struct, gc=False):
    """One message, or a run of system blocks."""

    role: str
    # One for each block, joined.
    hashes: bytes
    blocks: list[Outline]
    # Leaves out thinking, which clients often drop from history.
    link: bytes
    # None if there is nothing to count.
    tally: Tally | None
    masked: MaskedValues | None = None
    pieces: Pieces = NO_PIECES


class BlockEnd(Struct, gc=False):
    """The bytes and the steps up to a block's end, its index in its message, and its purpose."""

    size: int
    step: int
    index: int
    purpose: int


class History(Struct, kw_only=True, gc=False):
    """The digests of a request's messages as running totals, which the next request can carry on.

    Never changed once made, so threads can share one. Blocks are numbered from 1.
    """

    # One for each message.
    roles: str = ""
    links: list[bytes]
    # By the number of messages so far.
    block_counts: list[int]
    tallies: list[Tally]
    # One for each block, joined.
    hashes: bytes = b""
    # By block number.
    ends: list[BlockEnd]
    breakpoints: dict[int, int]
    # Of the first message.
    masked: MaskedValues | None = None
    pieces: Pieces = NO_PIECES

    def extended(self, messages: Sequence[Digest], by_message: bool) -> "History":
        if not messages:
            return self
        links, block_counts = self.links.copy(), self.block_counts.copy()
        tallies, ends, breakpoints = self.tallies.copy(), self.ends.copy(), self.breakpoints.copy()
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
                ends.append(BlockEnd(size, step, block.index, block.purpose))
            roles.append(role)
            hashes.append(message.hashes)
            links.append(message.link)
            block_counts.append(len(ends) - 1)
            tallies.append(tallies[-1].plus(message.tally) if message.tally else tallies[-1])
        first = self if self.roles else messages[0]
        return History(
            roles="".join(roles),
            links=links,
            block_counts=block_counts,
            tallies=tallies,
            hashes=b"".join(hashes),
            ends=ends,
            breakpoints=breakpoints,
            masked=first.masked,
            pieces=first.pieces,
        )


NO_HISTORY = History(
    links=[],
    block_counts=[0],
    tallies=[_NOTHING],
    ends=[BlockEnd(size=0, step=0, index=0, purpose=0)],
    breakpoints={},
)


def digest_message(role: str, blocks: list[Block]) -> Digest:
    hashes, spoken, outlines = [], [], []
    before, tally = None, Tally()
    for block in blocks:
        kind = block.kind
        hashes.append(digest := _digest(block, block.data))
        if kind != THINKING:
            spoken.append(digest)
        begins_step = kind != before or kind not in (TOOL_USE, TOOL_RESULT)
        purpose = purpose_of(block, role)
        outlines.append(Outline(block.size, block.index, block.breakpoint, begins_step, purpose))
        before = kind
        tally.images += block.images
        if purpose == TOOL_OUTPUT:
            tally.result_bytes += block.size
        elif block.arguments:
            tally.arguments = xxh3_64_digest(tally.arguments + block.arguments)
            if block.call_id:
                tally.call_ids = xxh3_64_digest(tally.call_ids + block.call_id)
    tally.thinking_blocks = len(hashes) - len(spoken)
    # Thinking that is a whole message is still a link.
    linked = hashes if len(hashes) == 1 else spoken
    return Digest(
        role=role,
        hashes=b"".join(hashes),
        blocks=outlines,
        link=linked[0] if len(linked) == 1 else xxh3_64_digest(b"".join(linked)),
        tally=None if tally == _NOTHING else tally,
    )


def mask_opening(blocks: list[Block], *, may_be_question: bool) -> list[Masked]:
    remaining = sum([block.size for block in blocks])
    masks = []
    for block in blocks:
        mask = mask_times if may_be_question and remaining < TEMPLATE_BYTES else mask_values
        masks.append(mask(block.data) if block.kind == TEXT else Masked(block.data, []))
        remaining -= block.size
    return masks


def digest_opening(role: str, blocks: list[Block], masks: list[Masked]) -> Digest:
    """Like `digest_message`, but the hashes are of the masked text and the values are kept apart."""
    digest = digest_message(role, blocks)
    hashes, value_digests, all_values = [], [], []
    long_block, long_text = 0, None
    for number, (block, masked) in enumerate(zip(blocks, masks, strict=True), 1):
        if block.kind == TEXT and len(masked.text) >= _LONG_TEXT:
            long_block, long_text = number, masked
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
