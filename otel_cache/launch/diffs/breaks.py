"""Tells a break in a route's prompts from a new question, an appended turn and another conversation."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, groupby, takewhile
from typing import Literal

from msgspec import Struct

from otel_cache.fingerprint import unpack_place
from otel_cache.prompt.blocks import ASSISTANT_ROLE, Block
from otel_cache.prompt.diff import Difference, PromptText

# Repeated text is estimated by searching for so many pieces, of this length.
_MOST_PIECES, _PIECE_BYTES = 32, 32
# Less text than this in common is a greeting or a closing line.
_LEAST_FIXED_BYTES = 400
# About 1,000 tokens. Few models cache less, so a shorter history is free to change.
_LEAST_CACHED_BYTES = 4000
_OPENINGS_COMPARED = 8
# A turn ends with its last message, or with the one before if the client adds a passing note.
_TURN_END_MESSAGES = 2


class Break(Struct, frozen=True):
    part: Literal["head", "first message", "history"]
    difference: Difference


@dataclass
class Turn(PromptText):
    """One request of a conversation."""

    @property
    def has_held_history(self) -> bool:
        return bool(self.prompt.previous_response_id or self.prompt.conversation)

    @cached_property
    def messages(self) -> list[list[Block]]:
        """Those after the head. None are compared where the provider holds the history."""
        if self.has_held_history:
            return []
        by_item = groupby(self.blocks[len(self.head) :], lambda it: unpack_place(it.place).item)
        return [[it.block for it in placed] for _, placed in by_item]

    @cached_property
    def opening_text(self) -> bytes:
        return _text(self.head, *self.messages[:1])

    @cached_property
    def last_answered(self) -> Block | None:
        """The block ahead of the model's latest answer, with which the turn before ended."""
        is_answered = False
        for message in reversed(self.messages):
            if message[0].label.startswith(ASSISTANT_ROLE.encode()):
                is_answered = True
            elif is_answered:
                return message[-1]
        return None

    def follows(self, earlier: "Turn") -> bool:
        ending = _text(*earlier.messages[-_TURN_END_MESSAGES:])
        if not (self.last_answered and _is_mostly_in(self.last_answered.data, ending)):
            return False
        # Conversations can share a tool's result, or a "yes". They seldom share their first message too.
        first = _text(self.messages[0])
        return _is_mostly_in(first, _text(*earlier.messages[:1])) or first in map(_text, earlier.messages)


def find_break(turn: Turn, earlier: Sequence[Turn]) -> Break | None:
    """`earlier` are requests of the same route and model, the newest first."""
    # Held history may include the system prompt, which the request then leaves out.
    earlier = [it for it in earlier if it.has_held_history == turn.has_held_history]
    if followed := [it for it in earlier if turn.follows(it)]:
        previous = max(followed, key=lambda it: _equal_start(chain(*it.messages), chain(*turn.messages)))
        change = previous.difference(turn, settings=False)
        if change is None or _is_uncached(change, previous):
            return None
        if _is_in_head(change, previous, turn):
            return Break("head", change)
        return Break("history", change) if previous.size >= _LEAST_CACHED_BYTES else None
    alike = sorted(earlier, key=lambda it: -_equal_start(it.head, turn.head))[:_OPENINGS_COMPARED]
    has_known_head = any(_text(it.head) == _text(turn.head) for it in alike)
    for other in alike:
        found = _opening_break(other, turn)
        if found and not (found.part == "head" and has_known_head):
            return found
    return None


def _opening_break(old: Turn, new: Turn) -> Break | None:
    """Between two conversations, which can share only their opening."""
    change = old.difference(new, settings=False)
    if change is None:
        return None
    if _is_in_head(change, old, new):
        common = change.shared_bytes + _repeated_bytes(new.opening_text, old.opening_text)
        is_same_prompt = common >= min(_LEAST_FIXED_BYTES, max(old.head_size, new.head_size) / 2)
        return Break("head", change) if is_same_prompt and not _is_uncached(change, old) else None
    behind = [_text(*it.messages[:1])[change.shared_bytes - it.head_size :] for it in (new, old)]
    return Break("first message", change) if _repeated_bytes(*behind) >= _LEAST_FIXED_BYTES else None


def _is_in_head(change: Difference, old: Turn, new: Turn) -> bool:
    return change.shared_bytes < max(old.head_size, new.head_size)


def _is_uncached(change: Difference, old: Turn) -> bool:
    """Behind the last breakpoint, text is free to vary."""
    return bool(old.breakpoint_ends) and not change.before_marker


def _text(*messages: list[Block]) -> bytes:
    return b"\n".join(block.data for block in chain(*messages))


def _equal_start(olds: Iterable[Block], news: Iterable[Block]) -> int:
    """How many blocks are equal before the first that is not."""
    return sum(takewhile(bool, (old.data == new.data for old, new in zip(olds, news, strict=False))))


def _repeated_bytes(text: bytes, other: bytes) -> int:
    """About how much of the text also stands somewhere in the other."""
    stride = max(len(text) // _MOST_PIECES, _PIECE_BYTES)
    starts = range(0, len(text) - _PIECE_BYTES + 1, stride)
    return stride * sum(text[start : start + _PIECE_BYTES] in other for start in starts)


def _is_mostly_in(text: bytes, other: bytes) -> bool:
    return text in other or _repeated_bytes(text, other) >= len(text) / 2
