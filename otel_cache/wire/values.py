"""The only ways in which a value from a body or a URL reaches a Call: as a count, or as a short name."""

import re
from datetime import UTC, datetime, timedelta
from typing import Any

# No prompt comes near this, and sums over any store stay within 64 bits.
MAX_TOKENS = (1 << 31) - 1
_MAX_DIGITS = len(str(MAX_TOKENS))

_NAME = re.compile(r"[\w@][\w.:/@+=~|()\[\] -]{0,255}", re.ASCII).fullmatch
_WORD = re.compile(r"[A-Za-z][\w.-]{0,47}", re.ASCII).fullmatch
_EMPTY: dict[str, Any] = {}
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)


def count(value: Any) -> int | None:
    """A token count. Some gateways send one as 12.0 or "12"."""
    kind = type(value)
    if kind is int:
        return value if 0 <= value <= MAX_TOKENS else None
    if (kind is float and value.is_integer()) or (
        kind is str and value.isdecimal() and len(value) <= _MAX_DIGITS
    ):
        return count(int(value))
    return None


def first_count(*values: Any) -> int | None:
    """Aliases repeat one number, so they are never added. A gateway may leave an unused one at zero."""
    found = None
    for value in values:
        if value is not None and (number := count(value)) is not None:
            if number:
                return number
            found = 0
    return found


def name(value: Any) -> str | None:
    """An id or a model's name."""
    return value if type(value) is str and _NAME(value) else None


def word(value: Any) -> str | None:
    """A member of one of the provider's enumerations."""
    return value.lower() if type(value) is str and _WORD(value) else None


def mapping(value: Any) -> dict[str, Any]:
    return value if type(value) is dict else _EMPTY


def mappings(value: Any) -> list[dict[str, Any]]:
    return [item for item in value if type(item) is dict] if type(value) is list else []


def rfc3339_us(text: str) -> int:
    """Microseconds since the epoch. A time with no offset is UTC. Raises ValueError."""
    moment = datetime.fromisoformat(text.strip().upper())
    return ((moment if moment.tzinfo else moment.replace(tzinfo=UTC)) - _EPOCH) // _MICROSECOND
