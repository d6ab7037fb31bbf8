"""The SQL replay against the sequential model, on traffic that no scenario was written for."""

import pytest

from otel_cache.query.session import open_session
from tests.closed_loop.judging import judge
from tests.support.predictions import predictions
from tests.support.workloads import bill, calls_of, send_all
from tests.support.workloads_random import random_sends

CASES = [
    (target, seed)
    for target, seeds in {"claude": 10, "converse": 2, "openai": 4, "automatic": 2}.items()
    for seed in range(seeds)
]
every_case = pytest.mark.parametrize(("target", "seed"), CASES)


@pytest.fixture(scope="module")
def logs():
    return {case: send_all(list(random_sends(*case))) for case in CASES}


@pytest.fixture(scope="module")
def db(tmp_path_factory):
    return tmp_path_factory.mktemp("random")


@pytest.fixture(scope="module")
def verdicts(logs, db):
    return judge(db, [call for log in logs.values() for call in calls_of(log)])


@pytest.fixture(scope="module")
def predicted(verdicts, db):
    with open_session(db, since="2026-01-01") as session:
        rows = predictions(session)
    return {
        name: [row["predicted_read_tokens"] for row in rows if row["service"] == name] for name in verdicts
    }


@every_case
def test_the_replayed_bill_is_the_real_one(target, seed, logs, verdicts):
    verdict = verdicts[f"{target}-{seed}"]
    assert verdict["input_cost_usd"] == pytest.approx(bill(logs[target, seed]))
    assert verdict["replay_error"] <= 0.03
    # This provider loses nothing, so a lower share would be of reads that were wrongly predicted.
    assert verdict["delivered_share"] >= 0.97


@every_case
def test_reads_are_predicted_call_by_call(target, seed, logs, predicted):
    log = logs[target, seed]
    reads = zip(predicted[f"{target}-{seed}"], log, strict=True)
    missed_by = sum(abs(read - call.usage.read_tokens) for read, call in reads)
    assert missed_by <= 0.03 * sum(call.usage.input_tokens for call in log)


@every_case
def test_every_unread_token_has_a_cause_and_few_are_unexplained(target, seed, logs, verdicts):
    causes = verdicts[f"{target}-{seed}"]["causes"]
    unread = sum(call.usage.input_tokens - call.usage.read_tokens for call in logs[target, seed])
    assert sum(row["tokens"] for row in causes) == unread
    absent = (
        "unexplained",
        "not_honored",
        "volatile_value",
        "reordered",
        "scope_changed",
        "settings_changed",
    )
    assert sum(row["tokens"] for row in causes if row["cause"] in absent) <= 0.05 * unread, causes
