"""Bounded tables of work already done. Single dict operations need no lock, and so survive a fork."""

from collections.abc import Hashable
from typing import TypeVar

from otel_cache.hash_key import HashKey

_MOST_HASHES = 8192

Value = TypeVar("Value")


class Table(dict[Hashable, Value]):
    """Forgets everything when full."""

    __slots__ = ("budget", "used")

    def __init__(self, budget: int) -> None:
        self.budget, self.used = budget, 0

    def keep(self, name: Hashable, value: Value, cost: int = 1) -> Value:
        if self.used + cost > self.budget:
            self.clear()
            self.used = 0
        if cost <= self.budget:
            self[name] = value
            self.used += cost
        return value


class KeyedHashes(dict[bytes, int]):
    """Gives the keyed hash of any digest. It keeps what it is asked, so text goes to `HashKey.hash`."""

    __slots__ = ("_key",)

    def __init__(self, key: HashKey) -> None:
        self._key = key

    def __missing__(self, digest: bytes) -> int:
        if len(self) >= _MOST_HASHES:
            self.clear()
        self[digest] = keyed = self._key.hash(digest)
        return keyed
