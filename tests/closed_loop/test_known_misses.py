"""Cache misses that users of other tools have reported, each in its smallest form."""

from dataclasses import replace

import pytest

from otel_cache.demo.prompt import message, text_block
from otel_cache.demo.text import prose, tool
from tests.closed_loop.judging import advised, faults, judge, tokens_of
from tests.support.prompts import Prompt
from tests.support.workloads import (
    CONVERSE,
    MESSAGES,
    Send,
    Workload,
    calls_of,
    clock,
    run,
    send_all,
    sends_of,
)

BEDROCK_MODEL = "us.anthropic.claude-sonnet-4-6"
PROMPT_FAULTS = {"volatile_value", "reordered", "edited", "breakpoint_misplaced", "history_trimmed"}


def prompt(name, turns=1, tools=0, url=MESSAGES, model="claude-sonnet-5"):
    messages = [message(("user", "assistant")[at % 2], prose(f"{name}/{at}", 1500)) for at in range(turns)]
    listed = [tool(f"{name}/tool/{number}") for number in range(tools)]
    return Prompt(url, model, listed, [text_block(prose(name, 2000))], messages)


def log_of(name, *prompts, marks=("system", "last")):
    sends = []
    for at, each in enumerate(prompts):
        for place in marks:
            each.mark(place, "5m")
        sends.append(Send(name, Workload.start_s + 5 * at, each.url.format(model=each.model), each.body()))
    return send_all(sends)


def long_jump(name):
    later = prompt(name, 5)
    later.messages[-1]["content"] += [text_block(prose(f"{name}/more/{at}", 15)) for at in range(23)]
    return log_of(name, prompt(name, 3), later)


def tools_removed(name):
    return log_of(name, prompt(name, 5, tools=4), prompt(name, 7))


def tools_swapped(name):
    later = prompt(name, tools=2)
    later.tools.reverse()
    return log_of(name, prompt(name, tools=2), later)


def properties_swapped(name):
    later = prompt(name, tools=2)
    schema = later.tools[1]["input_schema"]
    schema["properties"] = dict(reversed(schema["properties"].items()))
    return log_of(name, prompt(name, tools=2), later)


def tool_edited(name):
    later = prompt(name, 5, tools=2)
    later.tools[1]["description"] += " Ask first."
    return log_of(name, prompt(name, 3, tools=2), later)


def thinking_dropped(name):
    earlier = prompt(name, 5)
    earlier.messages[1]["content"].insert(
        0, {"type": "thinking", "thinking": "Let me see.", "signature": "c2ln"}
    )
    return log_of(name, earlier, prompt(name, 7))


def clock_on_top(name):
    return run(Workload(name, conversations=3, gap_s=(10, 10), volatile=clock, markers={"system": "5m"}))


def two_hosts(name):
    west = CONVERSE.replace("us-east-1", "us-west-2")
    turns = prompt(name, 3, 0, CONVERSE, BEDROCK_MODEL), prompt(name, 5, 0, west, BEDROCK_MODEL)
    return log_of(name, *turns)


def two_hosts_same_request(name):
    return log_of(name, prompt(name), prompt(name, url="https://gateway.example.com/v1/messages"))


def written_twice(name, **target):
    """Write, write, read: the second call reached a machine with a cold cache."""
    first, second, third = log_of(name, *(prompt(name, **target) for _ in range(3)))
    second.record["response"]["usage"] = first.record["response"]["usage"]
    return [first, second._replace(usage=first.usage), third]


def cross_region_profile(name):
    return written_twice(name, url=CONVERSE, model=BEDROCK_MODEL)


def under_the_minimum(name):
    return run(Workload(name, conversations=3, model="claude-haiku-4-5", markers={"system": "5m"}))


