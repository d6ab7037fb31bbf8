"""Writers and a compactor are killed at random while a reader checks every acknowledged call."""

import multiprocessing
import os
import random
import time
from itertools import count

from otel_cache.store import open_store
from tests.support.stored import fetch, span

WRITERS = 3
BATCH = 20
ROUNDS = int(os.environ.get("OTEL_CACHE_TEST_KILLS", "8"))


def write_for_ever(db, writer, acknowledged):
    """Starts again from the last acknowledged batch, as a sender would, so that batches are resent."""
    for batch in count(max(acknowledged[writer] - 1, 0)):
        names = [f"{writer}.{batch}.{number}" for number in range(BATCH)]
        about = {"service": str(writer), "output_tokens": batch}
        open_store(db).write([span(f"outer {name}", distance=40, **about) for name in names])
        open_store(db).write([span(name, parent_span_id=f"outer {name}", **about) for name in names])
        acknowledged[writer] = batch + 1
        time.sleep(0.1)


def compact_for_ever(db):
    while True:
        open_store(db).compact(force=True)
        time.sleep(0.02)


def test_no_acknowledged_call_is_lost_or_doubled(tmp_path):
    processes = multiprocessing.get_context("forkserver")
    processes.set_forkserver_preload(["otel_cache.store.local.compaction", "tests.support.stored"])
    acknowledged = processes.RawArray("q", WRITERS)
    jobs = [(write_for_ever, (tmp_path, writer, acknowledged)) for writer in range(WRITERS)]
    jobs.append((compact_for_ever, (tmp_path,)))

    def start(job):
        process = processes.Process(target=job[0], args=job[1], daemon=True)
        process.start()
        return process

    open_store(tmp_path).write([span("first", output_tokens=0)])
    running = [start(job) for job in jobs]
    chance = random.Random(0)
    try:
        for _ in range(ROUNDS):
            promised = list(acknowledged)
            rows = fetch(tmp_path, "SELECT service, output_tokens, count(*) FROM stored_calls GROUP BY ALL")
            sizes = {(service, batch): size for service, batch, size in map(dict.values, rows)}
            assert max(sizes.values()) <= BATCH
            for writer, batches in enumerate(promised):
                assert [sizes.get((str(writer), batch)) for batch in range(batches)] == [BATCH] * batches
            time.sleep(chance.random() / 3)
            for victim in {chance.randrange(WRITERS), chance.choice([0, WRITERS])}:
                assert running[victim].is_alive()
                running[victim].kill()
                running[victim].join()
                running[victim] = start(jobs[victim])
    finally:
        for process in running:
            process.kill()
            process.join()
    assert min(acknowledged) > 0
