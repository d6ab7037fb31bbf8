"""Charts as inline SVG. They carry no colour or font: the page's style sheet gives both, light or dark."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from itertools import pairwise
from typing import Any
from xml.etree.ElementTree import Element, SubElement, tostring

import leather
from markupsafe import Markup

from otel_cache.overview import Deploy, Slice
from otel_cache.render.numbers import duration, percent, tokens
from otel_cache.render.text import printable
from otel_cache.reports.gaps import Gaps

Point = tuple[Any, float]

WIDTH, HEIGHT = 440, 220
_SHARE_TICKS = {share: percent(share, 0) for share in (0, 0.5, 1)}
_TICK_STEPS_S = (
    1,
    5,
    15,
    60,
    300,
    900,
    3600,
    3 * 3600,
    6 * 3600,
    *(days * 86_400 for days in (1, 2, 7, 30, 365)),
)
_LABEL_LETTERS = 14
_LETTER_WIDTH = 7
_MOST_DEPLOYS = 40
_STYLE_ATTRIBUTES = ("fill", "stroke", "stroke-width", "font-family", "font-size")
_COORDINATES = ("x", "y", "x1", "y1", "x2", "y2", "cx", "cy", "width", "height")


class _Range(leather.Scale):  # type: ignore[misc]
    """A linear scale that ends where it is told to; leather's own rounds outwards."""

    def __init__(self, low: float, high: float) -> None:
        self.low, self.high = low, high

    def contains(self, value: float) -> bool:
        return self.low <= value <= self.high

    def project(self, value: float, start: float, end: float) -> float:
        return round(start + (end - start) * (value - self.low) / (self.high - self.low), 1)


class _Bins(_Range):
    """Columns named "0", "1" and so on, each between two whole numbers, which the axis can label."""

    def contains(self, value: Any) -> bool:
        return True

    def project_interval(self, value: str, start: float, end: float) -> tuple[float, float]:
        return self.project(int(value) + 0.07, start, end), self.project(int(value) + 0.93, start, end)


class _Rules(leather.Shape):  # type: ignore[misc]
    """Labelled vertical lines. A label that would run into the one before it is left to its tooltip."""

    def __init__(self, labels: Sequence[tuple[float, str]]) -> None:
        self.labels = labels

    def validate_series(self, series: object) -> None:
        pass

    def to_svg(self, width: float, height: float, x_scale: _Range, *_: object) -> Element:
        group, taken_to = Element("g", {"class": "rules"}), -math.inf
        for value, label in self.labels:
            x, whole = x_scale.project(value, 0, width), printable(label)
            line = SubElement(group, "line", x1=str(x), x2=str(x), y1="-4", y2=str(height))
            SubElement(line, "title").text = whole
            short = whole if len(whole) <= _LABEL_LETTERS else f"{whole[: _LABEL_LETTERS - 1]}…"
            half = len(short) * _LETTER_WIDTH / 2
            middle = min(x, width + 16 - half)
            if middle - half > taken_to:
                SubElement(group, "text", x=str(middle), y="-10").text = short
                taken_to = middle + half + _LETTER_WIDTH
        return group


def _svg(
    description: str,
    layers: Sequence[tuple[leather.Shape, Sequence[Point]]],
    x_scale: _Range,
    x_ticks: Mapping[float, str],
    y_ticks: Mapping[float, str],
) -> Markup:
    chart = leather.Chart()
    chart.set_x_scale(x_scale)
    chart.set_y_scale(_Range(0, max(y_ticks)))
    chart.add_x_axis(list(x_ticks), lambda value, *_: x_ticks[value])
    chart.add_y_axis(list(y_ticks), lambda value, *_: y_ticks[value])
    for shape, points in layers:
        # The caption says what is drawn, and the legend's row holds the labels of the rules.
        shape.legend_to_svg = lambda *_: []
        chart.add_series(leather.Series(points), shape)
    root = Element("svg", {"viewBox": f"18 10 {WIDTH - 18} {HEIGHT - 28}", "role": "img"})
    root.set("aria-label", description)
    root.append(chart.to_svg_group(WIDTH, HEIGHT))
    for element in root.iter():
        element.attrib = {
            name: f"{float(value):.1f}" if name in _COORDINATES else value
            for name, value in element.items()
            if name not in _STYLE_ATTRIBUTES
        }
    return Markup(tostring(root, encoding="unicode"))


