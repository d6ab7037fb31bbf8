"""The positions in a request's messages, and the hashes that link one turn to the next."""

from bisect import bisect_left
from collections.abc import Iterator
from itertools import accumulate, chain

from xxhash import xxh3_64_digest

from otel_cache import fingerprint as flag
from otel_cache.fingerprint import MESSAGES, pack_place
from otel_cache.hash_key import HashKey
from otel_cache.wire.prefix.blocks import ASSISTANT_ROLE, SYSTEM_ROLE, TOOL_ROLE, USER_ROLE
from otel_cache.wire.prefix.digests import DIGEST_BYTES, Digest
from otel_cache.wire.prefix.envelope import Envelope
from otel_cache.wire.prefix.head import Head
from otel_cache.wire.prefix.points import Point, add_values, bounded, cut_points, with_flags
from otel_cache.wire.prefix.positions import ladder

# Past its second turn, a conversation no longer needs positions inside its first message.
_MESSAGES_WITH_CUTS = 3
_LOOK_BACK = 20


class Turns:
    """The messages after the head. Blocks are numbered from 1, and 0 is the end of the head."""

    def __init__(self, envelope: Envelope, messages: list[Digest], first_index: int) -> None:
        self.envelope, self.messages, self.first_index = envelope, messages, first_index
        self.roles = "".join([message.role for message in messages])
        self.ends = [0, *accumulate([len(message.sizes) for message in messages])]
        self.previous_count = self._turn_before(len(messages))

    def link(self, count: int, key: HashKey) -> int:
        """Names a turn by the last two of its `count` messages, whatever came before them."""
        last_two = self.messages[max(count - 2, 0) : count]
        return key.hash(b"turn" + b"".join([message.link for message in last_two]))

    def points(self, head: Head, history: bytes, key: HashKey) -> list[Point]:
        """The head's points and the messages'. `history` names what the server holds between them."""
        points = head.points.copy()
        flags = self._flags()
        if history:
            held = flag.SERVER_HELD | flag.PREVIOUS_TURN
            points.append((0, 0, 0, head.size + 1, head.blocks, head.blocks, pack_place(MESSAGES, 0), held))
        elif points and 0 in flags:
            points[-1] = with_flags(points[-1], flags[0])
        if self.messages:
            numbers = sorted({*ladder(self.ends[-1]), *flags, *self._earlier_turn_ends()} - {0})
            points += self._hashed(numbers, flags, head, head.stable + history, key)
        return points

    def _earlier_turn_ends(self) -> Iterator[int]:
        """Where the requests before the previous one ended, as far back as a provider looks for them."""
        count = self.previous_count
        while (count := self._turn_before(count)) and self.ends[count] > self.ends[-1] - _LOOK_BACK:
            yield self.ends[count]

    def _turn_before(self, count: int) -> int:
        """The request before one of `count` messages ended where the model last began to speak."""
        answer_end = self.roles[:count].rstrip(ASSISTANT_ROLE).rfind(ASSISTANT_ROLE) + 1
        return len(self.roles[:answer_end].rstrip(ASSISTANT_ROLE))

    def _flags(self) -> dict[int, int]:
        ends, envelope, count = self.ends, self.envelope, len(self.messages)
        flags = bounded(
            {
                start + number + 1: marker
                for start, message in zip(ends, self.messages, strict=False)
                if message.markers
                for number, marker in message.markers
            }
        )
        eligible = len(self.roles.rstrip(ASSISTANT_ROLE + SYSTEM_ROLE))
        wanted = [(ends[-1], envelope.tail_marker), (ends[min(count, 1)], 0)]
        wanted.append((ends[eligible], flag.AUTOMATIC | envelope.default_lifetime))
        for messages, shift in ((count, 0), (self.previous_count, flag.PREVIOUS_TURN_SHIFT)):
            if messages:
                wanted.append((ends[messages], flag.LAST_BLOCK << shift))
                wanted.append((ends[messages] - 1, flag.BEFORE_LAST_BLOCK << shift))
                wanted.append((ends[messages - 1], flag.BEFORE_LAST_MESSAGE << shift))
        for number, more in wanted:
            flags[number] = flags.get(number, 0) | more
        return flags

    def _hashed(
        self, numbers: list[int], flags: dict[int, int], head: Head, seed: bytes, key: HashKey
    ) -> list[Point]:
        messages, ends, first = self.messages, self.ends, self.messages[0]
        hashes = memoryview(b"".join([message.hashes for message in messages]))
        masked = first.values
        start = head.size if masked else head.size + 1
        sizes = [*accumulate(chain.from_iterable([message.sizes for message in messages]), initial=start)]
        steps = self._steps(numbers)
        opening_end = ends[1] if masked else 0
        values = [head.values]
        for number, digest in enumerate(masked.digests if masked else (), head.blocks + 1):
            values.append(add_values(key, values[-1], number, digest))
        cut_number = masked.cut_block + 1 if masked and len(messages) <= _MESSAGES_WITH_CUTS else 0
        points: list[Point] = []
        for number, step in zip(numbers, steps, strict=True):
            if masked and 0 < cut_number <= number:
                before = cut_number - 1
                points += cut_points(
                    key,
                    masked.cuts,
                    seed + xxh3_64_digest(hashes[: before * DIGEST_BYTES]),
                    values[before],
                    head.order,
                    sizes[before],
                    head.blocks + cut_number,
                    pack_place(MESSAGES, self.first_index, first.parts[before]),
                )
                cut_number = 0
            point_flags = flags.get(number, 0)
            if number <= opening_end:
                point_flags |= flag.OPENING
            index = bisect_left(ends, number) - 1
            part = messages[index].parts[number - ends[index] - 1]
            points.append(
                (
                    key.hash(seed + xxh3_64_digest(hashes[: number * DIGEST_BYTES])),
                    values[min(number, opening_end)],
                    head.order,
                    sizes[number],
                    head.blocks + number,
                    head.blocks + step,
                    pack_place(MESSAGES, self.first_index + index, part),
                    point_flags,
                )
            )
        return points

    def _steps(self, numbers: list[int]) -> list[int]:
        if self.envelope.by_message:
            # Each user message is a step, and so is each run of tool results.
            roles, results = self.roles, ASSISTANT_ROLE + TOOL_ROLE
            counts = [bisect_left(self.ends, number) for number in numbers]
            return [roles.count(USER_ROLE, 0, count) + roles.count(results, 0, count) for count in counts]
        steps = [*accumulate(chain.from_iterable([message.steps for message in self.messages]), initial=0)]
        return [steps[number] for number in numbers]
