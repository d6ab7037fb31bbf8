"""A large store is replayed in part. The totals stay exact, and the estimates must hold what is real."""

from dataclasses import replace

import pytest

from otel_cache.advice.verdict import verdicts
from otel_cache.query.session import open_session
from otel_cache.reports.workload import FROM_A_SAMPLE
from tests.support.workloads import Workload, calls_of, clock, run, store

SMALL = {"system_tokens": 1100, "question_tokens": 20, "conversations": 300, "turns": 3}
SMALL_SAMPLE = {"replay_limit": 1500, "sample_calls": 375, "stratum_min_calls": 5}
WORKLOADS = [
    Workload("clock", markers={"system": "5m", "last": "5m"}, volatile=clock, gap_s=(1, 9), **SMALL),
    Workload("pauses", markers={"system": "5m", "last": "5m"}, gap_s=(100, 900), pause_s=(60, 900), **SMALL),
    Workload("healthy", markers={"system": "5m", "last": "5m"}, gap_s=(1, 9), **SMALL),
]


@pytest.fixture(scope="module")
def both(tmp_path_factory):
    db = store(tmp_path_factory.mktemp("large"), [call for it in WORKLOADS for call in calls_of(run(it))])
    with open_session(db) as session:
        sessions = session, replace(session, tuning=SMALL_SAMPLE)
        return [{verdict.service: verdict for verdict in verdicts(it)} for it in sessions]


@pytest.mark.parametrize("service", [workload.service for workload in WORKLOADS])
def test_a_sample_gives_the_same_verdict(both, service):
    whole, sampled = (found[service] for found in both)
    assert (FROM_A_SAMPLE in whole.notes, FROM_A_SAMPLE in sampled.notes) == (False, True)
    assert sampled.totals == whole.totals
    assert sampled.action == whole.action
    assert (
        sum(cause.tokens for cause in sampled.causes)
        == whole.totals.input_tokens - whole.totals.cache_read_tokens
    )
    assert sampled.causes[0].cause == whole.causes[0].cause
    assert sampled.replay_error < 0.01
    if whole.plan:
        assert sampled.plan.saving_low_usd <= whole.plan.saving_usd <= sampled.plan.saving_high_usd
