"""The charts' geometry, on figures that can be checked by eye."""

from datetime import UTC, datetime, timedelta

import pytest

from otel_cache.overview import Deploy, Slice
from otel_cache.render.html.charts import HEIGHT, WIDTH, gap_chart, hit_rate_chart
from otel_cache.reports.gaps import Bucket, Gaps

MIDNIGHT = datetime(2026, 12, 15, tzinfo=UTC)


def hour(number):
    return MIDNIGHT + timedelta(hours=number)


def timeline(rate_by_hour):
    return [Slice(number=at, time=hour(at), hit_rate=rate) for at, rate in rate_by_hour.items()]


def histogram(short_calls, long_calls):
    buckets = (Bucket(0, 600, short_calls, 0), Bucket(600, None, long_calls, 0))
    return gap_chart(Gaps(service="shop", reusable_share={}, lifetimes_s=(300,), histogram=buckets))


def test_the_line_stays_level_through_a_pause():
    chart = hit_rate_chart(timeline({0: 1, 1: 0.5, 10: 0}), [])
    assert [point.y for point in chart.line] == [0, HEIGHT / 2, HEIGHT / 2, HEIGHT]
    assert chart.line[2].x == chart.line[3].x
    assert list(chart.x.ticks.values()) == ["00:00", "03:00", "06:00", "09:00"]


def test_a_single_slice_lies_in_the_middle():
    assert hit_rate_chart(timeline({0: 1}), []).dots == [(WIDTH / 2, 0)]


def test_labels_are_shortened_and_never_overlap():
    deploys = [Deploy("a-very-long-version-name", hour(4)), Deploy("v3", hour(4.1)), Deploy("v4", hour(8))]
    rules = hit_rate_chart(timeline({0: 1, 10: 1}), deploys).rules
    assert [rule.label for rule in rules] == ["a-very-long-v…", None, "v4"]


@pytest.mark.parametrize(
    ("calls", "labels"),
    [
        (1, ["0", "1", "2"]),
        (100, ["0", "50", "100"]),
        (456, ["0", "250", "500"]),
        (999, ["0", "500", "1,000"]),
    ],
)
def test_the_count_axis_ends_on_a_round_number(calls, labels):
    assert list(histogram(calls, 0).y.ticks.values()) == labels


def test_columns_and_the_ttl_lie_where_the_axes_say():
    chart = histogram(100, 25)
    assert [column.top for column in chart.columns] == [0, HEIGHT * 0.75]
    assert [(rule.label, rule.x) for rule in chart.rules] == [("5 min", WIDTH / 4)]
