"""Fingerprints for calls of which only the counts and the order are known, so that the replay can judge them.

A turn is taken to repeat the whole prompt of the one before it, unless the counts show otherwise.
Its positions are those of its head, the end of what it repeats, and its own end. Each depends on earlier
turns alone, so a file that grows gives its old calls the same fingerprints.
"""

from collections.abc import Iterable, Iterator

from msgspec import Struct

from otel_cache.call import Call
from otel_cache.fingerprint import LAST_BLOCK, MARKED, OPENING, PREVIOUS_TURN, Fingerprint
from otel_cache.hash_key import HashKey
from otel_cache.spans.counted import Positions, end_flags, head_prefix, takes_breakpoints

# An answer, and the question or the tool results that follow it.
_MESSAGES_PER_TURN = 2
# A prompt that keeps this share of its length is taken to have lost only its newest thinking.
_MOSTLY_KEPT = 0.9
# Of a first prompt, the least that an agent's tools and instructions are likely to take up.
_HEAD_SHARE = 0.5
# Keeps a prompt's bytes within a fingerprint's counts.
_MAX_TOKENS = 1 << 28


class Turn(Struct, kw_only=True):
    call: Call
    # The same in every file that holds the call, and no part of a prompt.
    name: str
    previous: "Turn | None" = None
    follows_compaction: bool = False
    # The agent has built the history again from its file, which may change it.
    is_resumed: bool = False
    # Else nothing shows what its prompt shares with others, and it gets no fingerprint.
    is_in_conversation: bool = True
    # Of the tools, the system prompt and the settings, where the file holds them.
    head: Fingerprint | None = None
    # Else the same for turns that are likely to share a head, where that can be told.
    head_name: str | None = None

    # The rest is worked out here.
    # A keyed hash of its name, which stands for its whole prompt.
    prefix: int = 0
    tokens: int = 0
    cached_tokens: int = 0
    messages: int = 1
    # What the conversation's first turn left in the cache, and the part of that which others had written.
    opening_tokens: int = 0
    shared_tokens: int = 0
    has_long_ttl: bool = False


def add_fingerprints(turns: Iterable[Turn], key: HashKey) -> None:
    """Each turn comes after its previous one."""
    for turn in turns:
        call, turn.prefix = turn.call, key.hash(turn.name.encode())
        turn.tokens = min(call.prompt_tokens or call.input_tokens or 0, _MAX_TOKENS)
        if turn.previous and not turn.previous.tokens:
            turn.previous = turn.previous.previous
        if turn.tokens and turn.is_in_conversation:
            _carry_over(turn)
            call.fingerprint = _fingerprint(turn, key)


def _carry_over(turn: Turn) -> None:
    call, previous = turn.call, turn.previous
    read, written = call.cache_read_tokens or 0, call.cache_write_tokens or 0
    turn.opening_tokens = turn.cached_tokens = read + written
    if previous:
        turn.messages = (1 if turn.follows_compaction else previous.messages) + _MESSAGES_PER_TURN
        turn.opening_tokens = min(previous.opening_tokens, turn.opening_tokens)
        turn.shared_tokens, turn.has_long_ttl = previous.shared_tokens, previous.has_long_ttl
    if read and (not previous or read < previous.opening_tokens):
        turn.shared_tokens = read
    if written:
        turn.has_long_ttl = bool(call.cache_write_long_tokens)


def _repeated_turn(turn: Turn) -> Turn | None:
    """The newest turn whose whole prompt this one is taken to repeat."""
    previous, read = turn.previous, turn.call.cache_read_tokens or 0
    if not previous or turn.follows_compaction:
        return None
    if turn.is_resumed and 0 < read < _MOSTLY_KEPT * previous.tokens:
        return None
    if read not in (0, previous.cached_tokens) and takes_breakpoints(turn.call):
        # The newer entries would have been found too, had the history behind this one stayed the same.
        found = next((it for it in _earlier(turn) if it.cached_tokens <= read), None)
        if found and found.cached_tokens == read and found.tokens <= turn.tokens:
            return found
    if turn.tokens < _MOSTLY_KEPT * previous.tokens:
        return None
    if previous.tokens <= turn.tokens:
        return previous
    return next((it for it in _earlier(turn) if it.tokens <= turn.tokens), None)


def _head_tokens(turn: Turn) -> int:
    """Zero for none. The replay corrects a named head's estimate by what other conversations read of it."""
    tokens = turn.shared_tokens or (int(_HEAD_SHARE * turn.opening_tokens) if turn.head_name else 0)
    # A later turn that missed its head may have changed it.
    is_missed = turn.previous and (turn.call.cache_read_tokens or 0) < tokens
    return tokens if tokens < turn.tokens and not is_missed else 0


def _earlier(turn: Turn) -> Iterator[Turn]:
    """Newest first, back to the last compaction."""
    while turn.previous and not turn.follows_compaction:
        yield (turn := turn.previous)


def _fingerprint(turn: Turn, key: HashKey) -> Fingerprint:
    previous = turn.previous
    breakpoint_flags = end_flags(turn.call, has_long_ttl=turn.has_long_ttl)
    positions = Positions(turn.head, key)
    if not turn.head and breakpoint_flags & MARKED and (tokens := _head_tokens(turn)):
        # Failing a name, conversations that read the very same number of tokens share that prefix.
        positions.add_head(head_prefix(turn.head_name or str(tokens), key), tokens, breakpoint_flags)
    earlier_messages = turn.messages - _MESSAGES_PER_TURN if previous else 0
    if repeated := _repeated_turn(turn):
        flags = PREVIOUS_TURN if repeated is previous else breakpoint_flags
        positions.add_history(repeated.prefix, repeated.tokens, repeated.messages, flags)
    if previous and repeated is not previous:
        rewritten = key.hash(f"rewritten for {turn.name}".encode())
        positions.add_history(rewritten, turn.tokens - 1, earlier_messages, PREVIOUS_TURN)
    flags = LAST_BLOCK | breakpoint_flags | (0 if previous else OPENING)
    positions.add_history(turn.prefix, turn.tokens, turn.messages, flags)
    prints = positions.fingerprint
    prints.message_count, prints.previous_message_count = turn.messages, earlier_messages
    prints.turn_hash, prints.previous_turn_hash = turn.prefix, previous.prefix if previous else None
    return prints
