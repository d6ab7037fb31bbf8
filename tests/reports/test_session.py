import csv
import io
import json
import time

import pytest

from otel_cache.errors import OtelCacheError
from otel_cache.query import packs
from otel_cache.query.period import parse_time
from otel_cache.query.session import open_session
from otel_cache.render import numbers
from otel_cache.reports.hit_rate import hit_rates
from tests.support.stored_calls import DAY, SECOND, START, at, call, store_of
from tests.support.workloads import Workload, calls_of, run
from tests.support.workloads import store as store_calls

HOSTILE = "=[bold]\x1b[2J'"


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    calls = [
        call("support", 1000, 900, 0, route="chat", version="2"),
        call("support", 3000, 0, 3000, -3600, route="search", version="1"),
        call("support", seconds=-3600, route="search"),
        call("support", 1000, 0, 0, start_us=START - 7 * DAY),
        call("support", 9000, 0, 0, start_us=START - 7 * DAY - 1),
        call("retired", 1000, 500, 0, start_us=START - 30 * DAY),
        call(HOSTILE, 1000, 100, 0),
        call(None, 1000, 100, 0),
    ]
    return store_of(tmp_path_factory.mktemp("store"), calls)


def counts(session):
    return {row["service"]: row["calls"] for row in hit_rates(session)}


def test_the_default_period_is_the_week_up_to_the_newest_selected_call(store):
    with open_session(store) as session:
        assert counts(session) == {"support": 4, HOSTILE: 1, "unknown_service": 1}
        assert session.period.left_out == ("retired",)
        assert session.sql("SELECT count(*) AS n FROM calls") == [{"n": 8}]
        assert counts(session.narrowed(version="2")) == {"support": 1}
    for selection in ({"service": "retired"}, {"until": "2026-12-01"}):
        with open_session(store, **selection) as session:
            assert counts(session) == {"retired": 1}


@pytest.mark.parametrize(
    ("selection", "message"),
    [
        ({"service": "Suport"}, "Did you mean support"),
        ({"service": "zzz"}, "The store has .*retired, support"),
        ({"since": "2026-12-16"}, "run from 2026-11-15 12:00 to 2026-12-15 12:00"),
        ({"since": "2026-12-16", "until": "2026-12-01"}, "--since must come before"),
        ({"since": "last tuesday"}, "cannot read 'last tuesday'"),
    ],
)
def test_an_empty_selection_says_why(store, selection, message):
    with pytest.raises(OtelCacheError, match=message), open_session(store, **selection):
        pass


def test_times():
    assert parse_time("2027-01-02") == at("2027-01-02T00:00")
    assert parse_time("2027-01-02T03:00+02:00") == at("2027-01-02T01:00")
    assert parse_time("24h") == pytest.approx(time.time() * SECOND - DAY, abs=60 * SECOND)


def test_hit_rates_by_route_and_time(store):
    with open_session(store, service="support") as session:
        by_route = {
            row["route"]: (row["hit_rate"], row["calls_without_usage"])
            for row in hit_rates(session, ["route"])
        }
        by_day = [(row["time"].day, row["hit_rate"]) for row in hit_rates(session, bucket_us=DAY)]
    assert by_route == {"chat": (0.9, 0), "search": (0, 1), None: (0, 0)}
    assert by_day == [(8, 0), (15, 900 / 4000)]


def test_a_model_is_built_again_only_when_its_parameters_change(store, monkeypatch):
    def add(name, sql, materialized):
        about = {"layer": "models", "question": "", "row": "", "key": ()}
        pack = packs.Pack(name=name, sql=sql, materialized=materialized, **about)
        monkeypatch.setitem(packs.all_packs(), name, pack)

    add("tally", "SELECT count(*) AS n, random() AS build FROM counted_calls", True)
    add("shown_tally", "SELECT n FROM tally", False)
    with open_session(store) as session:
        first = session.rows("tally")
        assert session.rows("tally", unrelated=1) == first
        assert session.sql("SELECT n FROM shown_tally") == [{"n": 6}]
        assert session.rows("tally", service="support")[0]["n"] == 4
        assert session.sql("SELECT n FROM shown_tally") == [{"n": 6}]


def test_the_hit_rate_command_keeps_names_as_text(store, cli):
    done = cli("hit-rate", "--db", store, "--by", "route", "--by", "model")
    assert "=[bold]\\x1b" in done.stdout
    assert max(map(len, done.stdout.splitlines())) <= 80
    assert "2026-12-08 12:00 to 2026-12-15 12:00" in done.stderr
    assert "retired" in done.stderr
    rows = csv.DictReader(io.StringIO(cli("hit-rate", "--db", store, "--format", "csv").stdout))
    assert {row["service"]: row["hit_rate"] for row in rows}[f"'{HOSTILE}"] == "0.1"
    found = json.loads(cli("hit-rate", "--db", store, "-s", "support", "--format", "json").stdout)
    assert found["services"][0]["hit_rate"] == 900 / 5000


def test_numbers():
    amounts = [None, 0, 0.00042, -0.05, 2.216, 12345.6]
    assert [*map(numbers.usd, amounts)] == ["-", "$0.00", "$0.00042", "-$0.050", "$2.22", "$12,346"]
    assert [*map(numbers.tokens, [8200, 576_000, 999_990])] == ["8,200", "576k", "1.0M"]
    assert [*map(numbers.duration, [0.25, 31.5, 300, 43200])] == ["250 ms", "31.5 s", "5 min", "12 h"]


def test_one_call_from_a_wrong_clock_does_not_take_the_period_with_it(tmp_path):
    calls = calls_of(run(Workload("shop", conversations=30)))
    newest_us = calls[-1].start_us
    calls[0].start_us = time.time_ns() // 1000 + 400 * 86_400_000_000
    with open_session(store_calls(tmp_path, calls)) as session:
        assert (session.period.until_us, session.period.misdated_calls) == (newest_us + 1, 1)
