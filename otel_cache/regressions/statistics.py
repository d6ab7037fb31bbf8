"""Ratios of sums over calls, and whether two of them differ by more than chance."""

from collections import defaultdict
from collections.abc import Sequence
from math import hypot, inf, sqrt
from typing import NamedTuple

from otel_cache.store.engine import Row

# With fewer calls on a side, no difference counts as real.
FEW_CALLS = 5
STANDARD_ERRORS = 3
_BLOCKS = 10


class Sums(NamedTuple):
    """Of a slice of consecutive calls, for the ratio of y to x."""

    calls: int
    x: float
    y: float
    xx: float
    xy: float
    yy: float


Series = Sequence[Sums]


def hit_rate(row: Row) -> Sums:
    """`row` is one of the pack `call_slices`, here and in the next two."""
    names = ("calls", "tokens_sum", "reads_sum", "tokens_tokens", "tokens_reads", "reads_reads")
    return Sums(*(row[name] for name in names))


def cost_ratio(row: Row) -> Sums:
    names = ("priced_calls", "uncached_sum", "cost_sum", "uncached_uncached", "uncached_cost", "cost_cost")
    return Sums(*(row[name] for name in names))


def cost_per_call(row: Row) -> Sums:
    calls, cost = row["priced_calls"], row["cost_sum"]
    return Sums(calls, calls, cost, calls, cost, row["cost_cost"])


def total(series: Series) -> Sums:
    return Sums(*map(sum, zip(*series, strict=True))) if series else Sums(0, 0, 0, 0, 0, 0)


def level(series: Series) -> float:
    x = sum(part.x for part in series)
    return sum(part.y for part in series) / x if x else 0


def standard_error(series: Series) -> float:
    """The larger of two estimates: from single calls, and from ten blocks of consecutive ones.

    Calls are not independent: a conversation, or a quiet night, moves many of them together.
    """
    whole, ratio = total(series), level(series)
    if whole.calls < FEW_CALLS or not whole.x:
        return inf
    by_call = (whole.yy - 2 * ratio * whole.xy + ratio**2 * whole.xx) * whole.calls / (whole.calls - 1)
    blocks: dict[int, float] = defaultdict(float)
    seen = 0
    for part in series:
        blocks[seen * _BLOCKS // whole.calls] += part.y - ratio * part.x
        seen += part.calls
    by_block = sum(residual**2 for residual in blocks.values()) * len(blocks) / max(len(blocks) - 1, 1)
    # The floor keeps rounding from passing for a difference between two constant series.
    return max(sqrt(max(by_call, by_block, 0)) / whole.x, ratio * 1e-6, 1e-15)


def difference_error(before: Series, after: Series) -> float:
    return hypot(standard_error(before), standard_error(after))


def distance(before: Series, after: Series) -> float:
    """The difference between two ratios, in standard errors."""
    return abs(level(after) - level(before)) / difference_error(before, after)
