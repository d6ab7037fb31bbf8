"""Divides an opening into pieces that hash alone, so that fixed text is seen behind text that varies.

A piece that is too long is split at the break whose next few bytes hash lowest. So a break becomes a boundary
for what lies near it, and an insertion leaves distant pieces as they were. That hash has no key: processes
with different keys must find the same sizes.
"""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from heapq import heapify, heappop, heappush
from itertools import islice, pairwise

from msgspec import Struct
from xxhash import xxh3_64_digest, xxh3_64_intdigest

from otel_cache.fingerprint import MAX_SECTION_PIECES, PIECE_HASH_RANGE, place_of_byte
from otel_cache.hash_key import HashKey
from otel_cache.prompt.blocks import TEXT, PlacedBlock
from otel_cache.prompt.masking import PLACEHOLDER, Masked

# Several words, so that no piece's size is the length of one.
_MIN_PIECE = 32
# A text this short is never split.
_SHORT = 256
# The limit on a piece's length is this share of the power of two below its section's size. So sections of
# about the same size have the same limit, and some 30 pieces.
_LIMIT_SHARE = 3 / 32
_LOWEST_LIMIT = 384
_RANKED_BYTES = 24
# Of very many blocks, so many first ones get a piece, and then the largest.
_FIRST_BLOCKS = 8

_PARAGRAPH = re.compile(rb"\n\n\n*")
_LINE = re.compile(rb"\n\n*")
# In prose, in Chinese and Japanese, and in JSON.
_SENTENCE = re.compile("[.!?] |\u3002|\uff01|\uff1f|},|\\\\n".encode())
# Hashing at every word of a long line is slow, so a few words are tried first.
_SOME_WORDS = re.compile(rb" (?=l)")
_WORD = re.compile(" |,|\u3001|\uff0c".encode())
# One character in sixteen, for text that has no other breaks.
_CHARACTER = re.compile(rb"[0@P`p\x80\x90\xa0\xb0](?![\x80-\xbf])")
_BREAKS = _PARAGRAPH, _LINE, _SENTENCE, _SOME_WORDS, _WORD, _CHARACTER
# Names and notes stand at the ends. So many lines or sentences from the top and the bottom are boundaries.
_TOP = {_LINE: (1, 2, 4), _SENTENCE: (1,)}
_BOTTOM = {_LINE: (1, 2, 3, 4), _SENTENCE: (1,)}


class Pieces(Struct, frozen=True, gc=False):
    """Parallel lists. Shared, so never changed."""

    hashes: list[int]
    sizes: list[int]
    places: list[int]


NO_PIECES = Pieces([], [], [])


class _Stretch(Struct, kw_only=True, order=True, gc=False):
    """Part of a masked text. The longest sorts first."""

    minus_length: int
    block: int
    start: int
    end: int
    # Which of `_BREAKS` was last looked for, and the offsets and hashes of those that lie in here.
    level: int = -1
    breaks: Sequence[int] = ()
    ranks: Sequence[int] = ()


def power_of_two(limit: int) -> int:
    """The largest one that is not above the limit, and at least 1."""
    return 1 << max(limit.bit_length() - 1, 0)


def hash_piece(masked_text: bytes, key: HashKey) -> int:
    return key.hash(b"piece" + xxh3_64_digest(masked_text)) % PIECE_HASH_RANGE


