"""The providers' caches, one request at a time, by their documented rules."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate

from otel_cache.demo.rendering import TTL_SECONDS, Block

CLAUDE_LOOK_BACK = 20
OPENAI_LOOK_BACK = 20
MOST_BREAKPOINTS = 4
# OpenAI looks up the entries at a request's first and last breakpoints.
OPENAI_FIRST_LOOKUPS, OPENAI_LAST_LOOKUPS = 2, 50
CLAUDE_SHORT_TTL_S, OPENAI_SHORT_TTL_S = TTL_SECONDS["5m"], TTL_SECONDS["30m"]
_TOOL_KINDS = ("tool_use", "tool_result")


@dataclass(frozen=True, slots=True)
class Request:
    scope: Hashable
    blocks: Sequence[Block]
    start_s: float
    answers_at_s: float
    min_tokens: int


@dataclass(frozen=True, slots=True)
class Traffic:
    """Tokens read from and written to the cache by one request."""

    read: int = 0
    short_write: int = 0
    long_write: int = 0


@dataclass(slots=True)
class _Entry:
    ready_s: float
    expires_s: float
    ttl_s: int


def _prefix_keys(request: Request) -> list[int]:
    key = hash(request.scope)
    return [
        key := hash((key, block.role, block.text, block.hidden_tokens, block.settings))
        for block in request.blocks
    ]


def _prefix_tokens(request: Request) -> list[int]:
    """Tokens up to the end of each block. The extra last item lets index -1 mean "no block"."""
    return [*accumulate(block.tokens for block in request.blocks), 0]


def _breakpoints(request: Request) -> dict[int, int]:
    return {at: block.breakpoint_ttl_s for at, block in enumerate(request.blocks) if block.breakpoint_ttl_s}


def _claude_reach(blocks: Sequence[Block], breakpoint: int, merge_tool_runs: bool) -> Iterable[int]:
    steps = 0
    for at in range(breakpoint, -1, -1):
        in_run = at < breakpoint and blocks[at].kind in _TOOL_KINDS and blocks[at].kind == blocks[at + 1].kind
        steps += not (merge_tool_runs and in_run)
        if steps > CLAUDE_LOOK_BACK:
            return
        yield at


def _openai_eligible(blocks: Sequence[Block]) -> tuple[list[int], list[int]]:
    """Where an automatic breakpoint can sit, and (if there is one) the end of the opening developer text."""
    roles = [block.role for block in blocks] + [""]
    first_turn = next(at for at, role in enumerate(roles) if role not in ("tools", "developer"))
    opening = [first_turn - 1] if roles[first_turn - 1] == "developer" else []
    ends = [
        at
        for at, block in enumerate(blocks)
        if block.ends_message and (block.role == "user" or (block.role == "tool" and roles[at + 1] != "tool"))
    ]
    return opening + ends, opening


class Caches:
    """Requests must arrive in the order of their start."""

    def __init__(self) -> None:
        self._entries: dict[int, _Entry] = {}

    def _readable(self, key: int, request: Request) -> _Entry | None:
        entry = self._entries.get(key)
        return entry if entry and entry.ready_s <= request.start_s <= entry.expires_s else None

    def _write(self, key: int, request: Request, ttl_s: int) -> None:
        entry = self._entries.get(key)
        if entry is None or entry.expires_s < request.start_s:
            self._entries[key] = _Entry(request.answers_at_s, request.start_s + ttl_s, ttl_s)
        else:
            entry.ready_s = min(entry.ready_s, request.answers_at_s)
            entry.ttl_s = max(entry.ttl_s, ttl_s)
            entry.expires_s = max(entry.expires_s, request.start_s + ttl_s)

    def claude(self, request: Request, *, merge_tool_runs: bool) -> Traffic:
        keys, tokens, breakpoints = _prefix_keys(request), _prefix_tokens(request), _breakpoints(request)
        ttls_s = list(breakpoints.values())
        if len(ttls_s) > MOST_BREAKPOINTS or ttls_s != sorted(ttls_s, reverse=True):
            raise ValueError(f"Claude takes four breakpoints at most, the long TTLs first: {breakpoints}")
        breakpoints = {at: ttl_s for at, ttl_s in breakpoints.items() if tokens[at] >= request.min_tokens}
        hits = set()
        for breakpoint in breakpoints:
            for at in _claude_reach(request.blocks, breakpoint, merge_tool_runs):
                if entry := self._readable(keys[at], request):
                    entry.expires_s = request.start_s + entry.ttl_s
                    hits.add(at)
                    break
        for at in breakpoints.keys() - hits:
            self._write(keys[at], request, breakpoints[at])
        read = tokens[max(hits, default=-1)]
        long_end = max(
            [read, *(tokens[at] for at, ttl_s in breakpoints.items() if ttl_s > CLAUDE_SHORT_TTL_S)]
        )
        return Traffic(read, tokens[max(breakpoints, default=-1)] - long_end, long_end - read)

    def openai(self, request: Request, *, implicit_ttl_s: int | None) -> Traffic:
        """GPT-5.6 and later. `implicit_ttl_s` is None in explicit mode."""
        keys, tokens, breakpoints = _prefix_keys(request), _prefix_tokens(request), _breakpoints(request)
        marked = list(breakpoints)
        looked_up = marked[:OPENAI_FIRST_LOOKUPS] + marked[-OPENAI_LAST_LOOKUPS:]
        own_writes = MOST_BREAKPOINTS - 1 if implicit_ttl_s else MOST_BREAKPOINTS
        writes = {at: breakpoints[at] for at in marked[-own_writes:]}
        if implicit_ttl_s:
            eligible, opening = _openai_eligible(request.blocks)
            looked_up += eligible[-1 - OPENAI_LOOK_BACK :] + opening
            writes = dict.fromkeys(eligible[-1:], implicit_ttl_s) | writes
        writes = {at: ttl_s for at, ttl_s in writes.items() if tokens[at] >= request.min_tokens}
        hits = {at: entry for at in looked_up if (entry := self._readable(keys[at], request))}

        found = tokens[max(hits, default=-1)]
        found_long = tokens[
            max((at for at, entry in hits.items() if entry.ttl_s > OPENAI_SHORT_TTL_S), default=-1)
        ]
        long_end = tokens[max((at for at, ttl_s in writes.items() if ttl_s > OPENAI_SHORT_TTL_S), default=-1)]
        # Tokens with only short-lived cover are written again, not read, by a 12-hour breakpoint.
        long_write = max(0, long_end - found_long)
        covered = max(found, long_end)
        if hits:
            asked_ttl_s = max([implicit_ttl_s or 0, *breakpoints.values()])
            self._write(keys[max(hits)], request, min(asked_ttl_s, hits[max(hits)].ttl_s))
        for at, ttl_s in writes.items():
            self._write(keys[at], request, ttl_s)
        return Traffic(covered - long_write, max(0, tokens[max(writes, default=-1)] - covered), long_write)
