"""Run a workload, take the advice, apply it, and run it again: the promised saving must come true."""

import pytest

from tests.closed_loop.judging import (
    advised,
    faults,
    has_split,
    is_close,
    is_in_range,
    judge,
    real_saving,
    rerun,
)
from tests.closed_loop.scenarios import SCENARIOS
from tests.support.workloads import bill, calls_of, run

every_scenario = pytest.mark.parametrize("name", SCENARIOS)
WITHOUT_A_PLAN = {"keep", "look_into"}


def allowed(expected):
    return expected if isinstance(expected, set) else {expected}


@pytest.fixture(scope="module")
def logs():
    return {name: run(*case.workloads, miss_rate=case.miss_rate) for name, case in SCENARIOS.items()}


@pytest.fixture(scope="module")
def verdicts(logs, tmp_path_factory):
    return judge(tmp_path_factory.mktemp("before"), [call for log in logs.values() for call in calls_of(log)])


@pytest.fixture(scope="module")
def logs_after(logs, verdicts):
    return {
        name: rerun(logs[name], found["plan"]["changes"], miss_rate=SCENARIOS[name].miss_rate)
        for name, found in verdicts.items()
        if found["plan"]
    }


@pytest.fixture(scope="module")
def verdicts_after(logs_after, tmp_path_factory):
    calls = [call for log in logs_after.values() for call in calls_of(log)]
    return judge(tmp_path_factory.mktemp("after"), calls)


def assert_comes_true(promise, real_usd, estimated):
    close, in_range = is_close(promise, real_usd), is_in_range(promise, real_usd)
    low, promised, high = (promise[f"saving{end}_usd"] for end in ("_low", "", "_high"))
    told = " ".join(change["advice"] for change in promise["changes"])
    # A split is priced midway between two positions, and made at the first of them.
    assert close or ((estimated or has_split(promise)) and in_range), (
        f"saved {real_usd:.4f}, not {promised:.4f} ({low:.4f} to {high:.4f}): {told}"
    )


@every_scenario
def test_the_bill_and_every_unread_token_are_accounted_for(name, logs, verdicts):
    usages, verdict = [exchange.usage for exchange in logs[name]], verdicts[name]
    assert verdict["input_cost_usd"] == pytest.approx(bill(logs[name]))
    assert verdict["uncached_cost_usd"] == pytest.approx(sum(usage.uncached_cost_usd for usage in usages))
    unread = sum(usage.input_tokens - usage.read_tokens for usage in usages)
    assert sum(row["tokens"] for row in verdict["causes"]) == unread


@every_scenario
def test_the_cause_is_named(name, verdicts):
    case, found = SCENARIOS[name], faults(verdicts[name])
    assert (found[0]["cause"] if found else None) in allowed(case.cause), verdicts[name]["causes"]
    if case.where:
        assert found[0]["where"].startswith(case.where)


@every_scenario
def test_the_action_is_right(name, verdicts):
    case, verdict = SCENARIOS[name], verdicts[name]
    assert verdict["action"] in allowed(case.action), verdict["plan"]
    if verdict["action"] in WITHOUT_A_PLAN:
        assert not advised(verdict)
    else:
        assert {step["action"] for step in verdict["plan"]["steps"]} >= set(case.also), verdict["plan"]


@every_scenario
def test_the_plan_saves_what_it_promises(name, logs, verdicts, logs_after):
    if plan := verdicts[name]["plan"]:
        assert_comes_true(plan, bill(logs[name]) - bill(logs_after[name]), SCENARIOS[name].estimated)
    else:
        assert WITHOUT_A_PLAN.intersection(allowed(SCENARIOS[name].action))


@every_scenario
def test_each_fix_alone_saves_what_it_promises(name, logs, verdicts):
    fixes = verdicts[name]["fixes"]
    assert fixes == sorted(fixes, key=lambda fix: -fix["saving_usd"])
    for fix in fixes:
        assert fix["saving_usd"] >= 0.02 * bill(logs[name])
        assert_comes_true(
            fix,
            real_saving(logs[name], fix["changes"], miss_rate=SCENARIOS[name].miss_rate),
            SCENARIOS[name].estimated,
        )


@pytest.mark.parametrize("name", [name for name, case in SCENARIOS.items() if case.expert])
def test_the_plan_is_as_good_as_the_known_remedy(name, logs, logs_after):
    case, log = SCENARIOS[name], logs[name]
    changes = [{"route": None, "model": case.workloads[0].model, "edit": edit} for edit in case.expert]
    remedy_usd = real_saving(log, changes)
    assert bill(log) - bill(logs_after.get(name, log)) >= 0.95 * remedy_usd > 0


@pytest.mark.parametrize(
    "name", [name for name, case in SCENARIOS.items() if case.action not in WITHOUT_A_PLAN]
)
def test_mended_traffic_is_not_told_to_go_back(name, logs, verdicts_after):
    plan = verdicts_after.get(name, {}).get("plan")
    assert plan is None or plan["saving_usd"] < 0.05 * bill(logs[name]), plan


@pytest.mark.parametrize("name", [name for name in SCENARIOS if name.startswith("healthy")])
def test_the_replay_of_healthy_traffic_matches_its_bill(name, verdicts):
    assert verdicts[name]["status"] == "paying"
    assert verdicts[name]["replay_error"] < 0.03
