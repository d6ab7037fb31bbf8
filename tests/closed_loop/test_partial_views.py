"""Healthy traffic, seen only in part, must not be told to change."""

import random
from dataclasses import replace

import pytest

from otel_cache.hash_key import HashKey
from tests.closed_loop.judging import advised, faults, judge
from tests.support.workloads import RESPONSES, Workload, calls_of, clock, run

SHAPES = {
    "one-off": Workload("", conversations=400, gap_s=(60, 200), system_tokens=1500, markers={"system": "5m"}),
    "chat": Workload(
        "",
        conversations=30,
        turns=8,
        gap_s=(100, 250),
        pause_s=(60, 200),
        markers={"system": "5m", "last": "5m"},
    ),
    "gpt": Workload(
        "",
        url=RESPONSES,
        model="gpt-6-sol",
        conversations=25,
        turns=8,
        gap_s=(600, 1200),
        pause_s=(300, 900),
        markers={"system": "30m"},
    ),
}


def keys(count):
    return [HashKey.from_text(f"the key of machine {number}") for number in range(count)]


def sampled(log, stated_rate=0.1):
    rng = random.Random(1)
    calls = calls_of([exchange for exchange in log if rng.random() < 0.1])
    for call in calls:
        call.sample_rate = stated_rate
    return calls


def sampled_at_an_unknown_rate(log):
    return sampled(log, stated_rate=None)


def other_writers_unseen(log):
    """This process records all its calls, but nine more share the cache."""
    return sampled(log, stated_rate=1)


def only_the_hits_seen(log):
    return calls_of([exchange for exchange in log if exchange.usage.read_tokens][::7])


def several_hash_keys(log):
    rng, machines = random.Random(2), keys(6)
    return [calls_of([exchange], rng.choice(machines))[0] for exchange in log]


def key_replaced(log):
    old, new = keys(2)
    return calls_of(log[: len(log) // 2], old) + calls_of(log[len(log) // 2 :], new)


def started_mid_traffic(log):
    return calls_of(log[len(log) // 2 :])


def only_the_last_minutes(log):
    return calls_of(log[-6:])


VIEWS = [
    *(sampled, sampled_at_an_unknown_rate, other_writers_unseen, only_the_hits_seen),
    *(several_hash_keys, key_replaced, started_mid_traffic, only_the_last_minutes),
]
CASES = {f"{shape}-{view.__name__}": (SHAPES[shape], view) for shape in SHAPES for view in VIEWS}
FAULTY = {"sampled-clock": (replace(SHAPES["one-off"], gap_s=(2, 10), volatile=clock), sampled)}


@pytest.fixture(scope="module")
def verdicts(tmp_path_factory):
    calls = [
        call
        for name, (shape, view) in (CASES | FAULTY).items()
        for call in view(run(replace(shape, service=name)))
    ]
    return judge(tmp_path_factory.mktemp("partial"), calls)


@pytest.mark.parametrize("name", CASES)
def test_no_change_is_advised(name, verdicts):
    assert (verdicts[name]["action"], advised(verdicts[name])) == ("keep", set()), verdicts[name]["plan"]
    assert verdicts[name]["status"] == "paying"


@pytest.mark.parametrize("name", CASES)
def test_no_fault_is_invented(name, verdicts):
    assert [row for row in faults(verdicts[name], share=0.05) if row["cause"] != "unexplained"] == []


@pytest.mark.parametrize(
    ("view", "coverage"),
    [("sampled", "sampled"), ("sampled_at_an_unknown_rate", "unknown"), ("started_mid_traffic", "complete")],
)
def test_the_coverage_is_stated(view, coverage, verdicts):
    assert verdicts[f"chat-{view}"]["coverage"] == coverage


def test_a_real_fault_is_still_found_in_a_sample(verdicts):
    assert faults(verdicts["sampled-clock"])[0]["cause"] == "volatile_value"
    assert verdicts["sampled-clock"]["action"] == "stabilize_prefix"
