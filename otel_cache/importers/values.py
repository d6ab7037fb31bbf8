"""Times, durations and labels as files give them. Each reader raises ValueError with the cause."""

from collections.abc import Iterable
from contextlib import suppress
from itertools import islice
from typing import Any

from otel_cache.wire.values import rfc3339_us

MAX_LABEL = 256
_YEAR_5138_S = 100_000_000_000
_YEAR_MS = 365 * 86_400_000
_MAX_SHOWN_LENGTH = 48
_MAX_SHOWN_NAMES = 12


def shown(value: Any) -> str:
    text = repr(value)
    return text if len(text) <= _MAX_SHOWN_LENGTH else f"{text[:_MAX_SHOWN_LENGTH]}..."


def listed(names: Iterable[str]) -> str:
    """For a message that says which names are missing: some of those that are there."""
    some = ", ".join(name[:_MAX_SHOWN_LENGTH] for name in islice(names, _MAX_SHOWN_NAMES))
    return f" (found: {some})" if some else ""


def time_us(value: Any) -> int:
    """RFC 3339, or time since the epoch. A number too large for seconds is in a finer unit."""
    if type(value) is str:
        # Spares most times the cost of an exception.
        if ":" not in value:
            with suppress(ValueError):
                return time_us(float(value))
        if (moment := rfc3339_us(value)) >= 0:
            return moment
    if type(value) in (int, float) and value >= 0:
        for per_second in (1, 1_000, 1_000_000, 1_000_000_000):
            if value < _YEAR_5138_S * per_second:
                return int(round(value * 1_000_000) // per_second)
    raise ValueError("not a time")


def duration_us(milliseconds: float | None, field: str) -> int | None:
    if milliseconds is None:
        return None
    if not 0 <= milliseconds < _YEAR_MS:
        raise ValueError(f"{field} is {shown(milliseconds)}, which is no duration")
    return round(milliseconds * 1000)


def label(value: str | float | None, field: str) -> str | None:
    if value is None:
        return None
    text = str(value).strip()
    if len(text) > MAX_LABEL:
        raise ValueError(f"{field} is longer than the limit of {MAX_LABEL} characters")
    return text or None
