"""Attribute values, which may arrive with their own type or as strings. Anything else is unknown."""

from typing import Any

import msgspec

from otel_cache.ingest.span_record import UnusableSpanError

# Far above any real prompt, and low enough that sums over a store cannot overflow.
MAX_TOKENS = (1 << 31) - 1
MAX_NAME_LENGTH = 256
_MAX_DURATION_US = 30 * 86_400 * 10**6


def text(value: object) -> str | None:
    if not isinstance(value, str) or not value:
        return None
    name = value[:MAX_NAME_LENGTH]
    # A Python string can hold half of a surrogate pair, which no file can.
    return name if name.isascii() else name.encode(errors="replace").decode()


def tokens(value: object) -> int | None:
    if type(value) is int and 0 <= value <= MAX_TOKENS:
        return value
    if value is None or value == "":
        return None
    count = _converted(value, int)
    if count is None or not 0 <= count <= MAX_TOKENS:
        raise UnusableSpanError(f"a token count is not a whole number from 0 to {MAX_TOKENS}")
    return int(count)


def flag(value: object) -> bool | None:
    return value if value is None or type(value) is bool else _converted(value, bool)


def microseconds(value: object, unit_us: int) -> int | None:
    amount = None if value is None else _converted(value, float)
    return round(amount * unit_us) if amount is not None and 0 < amount * unit_us < _MAX_DURATION_US else None


def structure(value: object) -> Any:
    """A list or an object, from JSON text if need be. None if the text is cut short or is no JSON."""
    if not isinstance(value, str):
        return value
    try:
        return msgspec.json.decode(value)
    except (ValueError, RecursionError):
        return None


def _converted(value: object, kind: type) -> Any:
    try:
        return msgspec.convert(value, kind, strict=False)
    except ValueError:
        return None