def ttl_shortened(name):
    """Both days ask for an hour. On the second, the usage shows five-minute writes."""
    day_one = Workload(name, conversations=12, gap_s=(600, 600), markers={"system": "1h"})
    day_two = replace(day_one, start_s=day_one.start_s + 86_400, markers={"system": "5m"})
    log = send_all(sends_of(day_one, day_two))
    for exchange in log:
        exchange.record["request"]["system"][0]["cache_control"]["ttl"] = "1h"
    return log


def parallel_workers(name):
    body = prompt(name)
    body.mark("last", "5m")
    return send_all([Send(name, Workload.start_s + at / 100, MESSAGES, body.body()) for at in range(5)])


CASES = [
    *(long_jump, tools_removed, tools_swapped, properties_swapped, tool_edited, thinking_dropped),
    *(clock_on_top, two_hosts, two_hosts_same_request, written_twice, cross_region_profile),
    *(under_the_minimum, ttl_shortened, parallel_workers),
]


@pytest.fixture(scope="module")
def logs():
    return {case.__name__: case(case.__name__) for case in CASES}


@pytest.fixture(scope="module")
def verdicts(logs, tmp_path_factory):
    return judge(tmp_path_factory.mktemp("known"), [call for log in logs.values() for call in calls_of(log)])


@pytest.mark.parametrize(
    ("name", "cause", "where"),
    [
        ("long_jump", "look_back", "messages"),
        ("tools_removed", "tool_set_changed", "tools"),
        ("tools_swapped", "reordered", "tools"),
        ("properties_swapped", "reordered", "tools"),
        ("tool_edited", "tool_set_changed", "tools"),
        ("thinking_dropped", "edited", "messages[1]"),
        ("clock_on_top", "volatile_value", "system[0]"),
        ("two_hosts", "scope_changed", ""),
        ("two_hosts_same_request", "scope_changed", ""),
        ("written_twice", "unexplained", ""),
        ("cross_region_profile", "unexplained", ""),
        ("under_the_minimum", "below_minimum", ""),
        ("ttl_shortened", "expired", ""),
        ("parallel_workers", "concurrent", ""),
    ],
)
def test_the_miss_is_named_and_placed(name, cause, where, verdicts):
    found = faults(verdicts[name])
    assert [row["cause"] for row in found[:1]] == [cause], verdicts[name]["causes"]
    assert (found[0]["where"] or "").startswith(where)


def test_a_long_jump_gets_an_intermediate_breakpoint(verdicts):
    assert verdicts["long_jump"]["action"] == "move_breakpoint"


def test_removing_the_tools_is_charged_with_the_history(verdicts):
    assert tokens_of(verdicts["tools_removed"], "tool_set_changed") == pytest.approx(
        2000 + 5 * 1500, rel=0.05
    )


def test_a_clock_costs_a_quarter_more_and_no_ttl_helps(verdicts):
    verdict = verdicts["clock_on_top"]
    assert verdict["input_cost_usd"] / verdict["uncached_cost_usd"] == pytest.approx(1.25, abs=0.01)
    assert verdict["status"] == "losing"
    assert not advised(verdict) & {"change_ttl", "keep_warm"}


@pytest.mark.parametrize("name", ["written_twice", "cross_region_profile"])
def test_a_cold_machine_is_not_blamed_on_the_prompt(name, verdicts):
    assert not {row["cause"] for row in faults(verdicts[name])} & PROMPT_FAULTS
    assert "stabilize_prefix" not in advised(verdicts[name])


def test_the_ttl_comes_from_the_reported_usage(logs, verdicts):
    day_two = sum(exchange.usage.write_tokens for exchange in logs["ttl_shortened"][12:])
    assert tokens_of(verdicts["ttl_shortened"], "expired") == pytest.approx(day_two, rel=0.01)


def test_parallel_workers_make_one_cold_start_and_four_needless_writes(logs, verdicts):
    written = logs["parallel_workers"][0].usage.write_tokens
    assert tokens_of(verdicts["parallel_workers"], "concurrent") == pytest.approx(4 * written, rel=0.01)
    assert verdicts["parallel_workers"]["action"] == "warm_first"
