"""Divides an opening into pieces that hash alone, so that fixed text is seen behind text that varies.

A piece that is too long is split at the break whose next few bytes hash lowest. So a break becomes a boundary
for what lies near it, and an insertion leaves distant pieces as they were. That hash has no key: processes
with different keys must find the same sizes.
"""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate, islice, pairwise
from operator import sub

from msgspec import Struct
from xxhash import xxh3_64_digest, xxh3_64_intdigest

from otel_cache.fingerprint import MAX_SECTION_PIECES, PIECE_HASH_RANGE, places_of_bytes
from otel_cache.prompt.blocks import TEXT, PlacedBlock
from otel_cache.prompt.masking import Masked
from otel_cache.prompt.tables import KeyedHashes, Table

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
# A list of digits has a break at every other byte, too many to hash. So where pieces may be this long, and
# breaks are on average closer than this, so many bytes after each break are passed over.
_LONG_PIECE, _CROWDED, _PASSED_OVER = 3 << 10, 8, 96

_PARAGRAPH = re.compile(rb"\n\n\n*+")
_LINE = re.compile(rb"\n\n*+")
# In prose, in Chinese and Japanese, and in JSON. A class for the marks would slow the search.
_SENTENCE = re.compile("\\. |! |\\? |\u3002|\uff01|\uff1f|},|\\\\n".encode())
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


class _Breaks(Struct, gc=False):
    """Those of one kind in part of a text."""

    # The kind's index in `_BREAKS`.
    level: int
    passed_over: int
    offsets: Sequence[int]
    ranks: Sequence[int]


_NOT_SEARCHED = _Breaks(level=-1, passed_over=0, offsets=(), ranks=())


class Division(Struct, gc=False):
    """Of a stretch of text. Shared, so never changed."""

    lengths: list[int]
    # For each boundary between those, the length of the stretch that was split there.
    spans: list[int]


def power_of_two(limit: int) -> int:
    """The largest one that is not above the limit, and at least 1."""
    return 1 << max(limit.bit_length() - 1, 0)


def hash_piece(masked_text: bytes, hashes: KeyedHashes) -> int:
    return hashes[b"piece" + xxh3_64_digest(masked_text)] % PIECE_HASH_RANGE


def hash_pieces(
    blocks: list[PlacedBlock], masks: list[Masked], hashes: KeyedHashes, known: Table[Division]
) -> Pieces:
    """The pieces of one section. Those of a block add up to its size."""
    masks = [masked.for_pieces or masked for masked in masks]
    sizes = [placed.block.size for placed in blocks]
    longest = max(int(power_of_two(sum(sizes)) * _LIMIT_SHARE), _LOWEST_LIMIT)
    kept: Sequence[int] = range(len(blocks))
    if len(blocks) > MAX_SECTION_PIECES:
        kept = sorted(sorted(kept, key=lambda at: (at >= _FIRST_BLOCKS, -sizes[at]))[:MAX_SECTION_PIECES])
    texts = {
        at: masks[at].text for at in kept if blocks[at].block.kind == TEXT and len(masks[at].text) > _SHORT
    }
    boundaries = _boundaries(texts, longest, MAX_SECTION_PIECES - len(kept), known)
    pieces = Pieces([], [], [])
    for at in kept:
        text = masks[at].text
        offsets = boundaries.get(at) or [0, len(text)]
        pieces.hashes.extend([hash_piece(text[start:end], hashes) for start, end in pairwise(offsets)])
        starts, _ = masks[at].locate(offsets[:-1])
        pieces.sizes.extend(map(sub, [*starts[1:], sizes[at]], starts))
        pieces.places.extend(places_of_bytes(blocks[at].place, starts))
    return pieces


def _boundaries(
    texts: dict[int, bytes], longest: int, allowance: int, known: Table[Division]
) -> dict[int, list[int]]:
    """For each text its start, its end, and between them at most `allowance` offsets in all."""
    found, spans = {}, {}
    for block, text in texts.items():
        division = _divide(text, 0, len(text), longest, _NOT_SEARCHED, allowance, known)
        found[block], spans[block] = [0, *accumulate(division.lengths)], division.spans

    allowance -= sum(map(len, spans.values()))
    if allowance < 0:
        # The shortest stretches stay whole.
        splits = [
            (-span, block, found[block][at]) for block in spans for at, span in enumerate(spans[block], 1)
        ]
        for _, block, offset in sorted(splits)[allowance:]:
            found[block].remove(offset)
    for block, offset in _near_the_ends(texts, longest):
        offsets = found[block]
        at = bisect_left(offsets, offset)
        if allowance > 0 and offsets[at - 1] + _MIN_PIECE <= offset <= offsets[at] - _MIN_PIECE:
            offsets.insert(at, offset)
            allowance -= 1
    return found


def _divide(
    text: bytes, start: int, end: int, longest: int, breaks: _Breaks, depth: int, known: Table[Division]
) -> Division:
    """Splits a stretch, and its parts in turn, to this depth at most. After an edit, most parts are known."""
    if end - start <= longest or not depth:
        return Division([end - start], [])
    name = xxh3_64_intdigest(text[start:end]), longest, breaks.level, breaks.passed_over, depth
    if division := known.get(name):
        return division
    middle, breaks = _split(text, start, end, breaks, longest)
    if not middle:
        return known.keep(name, Division([end - start], []))
    left = _divide(text, start, middle, longest, breaks, depth - 1, known)
    right = _divide(text, middle, end, longest, breaks, depth - 1, known)
    return known.keep(name, Division(left.lengths + right.lengths, [*left.spans, end - start, *right.spans]))


def _split(text: bytes, start: int, end: int, breaks: _Breaks, longest: int) -> tuple[int, _Breaks]:
    """Where a stretch divides, or zero, and the coarsest kind of breaks that it has. Tries `breaks` first."""
    while (first := bisect_left(breaks.offsets, start + _MIN_PIECE)) >= (
        last := bisect_right(breaks.offsets, end - _MIN_PIECE)
    ):
        level = breaks.level + 1
        if level == len(_BREAKS):
            return 0, breaks
        breaks = _search(text, start, end, level, longest)
    ranks = breaks.ranks[first:last]
    lowest = min(ranks)
    at = ranks.index(lowest)
    # Text that repeats has equal hashes. Taking the first each time would use up the pieces on its start.
    for _ in range(ranks.count(lowest) // 2):
        at = ranks.index(lowest, at + 1)
    return breaks.offsets[first + at], breaks


def _search(text: bytes, start: int, end: int, level: int, longest: int) -> _Breaks:
    pattern, passed_over = _BREAKS[level], 0
    too_many = (end - start) // _CROWDED if longest >= _LONG_PIECE else None
    offsets = list(map(re.Match.end, islice(pattern.finditer(text, start, end), too_many)))
    if len(offsets) == too_many:
        passed_over = _PASSED_OVER
        pattern = re.compile(b"(?:%b).{%d}" % (pattern.pattern, passed_over), re.DOTALL)
        # Begins as it would after a break at the start, so that the stretch's text alone decides.
        offsets = [found.end() - passed_over for found in pattern.finditer(text, start + passed_over, end)]
    ranks = [xxh3_64_intdigest(text[at : at + _RANKED_BYTES]) for at in offsets]
    return _Breaks(level, passed_over, offsets, ranks)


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
