"""Ids for rows that have none, such that a second import finds the same ones.

A row is known by its content, its service, and how many identical rows came before it in its file.
"""

from hashlib import blake2s

from otel_cache.call import Call

# Identical rows share their time, so they lie close together.
WINDOW_ROWS = 100_000
_TRACE_ID_BYTES, _SPAN_ID_BYTES = 16, 8


class Repeats:
    """Counts identical rows in bounded memory. It forgets one after at least WINDOW_ROWS different ones."""

    def __init__(self) -> None:
        self._recent: dict[int, int] = {}
        self._older: dict[int, int] = {}

    def earlier(self, digest: int) -> int:
        seen = self._recent.get(digest) or self._older.get(digest, 0)
        self._recent[digest] = seen + 1
        if len(self._recent) > WINDOW_ROWS:
            self._recent, self._older = {}, self._recent
        return seen


def assign_ids(call: Call, digest: int, earlier: int = 0) -> None:
    """`digest` stands for the row's content. Set the call's service first."""
    identity = f"{digest} {earlier} {call.service or ''}".encode(errors="replace")
    ids = blake2s(identity, digest_size=_TRACE_ID_BYTES + _SPAN_ID_BYTES).digest()
    call.trace_id, call.span_id = ids[:_TRACE_ID_BYTES].hex(), ids[_TRACE_ID_BYTES:].hex()
