"""The verdict, judged by a cache and a tokenizer that others wrote."""

from functools import cache

import pytest

from tests.closed_loop.judging import advised, faults
from tests.llama.model import write_model
from tests.llama.server import TOKENIZER, why_unavailable
from tests.llama.trial import run_trial
from tests.llama.workloads import WORKLOADS
from tests.support.variants import slow_except

pytestmark = pytest.mark.skipif(bool(why_unavailable()), reason=why_unavailable() or "")

TOLERANCE = 0.05
# By workload: the cause, where it lies, and the action that mends it.
FAULTS = {
    "clock on top": ("volatile_value", "messages[0]", "stabilize_prefix"),
    "clock on top, Messages": ("volatile_value", "system[0]", "stabilize_prefix"),
    "clock on top, no rule": ("volatile_value", "messages[0]", "stabilize_prefix"),
    "clock in the middle": ("volatile_value", "messages[0]", "stabilize_prefix"),
    "clock in the middle, Responses": ("volatile_value", "messages[0]", "stabilize_prefix"),
    "clock, tools first": ("volatile_value", "messages[0]", "stabilize_prefix"),
    "clock, tools last": ("volatile_value", "messages[0]", "stabilize_prefix"),
    "shuffled tools, tools first": ("reordered", "tools", "stabilize_prefix"),
    "shuffled tools, tools last": ("reordered", "tools", "stabilize_prefix"),
    "question first": ("volatile_text", "messages[1]", "stabilize_prefix"),
    "sliding window": ("history_trimmed", "messages[1]", "trim_in_steps"),
}
USUAL = ("healthy", "eviction", "clock on top", "shuffled tools, tools first", "sliding window")


@pytest.fixture(scope="module")
def trial_of(tmp_path_factory):
    model_file = write_model(tmp_path_factory.mktemp("model") / "tiny.gguf", TOKENIZER)
    return cache(lambda name: run_trial(WORKLOADS[name], model_file, tmp_path_factory.mktemp("trial")))


@pytest.mark.parametrize("name", slow_except(WORKLOADS, *USUAL))
def test_the_recorded_bill_is_the_servers(name, trial_of):
    verdict, bill = trial_of(name).verdict, trial_of(name).before
    assert verdict["calls"] == len(bill.usages)
    assert verdict["hit_rate"] == pytest.approx(bill.hit_rate)
    assert verdict["input_cost_usd"] == pytest.approx(bill.usd)


@pytest.mark.parametrize("name", slow_except(FAULTS, *USUAL))
def test_the_fault_is_named_and_placed_and_gets_its_repair(name, trial_of):
    cause, where, action = FAULTS[name]
    verdict = trial_of(name).verdict
    assert [(row["cause"], row["where"]) for row in faults(verdict)] == [(cause, where)]
    assert verdict["action"] == action


@pytest.mark.parametrize("name", slow_except(FAULTS, *USUAL))
def test_the_plan_keeps_its_promise(name, trial_of):
    trial = trial_of(name)
    assert trial.verdict["plan"], trial.verdict["causes"]
    assert trial.verdict["plan"]["saving_usd"] == pytest.approx(trial.real_saving_usd, rel=TOLERANCE)


@pytest.mark.parametrize("name", ["healthy", "clock at the end"])
def test_sound_prompts_get_no_repair(name, trial_of):
    verdict = trial_of(name).verdict
    assert faults(verdict) == []
    assert advised(verdict) == set()
    assert verdict["action"] == "keep"


@pytest.mark.parametrize("name", ["shuffled tools, tools first", "shuffled tools, tools last"])
def test_the_templates_order_is_not_taken_for_unrecorded_callers(name, trial_of):
    assert trial_of(name).verdict["coverage"] == "complete"


def test_eviction_is_not_blamed_on_the_prompt(trial_of):
    verdict = trial_of("eviction").verdict
    assert [row["cause"] for row in faults(verdict)] == ["unexplained"]
    assert (verdict["action"], advised(verdict)) == ("look_into", set())


def test_eviction_is_not_blamed_on_a_cache_key(trial_of):
    advice = trial_of("eviction").advice
    assert advice
    assert [sentence for sentence in advice if "cache key" in sentence] == []
