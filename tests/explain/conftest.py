import pytest

from tests.support.workloads import Workload, calls_of, clock, run, store


@pytest.fixture(scope="session")
def clock_log():
    """Ten conversations of four turns, with a clock at the top of the system prompt."""
    markers = {"system": "5m", "last": "5m"}
    return run(
        Workload("support", route="POST /chat", markers=markers, volatile=clock, conversations=10, turns=4)
    )


@pytest.fixture(scope="session")
def db(clock_log, tmp_path_factory):
    calls = calls_of(clock_log)
    for call, exchange in zip(calls, clock_log, strict=True):
        call.call_site, call.miss_reason = "app/chat.py:41", "system_changed"
        call.trace_id = f"{int(exchange.send.conversation.rpartition('/')[2]):x}".ljust(32, "a")
    sparse = Workload("nightly\x1b[31m", markers={"system": "5m"}, gap_s=(1000, 1400), conversations=20)
    return store(tmp_path_factory.mktemp("explain"), calls + calls_of(run(sparse)))
