import json

import pytest

from otel_cache.calc import calculate, model_ratios
from otel_cache.catalog.lookup import Catalog
from otel_cache.errors import OtelCacheError


def near(expected):
    return pytest.approx(expected, abs=0.00051)


@pytest.mark.parametrize(
    ("write", "read", "expected"),
    [
        (1.25, 0.1, [0.278, 1.278, 0.217]),
        (2, 0.1, [1.111, 2.111, 0.526]),
        (1.25, 0.05, [0.263, 1.263, 0.208]),
        (2.5, 0.05, [1.579, 2.579, 0.612]),
        (1, 0.5, [0, 1, 0]),
        (1.25, 1, [None, None, None]),
    ],
)
def test_thresholds(write, read, expected):
    figures = calculate(write, read)
    assert [figures[f"break_even_{name}"] for name in ("reads", "requests", "hit_rate")] == near(expected)


@pytest.mark.parametrize(
    ("rate", "price"), [(0.95, 0.1575), (0.8, 0.33), (0.5, 0.675), (0.2, 1.02), (0.1, 1.135)]
)
def test_effective_price(rate, price):
    assert calculate(1.25, 0.1, rate)["effective_price"] == pytest.approx(price)


@pytest.mark.parametrize(
    ("rate", "first", "savings"),
    [
        (1, 2, [0.83, 0.938]),
        (0.7, 2, [0.506, 0.582]),
        (0.3, 4, [0.074, 0.106]),
        (0.1, None, [-0.142, -0.131]),
    ],
)
def test_savings_over_many_requests(rate, first, savings):
    assert calculate(1.25, 0.05, rate)["requests_to_profit"] == first
    assert [calculate(1.25, 0.05, rate, requests)["saving"] for requests in (10, 100)] == near(savings)


@pytest.mark.parametrize(("write", "read", "first"), [(1.9, 0.1, 3), (1, 0.1, 2), (2, 0.1, 3), (0.9, 0.1, 1)])
def test_breaking_even_is_not_yet_a_profit(write, read, first):
    assert calculate(write, read)["requests_to_profit"] == first


def test_a_unique_tail_is_always_billed():
    runs = [calculate(1.25, 0.1, None, requests, 4000, 50) for requests in (1, 2, 10, 100)]
    assert [figures["saving"] for figures in runs] == near([-0.247, 0.321, 0.775, 355_400 / 405_000])
    assert runs[0]["max_saving"] == near(0.889)


@pytest.mark.parametrize(
    ("model", "ttl_s", "expected"),
    [
        ("claude-sonnet-5-5", None, (1.25, 0.05, 512)),
        ("claude-sonnet-5", 3600, (2, 0.1, 1024)),
        ("gpt-6.1-sol", 43200, (2.5, 0.05, 1024)),
        ("gpt-4o", None, (1, 0.5, 1024)),
    ],
)
def test_a_model_gives_the_ratios(model, ttl_s, expected):
    assert model_ratios(Catalog(), model, ttl_s) == expected


@pytest.mark.parametrize(
    ("model", "ttl_s", "message"), [("nobody", None, "'nobody'"), ("gpt-6.1-sol", 3600, "offers 30m and 12h")]
)
def test_an_unknown_model_or_lifetime_is_named(model, ttl_s, message):
    with pytest.raises(OtelCacheError, match=message):
        model_ratios(Catalog(), model, ttl_s)


def test_the_command(cli):
    figures = json.loads(cli("calc", "--model", "claude-sonnet-5", "--ttl", "1h", "--format", "json").stdout)
    assert figures["break_even_reads"] == pytest.approx(1 / 0.9)
    shown = cli("calc", "--write", 1.25, "--read", 0.05, "--hit-rate", 0.3, "--requests", 10).stdout
    assert "from request 4" in shown
    assert "7.4%" in shown
    assert "--read" in cli("calc", "--write", 1.25, expect=2).stderr
