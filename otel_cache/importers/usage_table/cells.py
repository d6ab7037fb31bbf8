"""Cells as people and spreadsheets write them. What cannot be read raises ValueError; nothing is guessed."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import date, datetime, timedelta
from decimal import Decimal, InvalidOperation
from functools import lru_cache
from typing import Any

from dateutil import parser

from otel_cache.importers.values import time_us

# More than any account uses in a month, and few enough for a store to add up.
_MAX_COUNT = 10**13
_MISSING = {"", "null", "none", "nan", "na", "n/a", "#n/a", "-", "\\n", "<na>", "nat"}
_TRUTH = dict.fromkeys(("true", "t", "yes", "y", "1", "1.0", "hit"), True)
_TRUTH |= dict.fromkeys(("false", "f", "no", "n", "0", "0.0", "miss"), False)
_GROUPED = re.compile(
    r"([1-9]\d{0,2}(?:([,.' _\xa0\u202f\u2019])\d{2,3})*?(?:[,.' _\xa0\u202f\u2019]\d{3}))([.,]\d{1,2})?"
)
_MINUTES = re.compile(r"(?<=\d):([0-5]\d)(?::([0-5]\d)(?:[.,](\d{1,6})\d*)?)?(?![\d:])")
_DIGITS_OF_A_DATE = re.compile(r"20\d{6}(?:\d{6})?").fullmatch
# Day and month in either order, and then the year.
_NUMERIC_DATE = re.compile(r"(?<![\w:./-])(\d\d?)(?:ST|ND|RD|TH)?([ ./-]+)(\d\d?),?[ ./-]+\d+(?![\d:])")
# What dateutil would refuse or misread.
_RESPELLINGS = {
    # It takes GMT+1 for an hour behind, as POSIX does.
    r"(?:GMT|UTC)(?=[+-]\d)": "",
    # PM after a 24-hour time, a Z that touches AM or PM, and a time with dots.
    r"(?<![\d:])((?:1[3-9]|2\d):[\d:]+) ?PM": r"\1",
    r"(?<=[AP]M)Z": " Z",
    r"(?<![\d:])(\d{2,4},? \d\d?)\.(\d\d)\.(\d\d)": r"\1:\2:\3",
    r"(?<![\d:])(\d{2,4},? \d\d?)\.(\d\d)(?![\d.])": r"\1:\2",
    # A month is known by three letters, which many languages share.
    r"(JAN|FEB|MAR|APR|MAY|JUN|JUL|AUG|SEP|OCT|NOV|DEC)[^\W\d]+": r"\1",
}
# Hours from UTC of the names that mail and HTTP dates may use.
_ZONES = {"UT": 0, "AST": -4, "EST": -5, "CST": -6, "MST": -7, "PST": -8}
_ZONES |= {"ADT": -3, "EDT": -4, "CDT": -5, "MDT": -6, "PDT": -7}
# dateutil fills a date up from a default. A whole date comes out the same under both of these.
_UNLIKE_DATES = (datetime(2000, 1, 1), datetime(2004, 3, 3))
# A spreadsheet's day numbers for the years 2020 to 2040, and that of 1970-01-01.
_SERIAL_DAYS = (43_831, 51_136)
_SERIAL_EPOCH = 25_569
_DAY_MS = 86_400_000
_MONTHS_A_YEAR = 12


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
    if not 0 <= value <= _MAX_COUNT or value % 1:
        raise ValueError(f"use a whole number from 0 to {_MAX_COUNT:,}")
    return int(value)


def milliseconds(cell: Any, decimal_comma: bool) -> float:
    with suppress(ValueError, TypeError):
        return float(cell.replace(".", "").replace(",", ".") if decimal_comma and "," in str(cell) else cell)
    return float(number(cell, decimal_comma))


def period_start(cell: Any) -> str:
    """The first day of a week or a month, for a Clock to read. Raises ValueError for a mere number."""
    text = str(cell).strip()
    if week := re.fullmatch(r"(\d{4})-?W(\d\d?)", text):
        return date.fromisocalendar(int(week[1]), int(week[2]), 1).isoformat()
    if re.fullmatch(r"\d{4}-\d\d", text):
        return f"{text}-01"
    if re.fullmatch(r"\d{0,6}(?:[.,]\d+)?", text) and not _is_serial_day(text):
        raise ValueError("use a date")
    return f"1 {text}" if re.fullmatch(r"[^\W\d]+ \d{4}", text) else text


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
            return round((float(text.replace(",", ".")) - _SERIAL_EPOCH) * _DAY_MS) * 1000
        if _DIGITS_OF_A_DATE(text):
            return time_us(f"{text[:8]}T{text[8:] or '00'}")
        with suppress(ValueError):
            return time_us(cell if type(cell) is int and text.isdecimal() else text)
        if re.fullmatch(r"\d+,\d+", text):
            return time_us(text.replace(",", "."))
        # dateutil is slow, so it reads each hour once, and the minutes and seconds are added here.
        past_hour = timedelta()
        if found := _MINUTES.search(text):
            minutes, seconds, fraction = found.groups("0")
            past_hour = timedelta(minutes=int(minutes), seconds=float(f"{seconds}.{fraction}"))
            text = f"{text[: found.start()]}:00{text[found.end() :]}"
        return _spelled_us(text, self._day_first) + past_hour // timedelta(microseconds=1)


@lru_cache(maxsize=4096)
def _spelled_us(text: str, day_first: bool | None) -> int:
    """dateutil guesses at whatever is missing or unclear, and each guess is refused here."""
    text = " ".join(text.upper().split())
    for pattern, replacement in _RESPELLINGS.items():
        text = re.sub(pattern, replacement, text)
    month = None
    if numeric := _NUMERIC_DATE.search(text):
        first, separator, second = numeric.groups()
        day_first = True if separator == "." else day_first
        if day_first is None and int(first) != int(second):
            raise ValueError(
                "the day and the month cannot be told apart, so pass --day-first or --month-first"
            )
        month = int(second if day_first else first)
    with suppress(ValueError, ArithmeticError, KeyError):
        moment, again = (
            parser.parse(text, default=default, dayfirst=bool(numeric and day_first), tzinfos=_utc_offset)
            for default in _UNLIKE_DATES
        )
        if moment == again and month in (None, moment.month):
            return time_us(moment.isoformat())
    raise ValueError("use a time such as 2027-01-02T15:04:05Z, or seconds since the epoch")


def _utc_offset(zone: str | None, offset_s: int | None) -> int:
    """In seconds. Raises KeyError for a name that is not known."""
    if offset_s is not None:
        return offset_s
    return 3600 * _ZONES[zone] if zone else 0


def _day_order(cells: list[str]) -> bool | None:
    pairs = [found.groups() for cell in cells if (found := re.match(r"(\d\d?)[/-](\d\d?)[/-]", cell))]
    day_first, month_first = (any(int(pair[side]) > _MONTHS_A_YEAR for pair in pairs) for side in (0, 1))
    return None if day_first == month_first else day_first


def _is_serial_day(cell: str) -> bool:
    found = re.fullmatch(r"(\d{5})(?:[.,]\d+)?", cell)
    return found is not None and _SERIAL_DAYS[0] <= int(found[1]) < _SERIAL_DAYS[1]
