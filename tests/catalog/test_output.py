"""The rest of the bill. Expected amounts are in millionths of a dollar, from the providers' price lists."""

import pytest

from otel_cache.query.session import open_session
from otel_cache.render.hit_rate import print_hit_rates
from otel_cache.render.summary import share_of_bill
from otel_cache.reports.hit_rate import hit_rates
from otel_cache.reports.totals import service_totals
from tests.support.stored_calls import call, store_of

CONFIG = """
[[prices]]
model = "claude-haiku-4-5"
factor = 0.5
[[prices]]
model = "house"
input = 1
output = 3
output_above = { 5000 = 7 }
[[prices]]
model = "input-only"
input = 1
[[prices]]
model = "free"
input = 0
"""
OPUS = {"model": "claude-opus-4-8"}
VERTEX_PRO = {"model": "gemini-2.5-pro", "provider": "gcp.vertex_ai"}
# Each is a call with 100 tokens of output: its input tokens and fields, and the cost of its input and output.
CASES = {
    "standard": (1000, OPUS, 5000, 2500),
    "batch": (1000, OPUS | {"service_tier": "batch"}, 2500, 1250),
    "fast": (1000, OPUS | {"speed": "fast"}, 10_000, 5000),
    "region": (1000, OPUS | {"inference_geo": "us"}, 5500, 2750),
    "short": (200_000, VERTEX_PRO, 250_000, 1000),
    "long": (300_000, VERTEX_PRO, 750_000, 1500),
    "discount": (1000, {"model": "claude-haiku-4-5"}, 500, 250),
    "own": (1000, {"model": "house"}, 1000, 300),
    "own long": (6000, {"model": "house"}, 6000, 700),
    "free": (1000, {"model": "free"}, 0, 0),
    "no output price": (1000, {"model": "input-only"}, 1000, None),
    "speech": (1000, {"model": "gpt-audio", "provider": "openai"}, 2500, None),
    "no count": (1000, OPUS | {"output_tokens": None}, 5000, None),
    "cut off": (1000, OPUS | {"outcome": "incomplete"}, 5000, None),
}


def all_calls():
    for name, (tokens, fields, _, _) in CASES.items():
        yield call(name, tokens, 0, 0, **{"output_tokens": 100} | fields)
    yield call("partly", 1000, 0, 0, route="counted", output_tokens=100, **OPUS)
    yield call("partly", 1000, 0, 0, 1, route="uncounted", output_tokens=None, **OPUS)
    yield call("no input cost", 1000, 0, 0, output_tokens=100, **OPUS)
    yield call("no input cost", 1000, None, None, 1, output_tokens=100, **OPUS)


@pytest.fixture(scope="module")
def session(tmp_path_factory):
    folder = tmp_path_factory.mktemp("output")
    (folder / "config.toml").write_text(CONFIG)
    with open_session(store_of(folder / "db", all_calls()), config=folder / "config.toml") as opened:
        yield opened


@pytest.fixture(scope="module")
def totals(session):
    return {it.service: it for it in service_totals(session)}


def dollars(*millionths):
    return [None if it is None else pytest.approx(it / 1e6) for it in millionths]


@pytest.mark.parametrize("name", CASES)
def test_output_is_priced_on_the_terms_of_the_input(totals, name):
    *_, input_cost, output_cost = CASES[name]
    total = None if output_cost is None else input_cost + output_cost
    found = totals[name]
    assert [found.input_cost_usd, found.output_cost_usd, found.total_cost_usd] == dollars(
        input_cost, output_cost, total
    )


def test_a_part_is_not_shown_as_the_whole(totals):
    for name, expected in {"partly": (None, None, 12_500), "no input cost": (5000, None, 10_000)}.items():
        found = totals[name]
        assert [found.output_cost_usd, found.total_cost_usd, found.known_cost_usd] == dollars(*expected)


def test_a_savings_share_of_the_bill_is_exact_bounded_or_unknown(totals):
    shares = [share_of_bill(0.003, [totals[name]]) for name in ("standard", "partly", "no count")]
    assert shares == ["40%", "at most 24%", None]
    assert share_of_bill(0.003, [totals["standard"], totals["no count"]]) == "at most 24%"


def test_hit_rates_have_the_dollars_of_each_group(session):
    rows = {(it["service"], it["route"]): it for it in hit_rates(session, ["route"])}
    names = ("input_cost_usd", "output_cost_usd", "total_cost_usd")
    assert [rows["partly", "counted"][it] for it in names] == dollars(5000, 2500, 7500)
    assert [rows["partly", "uncounted"][it] for it in names] == dollars(5000, None, None)
    whole = {it["service"]: it["total_cost_usd"] for it in hit_rates(session)}
    assert (whole["partly"], whole["no input cost"]) == (None, None)


def test_hit_rates_mark_a_count_of_calls_that_is_a_lower_bound(tmp_path, capsys):
    sums = [call("counted", 900, is_sum=True, summed_calls=7), call("not", 900, is_sum=True)]
    with open_session(store_of(tmp_path, sums)) as session:
        print_hit_rates(hit_rates(session))
    lines = [line.split()[:2] for line in capsys.readouterr().out.splitlines()]
    assert [it for it in lines if it[0] in ("counted", "not")] == [["counted", "7"], ["not", ">=1"]]


def test_hit_rates_mark_a_bill_that_is_a_lower_bound(session, capsys):
    rows = {it["service"]: it for it in hit_rates(session)}
    assert [rows[it]["known_cost_usd"] for it in ("partly", "no input cost")] == dollars(12_500, 10_000)
    for service, is_lower_bound in {"partly": True, "standard": False}.items():
        print_hit_rates([rows[service]])
        shown = capsys.readouterr()
        assert (">=$" in shown.out, "lower bound" in shown.err) == (is_lower_bound, is_lower_bound)
