"""Lets a long conversation skip the messages that its last request held, without even splitting them.

A bookmark holds a digest of a body's leading bytes, up to the end of a message, and no text. A body that
begins with the same bytes is parsed with those messages cut out.
"""

import os
import re

from msgspec import Raw, Struct
from xxhash import xxh3_64, xxh3_64_intdigest

from otel_cache.prompt.envelope import Envelope, read_envelope
from otel_cache.prompt.head import Head
from otel_cache.prompt.history import History
from otel_cache.prompt.memory import Memory, message_seed
from otel_cache.prompt.points import Point

# Below this, splitting the body again is as cheap.
LONG_BODY = 16 << 10
# Clients move their markers along the newest messages, so those rarely come again byte for byte.
UNSETTLED_MESSAGES = 3

_GRID = 4096
_PROBE_BYTES = 256
_GAP = b'"%b"' % os.urandom(8).hex().encode()
_BETWEEN = re.compile(rb"[\s,]*").match
_POINT_COST = 2


class Bookmark(Struct, gc=False):
    # The messages are `body[start:end]`, and the first has this index in their list.
    start: int
    end: int
    first_index: int
    digest: int
    seed: int
    history: History
    # By block number, the points among these messages, which hold for as long as the head is the same.
    head: Head
    points: dict[int, Point]

    @property
    def cost(self) -> int:
        return len(self.history.blocks) + _POINT_COST * (len(self.points) + len(self.head.points))


# Counted in blocks: about 5 MB when full.
_bookmarks = Memory[Bookmark](25_000)


class LongBody:
    """Where `bookmark` is set, the envelope lacks its messages. Raises as `read_envelope` does."""

    def __init__(self, api: str | None, body: bytes) -> None:
        self._body, self._view = body, memoryview(body)
        self._hasher = xxh3_64()
        self.bookmark: Bookmark | None = None
        self.envelope = self._resume(api) or read_envelope(api, body)

    def advance(
        self, messages: list[Raw], first_index: int, history: History, head: Head, points: dict[int, Point]
    ) -> None:
        """Moves the bookmark past these next messages. `history` ends with them."""
        body, old = self._body, self.bookmark
        start = old.start if old else body.find(messages[0])
        end = old.end if old else max(start, 0)
        for message in messages:
            end = _BETWEEN(body, end).end()  # type: ignore[union-attr]
            if not body.startswith(message, end):
                return
            end += len(message)
        if old is None:
            self._hasher.reset()
        elif _bookmarks.pop(self._name(old.end), None) is old:
            _bookmarks.used -= old.cost
        self._hasher.update(self._view[old.end if old else 0 : end])
        assert self.envelope is not None
        seed = message_seed(self.envelope)
        new = Bookmark(start, end, first_index, self._hasher.intdigest(), seed, history, head, points)
        _bookmarks.keep(self._name(end), new, new.cost)

    def _name(self, end: int) -> int:
        """By the bytes at a round offset, so that a longer body has only a few names to try."""
        offset = max(end - end % _GRID, _PROBE_BYTES)
        return xxh3_64_intdigest(self._view[offset - _PROBE_BYTES : offset], offset)

    def _resume(self, api: str | None) -> Envelope | None:
        for end in range(len(self._body), 0, -_GRID):
            if bookmark := _bookmarks.get(self._name(end)):
                break
        else:
            return None
        view, index = self._view, bookmark.first_index
        self._hasher.update(view[: bookmark.end])
        if self._hasher.intdigest() != bookmark.digest:
            return None
        envelope = read_envelope(api, b"".join((view[: bookmark.start], _GAP, view[bookmark.end :])))
        # What follows the messages can change how they are read.
        if (
            envelope is None
            or envelope.messages[index : index + 1] != [Raw(_GAP)]
            or message_seed(envelope) != bookmark.seed
            or envelope.previous_response_id
            or envelope.conversation
        ):
            return None
        del envelope.messages[index]
        self.bookmark = bookmark
        return envelope