def _time_ticks(first_s: float, last_s: float) -> dict[float, str]:
    step = next((step for step in _TICK_STEPS_S if (last_s - first_s) / step <= 5), _TICK_STEPS_S[-1])
    pattern = "%H:%M:%S" if step < 60 else "%H:%M" if step < 86_400 else "%b %d" if step < 3e7 else "%Y"
    moments = range(math.ceil(first_s / step) * step, int(last_s) + 1, step) or [int(first_s)]
    return {moment: datetime.fromtimestamp(moment, UTC).strftime(pattern) for moment in moments}


def _held_through_pauses(timeline: Sequence[Slice]) -> Iterator[Point]:
    """A slope across a night without calls would date a change hours too early."""
    yield timeline[0].time.timestamp(), timeline[0].hit_rate
    for before, after in pairwise(timeline):
        if after.number - before.number > 2:
            yield after.time.timestamp(), before.hit_rate
        yield after.time.timestamp(), after.hit_rate


def hit_rate_chart(timeline: Sequence[Slice], deploys: Sequence[Deploy]) -> Markup:
    points = [(it.time.timestamp(), it.hit_rate) for it in timeline]
    rules = [(deploy.time.timestamp(), deploy.version) for deploy in deploys[-_MOST_DEPLOYS:]]
    times = [time for time, _ in (*points, *rules)]
    margin = max(1, (max(times) - min(times)) * 0.03)
    scale = _Range(min(times) - margin, max(times) + margin)
    rates = [it.hit_rate for it in timeline]
    description = f"Hit rate over time, from {percent(rates[0], 0)} to {percent(rates[-1], 0)}"
    line = list(_held_through_pauses(timeline))
    layers = [(_Rules(rules), points), (leather.Line(), line), (leather.Dots(radius=3), points)]
    return _svg(description, layers, scale, _time_ticks(scale.low, scale.high), _SHARE_TICKS)


def _short(seconds: float) -> str:
    return duration(seconds).replace(" min", "m").replace(" ", "").replace("60s", "1m")


def _lifetime_rules(gaps: Gaps, position: Callable[[float], float]) -> _Rules:
    return _Rules([(position(seconds), duration(seconds)) for seconds in gaps.lifetimes_s])


def _count_ticks(largest: int) -> dict[float, str]:
    unit = 10 ** max(0, len(str(largest)) - 2)
    half = next(
        unit * size for size in (1, 2, 3, 5, 10, 15, 20, 25, 30, 40, 50) if 2 * unit * size >= largest
    )
    return {count: tokens(count) for count in (0, half, 2 * half)}


def gap_chart(gaps: Gaps) -> Markup:
    buckets = gaps.histogram

    def position(seconds: float) -> float:
        at, bucket = next(it for it in enumerate(buckets) if seconds <= (it[1].up_to_s or math.inf))
        return at + (seconds - bucket.from_s) / ((bucket.up_to_s or 2 * seconds) - bucket.from_s)

    points = [(str(at), bucket.calls) for at, bucket in enumerate(buckets)]
    edges = {float(at): _short(bucket.from_s) for at, bucket in enumerate(buckets) if at}
    description = f"Histogram of the gaps between uses. The median is {duration(gaps.p50_s)}"
    layers = [(leather.Columns(), points), (_lifetime_rules(gaps, position), points)]
    counts = _count_ticks(max(bucket.calls for bucket in buckets))
    return _svg(description, layers, _Bins(0, len(buckets)), edges, counts)


def reuse_chart(gaps: Gaps) -> Markup:
    shares = {int(seconds): share for seconds, share in gaps.reusable_share.items() if share is not None}
    points = [(math.log(seconds), min(share, 1)) for seconds, share in shares.items()]
    scale = _Range(
        math.log(min(*shares, *gaps.lifetimes_s)) - 0.4, math.log(max(*shares, *gaps.lifetimes_s)) + 0.4
    )
    ticks = {math.log(seconds): _short(seconds) for seconds in shares}
    description = "Reusable share of the input: " + ", ".join(
        f"{percent(share, 0)} within {duration(seconds)}" for seconds, share in shares.items()
    )
    shapes = [_lifetime_rules(gaps, math.log), leather.Line(), leather.Dots(radius=4)]
    return _svg(description, [(shape, points) for shape in shapes], scale, ticks, _SHARE_TICKS)
