"""One store, with a service for each case. A unit is the price of one uncached token."""

import pytest

from otel_cache.fingerprint import Fingerprint
from otel_cache.query.session import open_session
from otel_cache.reports.totals import service_totals
from tests.support.stored_calls import SECOND, START, at, call, store_of

UNIT = 2e-6
HOUR = 3600 * SECOND
GEMINI = {"model": "gemini-2.5-flash", "provider": "gcp.gemini"}


def marked(*points):
    """Each point is its byte offset and its flags."""
    lists = {name: [0] * len(points) for name in Fingerprint.__struct_fields__ if name.startswith("point_")}
    lists["point_bytes"], lists["point_flags"] = map(list, zip(*points, strict=True))
    zeros = dict.fromkeys(Fingerprint.__struct_fields__, 0)
    return Fingerprint(**zeros | lists | {"key_id": "k", "approximate": False, "cache_mode": None})


def unsplit(service, fingerprint):
    return call(service, 2000, 0, 2000, cache_write_long_tokens=None, fingerprint=fingerprint)


def explicit_cache(service, *later):
    cache = {**GEMINI, "cache_name": f"cachedContents/{service}"}
    yield call(service, 100_000, operation="cache_create", cache_expires_us=START + 2 * HOUR, **cache)
    for seconds in range(1, 11):
        yield call(service, 101_000, 100_000, 0, seconds, **cache)
    for operation, fields in later:
        yield call(service, seconds=1800, operation=operation, cache_name=cache["cache_name"], **fields)


def all_calls():
    yield call("inclusive", 1000, 900, 80)
    yield call("split", 1000, 0, 1000, cache_write_long_tokens=600)
    yield call("gpt", 2000, 1200, 700, model="gpt-6-sol")
    yield call("12h", 2000, 0, 2000, model="gpt-6-sol", cache_write_long_tokens=2000)
    yield call("compacted", 152_000, 0, 0, model="claude-haiku-5-5", prompt_tokens=2000)
    yield unsplit("no-markers", None)
    yield unsplit("long-marker", marked((100, 0), (400, 3)))
    yield unsplit("mixed-markers", marked((100, 3), (400, 1)))
    yield call("peak", 10**6, 0, None, model="deepseek-flash", start_us=at("2026-12-15T02:00"))
    yield call("weekend", 10**6, 0, None, model="deepseek-flash", start_us=at("2026-12-19T02:00"))
    for number in range(100):
        yield call("5m", 2000, 0, 2000, 1200 * number)
        written = 0 if number else 2000
        yield call("1h", 2000, 2000 - written, written, 1200 * number, cache_write_long_tokens=written)
    for number in range(300):
        written = 0 if number % 3 else 8200
        yield call("two-in-three", 8200, 8200 - written, written, number)
    for number in range(500):
        written = 0 if number % 4 else 25_000
        yield call("conversations", 25_000, 25_000 - written, written, number, model="claude-sonnet-5-5")
    yield from (call("off", size, 0, 0) for size in (500, 500, 500, 9000))
    yield call("marginal", 100_000, 1000, 0)
    yield call("no-usage")
    yield call("no-cache-counts", 5000)
    yield call("no-write-count", 5000, 0)
    yield call("contradictory", 20, 900, 80)
    yield call("unpriced", 1000, 900, 0, model="house-model")
    yield call("unpriced-off", 1000, 0, 0, model="house-model")
    yield call("patchy", 1000, 900, 80)
    yield call("patchy", 1000, 100, 0, model="house-model")
    yield call("patchy", 1000, 900, 0, contradictory=True)
    yield call("patchy", sample_rate=None)
    yield call("patchy", 1000, 0, 0, outcome="rejected")
    yield call("sampled", 1000, 0, 0, sample_rate=0.25)
    yield call("two-lifetimes", 3000, 0, 3000, cache_write_long_tokens=1000)
    yield call("two-lifetimes", 3000, 3000, 0, model="claude-opus-5-5")
    yield from explicit_cache("stored")
    yield from explicit_cache("deleted", ("cache_delete", {}))
    yield from explicit_cache("extended", ("cache_update", {"cache_expires_us": START + 5 * HOUR}))


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return store_of(tmp_path_factory.mktemp("store"), all_calls())


@pytest.fixture(scope="module")
def totals(store):
    with open_session(store) as session:
        return {it.service: it for it in service_totals(session)}


@pytest.mark.parametrize(
    ("service", "units"),
    [
        ("inclusive", 20 + 90 + 100),
        ("split", 1700),
        ("gpt", 1095),
        ("12h", 5000),
        ("compacted", 152_000 * 0.1 / 2),
        ("no-markers", 2500),
        ("long-marker", 4000),
        ("mixed-markers", 500 * 2 + 1500 * 1.25),
        ("peak", 150_000),
        ("weekend", 75_000),
        ("5m", 125 * 2000),
        ("1h", 11.9 * 2000),
        ("two-in-three", 300 * 8200 - 1_271_000),
    ],
)
def test_cost(totals, service, units):
    assert totals[service].input_cost_usd == pytest.approx(units * UNIT)


