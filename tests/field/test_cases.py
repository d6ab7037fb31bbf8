"""Faults from public reports, billed by caches that the closed loop does not use."""

import pytest

from tests.closed_loop.judging import ACCUSATIONS, REPAIRS, advised, faults, is_near, summary
from tests.field.caches import bill
from tests.field.cases import CASES
from tests.field.trials import trials, verdicts_of

SEEDS = (1, 2)
FAULTY = {f"{name}-{seed}": case for name, case in CASES.items() for seed in SEEDS if case.action}
HEALTHY = [f"{name}-{seed}" for name, case in CASES.items() for seed in SEEDS if not case.action]
every_fault = pytest.mark.parametrize("service", FAULTY)


@pytest.fixture(scope="module")
def tried(tmp_path_factory):
    return trials(tmp_path_factory.mktemp("field"), SEEDS)


@pytest.fixture(scope="module")
def once_mended(tried, tmp_path_factory):
    return [
        verdicts_of(tmp_path_factory.mktemp(how), [getattr(tried[service], how) for service in FAULTY])
        for how in ("followed_rows", "remedied_rows")
    ]


@every_fault
def test_the_cause_place_and_action_are_right(service, tried):
    case, verdict = FAULTY[service], tried[service].verdict
    told = summary(verdict, tried[service].real_usd)
    assert verdict["input_cost_usd"] == pytest.approx(bill(tried[service].rows))
    assert verdict["action"] == case.action, told
    assert faults(verdict)[0]["cause"] in case.causes, told
    assert (faults(verdict)[0]["where"] or "").startswith(case.place or ""), told


@every_fault
def test_the_plan_keeps_its_promise_and_does_as_well_as_the_known_remedy(service, tried):
    trial = tried[service]
    plan, bill_usd, told = trial.verdict["plan"], bill(trial.rows), summary(trial.verdict, trial.real_usd)
    assert plan, told
    assert is_near(plan["saving_usd"], trial.real_usd, bill_usd), told
    assert trial.real_usd > trial.remedy_usd or is_near(trial.real_usd, trial.remedy_usd, bill_usd), told


@every_fault
def test_mended_traffic_is_not_told_the_same_again(service, once_mended):
    for verdicts in once_mended:
        assert FAULTY[service].action not in advised(verdicts[service]), verdicts[service]["plan"]


@pytest.mark.parametrize("service", HEALTHY)
def test_healthy_traffic_gets_no_repair_and_no_accusation(service, tried):
    verdict = tried[service].verdict
    # History that is pruned was edited, although that pays.
    allowed = {"edited"} if service.startswith("pruning_pays") else set()
    assert not advised(verdict) & REPAIRS
    assert verdict["action"] != "look_into"
    assert {row["cause"] for row in verdict["causes"]} & ACCUSATIONS <= allowed, verdict["causes"]
