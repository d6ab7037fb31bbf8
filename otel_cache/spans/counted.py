"""Fingerprints for calls of which only the counts are known: a position is a name and a number of tokens."""

from functools import lru_cache
from typing import Any

from msgspec.structs import replace
from xxhash import xxh3_64_hexdigest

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
    POSITION_FIELDS,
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

_BYTES_PER_TOKEN = 4
# Claude Code's sessions share at least its tools. The replay corrects their length by what is read of them.
_LEAST_HEAD_TOKENS = 8000
_HEAD_PLACE = pack_place(SYSTEM, 0)


def session_fingerprint(call: Call, session: str, key: HashKey) -> Fingerprint:
    """For a turn that arrives alone. The replay links and sizes it as if the provider held its history."""
    positions = Positions(None, key)
    flags = end_flags(call, has_long_ttl=bool(call.cache_write_long_tokens))
    if flags & MARKED and (call.input_tokens or 0) > _LEAST_HEAD_TOKENS:
        positions.add_head(head_prefix(f"{call.version} {call.route}", key), _LEAST_HEAD_TOKENS, flags)
    positions.add_history(
        key.hash(b"the turn before"), tokens=0, messages=1, flags=SERVER_HELD | PREVIOUS_TURN
    )
    positions.add_history(key.hash(call.span_id.encode()), tokens=0, messages=2, flags=LAST_BLOCK | flags)
    positions.fingerprint.conversation_hash = key.hash(session.encode())
    return positions.fingerprint


def session_hash(session: object) -> str | None:
    """Of an agent's random id. It has no key, so that it is the same wherever a call is read."""
    return xxh3_64_hexdigest(session.encode(errors="replace")) if session and type(session) is str else None


@lru_cache(maxsize=16)
def head_prefix(name: str, key: HashKey) -> int:
    return key.hash(f"head {name}".encode())


def takes_breakpoints(call: Call) -> bool:
    return call.client == "claude_code"


def end_flags(call: Call, *, has_long_ttl: bool) -> int:
    """How the end of an agent's prompt is cached."""
    if not takes_breakpoints(call):
        return AUTOMATIC
    is_cached = call.cache_read_tokens or call.cache_write_tokens
    return MARKED | (LONG_TTL if has_long_ttl else 0) if is_cached else 0


class Positions:
    """A head's positions, and those that are added behind them. A prefix is given by a keyed hash."""

    def __init__(self, head: Fingerprint | None, key: HashKey) -> None:
        if head is None:
            self.fingerprint, self._head_blocks = _empty_fingerprint(key), 1
        else:
            own_lists = {name: getattr(head, name).copy() for name in POSITION_FIELDS}
            self.fingerprint = replace(head, approximate=True, **own_lists)
            self._head_blocks = max(head.point_block, default=1)

    def add_head(self, prefix: int, tokens: int, flags: int) -> None:
        self.add_history(prefix, tokens, 0, flags | HEAD_END | OPENING)

    def add_history(self, prefix: int, tokens: int, messages: int, flags: int) -> None:
        prints: Any = self.fingerprint
        is_first, size = not prints.point_bytes, tokens * _BYTES_PER_TOKEN
        size_before = 0 if is_first else prints.point_bytes[-1]
        prints.point_stable.append(prefix ^ prints.head_hash)
        prints.point_values.append(0 if is_first else prints.point_values[-1])
        prints.point_order.append(0 if is_first else prints.point_order[-1])
        prints.point_bytes.append(size if size > size_before else size_before + 1)
        prints.point_block.append(self._head_blocks + messages)
        prints.point_step.append(self._head_blocks + messages)
        prints.point_place.append(pack_place(MESSAGES, messages - 1) if messages else _HEAD_PLACE)
        prints.point_flags.append(flags)
        prints.point_section_stable.append(prefix % SECTION_HASH_RANGE)
        prints.point_section_values.append(0)
        prints.point_kind.append(USER_CONTENT if messages else SYSTEM_TEXT)


def _empty_fingerprint(key: HashKey) -> Fingerprint:
    # Copying takes a third of the time that naming every field does.
    return replace(
        _blank(key.id),
        point_stable=[],
        point_values=[],
        point_order=[],
        point_bytes=[],
        point_block=[],
        point_step=[],
        point_place=[],
        point_flags=[],
        point_section_stable=[],
        point_section_values=[],
        point_kind=[],
    )


@lru_cache(maxsize=1)
def _blank(key_id: str) -> Fingerprint:
    no_positions: dict[str, Any] = dict.fromkeys(POSITION_FIELDS)
    return Fingerprint(
        key_id=key_id,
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
        encoding=ENCODING,
        system_hash=0,
        system_values_hash=0,
        **no_positions,
    )
