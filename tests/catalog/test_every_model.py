"""Whatever prices a listed model has or lacks, its service gets a verdict."""

import pytest
from genai_prices.data import providers
from msgspec.structs import replace

from tests.closed_loop.judging import judge
from tests.support.workloads import CHAT, Workload, calls_of, clock, run

LISTED = {f"{it.id}/{model.id}": (it.id, model.id) for it in providers for model in it.models}
CALLS = 4


@pytest.fixture(scope="module")
def unread_calls():
    """A clock spoils every call, so there is a repair to price and no read."""
    return calls_of(run(Workload("any", url=CHAT, model="gpt-5", conversations=CALLS, volatile=clock)))


def served_by(calls, service, provider, model):
    named = {"service": service, "provider": provider, "model": model, "request_model": model, "host": None}
    return [replace(call, trace_id=f"{service}/{call.trace_id}", **named) for call in calls]


@pytest.mark.slow
def test_every_model_in_the_price_list_gives_a_verdict(unread_calls, tmp_path):
    calls = [call for name, seller in LISTED.items() for call in served_by(unread_calls, name, *seller)]
    verdicts = judge(tmp_path, calls)
    assert {name: verdict["calls"] for name, verdict in verdicts.items()} == dict.fromkeys(LISTED, CALLS)


def test_without_a_read_price_the_bill_is_known_and_no_saving_is(unread_calls, tmp_path):
    verdict = judge(tmp_path, served_by(unread_calls, "legacy", "openai", "gpt-4o-2024-05-13"))["legacy"]
    # OpenAI lists this model at $5 a million, with no discount for a read.
    assert verdict["input_cost_usd"] == pytest.approx(sum(it.input_tokens for it in unread_calls) * 5e-6)
    assert (verdict["plan"], verdict["fixes"]) == (None, [])
    assert {cause["cost_usd"] for cause in verdict["causes"]} == {None}


def test_a_model_with_prices_and_no_rule_gets_a_plan(unread_calls, tmp_path):
    config = tmp_path / "config.toml"
    config.write_text('[[prices]]\nmodel = "tiny"\ninput = 100\nread = 10\n')
    calls = [replace(it, host="127.0.0.1") for it in served_by(unread_calls, "own", "openai", "tiny")]
    plan = judge(tmp_path / "db", calls, config=config)["own"]["plan"]
    assert [step["action"] for step in plan["steps"]] == ["stabilize_prefix"]
