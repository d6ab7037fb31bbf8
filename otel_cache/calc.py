"""Break-even figures from prices alone. `write` and `read` are multiples of the input price."""

import time
from fractions import Fraction
from math import floor

from otel_cache.catalog.lookup import Catalog, Target
from otel_cache.errors import OtelCacheError

Figures = dict[str, float | int | None]


def model_ratios(
    catalog: Catalog, model: str, ttl_s: float | None, prompt_tokens: int = 0
) -> tuple[float, float, int | None]:
    """Today's write and read prices as multiples of the input price, and the model's minimum length."""
    (terms,) = catalog.terms([Target(model=model)])
    rates, rule = terms.rates(time.time_ns() // 1000, prompt_tokens), terms.rule
    if not rates.input or rates.read is None or rates.write is None:
        raise OtelCacheError(
            f"no cache prices are known for {model!r}. Give --write and --read, or add it to a --config file."
        )
    writes = {rule.short_ttl_s: rates.write, rule.long_ttl_s: rates.long_write}
    offered = {ttl: price for ttl, price in writes.items() if ttl and price is not None}
    write = rates.write if ttl_s is None else offered.get(round(ttl_s))
    if write is None:
        ttls = " and ".join(f"{ttl / 3600:g}h" if ttl >= 3600 else f"{ttl / 60:g}m" for ttl in offered)
        raise OtelCacheError(f"{model} has no such TTL. It offers {ttls or 'no choice of TTL'}.")
    return round(write / rates.input, 12), round(rates.read / rates.input, 12), rule.min_tokens


def calculate(
    write: float,
    read: float,
    hit_rate: float | None = None,
    requests: int | None = None,
    prefix: int | None = None,
    unique: int = 0,
) -> Figures:
    """A threshold is None where a read costs no less than ordinary input."""
    reads = break_even_reads(write, read)
    chance = 1 if hit_rate is None else hit_rate
    prefix_share = 1 if prefix is None else prefix / (prefix + unique)
    figures: Figures = {
        "write": write,
        "read": read,
        "break_even_reads": reads,
        "break_even_requests": None if reads is None else reads + 1,
        "break_even_hit_rate": None if reads is None else reads / (reads + 1),
        "requests_to_profit": requests_to_profit(write, read, chance),
    }
    if hit_rate is not None:
        figures["effective_price"] = effective_price(write, read, hit_rate)
    if requests is not None:
        figures["saving"] = saving(write, read, chance, requests, prefix_share)
    if prefix is not None:
        figures["max_saving"] = max_saving(write, read, chance, prefix_share)
    return figures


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
