"""Digests the system text, or a first message, with its times, ids and numbers kept apart."""

from bisect import bisect_right
from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate, pairwise

from msgspec import Struct, msgpack
from xxhash import xxh3_64_digest, xxh3_64_intdigest

from otel_cache.fingerprint import (
    MAX_WIDTH,
    OPENING,
    SAMPLE_BITS,
    SAMPLES,
    WIDTH_SHIFT,
    WIDTH_UNIT,
    places_of_bytes,
)
from otel_cache.prompt.blocks import TEXT, Block, PlacedBlock, digest_block
from otel_cache.prompt.masking import ONE_LINE, PLACEHOLDER, Masked, has_time, mask_times, mask_values
from otel_cache.prompt.pieces import NO_PIECES, Division, Pieces, hash_pieces, power_of_two
from otel_cache.prompt.tables import KeyedHashes, Table
from otel_cache.prompt.value_kinds import Times, digest_times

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
# What a program puts between the things that it joins.
_TO_LINE_BREAKS = bytes.maketrans(b".,;:|[]{}", b"\n" * 9)
_TEMPLATES, _DIVISIONS = 128, 2048


class Inside(Struct, kw_only=True, gc=False):
    """The positions inside a long text, as parallel lists. Shared, so never changed."""

    # The text's number among the blocks, from 1.
    block: int
    offsets: list[int]
    places: list[int]
    flags: list[int]
    # Of the masked text up to each, and how many values that holds.
    digests: list[bytes]
    value_counts: list[int]


class Template(Struct, gc=False):
    """All that stays the same when an opening's values change and keep their lengths, as a clock's do."""

    # Of the last long text, if there is one.
    inside: Inside | None = None
    pieces: Pieces = NO_PIECES
    # Only the system text has one.
    clauses_digest: int = 0


_NO_TEMPLATE = Template()


class Opening(Struct, frozen=True, kw_only=True, gc=False):
    # For each block: a digest of its masked text, and one of its values or nothing.
    digests: Sequence[bytes]
    value_digests: Sequence[bytes]
    # Of the values.
    total_bytes: int
    samples: Sequence[bytes]
    times: Times
    template: Template
    # For each position of `template.inside`, a digest of the values before it or nothing.
    inside_values: Sequence[bytes]
    # Of the system text: the same for every order of its clauses.
    unordered_digest: int


class OpeningMemo:
    """What earlier openings have shown."""

    def __init__(self, hashes: KeyedHashes) -> None:
        self.hashes = hashes
        self.templates = Table[Template](_TEMPLATES)
        self.divisions = Table[Division](_DIVISIONS)


def is_plain_question(blocks: list[Block]) -> bool:
    """A first message with nothing to mask or to divide, which digests as any later one does."""
    size = 0
    for block in blocks:
        size += block.size
        if size >= _TEMPLATE_BYTES or has_time(block.data):
            return False
    return True


def digest_opening(blocks: list[PlacedBlock], memo: OpeningMemo, *, may_be_question: bool) -> Opening:
    size = remaining = sum([placed.block.size for placed in blocks])
    masks, digests, value_digests, values, traits = [], [], [], [], []
    for placed in blocks:
        block = placed.block
        mask = mask_times if may_be_question and remaining < _TEMPLATE_BYTES else mask_values
        masks.append(masked := mask(block.data) if block.kind == TEXT else Masked(block.data, []))
        remaining -= block.size
        digests.append(digest_block(block, masked.text))
        value_digests.append(_digest_values(masked.values))
        values += masked.values
        traits.append((placed.place, block.kind, block.size, masked.for_pieces and masked.for_pieces.text))
    lengths = list(map(len, values))
    template = _NO_TEMPLATE
    if size >= _TEMPLATE_BYTES or not may_be_question:
        name = xxh3_64_intdigest(msgpack.encode((digests, lengths, traits, may_be_question)))
        template = memo.templates.get(name) or memo.templates.keep(
            name,
            Template(
                _inside(blocks, masks),
                hash_pieces(blocks, masks, memo.hashes, memo.divisions),
                0 if may_be_question else _digest_clauses(masks),
            ),
        )
    inside_values = []
    if inside := template.inside:
        own = masks[inside.block - 1].values
        by_count = {count: _digest_values(own[:count]) for count in set(inside.value_counts)}
        inside_values = [by_count[count] for count in inside.value_counts]
    total_bytes = sum(lengths)
    # A time or an id can be moved out of a shuffled text, but data cannot.
    data = values if total_bytes > ONE_LINE and not may_be_question else ()
    return Opening(
        digests=digests,
        value_digests=value_digests,
        total_bytes=total_bytes,
        samples=sample_values(values),
        times=digest_times(values),
        template=template,
        inside_values=inside_values,
        unordered_digest=sum(map(xxh3_64_intdigest, data), template.clauses_digest),
    )