def test_a_hundredth_of_12500_conversations(totals):
    found = totals["conversations"]
    assert (found.uncached_cost_usd, found.input_cost_usd) == pytest.approx((25, 8.75))


def test_rates(totals):
    found = totals["inclusive"]
    assert (found.hit_rate, found.prefix_hit_rate, found.call_hit_rate) == (0.9, 900 / 980, 1)
    assert (totals["two-in-three"].reads_per_write, totals["off"].reads_per_write) == (2, None)
    assert totals["off"].below_minimum_share == 0.75


def test_status(totals):
    expected = {
        "paying": ["inclusive", "1h", "patchy", "stored"],
        "losing": ["5m", "extended"],
        "marginal": ["marginal"],
        "off": ["off", "unpriced-off", "peak"],
        "unknown": ["no-usage", "no-cache-counts", "no-write-count", "contradictory", "unpriced"],
    }
    wanted = {service: status for status, services in expected.items() for service in services}
    assert {service: totals[service].status for service in wanted} == wanted


@pytest.mark.parametrize(
    "service", ["no-usage", "no-cache-counts", "no-write-count", "contradictory", "unpriced"]
)
def test_unknown_money_is_never_zero(totals, service):
    found = totals[service]
    assert (found.input_cost_usd, found.uncached_cost_usd, found.net_saving_usd) == (None, None, None)


def test_money_covers_only_what_can_be_priced(totals):
    found = totals["patchy"]
    assert (found.calls, found.calls_without_usage, found.contradictory_calls, found.unpriced_calls) == (
        4,
        2,
        1,
        1,
    )
    assert (found.input_cost_usd, found.uncached_cost_usd) == pytest.approx((210 * UNIT, 1000 * UNIT))
    assert (found.hit_rate, found.unpriced_models) == (0.5, ["house-model"])


def test_break_even_follows_the_lifetimes_and_models(totals):
    assert totals["5m"].break_even_reads == pytest.approx(0.25 / 0.9)
    assert totals["1h"].break_even_reads == pytest.approx(1 / 0.9)
    assert totals["off"].break_even_reads == pytest.approx(0.25 / 0.9)
    # A written token costs half of $2 extra on average, and a read one saves 95% of $4.
    assert totals["two-lifetimes"].break_even_reads == pytest.approx(1 / 3.8)
    lifetimes = totals["split"].models[0].lifetimes
    assert [(it.ttl_s, it.written_tokens) for it in lifetimes] == [(300, 400), (3600, 600)]


def test_an_assumed_lifetime_is_stated(totals):
    assert "no reported TTL" in totals["no-markers"].assumptions[0]
    assert totals["split"].assumptions == []


@pytest.mark.parametrize(("service", "hours"), [("stored", 2), ("deleted", 0.5), ("extended", 5)])
def test_an_explicit_cache_costs_its_creation_and_storage(totals, service, hours):
    found = totals[service]
    assert found.calls == 10
    assert found.storage_cost_usd == pytest.approx(0.1 * hours)
    assert found.input_cost_usd == pytest.approx(0.03 + 0.1 * hours + 10 * (0.003 + 0.0003))
    assert found.break_even_reads == pytest.approx((1 + hours / 0.3) / 0.9)


def test_a_call_with_no_time_takes_todays_prices(tmp_path):
    # Its launch price was $1 a million.
    undated = call("table", 100_000, 0, 0, model="gpt-5.6-luna", start_us=0)
    with open_session(store_of(tmp_path, [undated])) as session:
        (found,) = service_totals(session)
        assert session.sql("SELECT start_time FROM calls") == [{"start_time": None}]
    assert (found.input_cost_usd, found.first_call) == (pytest.approx(0.02), None)


def test_coverage(totals, store):
    found = [(totals[it].coverage, totals[it].sample_rate) for it in ("off", "sampled", "patchy")]
    assert found == [("complete", 1), ("sampled", 0.25), ("unknown", None)]
    with open_session(store, service="patchy", sample_rate=0.1) as session:
        (stated,) = service_totals(session)
    assert (stated.coverage, stated.sample_rate) == ("sampled", pytest.approx(0.1))


def test_reads_with_unreported_writes_do_not_raise_the_rates_on_writes(tmp_path):
    calls = [call("mixed", 5000, 1000, 3000), call("mixed", 5000, 4000), call("hidden", 5000, 4000)]
    with open_session(store_of(tmp_path, calls)) as session:
        totals = [(it.hit_rate, it.prefix_hit_rate, it.reads_per_write) for it in service_totals(session)]
        rows = [
            (it["hit_rate"], it["prefix_hit_rate"], it["reads_per_write"]) for it in session.rows("hit_rate")
        ]
    assert totals == rows == [(0.8, None, None), (0.5, 0.25, pytest.approx(1 / 3))]
