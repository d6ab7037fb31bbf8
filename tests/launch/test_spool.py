import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from otel_cache.call import Call
from otel_cache.launch import drain, spool
from otel_cache.launch.runner import name_after
from otel_cache.store import open_store, upkeep
from tests.support.stored import span, stored


def test_no_record_is_lost_while_files_are_taken_under_the_writers(tmp_path):
    def write(number):
        return spool.append(str(tmp_path), spool.Record(Call(span_id=str(number))))

    seen = set()

    def empty():
        for path in spool.take(tmp_path):
            seen.update(int(record.call.span_id) for record in spool.read(path))
            path.unlink()

    with ThreadPoolExecutor(4) as pool:
        writes = [pool.submit(write, number) for number in range(1500)]
        while not all(each.done() for each in writes):
            empty()
    empty()
    promised = {number for number, each in enumerate(writes) if each.result()}
    assert promised
    assert promised <= seen


def test_a_torn_record_does_not_spoil_the_next(tmp_path):
    spool.append(str(tmp_path), spool.Record(Call(span_id="torn")))
    [path] = tmp_path.iterdir()
    path.write_bytes(path.read_bytes()[:20])
    spool.append(str(tmp_path), spool.Record(Call(span_id="whole")))
    assert [record.call.span_id for record in spool.read(path)] == ["whole"]


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("python -u jobs/nightly.py --fast", "nightly"),
        ("uv run python -m shop.worker", "shop.worker"),
        ("python -m uvicorn shop.api:app --port 80", "shop.api"),
        ("gunicorn -b localhost:8000 -c conf.py shop:create()", "shop"),
        ("/opt/bin/celery worker", "celery"),
    ],
)
def test_a_service_is_named_after_what_the_command_runs(command, name):
    assert name_after(command.split()) == name


def test_the_store_is_compacted_while_the_program_runs(tmp_path, monkeypatch):
    monkeypatch.setattr(drain, "_DRAIN_EVERY_S", 0.05)
    monkeypatch.setattr(upkeep, "COMPACT_EVERY_S", 0)
    for number in range(50):
        open_store(tmp_path).write([span(number)])
    with closing(drain.Drain(str(tmp_path), print, None)) as moving:
        spool.append(str(moving.directory), spool.Record(span("new")))
        deadline = time.monotonic() + 60
        while not any(tmp_path.glob("data/*.parquet")):
            assert time.monotonic() < deadline
            time.sleep(0.05)
    assert len(stored(tmp_path)) == 51