def sample_values(values: list[bytes]) -> list[bytes]:
    """The digests of a few, where a longer value is likelier to be among them."""
    return [xxh3_64_digest(values[index]) for index in spread(list(map(len, values)))] if values else []


def hash_samples(samples: Sequence[bytes], hashes: KeyedHashes) -> int:
    """A few keyed bits of each sample, side by side."""
    bits = 0
    for sample in reversed(samples):
        bits = bits << SAMPLE_BITS | hashes[b"sample" + sample] % (1 << SAMPLE_BITS)
    return bits


def spread(weights: Sequence[int]) -> list[int]:
    """The indexes of the items at the middles of equal shares of the total weight."""
    ends = list(accumulate(weights))
    if not ends or not ends[-1]:
        return []
    return [bisect_right(ends, ends[-1] * (sample + 0.5) / SAMPLES) for sample in range(SAMPLES)]


def _digest_clauses(masks: list[Masked]) -> int:
    text = b"\n".join([masked.text for masked in masks]).translate(_TO_LINE_BREAKS, delete=b" ")
    return sum(map(xxh3_64_intdigest, text.split(b"\n")))


def _digest_values(values: Sequence[bytes]) -> bytes:
    return xxh3_64_digest(PLACEHOLDER.join(values)) if values else b""


def _inside(blocks: list[PlacedBlock], masks: list[Masked]) -> Inside | None:
    for at in reversed(range(len(blocks))):
        if blocks[at].block.kind == TEXT and len(masks[at].text) >= _LONG_TEXT:
            break
    else:
        return None
    placed, text = blocks[at], masks[at].text
    offsets, view = _offsets(text), memoryview(text)
    sent, value_counts = masks[at].locate(offsets)
    flags, digests = [], []
    for offset, following in pairwise([*offsets, len(text)]):
        # How much further shared text may run: to the next offset, unless this one is at a line break.
        width = 0 if text[offset] == _LINE_BREAK else (following - offset) // WIDTH_UNIT
        flags.append(OPENING | (width if width < MAX_WIDTH else MAX_WIDTH) << WIDTH_SHIFT)
        digests.append(digest_block(placed.block, view[:offset]) + b"cut")
    places = places_of_bytes(placed.place, sent)
    return Inside(
        block=at + 1, offsets=sent, places=places, flags=flags, digests=digests, value_counts=value_counts
    )


def _offsets(text: bytes) -> list[int]:
    """Round numbers, and the last line breaks, which are where a document usually gives way to a question."""
    content_end = len(text.rstrip())
    line = text.rfind(b"\n", _FIRST_OFFSET, content_end)
    paragraph = text.rfind(b"\n\n", _FIRST_OFFSET, content_end)
    chosen = sorted((*_round_offsets(len(text)), line, paragraph))
    return [now for before, now in pairwise([0, *chosen]) if now - before > 1 and now >= _FIRST_OFFSET]


@lru_cache(maxsize=256)
def _round_offsets(length: int) -> list[int]:
    """Texts of different lengths choose the same ones."""
    top = power_of_two(length - 1)
    offsets = {top >> shift for shift in range(_HALVINGS + 1)}
    # Halfway through the two widest gaps.
    offsets |= {_FIRST_OFFSET, (top // 2 + top) // 2, top + top // 2}
    for strides, kept in _LAST_STRIDES.items():
        stride = top // strides
        last = length - length % stride
        offsets.update(range(last - kept * stride, last, stride))
    return [offset for offset in offsets if _FIRST_OFFSET <= offset < length]
