"""Ids for rows that have none, such that a second import finds the same ones.

A row is known by its content, its service, and how many identical rows came before it in its file.
"""

from functools import lru_cache
from hashlib import blake2s

from otel_cache.call import Call
from otel_cache.hash_key import HashKey
from otel_cache.store.merge import FILE_SOURCES

# Identical rows share their time, so they lie close together.
WINDOW_ROWS = 100_000
_BYTES_OF_BOTH_IDS, _TRACE_ID_DIGITS = 24, 32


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


def assign_ids(call: Call, digest: int, earlier: int = 0, key: HashKey | None = None) -> None:
    """`digest` stands for the row's content. Set the call's service first.

    Give the key if that holds any of a prompt or a response. Else the ids would confirm a guess at it.
    """
    identity = f"{digest} {earlier} {call.service or ''}".encode(errors="replace")
    hasher = _hasher(key.secret if key else b"").copy()
    hasher.update(identity)
    ids = hasher.hexdigest()
    call.trace_id, call.span_id = ids[:_TRACE_ID_DIGITS], ids[_TRACE_ID_DIGITS:]
    call.id_key = key.id if key else None


@lru_cache(maxsize=2)
def _hasher(secret: bytes) -> blake2s:
    return blake2s(key=secret, digest_size=_BYTES_OF_BOTH_IDS)


def mark_varying_response_ids(calls: list[Call]) -> int:
    """Only a file shows whether its server gives every response the same id, and the merge needs to know.

    Returns how many rows repeat an id, where the ids vary.
    """
    identified = [call for call in calls if call.response_id and call.source in FILE_SOURCES]
    if (distinct := len({call.response_id for call in identified})) <= 1:
        return 0
    for call in identified:
        call.response_ids_vary = True
    return len(identified) - distinct
