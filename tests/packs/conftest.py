from dataclasses import replace

import pytest

from otel_cache.query.packs import all_packs
from otel_cache.query.session import open_session
from tests.closed_loop.scenarios import SCENARIOS
from tests.support.workloads import calls_of, run, store


@pytest.fixture(scope="session")
def scenarios(tmp_path_factory):
    """A session on every scenario's calls, tuned so that the larger services are sampled."""
    calls = [call for it in SCENARIOS.values() for call in calls_of(run(*it.workloads))]
    for call in calls[::50]:
        call.fingerprint, call.version = None, "1"
    with open_session(store(tmp_path_factory.mktemp("scenarios"), calls), everything=True) as session:
        sample = {"replay_limit": 1000, "sample_calls": 1000, "stratum_min_calls": 50}
        yield replace(session, tuning=sample | {"trace_id": calls[1].trace_id})


@pytest.fixture(scope="session")
def schemas(scenarios):
    return {
        name: {row["column_name"]: row["column_type"] for row in scenarios.sql(f"DESCRIBE {name}")}
        for name in all_packs()
    }
