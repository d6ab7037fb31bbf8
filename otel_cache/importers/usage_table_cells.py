"""Cells as people and spreadsheets write them. What cannot be read raises ValueError; nothing is guessed."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import date, datetime
from decimal import Decimal, InvalidOperation
from email.utils import parsedate_to_datetime
from typing import Any

from otel_cache.importers.file_values import time_us
from otel_cache.wire.values import MAX_TOKENS

_MISSING = {"", "null", "none", "nan", "na", "n/a", "#n/a", "-", "\\n", "<na>", "nat"}
_TRUTH = dict.fromkeys(("true", "t", "yes", "y", "1", "1.0", "hit"), True)
_TRUTH |= dict.fromkeys(("false", "f", "no", "n", "0", "0.0", "miss"), False)
_GROUPED = re.compile(
    r"([1-9]\d{0,2}(?:([,.' _\xa0\u202f\u2019])\d{2,3})*?(?:[,.' _\xa0\u202f\u2019]\d{3}))([.,]\d{1,2})?"
)
_CLOCK = (
    r"(?:[ T,]+(?:at )?(\d{1,2}):(\d\d)(?::(\d\d)([.,]\d+)?)?\s*([AP]M)?\s*(Z|UTC|GMT|[+-]\d\d(?::?\d\d)?)?)?"
)
_SPELLED = re.compile(rf"(?:[A-Z]+DAY,? )?(\w+)([ ./-]+)(\w+),?[ ./-]+(\d+){_CLOCK}", re.IGNORECASE)
_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec".split()  # noqa: SIM905
# A spreadsheet's day numbers for the years 2020 to 2040, and that of 1970-01-01.
_SERIAL_DAYS = (43_831, 51_136)
_SERIAL_EPOCH = 25_569


def is_missing(cell: Any) -> bool:
    return cell is None or cell != cell or (type(cell) is str and cell.strip().lower() in _MISSING)


def truth(cell: Any) -> bool:
    if (found := _TRUTH.get(str(cell).strip().lower())) is None:
        raise ValueError("use true or false")
    return found


def number(cell: Any, decimal_comma: bool) -> Decimal:
    text = str(cell).strip().removeprefix("'")
    if grouped := _GROUPED.fullmatch(text):
        if text[-4:] == ".000" and len(text) < 8 and not decimal_comma:
            raise ValueError("that could be thousands or a whole number, so write it with digits only")
        text = re.sub(r"\D", "", grouped[1]) + (grouped[3] or "")
    try:
        value = Decimal(text.replace(",", "."))
    except InvalidOperation:
        raise ValueError("use a number") from None
    if not value.is_finite():
        raise ValueError("use a number")
    return value


def tokens(cell: Any, decimal_comma: bool) -> int:
    """A count is whole, so in 1,234 and 1.234 the mark can only group digits."""
    if type(cell) is int or (type(cell) is str and len(cell) < 10 and cell.isdecimal()):
        value: int | Decimal = int(cell)
    else:
        value = Decimal(cell) if type(cell) in (float, Decimal) else number(cell, decimal_comma)
    if not 0 <= value <= MAX_TOKENS or value % 1:
        raise ValueError(f"use a whole number from 0 to {MAX_TOKENS:,}")
    return int(value)


def milliseconds(cell: Any, decimal_comma: bool) -> float:
    with suppress(ValueError, TypeError):
        return float(cell.replace(".", "").replace(",", ".") if decimal_comma and "," in str(cell) else cell)
    return float(number(cell, decimal_comma))


class Clock:
    """Reads a table's times. Its first rows settle how they are written."""

    def __init__(self, sample: Iterable[Any], day_first: bool | None) -> None:
        cells = [str(cell).strip() for cell in sample if not is_missing(cell)]
        self._day_first = _day_order(cells) if day_first is None else day_first
        self.serial_days = bool(cells) and all(map(_is_serial_day, cells))

    def __call__(self, cell: Any) -> int:
        if isinstance(cell, date):
            cell = cell.isoformat()
        text = str(cell).strip().removeprefix("'")
        if self.serial_days:
            return round((float(text.replace(",", ".")) - _SERIAL_EPOCH) * 86_400_000) * 1000
        if len(text) in (8, 14) and text.isdecimal() and text.startswith("20"):
            text = f"{text[:4]}-{text[4:6]}-{text[6:8]}T{text[8:] or '00'}"
        with suppress(ValueError):
            return time_us(cell if type(cell) is int and text.isdecimal() else text)
        if re.fullmatch(r"\d+,\d+", text):
            return time_us(text.replace(",", "."))
        spelled = _SPELLED.fullmatch(" ".join(text.split()))
        iso = self._to_iso(spelled) if spelled else None
        try:
            return time_us(iso or _mail_date(text).isoformat())
        except (ValueError, OverflowError):
            raise ValueError("use a time such as 2027-01-02T15:04:05Z, or seconds since the epoch") from None

    def _to_iso(self, spelled: re.Match[str]) -> str | None:
        first, mark, second, year, hour, minute, seconds, fraction, half, zone = spelled.groups()
        if len(first) == 4 and first.isdecimal():
            year, month, day = first, second, year
        elif first.isalpha():
            month, day = first, second
        elif second.isalpha() or mark == "." or first == second or self._day_first:
            day, month = first, second
        elif self._day_first is None:
            raise ValueError(
                "the day and the month cannot be told apart, so pass --day-first or --month-first"
            )
        else:
            month, day = first, second
        if month[:3].lower() in _MONTHS:
            month = str(_MONTHS.index(month[:3].lower()) + 1)
        hours = int(hour or 0)
        if half:
            hours = hours % 12 + (12 if half.upper() == "PM" else 0)
        offset = zone if zone and zone[0] in "+-" else ""
        day_part = f"{'20' if len(year) == 2 else ''}{year}-{month:0>2}-{day.rstrip('stndrh'):0>2}"
        return f"{day_part}T{hours:02}:{minute or '00'}:{seconds or '00'}{fraction or ''}{offset}"


def _mail_date(text: str) -> datetime:
    """As in HTTP's Date header. The parser takes a zone that it does not know for none."""
    moment = parsedate_to_datetime(text)
    if moment.tzinfo is None:
        raise ValueError
    return moment


def _day_order(cells: list[str]) -> bool | None:
    pairs = [found.groups() for cell in cells if (found := re.match(r"(\d\d?)[/-](\d\d?)[/-]", cell))]
    day_first, month_first = (any(int(pair[side]) > 12 for pair in pairs) for side in (0, 1))
    return None if day_first == month_first else day_first


def _is_serial_day(cell: str) -> bool:
    found = re.fullmatch(r"(\d{5})(?:[.,]\d+)?", cell)
    return found is not None and _SERIAL_DAYS[0] <= int(found[1]) < _SERIAL_DAYS[1]
