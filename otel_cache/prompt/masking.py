"""Takes times, ids and numbers out of text, so that prompts which differ only in them hash alike."""

import re
import string
from collections import Counter
from collections.abc import Callable
from functools import partial
from itertools import chain

from msgspec import Struct

# Never a byte of UTF-8, so the masked text and its values together give back the original.
PLACEHOLDER = b"\xff"

_WORD = (string.ascii_letters + "_-:.+/").encode()
# Turns each digit into 0, the rest of a word into a, and all else into a space, for `find` to search.
_CLASSES = bytes(
    ord("0") if byte in string.digits.encode() else ord("a") if byte in _WORD else ord(" ")
    for byte in range(256)
)
_COLON, _HYPHEN = b":-"
_TIME = re.compile(rb":\d\d|-\d\d-\d\d")
_TIME_OR_UUID = re.compile(_TIME.pattern + rb"|-[0-9a-f]{4}-[0-9a-f]{4}-")
# Text with more than this share of numbers is data: new numbers there are new content, not a fault.
_DATA_SHARE = 1 / 3
# One line of values never makes data, even in a block that holds little else.
ONE_LINE = 120
_MOST_REPEATS = 8
# As long as the number of an item in a list, with its full stop.
_SHORT_VALUE = 3


class Masked(Struct, gc=False):
    text: bytes
    # One for each placeholder in the text.
    values: list[bytes]
    # If short values were left in for being frequent, the form that masks them too. Any passage can tip
    # their count, which must not change the pieces of the text around it.
    for_pieces: "Masked | None" = None

    def locate(self, offsets: list[int]) -> tuple[list[int], list[int]]:
        """Where rising offsets lie in the text as it was sent, and how many values come before each."""
        if not self.values:
            return offsets, [0] * len(offsets)
        sent, counts = [], []
        passed = start = removed = 0
        for offset in offsets:
            if count := self.text.count(PLACEHOLDER, start, offset):
                removed += sum(map(len, self.values[passed : passed + count])) - count
                passed += count
            sent.append(offset + removed)
            counts.append(passed)
            start = offset
        return sent, counts


def mask_values(text: bytes) -> Masked:
    """Masks every word with a digit in it; in text that is largely numbers, only times and UUIDs."""
    classes = text.translate(_CLASSES)
    allowance = max(int(len(text) * _DATA_SHARE), ONE_LINE)
    # Counting shows at once that a text is mostly digits.
    digits = classes.count(b"0", classes.find(b"0"), classes.rfind(b"0") + 1)
    return (
        (digits <= allowance and _mask(text, classes, partial(classes.find, b"0"), allowance))
        or _mask(text, classes, _finder(_TIME_OR_UUID, text), allowance)
        or Masked(text, [])
    )


def has_time(text: bytes) -> bool:
    # Looking for one byte is many times quicker than the pattern.
    return (_COLON in text or _HYPHEN in text) and _TIME.search(text) is not None


def mask_times(text: bytes) -> Masked:
    """For a short question, where a number or an id is what is being asked about."""
    return _mask(text, text.translate(_CLASSES), _finder(_TIME, text), ONE_LINE) or Masked(text, [])


def _finder(pattern: re.Pattern[bytes], text: bytes) -> Callable[[int], int]:
    return lambda start: found.start() if (found := pattern.search(text, start)) else -1


def _mask(text: bytes, classes: bytes, find: Callable[[int], int], allowance: int) -> Masked | None:
    """Masks the word around each find. None if that takes more bytes than the allowance."""
    kept, values = [], []
    end = 0
    while (found := find(end)) >= 0:
        start = max(classes.rfind(b" ", end, found) + 1, end)
        kept.append(text[end:start])
        end = classes.find(b" ", found)
        if end < 0:
            end = len(text)
        allowance -= end - start
        if allowance < 0:
            return None
        values.append(text[start:end])
    kept.append(text[end:])
    if len(values) > _MOST_REPEATS and len(set(values)) <= len(values) - _MOST_REPEATS:
        return _keeping_frequent(kept, values)
    return Masked(PLACEHOLDER.join(kept), values)


def _keeping_frequent(kept: list[bytes], values: list[bytes]) -> Masked:
    """Leaves in a value that comes again and again, as an order's number does: no repair could move it."""
    frequent = {value for value, count in Counter(values).items() if count > _MOST_REPEATS}
    masked = _leaving_in(frequent, kept, values)
    if (long := {value for value in frequent if len(value) > _SHORT_VALUE}) != frequent:
        masked.for_pieces = _leaving_in(long, kept, values)
    return masked


def _leaving_in(chosen: set[bytes], kept: list[bytes], values: list[bytes]) -> Masked:
    marks = [value if value in chosen else PLACEHOLDER for value in values]
    text = b"".join(chain.from_iterable(zip(kept, [*marks, b""], strict=True)))
    return Masked(text, [value for value in values if value not in chosen])
