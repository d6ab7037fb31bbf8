"""Fingerprints for calls of which only the counts are known: a position is a name and a number of tokens."""

from typing import Any

from msgspec.structs import astuple, replace

from otel_cache.call import Call
from otel_cache.fingerprint import (
    AUTOMATIC,
    ENCODING,
    HEAD_END,
    LAST_BLOCK,
    LONG_TTL,
    MARKED,
    MESSAGES,
    OPENING,
    PREVIOUS_TURN,
    SECTION_HASH_RANGE,
    SERVER_HELD,
    SYSTEM,
    SYSTEM_TEXT,
    USER_CONTENT,
    Fingerprint,
    pack_place,
)
from otel_cache.hash_key import HashKey
from otel_cache.prompt.positions import Position

_BYTES_PER_TOKEN = 4
# Claude Code's sessions share at least its tools. The replay corrects their length by what is read of them.
_LEAST_HEAD_TOKENS = 8000
_POINT_LISTS = [name for name in Fingerprint.__struct_fields__ if name.startswith("point_")]


def session_fingerprint(call: Call, session: str, key: HashKey) -> Fingerprint:
    """For a turn that arrives alone. The replay links and sizes it as if the provider held its history."""
    positions = Positions(empty_fingerprint(key), key)
    flags = end_flags(call, has_long_ttl=bool(call.cache_write_long_tokens))
    if flags & MARKED and (call.input_tokens or 0) > _LEAST_HEAD_TOKENS:
        positions.add_head(f"{call.version} {call.route}", _LEAST_HEAD_TOKENS, flags)
    positions.add_history("the turn before", tokens=0, messages=1, flags=SERVER_HELD | PREVIOUS_TURN)
    positions.add_history(call.span_id, tokens=0, messages=2, flags=LAST_BLOCK | flags)
    return positions.fingerprint(conversation_hash=key.hash(session.encode()))


def takes_breakpoints(call: Call) -> bool:
    return call.client == "claude_code"


def end_flags(call: Call, *, has_long_ttl: bool) -> int:
    """How the end of an agent's prompt is cached."""
    if not takes_breakpoints(call):
        return AUTOMATIC
    is_cached = call.cache_read_tokens or call.cache_write_tokens
    return MARKED | (LONG_TTL if has_long_ttl else 0) if is_cached else 0


class Positions:
    """A head's positions, and those that are added behind them."""

    def __init__(self, head: Fingerprint, key: HashKey) -> None:
        self._added: list[Position] = []
        self._head, self._key = head, key
        self._size = max(head.point_bytes, default=0)
        self._head_blocks = max(head.point_block, default=1)

    def add_head(self, name: str, tokens: int, flags: int) -> None:
        self._add(f"head {name}", tokens, 0, flags | HEAD_END | OPENING)

    def add_history(self, name: str, tokens: int, messages: int, flags: int) -> None:
        self._add(f"history to {name}", tokens, messages, flags)

    def fingerprint(self, **fields: Any) -> Fingerprint:
        added = zip(_POINT_LISTS, zip(*map(astuple, self._added), strict=True), strict=True)
        lists = {name: [*getattr(self._head, name), *values] for name, values in added}
        return replace(self._head, approximate=True, **lists, **fields)

    def _add(self, name: str, tokens: int, messages: int, flags: int) -> None:
        head, own_hash = self._head, self._key.hash(name.encode())
        self._size = max(tokens * _BYTES_PER_TOKEN, self._size + 1)
        self._added.append(
            Position(
                stable=own_hash ^ head.head_hash,
                values=head.point_values[-1] if head.point_values else 0,
                order=head.point_order[-1] if head.point_order else 0,
                size=self._size,
                block=self._head_blocks + messages,
                step=self._head_blocks + messages,
                place=pack_place(MESSAGES, messages - 1) if messages else pack_place(SYSTEM, 0),
                flags=flags,
                section_stable=own_hash % SECTION_HASH_RANGE,
                section_values=0,
                kind=USER_CONTENT if messages else SYSTEM_TEXT,
            )
        )


def empty_fingerprint(key: HashKey) -> Fingerprint:
    return Fingerprint(
        key_id=key.id,
        approximate=True,
        cache_mode=None,
        partition_hash=0,
        tools_settings=0,
        system_settings=0,
        message_settings=0,
        message_count=0,
        previous_message_count=0,
        turn_hash=0,
        previous_turn_hash=None,
        conversation_hash=None,
        thinking_blocks=0,
        previous_thinking_blocks=0,
        masked_bytes=0,
        masked_message_bytes=0,
        masked_sample=0,
        head_hash=0,
        exact_head_hash=0,
        own_head_points=0,
        tools_bytes=0,
        point_stable=[],
        point_values=[],
        point_order=[],
        point_bytes=[],
        point_block=[],
        point_step=[],
        point_place=[],
        point_flags=[],
        encoding=ENCODING,
        point_section_stable=[],
        point_section_values=[],
        point_kind=[],
        system_hash=0,
        system_values_hash=0,
    )
