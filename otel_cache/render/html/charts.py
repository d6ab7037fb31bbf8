"""Where the marks of each chart lie. `chart.html` draws them as SVG, and the style sheet colours them."""

import math
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from itertools import pairwise
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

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

_LABEL_LETTERS = 18
# The reader's font is not known, so these are a broad one's.
_LETTER_WIDTH, _WIDE_LETTER_WIDTH = 7, 12
_WIDE_LETTER = re.compile(r"[mwA-Z]|[^ -~]")
# How far a rule's label may reach beyond the plot's edges.
_LABEL_OVERHANG = 12
_LABEL_ROWS = 2
_MOST_DEPLOYS = 40
# A deploy that moves the hit rate this far is drawn boldly.
_LARGE_STEP = 0.2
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


class Label(Struct, frozen=True, kw_only=True):
    text: str
    left: float
    right: float
    # Counted upwards from the plot.
    row: int


class Rule(Struct, frozen=True, kw_only=True):
    """A vertical line: solid if it is the one to look at, and else dashed."""

    x: float
    name: str
    is_bold: bool
    # None where there is no room.
    label: Label | None = None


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
    title: str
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


def deploy_name(deploy: Deploy) -> str:
    if deploy.version is None:
        return "caching changed"
    return f"back to {deploy.version}" if deploy.is_return else deploy.version


def is_bold(deploy: Deploy) -> bool:
    return deploy.is_change_point or _step(deploy) >= _LARGE_STEP


def drawn_deploys(deploys: Sequence[Deploy]) -> list[Deploy]:
    """Oldest first."""
    return sorted(_by_importance(deploys)[:_MOST_DEPLOYS], key=lambda it: it.time)


def hit_rate_chart(timeline: Sequence[Slice], deploys: Sequence[Deploy]) -> Chart:
    x = _time_axis([it.time for it in timeline] + [it.time for it in deploys])
    y = _share_axis("Input read from the cache")
    rules = [
        Rule(x=x.at(it.time.timestamp()), name=deploy_name(it), is_bold=is_bold(it))
        for it in _by_importance(deploys)
    ]
    first, last = percent(timeline[0].hit_rate, 0), percent(timeline[-1].hit_rate, 0)
    return Chart(
        description=f"Hit rate over time, from {first} to {last}",
        x=x,
        y=y,
        rules=_labelled(rules),
        line=[Point(x.at(it.x), y.at(it.y)) for it in _level_through_pauses(timeline)],
        dots=[Point(x.at(it.time.timestamp()), y.at(it.hit_rate)) for it in timeline],
    )


def gap_chart(gaps: Gaps, in_use_s: Collection[int]) -> Chart:
    """Each bucket is one unit wide, however many seconds it covers."""
    buckets = gaps.histogram
    edges = {float(index): _short(bucket.from_s) for index, bucket in enumerate(buckets) if index}
    x = Axis(low=0, high=len(buckets), title="Time since the prefix was last sent", ticks=edges)
    y = _count_axis(max(it.calls for it in buckets))
    return Chart(
        description=f"Histogram of the gaps between uses. The median is {duration(gaps.p50_s)}",
        x=x,
        y=y,
        rules=_ttl_rules({it: x.at(_in_buckets(it, buckets)) for it in gaps.lifetimes_s}, in_use_s),
        columns=[
            Column(x=x.at(index + _COLUMN_INSET), width=x.at(1 - 2 * _COLUMN_INSET), top=y.at(bucket.calls))
            for index, bucket in enumerate(buckets)
        ],
    )


def reuse_chart(gaps: Gaps, in_use_s: Collection[int]) -> Chart:
    """TTLs lie on a logarithmic axis."""
    shares = {int(ttl_s): share for ttl_s, share in gaps.reusable_share.items() if share is not None}
    logs = [math.log(ttl_s) for ttl_s in (*shares, *gaps.lifetimes_s)]
    low, high = min(logs) - _LOG_PADDING, max(logs) + _LOG_PADDING
    ticks = {math.log(ttl_s): _short(ttl_s) for ttl_s in shares}
    x, y = Axis(low=low, high=high, title="TTL", ticks=ticks), _share_axis("Input that repeats")
    points = [Point(x.at(math.log(ttl_s)), y.at(min(share, 1))) for ttl_s, share in shares.items()]
    in_words = (f"{percent(share, 0)} within {duration(ttl_s)}" for ttl_s, share in shares.items())
    return Chart(
        description=f"Reusable share of the input: {', '.join(in_words)}",
        x=x,
        y=y,
        rules=_ttl_rules({it: x.at(math.log(it)) for it in gaps.lifetimes_s}, in_use_s),
        line=points,
        dots=points,
    )


