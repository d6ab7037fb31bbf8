"""Numbers as people read them. Unknown is a dash."""

UNKNOWN = "-"
MINUTE_S, HOUR_S, DAY_S = 60, 3600, 86_400
_WHOLE_DOLLARS_FROM = 1000
_CENTS_FROM = 0.1
_MOST_DECIMALS = 10
_THOUSANDS_FROM = 100_000
# From this share of a unit, the unit below would round to 1,000.
_NEARLY_ONE = 0.9995


def usd(amount: float | None, *, signed: bool = False) -> str:
    """Whole dollars from $1,000, cents from ten cents, and two significant digits below."""
    if amount is None:
        return UNKNOWN
    size = round(abs(amount), _MOST_DECIMALS)
    digits = 0 if size >= _WHOLE_DOLLARS_FROM else 2
    if 0 < size < _CENTS_FROM:
        digits = 1 - int(f"{size:.1e}".partition("e")[2])
    sign = "" if not size else "-" if amount < 0 else "+" if signed else ""
    return f"{sign}${size:,.{digits}f}"


def percent(share: float | None, digits: int = 1, *, signed: bool = False) -> str:
    return UNKNOWN if share is None else f"{share:{'+' if signed else ''}z,.{digits}%}"


def number(value: float | None, digits: int = 2) -> str:
    return UNKNOWN if value is None else f"{value:z,.{digits}f}"


def tokens(amount: float | None) -> str:
    if amount is None:
        return UNKNOWN
    for unit, size in (("B", 1e9), ("M", 1e6)):
        if abs(amount) >= size * _NEARLY_ONE:
            return f"{amount / size:,.1f}{unit}"
    return f"{amount / 1e3:,.0f}k" if abs(amount) >= _THOUSANDS_FROM else f"{amount:,.0f}"


def duration(seconds: float | None) -> str:
    if seconds is None:
        return UNKNOWN
    for unit, size, fewest in (("d", DAY_S, 2), ("h", HOUR_S, 1), ("min", MINUTE_S, 2), ("s", 1, 1)):
        if seconds >= fewest * size:
            return f"{seconds / size:,.1f}".removesuffix(".0") + f" {unit}"
    return f"{seconds * 1000:.0f} ms" if seconds else "0 s"


def plural(amount: int, one: str, many: str | None = None) -> str:
    return f"{amount:,} {one if amount == 1 else many or one + 's'}"
