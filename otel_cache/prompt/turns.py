"""The positions in a request's messages, and the hashes that link one turn to the next."""

from bisect import bisect_left

from xxhash import xxh3_64_digest

from otel_cache import fingerprint as flag
from otel_cache.fingerprint import MESSAGES, pack_place
from otel_cache.hash_key import HashKey
from otel_cache.prompt.blocks import ASSISTANT_ROLE, SYSTEM_ROLE
from otel_cache.prompt.digests import DIGEST_BYTES
from otel_cache.prompt.envelope import Envelope
from otel_cache.prompt.head import Head
from otel_cache.prompt.history import History
from otel_cache.prompt.points import Point, add_values, bounded, cut_points, with_flags
from otel_cache.prompt.positions import ladder

# Past its second turn, a conversation no longer needs positions inside its first message.
_MESSAGES_WITH_CUTS = 3
_LOOK_BACK = 20


class Turns:
    """The messages after the head. Blocks are numbered from 1, and 0 is the end of the head."""

    __slots__ = ("_first_index", "_head", "_held", "_history", "_key", "_values", "plain", "previous_count")

    def __init__(self, history: History, first_index: int, head: Head, held: bytes, key: HashKey) -> None:
        """`held` names what the server holds between the head and the messages."""
        self._history, self._first_index, self._head, self._held = history, first_index, head, held
        self._key = key
        self.previous_count = _turn_before(history.roles, len(history.roles))
        # By block number, the points before this request's flags are put on them.
        self.plain: dict[int, Point] = {}
        # The values hash after each block of the first message.
        self._values = values = [head.values]
        for digest in history.masked.digests if history.masked else ():
            values.append(add_values(key, values[-1], head.blocks + len(values), digest))

    def link(self, count: int) -> int:
        """Names a turn by the last two of its `count` messages, whatever came before them."""
        return self._key.hash(b"turn" + b"".join(self._history.links[count - 2 if count > 1 else 0 : count]))

    def points(self, envelope: Envelope, known: dict[int, Point]) -> list[Point]:
        """The head's points and the messages'. `known` has some of `plain` from an earlier request."""
        head, history = self._head, self._history
        points = head.points.copy()
        flags = self._flags(envelope)
        head_flags = flags.pop(0, 0)
        if self._held:
            held = flag.SERVER_HELD | flag.PREVIOUS_TURN
            points.append((0, 0, 0, head.size + 1, head.blocks, head.blocks, pack_place(MESSAGES, 0), held))
        elif points and head_flags:
            points[-1] = with_flags(points[-1], head_flags)
        masked = history.masked
        cut_number = masked.cut_block + 1 if masked and len(history.roles) <= _MESSAGES_WITH_CUTS else 0
        plain = self.plain
        for number in sorted({*ladder(history.ends[-1]), *flags}):
            if cut_number and cut_number <= number:
                points += self._inside(cut_number)
                cut_number = 0
            plain[number] = point = known.get(number) or self._after(number)
            points.append(with_flags(point, more) if (more := flags.get(number)) else point)
        return points

    def _flags(self, envelope: Envelope) -> dict[int, int]:
        """Every block that needs a point beside the ladder's, even one with no flag."""
        roles, ends, previous = self._history.roles, self._history.ends, self.previous_count
        flags = bounded(self._history.markers).copy()
        eligible = len(roles.rstrip(ASSISTANT_ROLE + SYSTEM_ROLE))
        wanted = [
            (ends[-1], envelope.tail_marker),
            (ends[1 if roles else 0], 0),
            (ends[eligible], flag.AUTOMATIC | envelope.default_lifetime),
        ]
        for count, shift in ((len(roles), 0), (previous, flag.PREVIOUS_TURN_SHIFT)):
            if count:
                wanted += (
                    (ends[count], flag.LAST_BLOCK << shift),
                    (ends[count] - 1, flag.BEFORE_LAST_BLOCK << shift),
                    (ends[count - 1], flag.BEFORE_LAST_MESSAGE << shift),
                )
        for number, more in wanted:
            flags[number] = flags.get(number, 0) | more
        # Where the requests before the previous one ended, as far back as a provider looks for them.
        while previous and ends[previous := _turn_before(roles, previous)] > ends[-1] - _LOOK_BACK:
            flags.setdefault(ends[previous], 0)
        return flags

    def _after(self, number: int) -> Point:
        head, history, values = self._head, self._history, self._values
        size, step, part = history.blocks[number]
        is_opening = number < len(values)
        return (
            self._key.hash(self._chain(number)),
            values[number if is_opening else -1],
            head.order,
            # What the server holds counts as one byte.
            head.size + size + (history.masked is None),
            head.blocks + number,
            head.blocks + step,
            pack_place(MESSAGES, self._first_index + bisect_left(history.ends, number) - 1, part),
            flag.OPENING if is_opening else 0,
        )

    def _inside(self, number: int) -> list[Point]:
        head, history = self._head, self._history
        assert history.masked is not None
        return cut_points(
            self._key,
            history.masked.cuts,
            self._chain(number - 1),
            self._values[number - 1],
            head.order,
            head.size + history.blocks[number - 1][0],
            head.blocks + number,
            pack_place(MESSAGES, self._first_index, history.blocks[number][2]),
        )

    def _chain(self, blocks: int) -> bytes:
        return self._head.stable + self._held + xxh3_64_digest(self._history.hashes[: blocks * DIGEST_BYTES])


def _turn_before(roles: str, count: int) -> int:
    """The request before one of `count` messages ended where the model last began to speak."""
    answer_end = roles[:count].rstrip(ASSISTANT_ROLE).rfind(ASSISTANT_ROLE) + 1
    return len(roles[:answer_end].rstrip(ASSISTANT_ROLE))
