"""Break-even figures from prices alone."""

import time

from otel_cache.analysis import break_even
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
        lifetimes = " and ".join(f"{ttl / 3600:g}h" if ttl >= 3600 else f"{ttl / 60:g}m" for ttl in offered)
        raise OtelCacheError(
            f"{model} has no such lifetime. It offers {lifetimes or 'no choice of lifetime'}."
        )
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
    reads = break_even.break_even_reads(write, read)
    chance = 1 if hit_rate is None else hit_rate
    prefix_share = 1 if prefix is None else prefix / (prefix + unique)
    figures: Figures = {
        "write": write,
        "read": read,
        "break_even_reads": reads,
        "break_even_requests": None if reads is None else reads + 1,
        "break_even_hit_rate": None if reads is None else reads / (reads + 1),
        "requests_to_profit": break_even.requests_to_profit(write, read, chance),
    }
    if hit_rate is not None:
        figures["effective_price"] = break_even.effective_price(write, read, hit_rate)
    if requests is not None:
        figures["saving"] = break_even.saving(write, read, chance, requests, prefix_share)
    if prefix is not None:
        figures["max_saving"] = break_even.max_saving(write, read, chance, prefix_share)
    return figures