def hash_pieces(blocks: list[PlacedBlock], masks: list[Masked], key: HashKey) -> Pieces:
    """The pieces of one section. Those of a block add up to its size."""
    masks = [masked.for_pieces or masked for masked in masks]
    sizes = [placed.block.size for placed in blocks]
    longest = max(int(power_of_two(sum(sizes)) * _LIMIT_SHARE), _LOWEST_LIMIT)
    by_priority = sorted(range(len(blocks)), key=lambda at: (at >= _FIRST_BLOCKS, -sizes[at]))
    kept = sorted(by_priority[:MAX_SECTION_PIECES])
    texts = {
        at: masks[at].text for at in kept if blocks[at].block.kind == TEXT and len(masks[at].text) > _SHORT
    }
    boundaries = _boundaries(texts, longest, MAX_SECTION_PIECES - len(kept))
    pieces = Pieces([], [], [])
    for at in kept:
        text, values = masks[at].text, iter(masks[at].values)
        offset = 0
        for start, end in pairwise(boundaries.get(at) or (0, len(text))):
            piece = text[start:end]
            count = piece.count(PLACEHOLDER)
            size = len(piece) - count + sum(map(len, islice(values, count))) if count else len(piece)
            pieces.hashes.append(hash_piece(piece, key))
            pieces.sizes.append(size)
            pieces.places.append(place_of_byte(blocks[at].place, offset))
            offset += size
        pieces.sizes[-1] += sizes[at] - offset
    return pieces


def _boundaries(texts: dict[int, bytes], longest: int, allowance: int) -> dict[int, list[int]]:
    """For each text its start, its end, and between them at most `allowance` offsets in all."""
    found = {block: [0, len(text)] for block, text in texts.items()}
    stretches = [
        _Stretch(minus_length=-len(text), block=block, start=0, end=len(text))
        for block, text in texts.items()
    ]
    heapify(stretches)
    while allowance and stretches and -stretches[0].minus_length > longest:
        stretch = heappop(stretches)
        if parts := _split(stretch, texts[stretch.block]):
            found[stretch.block].append(parts[0].end)
            allowance -= 1
        for part in parts:
            heappush(stretches, part)
    for offsets in found.values():
        offsets.sort()
    for block, offset in _near_the_ends(texts, longest):
        offsets = found[block]
        at = bisect_left(offsets, offset)
        if allowance and offsets[at - 1] + _MIN_PIECE <= offset <= offsets[at] - _MIN_PIECE:
            offsets.insert(at, offset)
            allowance -= 1
    return found


def _split(stretch: _Stretch, text: bytes) -> list[_Stretch]:
    """Two parts, divided at the coarsest kind of break that it has. No parts if it has no break."""
    level, breaks, ranks = stretch.level, stretch.breaks, stretch.ranks
    start, end = stretch.start, stretch.end
    while (first := bisect_left(breaks, start + _MIN_PIECE)) >= (
        last := bisect_right(breaks, end - _MIN_PIECE)
    ):
        level += 1
        if level == len(_BREAKS):
            return []
        breaks = [found.end() for found in _BREAKS[level].finditer(text, start, end)]
        ranks = [xxh3_64_intdigest(text[offset : offset + _RANKED_BYTES]) for offset in breaks]
    breaks, ranks = breaks[first:last], ranks[first:last]
    lowest = min(ranks)
    at = ranks.index(lowest)
    # Text that repeats has equal hashes. Taking the first each time would use up the pieces on its start.
    for _ in range(ranks.count(lowest) // 2):
        at = ranks.index(lowest, at + 1)
    return [
        _Stretch(
            minus_length=low - high,
            block=stretch.block,
            start=low,
            end=high,
            level=level,
            breaks=breaks,
            ranks=ranks,
        )
        for low, high in pairwise((start, breaks[at], end))
    ]


def _near_the_ends(texts: dict[int, bytes], reach: int) -> Iterator[tuple[int, int]]:
    """Blocks and offsets, within `reach` of the first text's start or of the last one's end."""
    if not texts:
        return
    first, last = min(texts), max(texts)
    for pattern, counts in _TOP.items():
        top = [found.end() for found in islice(pattern.finditer(texts[first], 0, reach), counts[-1])]
        yield from ((first, top[count - 1]) for count in counts if count <= len(top))
    end = len(texts[last].rstrip()) - 1
    for pattern, counts in _BOTTOM.items():
        bottom = [found.end() for found in pattern.finditer(texts[last], max(end - reach, 0), end)]
        yield from ((last, bottom[-count]) for count in counts if count <= len(bottom))