def _share_axis(title: str) -> Axis:
    return Axis(low=0, high=1, start=HEIGHT, end=0, title=title, ticks={0: "0%", 0.5: "50%", 1: "100%"})


def _count_axis(largest: int) -> Axis:
    unit = 10 ** len(str(largest)[2:])
    top = next(unit * digits for digits in _ROUND_TOPS if unit * digits >= largest)
    ticks = {it: tokens(it) for it in (0, top / 2, top)}
    return Axis(low=0, high=top, start=HEIGHT, end=0, title="Calls", ticks=ticks)


def _time_axis(times: Sequence[datetime]) -> Axis:
    first_s, last_s = min(times).timestamp(), max(times).timestamp()
    padding_s = max(1, (last_s - first_s) * _TIME_PADDING)
    low, high = first_s - padding_s, last_s + padding_s
    formats = _TIME_FORMAT_BY_INTERVAL_S
    interval = next((it for it in formats if high - low <= it * _MOST_TIME_TICKS), max(formats))
    moments = range(math.ceil(low / interval) * interval, int(high) + 1, interval) or [int(low)]
    ticks = {float(it): datetime.fromtimestamp(it, UTC).strftime(formats[interval]) for it in moments}
    return Axis(low=low, high=high, title="Time (UTC)", ticks=ticks)


def _step(deploy: Deploy) -> float:
    if deploy.before_hit_rate is None or deploy.after_hit_rate is None:
        return 0
    return abs(deploy.after_hit_rate - deploy.before_hit_rate)


def _by_importance(deploys: Sequence[Deploy]) -> list[Deploy]:
    return sorted(
        deploys, key=lambda it: (it.is_change_point, is_bold(it), it.is_return, it.time), reverse=True
    )


def _ttl_rules(x_by_ttl_s: Mapping[int, float], in_use_s: Collection[int]) -> list[Rule]:
    rules = [
        Rule(x=x, name=duration(ttl_s) + (", in use" if ttl_s in in_use_s else ""), is_bold=ttl_s in in_use_s)
        for ttl_s, x in x_by_ttl_s.items()
    ]
    return _labelled(sorted(rules, key=lambda it: not it.is_bold))


def _labelled(rules: Sequence[Rule]) -> list[Rule]:
    """Earlier rules choose their labels' places first, so the first always has one."""
    labelled: list[Rule] = []
    for rule in rules:
        taken = [it.label for it in labelled if it.label]
        others = [it.x for it in rules if it is not rule and (it.is_bold or not rule.is_bold)]
        free = [it for it in _label_places(rule) if not any(_collide(it, other) for other in taken)]
        # A label above another rule would be taken for that one's.
        clear = [it for it in free if not any(it.left <= x <= it.right for x in others)]
        # Where it must lie above one, the upper row leaves room for that one's label.
        places = clear + sorted(free, key=lambda it: -it.row) if rule.is_bold else clear
        labelled.append(replace(rule, label=next(iter(places), None)))
    return sorted(labelled, key=lambda it: it.x)


def _label_places(rule: Rule) -> Iterator[Label]:
    """Centred on the rule, then to its right, then to its left. A bold rule's may go a row higher."""
    text = printable(rule.name)
    if len(text) > _LABEL_LETTERS:
        # Versions may differ at either end.
        text = f"{text[: _LABEL_LETTERS // 2 - 1]}…{text[-_LABEL_LETTERS // 2 :]}"
    width = sum(_WIDE_LETTER_WIDTH if _WIDE_LETTER.match(letter) else _LETTER_WIDTH for letter in text)
    for row in range(_LABEL_ROWS if rule.is_bold else 1):
        for wanted in (rule.x - width / 2, rule.x, rule.x - width):
            left = min(max(wanted, -_LABEL_OVERHANG), WIDTH + _LABEL_OVERHANG - width)
            yield Label(text=text, left=left, right=left + width, row=row)


def _collide(one: Label, other: Label) -> bool:
    space = max(one.left - other.right, other.left - one.right)
    return one.row == other.row and space < _LETTER_WIDTH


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
