"""What follows from the shapes of a history's blocks alone: which get a position, and its flags and place.

Conversations of one application have few shapes between them, so most requests find their outline made.
"""

import re
from bisect import bisect_left
from collections import defaultdict
from itertools import compress

from msgspec import Struct
from xxhash import xxh3_64_intdigest

from otel_cache import fingerprint as flag
from otel_cache.fingerprint import MESSAGES, pack_place
from otel_cache.prompt.blocks import ASSISTANT_ROLE, SYSTEM_ROLE, TOOL_ROLE, USER_ROLE
from otel_cache.prompt.digests import BEGINS_STEP, BREAKPOINT, INDEX, PURPOSE, ROLE, SHAPE
from otel_cache.prompt.parse import Prompt
from otel_cache.prompt.positions import kept_blocks, kept_breakpoints
from otel_cache.prompt.tables import Table

_LOOK_BACK_BLOCKS = 20
_NOT_ZERO = re.compile(rb"[^\0]")


class Outline(Struct, kw_only=True, gc=False):
    """Shared, so never changed."""

    message_count: int
    previous_message_count: int
    previous_blocks: int
    # Added to those of the head's last position.
    head_flags: int
    # One of each for each position. The first has the blocks' numbers in the history, from 1.
    numbers: list[int]
    blocks: list[int]
    steps: list[int]
    places: list[int]
    flags: list[int]
    kinds: list[int]


def outline_of(
    shapes: bytes, prompt: Prompt, known: Table[Outline], head_blocks: int, first_item: int, *, is_held: bool
) -> Outline:
    """The history begins at `messages[first_item]`. With `is_held`, the server puts more ahead of it."""
    asked = prompt.by_message, prompt.last_breakpoint, prompt.default_ttl
    name = xxh3_64_intdigest(shapes), asked, head_blocks, first_item, is_held
    return known.get(name) or known.keep(name, _outline(shapes, prompt, head_blocks, first_item, is_held))


def _outline(shapes: bytes, prompt: Prompt, head_blocks: int, first_item: int, is_held: bool) -> Outline:
    starts = shapes[ROLE :: SHAPE.size]
    roles = starts.replace(b"\0", b"").decode()
    # The blocks so far, by the number of messages so far.
    ends = [*compress(range(len(starts)), starts), len(starts)]
    previous = _turn_before(roles, len(roles))
    flags = _flags(prompt, shapes[BREAKPOINT :: SHAPE.size], roles, ends, previous)
    head_flags = flags.pop(0, 0)
    numbers = sorted({*kept_blocks(ends[-1]), *flags})
    opening_blocks = ends[1] if roles and not is_held else 0
    begins_step = shapes[BEGINS_STEP :: SHAPE.size]
    steps, places, kinds = [], [], []
    step, blocks_counted, messages_counted = head_blocks, 0, 0
    for number in numbers:
        shape, messages = SHAPE.unpack_from(shapes, (number - 1) * SHAPE.size), bisect_left(ends, number)
        if prompt.by_message:
            # OpenAI's formats count each user message as a step, and each run of tool results.
            step += roles.count(USER_ROLE, messages_counted, messages)
            step += roles.count(ASSISTANT_ROLE + TOOL_ROLE, max(messages_counted - 1, 0), messages)
        else:
            step += begins_step.count(True, blocks_counted, number)
        blocks_counted, messages_counted = number, messages
        steps.append(step)
        places.append(pack_place(MESSAGES, first_item + messages - 1, shape[INDEX]))
        kinds.append(shape[PURPOSE])
    return Outline(
        message_count=len(roles),
        previous_message_count=previous,
        previous_blocks=ends[previous],
        head_flags=head_flags,
        numbers=numbers,
        blocks=[head_blocks + number for number in numbers],
        steps=steps,
        places=places,
        flags=[
            flags.get(number, 0) | (flag.OPENING if number <= opening_blocks else 0) for number in numbers
        ],
        kinds=kinds,
    )


def _flags(prompt: Prompt, breakpoints: bytes, roles: str, ends: list[int], previous: int) -> dict[int, int]:
    """By number, each block that needs a position for its part in the conversation, even with no flag."""
    marked = {found.end(): ord(found[0]) for found in _NOT_ZERO.finditer(breakpoints)}
    flags = defaultdict(int, kept_breakpoints(marked))
    flags[ends[-1]] |= prompt.last_breakpoint
    flags.setdefault(ends[1 if roles else 0], 0)
    # A provider that places its own breakpoint passes over the model's and the system's last messages.
    flags[ends[len(roles.rstrip(ASSISTANT_ROLE + SYSTEM_ROLE))]] |= flag.AUTOMATIC | prompt.default_ttl
    for count, shift in ((len(roles), 0), (previous, flag.PREVIOUS_TURN_SHIFT)):
        if count:
            flags[ends[count]] |= flag.LAST_BLOCK << shift
            flags[ends[count] - 1] |= flag.BEFORE_LAST_BLOCK << shift
            flags[ends[count - 1]] |= flag.BEFORE_LAST_MESSAGE << shift
    # Where the requests before the previous one ended, as far back as a provider looks for them.
    while previous and ends[previous := _turn_before(roles, previous)] > ends[-1] - _LOOK_BACK_BLOCKS:
        flags.setdefault(ends[previous], 0)
    return flags


def _turn_before(roles: str, count: int) -> int:
    """The request before one of `count` messages ended where the model last began to speak."""
    answer_end = roles[:count].rstrip(ASSISTANT_ROLE).rfind(ASSISTANT_ROLE) + 1
    return len(roles[:answer_end].rstrip(ASSISTANT_ROLE))
