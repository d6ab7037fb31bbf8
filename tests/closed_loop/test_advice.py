"""Run a workload, take the advice, apply it, and run it again: the promised saving must come true."""

from collections import defaultdict

import pytest

from tests.closed_loop.advice import follow
from tests.closed_loop.judging import advised, faults, judge
from tests.closed_loop.mixtures import is_close, is_in_range
from tests.closed_loop.scenarios import SCENARIOS
from tests.support.workloads import bill, calls_of, run, send_all

every_scenario = pytest.mark.parametrize("name", SCENARIOS)


def rerun(name, changes):
    case = SCENARIOS[name]
    return send_all(follow(case.workloads, changes), miss_rate=case.miss_rate)


def allowed(expected):
    return expected if isinstance(expected, set) else {expected}


def trace_prompts_to_workloads(verdict, senders):
    """A user finds the code behind one of a route's prompts by the findings' example traces."""
    seeds = defaultdict(set)
    for finding in verdict["findings"]:
        seeds[finding.prompt] |= {senders[trace].conversation.split("/")[1] for trace in finding.trace_ids}
    for promise in filter(None, [verdict["plan"], *verdict["fixes"]]):
        for change in promise["changes"]:
            if change["prompt"]:
                change["seeds"] = seeds[change["prompt"]]


@pytest.fixture(scope="module")
def logs():
    return {name: run(*case.workloads, miss_rate=case.miss_rate) for name, case in SCENARIOS.items()}


@pytest.fixture(scope="module")
def verdicts(logs, tmp_path_factory):
    everything = [exchange for log in logs.values() for exchange in log]
    calls = calls_of(everything)
    found = judge(tmp_path_factory.mktemp("before"), calls)
    senders = {call.trace_id: exchange.send for call, exchange in zip(calls, everything, strict=True)}
    for verdict in found.values():
        trace_prompts_to_workloads(verdict, senders)
    return found


@pytest.fixture(scope="module")
def logs_after(verdicts):
    return {name: rerun(name, found["plan"]["changes"]) for name, found in verdicts.items() if found["plan"]}


@pytest.fixture(scope="module")
def verdicts_after(logs_after, tmp_path_factory):
    calls = [call for log in logs_after.values() for call in calls_of(log)]
    return judge(tmp_path_factory.mktemp("after"), calls)


def assert_comes_true(promise, real_usd, estimated):
    close, in_range = is_close(promise, real_usd), is_in_range(promise, real_usd)
    low, promised, high = (promise[f"saving{end}_usd"] for end in ("_low", "", "_high"))
    told = " ".join(change["advice"] for change in promise["changes"])
    assert close or (estimated and in_range), (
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
    if verdict["action"] == "keep":
        assert not advised(verdict)
    else:
        assert {step["action"] for step in verdict["plan"]["steps"]} >= set(case.also), verdict["plan"]


@every_scenario
def test_the_plan_saves_what_it_promises(name, logs, verdicts, logs_after):
    if plan := verdicts[name]["plan"]:
        assert_comes_true(plan, bill(logs[name]) - bill(logs_after[name]), SCENARIOS[name].estimated)
    else:
        assert "keep" in allowed(SCENARIOS[name].action)


@every_scenario
def test_each_fix_alone_saves_what_it_promises(name, logs, verdicts):
    fixes = verdicts[name]["fixes"]
    assert fixes == sorted(fixes, key=lambda fix: -fix["saving_usd"])
    for fix in fixes:
        assert fix["saving_usd"] >= 0.02 * bill(logs[name])
        assert_comes_true(
            fix, bill(logs[name]) - bill(rerun(name, fix["changes"])), SCENARIOS[name].estimated
        )


@pytest.mark.parametrize("name", [name for name, case in SCENARIOS.items() if case.expert])
def test_the_plan_is_as_good_as_the_known_remedy(name, logs, logs_after):
    case, before = SCENARIOS[name], bill(logs[name])
    changes = [change | {"route": None, "model": case.workloads[0].model} for change in case.expert]
    assert before - bill(logs_after.get(name, logs[name])) >= 0.95 * (before - bill(rerun(name, changes)))


@pytest.mark.parametrize("name", [name for name, case in SCENARIOS.items() if case.action != "keep"])
def test_mended_traffic_is_not_told_to_go_back(name, logs, verdicts_after):
    plan = verdicts_after.get(name, {}).get("plan")
    assert plan is None or plan["saving_usd"] < 0.05 * bill(logs[name]), plan


@pytest.mark.parametrize("name", [name for name in SCENARIOS if name.startswith("healthy")])
def test_the_replay_of_healthy_traffic_matches_its_bill(name, verdicts):
    assert verdicts[name]["status"] == "paying"
    assert verdicts[name]["replay_error"] < 0.03
