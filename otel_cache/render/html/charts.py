"""Where the marks of each chart lie. `chart.html` draws them as SVG, and the style sheet colours them."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from itertools import pairwise
from typing import NamedTuple

from msgspec import Struct

from otel_cache.overview import Deploy, Slice
from otel_cache.render.numbers import DAY_S, HOUR_S, MINUTE_S, duration, percent, tokens
from otel_cache.render.text import printable
from otel_cache.reports.gaps import Bucket, Gaps

# The plot in SVG units, from its top left corner. Labels lie outside it.
WIDTH, HEIGHT = 366, 136
# The space at each end of an axis: as a share of the times' range, and in natural logarithms of a TTL.
_TIME_PADDING = 0.03
_LOG_PADDING = 0.4
# The space on each side of a column, as a share of its bucket.
_COLUMN_INSET = 0.07

_LABEL_LETTERS = 14
_LETTER_WIDTH = 7
# How far a rule's label may reach beyond the plot's right edge.
_LABEL_OVERHANG = 12
_MOST_DEPLOYS = 40
# Neighbours in a timeline whose slice numbers differ by more than this have a pause between them.
_PAUSE_SLICES = 2

_MOST_TIME_TICKS = 5
_TIME_FORMAT_BY_INTERVAL_S = {
    **dict.fromkeys((1, 5, 15), "%H:%M:%S"),
    **dict.fromkeys((MINUTE_S, 5 * MINUTE_S, 15 * MINUTE_S, HOUR_S, 3 * HOUR_S, 6 * HOUR_S), "%H:%M"),
    **dict.fromkeys((DAY_S, 2 * DAY_S, 7 * DAY_S, 30 * DAY_S), "%b %d"),
    365 * DAY_S: "%Y",
}
# The first two digits that the top of a count axis may have. Half of each is a round number too.
_ROUND_TOPS = (2, 4, 6, 10, 20, 30, 40, 50, 60, 80, 100)


class Point(NamedTuple):
    x: float
    y: float


class Rule(Struct, frozen=True, kw_only=True):
    """A dashed vertical line."""

    x: float
    name: str
    # The name, shortened. None where it would run into the label before it.
    label: str | None
    label_x: float


class Column(Struct, frozen=True, kw_only=True):
    x: float
    width: float
    top: float


class Axis(Struct, frozen=True, kw_only=True):
    """Maps values from `low` to `high` onto SVG units from `start` to `end`."""

    low: float
    high: float
    start: float = 0
    end: float = WIDTH
    # Labels by value.
    ticks: Mapping[float, str]

    def at(self, value: float) -> float:
        return round(self.start + (self.end - self.start) * (value - self.low) / (self.high - self.low), 1)


class Chart(Struct, frozen=True, kw_only=True):
    # For a screen reader.
    description: str
    x: Axis
    y: Axis
    rules: Sequence[Rule]
    line: Sequence[Point] = ()
    dots: Sequence[Point] = ()
    columns: Sequence[Column] = ()


def hit_rate_chart(timeline: Sequence[Slice], deploys: Sequence[Deploy]) -> Chart:
    deploys = deploys[-_MOST_DEPLOYS:]
    x, y = _time_axis([it.time for it in timeline] + [it.time for it in deploys]), _share_axis()
    first, last = percent(timeline[0].hit_rate, 0), percent(timeline[-1].hit_rate, 0)
    return Chart(
        description=f"Hit rate over time, from {first} to {last}",
        x=x,
        y=y,
        rules=_rules((it.version, x.at(it.time.timestamp())) for it in deploys),
        line=[Point(x.at(it.x), y.at(it.y)) for it in _level_through_pauses(timeline)],
        dots=[Point(x.at(it.time.timestamp()), y.at(it.hit_rate)) for it in timeline],
    )


def gap_chart(gaps: Gaps) -> Chart:
    """Each bucket is one unit wide, however many seconds it covers."""
    buckets = gaps.histogram
    edges = {float(index): _short(bucket.from_s) for index, bucket in enumerate(buckets) if index}
    x, y = Axis(low=0, high=len(buckets), ticks=edges), _count_axis(max(it.calls for it in buckets))
    return Chart(
        description=f"Histogram of the gaps between uses. The median is {duration(gaps.p50_s)}",
        x=x,
        y=y,
        rules=_rules((duration(ttl_s), x.at(_in_buckets(ttl_s, buckets))) for ttl_s in gaps.lifetimes_s),
        columns=[
            Column(x=x.at(index + _COLUMN_INSET), width=x.at(1 - 2 * _COLUMN_INSET), top=y.at(bucket.calls))
            for index, bucket in enumerate(buckets)
        ],
    )


def reuse_chart(gaps: Gaps) -> Chart:
    """TTLs lie on a logarithmic axis."""
    shares = {int(ttl_s): share for ttl_s, share in gaps.reusable_share.items() if share is not None}
    logs = [math.log(ttl_s) for ttl_s in (*shares, *gaps.lifetimes_s)]
    low, high = min(logs) - _LOG_PADDING, max(logs) + _LOG_PADDING
    ticks = {math.log(ttl_s): _short(ttl_s) for ttl_s in shares}
    x, y = Axis(low=low, high=high, ticks=ticks), _share_axis()
    points = [Point(x.at(math.log(ttl_s)), y.at(min(share, 1))) for ttl_s, share in shares.items()]
    in_words = (f"{percent(share, 0)} within {duration(ttl_s)}" for ttl_s, share in shares.items())
    return Chart(
        description=f"Reusable share of the input: {', '.join(in_words)}",
        x=x,
        y=y,
        rules=_rules((duration(ttl_s), x.at(math.log(ttl_s))) for ttl_s in gaps.lifetimes_s),
        line=points,
        dots=points,
    )


def _share_axis() -> Axis:
    return Axis(low=0, high=1, start=HEIGHT, end=0, ticks={0: "0%", 0.5: "50%", 1: "100%"})


def _count_axis(largest: int) -> Axis:
    unit = 10 ** len(str(largest)[2:])
    top = next(unit * digits for digits in _ROUND_TOPS if unit * digits >= largest)
    return Axis(low=0, high=top, start=HEIGHT, end=0, ticks={it: tokens(it) for it in (0, top / 2, top)})


def _time_axis(times: Sequence[datetime]) -> Axis:
    first_s, last_s = min(times).timestamp(), max(times).timestamp()
    padding_s = max(1, (last_s - first_s) * _TIME_PADDING)
    low, high = first_s - padding_s, last_s + padding_s
    formats = _TIME_FORMAT_BY_INTERVAL_S
    interval = next((it for it in formats if high - low <= it * _MOST_TIME_TICKS), max(formats))
    moments = range(math.ceil(low / interval) * interval, int(high) + 1, interval) or [int(low)]
    ticks = {float(it): datetime.fromtimestamp(it, UTC).strftime(formats[interval]) for it in moments}
    return Axis(low=low, high=high, ticks=ticks)


def _rules(named: Iterable[tuple[str, float]]) -> list[Rule]:
    """Each name comes with its x, from left to right."""
    rules, free_from = [], -math.inf
    for name, x in named:
        label = printable(name)
        if len(label) > _LABEL_LETTERS:
            label = f"{label[: _LABEL_LETTERS - 1]}…"
        half_width = len(label) * _LETTER_WIDTH / 2
        label_x = min(x, WIDTH + _LABEL_OVERHANG - half_width)
        fits = label_x - half_width > free_from
        if fits:
            free_from = label_x + half_width + _LETTER_WIDTH
        rules.append(Rule(x=x, name=name, label=label if fits else None, label_x=label_x))
    return rules


def _level_through_pauses(timeline: Sequence[Slice]) -> Iterator[Point]:
    """A slope across a night without calls would date a change hours too early."""
    yield Point(timeline[0].time.timestamp(), timeline[0].hit_rate)
    for before, after in pairwise(timeline):
        if after.number - before.number > _PAUSE_SLICES:
            yield Point(after.time.timestamp(), before.hit_rate)
        yield Point(after.time.timestamp(), after.hit_rate)


def _in_buckets(seconds: float, buckets: Sequence[Bucket]) -> float:
    """2.5 is the middle of the third bucket. The last has no end, and is taken to end at twice `seconds`."""
    index, bucket = next((at, it) for at, it in enumerate(buckets) if seconds <= (it.up_to_s or math.inf))
    return index + (seconds - bucket.from_s) / ((bucket.up_to_s or 2 * seconds) - bucket.from_s)


def _short(seconds: float) -> str:
    return duration(seconds).replace(" min", "m").replace(" ", "").replace("60s", "1m")
