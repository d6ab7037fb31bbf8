"""An automatic cache loses reads at random. The verdict says how many, apart from its own error."""

from dataclasses import replace

import pytest

from otel_cache.query.packs import tuning
from tests.closed_loop.judging import judge
from tests.support.workloads import CHAT, Workload, bill, calls_of, clock, run

STEADY = Workload("", url=CHAT, model="gpt-5", conversations=200, system_tokens=2000)
LOST_SHARES = (0, 0.3, 0.9)


@pytest.fixture(scope="module")
def logs():
    found = {f"loses-{it}": run(replace(STEADY, service=f"loses-{it}"), miss_rate=it) for it in LOST_SHARES}
    before = replace(STEADY, service="breaks-down", conversations=100)
    after = replace(before, start_s=before.start_s + 2700)
    found["breaks-down"] = run(before) + run(after, miss_rate=1)
    return found


@pytest.fixture(scope="module")
def verdicts(logs, tmp_path_factory):
    return judge(tmp_path_factory.mktemp("lost"), [call for log in logs.values() for call in calls_of(log)])


@pytest.mark.parametrize("lost", LOST_SHARES)
def test_the_share_of_reads_that_arrived_is_the_provider_s(lost, logs, verdicts):
    later_calls = logs[f"loses-{lost}"][1:]
    arrived = sum(it.usage.read_tokens > 0 for it in later_calls) / len(later_calls)
    assert arrived == pytest.approx(1 - lost, abs=0.1)
    assert verdicts[f"loses-{lost}"]["delivered_share"] == pytest.approx(arrived, abs=0.01)


def test_the_error_is_that_of_calls_held_out_from_the_fit(logs, verdicts):
    """The earlier half predicts that the later one reads, and the later half that the earlier does not."""
    log = logs["breaks-down"]
    saved_usd = sum(it.usage.uncached_cost_usd for it in log) - bill(log)
    assert verdicts["breaks-down"]["replay_error"] == pytest.approx(2 * saved_usd / bill(log), rel=0.05)
    assert verdicts["loses-0"]["replay_error"] < 0.001 < verdicts["loses-0.9"]["replay_error"]


def test_until_reads_can_be_measured_the_range_allows_for_losing_three_in_ten(tmp_path, monkeypatch):
    calls = calls_of(run(replace(STEADY, service="clock", conversations=20, volatile=clock)))
    verdict = judge(tmp_path, calls)["clock"]
    monkeypatch.setitem(tuning(), "unmeasured_lost_share", 0)
    plan, losing_none = verdict["plan"], judge(tmp_path, calls)["clock"]["plan"]
    assert verdict["delivered_share"] is None
    assert losing_none["saving_low_usd"] - plan["saving_low_usd"] == pytest.approx(0.3 * plan["saving_usd"])
