"""Jobs in a child process."""

import time

from otel_cache.store import open_store
from otel_cache.store.upkeep import JobEnd, Upkeep
from tests.support.stored import span


def first_job(db):
    ended = []
    upkeep = Upkeep(str(db), retention_us=1, report=ended.append)
    upkeep.start()
    deadline = time.monotonic() + 60
    while not ended and time.monotonic() < deadline:
        time.sleep(0.05)
    upkeep.stop()
    return ended[0]


def test_a_store_without_calls_is_no_failure_and_is_not_created(tmp_path):
    assert first_job(tmp_path / "absent") == JobEnd("prune", succeeded=True, message="")
    assert not (tmp_path / "absent").exists()


def test_a_failed_job_reports_its_cause_without_a_traceback(tmp_path):
    open_store(tmp_path).write([span("a")])
    (manifest := tmp_path / "manifest.json").write_text("torn")
    end = first_job(tmp_path)
    assert not end.succeeded
    assert end.message.startswith(f"{manifest} is not a store's manifest")
