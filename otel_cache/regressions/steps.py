"""Cuts a series of relative costs into stretches, at the points where it steps to a new level."""

from itertools import accumulate, groupby, pairwise

from otel_cache.regressions.statistics import Series, distance, level, total

# Searching every moment finds chance differences too, so a step must be larger and surer than a deploy's.
_STANDARD_ERRORS = 5
_LEAST_STEP = 0.1
_LEAST_RELATIVE_STEP = 0.15
_LEAST_CALLS = 10
_MOST_STRETCHES = 16
# A cut is tried if it removes this many calls' worth of variance.
_LEAST_GAIN = 10


def find_steps(series: Series) -> list[int]:
    """The indexes at which stretches begin, and the series' length. It cuts eagerly, then joins again."""
    edges = _cut(series)
    while len(edges) > 2:
        trios = zip(edges, edges[1:], edges[2:], strict=False)
        strength, weakest = min((_strength(series, *trio), trio[1]) for trio in trios)
        if strength >= 1:
            break
        edges.remove(weakest)
    return edges


def best_cut(series: Series, before: float, after: float) -> int:
    """Where the series goes from one known level to the other."""
    middle, direction = (before + after) / 2, 1 if after > before else -1
    drift = [0, *accumulate((part.y - middle * part.x) * direction for part in series)]
    return drift.index(min(drift))


def _cut(series: Series) -> list[int]:
    candidates = {(0, len(series)): _best_split(series)}
    while len(candidates) < _MOST_STRETCHES:
        (start, end), (gain, offset) = max(candidates.items(), key=lambda item: item[1])
        if gain < _LEAST_GAIN:
            break
        del candidates[start, end]
        for low, high in pairwise((start, start + offset, end)):
            candidates[low, high] = _best_split(series[low:high])
    return [*sorted(start for start, _ in candidates), len(series)]


def _best_split(series: Series) -> tuple[float, int]:
    whole, ratio = total(series), level(series)
    spread = whole.yy - 2 * ratio * whole.xy + ratio**2 * whole.xx
    best, calls, x, residual = (0.0, 0), 0, 0.0, 0.0
    if spread <= whole.yy * 1e-9:
        return best
    for index, part in enumerate(series[:-1], 1):
        calls, x, residual = calls + part.calls, x + part.x, residual + part.y - ratio * part.x
        share = x / whole.x
        if _LEAST_CALLS <= calls <= whole.calls - _LEAST_CALLS and 0 < share < 1:
            best = max(best, (residual**2 / (share * (1 - share) * spread), index))
    return best


def _strength(series: Series, start: int, cut: int, end: int) -> float:
    """At least 1 for a real step."""
    before, after = series[start:cut], series[cut:end]
    levels = level(before), level(after)
    step = abs(levels[1] - levels[0])
    strength = min(
        distance(before, after) / _STANDARD_ERRORS,
        step / max(_LEAST_STEP, _LEAST_RELATIVE_STEP * max(levels)),
    )
    if strength < 1:
        return strength
    # Day and night, or bursts and pauses, are the rhythm of the traffic and no change.
    low, high = (start, cut) if len(before) < len(after) else (cut, end)
    recurrences = sum(_episodes(rest, series[low:high], step / 3) for rest in (series[:low], series[high:]))
    return 0.99 if recurrences >= 2 else strength


def _episodes(series: Series, like: Series, tolerance: float) -> int:
    """How many separate times the series stays at that level for about as long."""
    length, target = max(1, len(like) * 2 // 3), level(like)
    windows = (series[start : start + length] for start in range(len(series) - length + 1))
    offsets = (abs(level(window) - target) / tolerance for window in windows)
    # An episode ends only when the series has clearly left the level.
    return sum(near for near, _ in groupby(offset < 1 for offset in offsets if not 1 <= offset < 2))
