"""The arithmetic of caching. `write` and `read` are prices as multiples of the input price."""

from fractions import Fraction
from math import floor


def break_even_reads(write: float, read: float) -> float | None:
    """Reads for each write at which caching neither saves nor loses. None if a read is no cheaper."""
    return max(0.0, (write - 1) / (1 - read)) if read < 1 else None


def effective_price(write: float, read: float, hit_rate: float) -> float:
    return hit_rate * read + (1 - hit_rate) * write


def requests_to_profit(write: float, read: float, hit_rate: float) -> int | None:
    """The first request writes, and each later one hits by chance. None if that never saves money."""
    # In exact decimals, since a count that only breaks even must not pass for a profit.
    w, r, h = (Fraction(repr(value)) for value in (write, read, hit_rate))
    if w < 1:
        return 1
    gain = 1 - (h * r + (1 - h) * w)
    return floor((w - 1) / gain) + 2 if gain > 0 else None


def saving(write: float, read: float, hit_rate: float, requests: int, prefix_share: float) -> float:
    """The fraction of the input cost that is saved, when only `prefix_share` of each prompt can be cached."""
    return prefix_share * (1 - (write + (requests - 1) * effective_price(write, read, hit_rate)) / requests)


def max_saving(write: float, read: float, hit_rate: float, prefix_share: float) -> float:
    return prefix_share * (1 - effective_price(write, read, hit_rate))
