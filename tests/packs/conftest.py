from dataclasses import replace

import pytest
from msgspec import structs

from otel_cache.query.packs import all_packs
from otel_cache.query.session import open_session
from tests.closed_loop.fault_mixtures import FAULTS, Mixture
from tests.closed_loop.faults import joined_history, shuffled_sentences
from tests.closed_loop.scenarios import SCENARIOS
from tests.support.workloads import Workload, calls_of, run, store, under_keys

# With the scenarios, these give every pack some rows.
FAULTS_BY_TARGET = {
    "messages": ["name per turn at the top of the system prompt", "clock"],
    "converse": ["dropped_results", "changing_tool_choice"],
    "chat": ["window_of_messages"],
    "invoke": ["regenerated_ids", "window_of_bytes"],
    "responses": ["rotated_keys"],
    "tools-last": ["picked_tools"],
}


def faulty_calls():
    by_name = {fault.name: fault for kind in FAULTS.values() for fault in kind}
    for target, names in FAULTS_BY_TARGET.items():
        mixture = Mixture(f"faulty-{target}", target, "agent", tuple(by_name[name] for name in names))
        for call in calls_of(mixture.log()):
            if target == "tools-last":
                # With no rule for the model, the order of its sections has to be told from its reads.
                call.request_model = call.model = "unlisted"
            yield call
    for alter in (joined_history, shuffled_sentences):
        chats = Workload(alter.__name__, markers={"system": "5m"}, conversations=3, turns=10, alter=alter)
        yield from calls_of(run(chats))


@pytest.fixture(scope="session")
def scenarios(tmp_path_factory):
    """A session on every scenario's calls, tuned so that the larger services are sampled."""
    calls = [call for it in SCENARIOS.values() for call in calls_of(run(*it.workloads))]
    calls += faulty_calls()
    for name in ("clock-chat", "changing-budget"):
        calls += under_keys(run(replace(SCENARIOS[name].workloads[0], service=f"{name}-in-containers")))
    for call in calls[::50]:
        call.fingerprint, call.version = None, "1"
    next(call for call in calls if call.cache_write_long_tokens).cache_write_long_tokens = None
    line = structs.replace(calls[1], source="exchange_log", response_id="imported twice")
    calls += [structs.replace(line, service=it, trace_id=it) for it in "ab"]
    with open_session(store(tmp_path_factory.mktemp("scenarios"), calls), everything=True) as session:
        sample = {"replay_limit": 1000, "sample_calls": 1000, "stratum_min_calls": 50}
        yield replace(session, tuning=sample | {"trace_id": calls[1].trace_id})


@pytest.fixture(scope="session")
def schemas(scenarios):
    return {
        name: {row["column_name"]: row["column_type"] for row in scenarios.sql(f"DESCRIBE {name}")}
        for name in [*all_packs(), "stored_calls"]
    }
