"""`verdict`, `explain` and `gaps` as people and scripts see them."""

import csv
import json
import os

import pytest

from otel_cache.query.session import open_session
from otel_cache.reports.gaps import service_gaps
from tests.support.workloads import CHAT, Workload, bill, calls_of, run, store

CONTRACT = """service calls calls_without_usage unpriced_calls coverage status action hit_rate prefix_hit_rate
call_hit_rate reads_per_write break_even_reads input_cost_usd uncached_cost_usd net_saving_usd causes
fixes plan replay_error delivered_share"""


def assert_fits(text, lines):
    assert max(map(len, text.splitlines())) <= 80
    assert len(text.splitlines()) <= lines
    assert "\x1b" not in text


def test_the_verdict_as_json(cli, db, clock_log):
    [verdict] = json.loads(cli("verdict", "--db", db, "-s", "support", "--format", "json").stdout)["services"]
    assert verdict.keys() >= set(CONTRACT.split())
    assert (verdict["status"], verdict["action"], verdict["calls"]) == ("losing", "stabilize_prefix", 40)
    assert verdict["input_cost_usd"] == pytest.approx(bill(clock_log))
    assert verdict["plan"]["steps"] == [{"action": "stabilize_prefix", "where": "system[0]"}]
    assert verdict["plan"]["input_cost_usd"] + verdict["plan"]["saving_usd"] == pytest.approx(bill(clock_log))
    assert verdict["monthly_saving_usd"] is None


def test_one_service_fits_one_screen(cli, db):
    shown = cli("verdict", "--db", db, "--service", "support")
    assert_fits(shown.stdout, 26)
    assert shown.stdout.startswith("support: caching loses money.")
    for expected in ("volatile_value", "break-even 0.28", "Do this first", "Replay error", "75th percentile"):
        assert expected in shown.stdout
    assert "Period:" in shown.stderr


def test_the_fleet_as_a_table_and_as_csv(cli, db):
    assert_fits(cli("verdict", "--db", db).stdout, 8)
    rows = list(csv.DictReader(cli("verdict", "--db", db, "--format", "csv").stdout.splitlines()))
    assert {row["plan"]: row["top_cause"] for row in rows} == {
        "stabilize_prefix": "volatile_value",
        "change_ttl": "expired",
    }
    assert float(rows[0]["plan_saving_usd"]) > float(rows[1]["plan_saving_usd"])


def test_a_finding_leads_to_the_code_and_shows_the_providers_reason(cli, db):
    shown = cli("explain", "--db", db, "--service", "support").stdout
    assert_fits(shown, 24)
    assert shown.count("volatile_value") == 1
    for expected in (
        "volatile_value at system[0], bytes 0 to 1,0",
        "POST /chat",
        "app/chat.py:41",
        "system_changed",
    ):
        assert expected in shown


def test_a_trace_is_walked_call_by_call(cli, db):
    calls = json.loads(cli("explain", "--db", db, "--trace", "3AAAAAAA", "--format", "json").stdout)["calls"]
    assert len(calls) == 4
    for call in calls:
        assert [miss["cause"] for miss in call["misses"]] == ["volatile_value", "first_seen"]
        assert (
            sum(miss["tokens"] for miss in call["misses"]) == call["input_tokens"] - call["cache_read_tokens"]
        )
    assert_fits(cli("explain", "--db", db, "--trace", "3aaaaaaa").stdout, 24)
    assert "no call has the trace id" in cli("explain", "--db", db, "--trace", "ffffffff", expect=1).stderr


def test_gaps_mark_the_ttls(cli, db):
    services = json.loads(cli("gaps", "--db", db, "--format", "json").stdout)["services"]
    nightly = services[0]
    assert 1000 <= nightly["p50_s"] <= nightly["p75_s"] <= nightly["p95_s"] <= 1400
    assert nightly["reusable_share"]["300"] == 0
    assert nightly["reusable_share"]["1800"] == nightly["reusable_share"]["43200"] > 0.9
    shown = cli("gaps", "--db", db, "--service", nightly["service"]).stdout
    assert_fits(shown, 24)
    assert shown.index("5 min TTL") < shown.index("█") < shown.index("1 h TTL")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_diff_shows_the_text_that_broke_the_prefix(cli, tmp_path, encoding):
    for name, time in (("a", "09:05"), ("b", "09:17")):
        body = {"system": f"Be kind. It is {time}. \x1b[2J", "messages": [{"role": "user", "content": "Hi"}]}
        (tmp_path / name).write_text(json.dumps(body, indent=2), encoding=encoding)
    shown = cli("explain", "--diff", tmp_path / "a", tmp_path / "b").stdout
    assert_fits(shown, 10)
    assert "volatile_value at system[0], byte 18" in shown
    assert shown.index("It is 09:05") < shown.index("It is 09:17")


def test_text_that_the_terminal_cannot_encode_is_escaped(cli, tmp_path):
    for name in ("é", "ü"):
        (tmp_path / str(ord(name))).write_text(json.dumps({"messages": [{"role": "user", "content": name}]}))
    shown = cli(
        "explain", "--diff", *sorted(tmp_path.iterdir()), env=os.environ | {"PYTHONIOENCODING": "ascii"}
    )
    assert "\\xe9" in shown.stdout


def test_diff_names_a_file_that_it_cannot_use(cli, tmp_path):
    (tmp_path / "a").write_text('{"messages": [')
    assert (
        "a is not one JSON value" in cli("explain", "--diff", tmp_path / "a", tmp_path / "a", expect=1).stderr
    )


def test_a_call_before_the_period_counts_for_as_long_as_a_configured_ttl(tmp_path):
    config = tmp_path / "config.toml"
    config.write_text('[[rules]]\nmodel = "gpt-5"\nshort_ttl_s = 86400\n')
    daily = Workload("daily", url=CHAT, model="gpt-5", conversations=2, gap_s=(72_000, 72_000))
    calls = calls_of(run(daily))
    with open_session(store(tmp_path / "db", calls), config=config) as session:
        [gaps] = service_gaps(session.narrowed(since_us=calls[1].start_us))
    assert gaps.p50_s == 72_000
