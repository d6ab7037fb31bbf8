"""The receiver and the compactor are killed at random, under four writers and a reader."""

import itertools
import os
import random
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import httpx

from otel_cache.store import open_store
from tests.support.otlp import CHAT, JSON, START_NS, receiver, request, span

# Each round kills one receiver and two compactors. Raise it for a longer search.
ROUNDS = int(os.environ.get("OTEL_CACHE_TEST_KILLS", "6"))
COMPACTOR = """
import sys, otel_cache.store.local.compaction
from otel_cache.store import open_store
print(flush=True)
while True:
    open_store(sys.argv[1]).compact(force=True)
"""


class Traffic:
    def __init__(self, db):
        self.db, self.url = db, None
        self.stopped = threading.Event()
        self.acknowledged = []
        self.reads = 0

    def write(self, writer):
        """Each call has two spans, in different requests. A request is resent until it is acknowledged."""
        with httpx.Client(timeout=30) as client:
            for first in itertools.count(writer * 10**6, 10):
                numbers = range(first, first + 10)
                for copy in (0, 10**9):
                    body = request(*(self._span(number, copy) for number in numbers))
                    while not self._send(client, body):
                        if self.stopped.is_set():
                            return
                    self.acknowledged += [f"msg_{number:012}" for number in numbers]
                    time.sleep(0.05)

    def _span(self, number, copy):
        attributes = CHAT | {"gen_ai.response.id": f"msg_{number:012}"}
        return span(number + copy, attributes, start_ns=START_NS + number % 10**6 * 10**8)

    def _send(self, client, body):
        try:
            return client.post(f"{self.url}/v1/traces", content=body, headers=JSON).status_code == 200
        except httpx.TransportError:
            time.sleep(0.05)
            return False

    def check(self):
        if promised := set(self.acknowledged):
            with closing(open_store(self.db).open_engine()) as engine:
                found = [row["response_id"] for row in engine.fetch("SELECT response_id FROM stored_calls")]
            assert len(found) == len(set(found)), "a call was doubled"
            assert promised <= set(found), "an acknowledged call was lost"
            self.reads += 1

    def read(self):
        while not self.stopped.wait(0.2):
            self.check()


def test_no_acknowledged_span_is_lost_or_doubled_and_no_read_fails(tmp_path):
    chance, traffic = random.Random(1), Traffic(tmp_path)
    with ThreadPoolExecutor(5) as threads:
        work = [threads.submit(traffic.read), *(threads.submit(traffic.write, n) for n in (1, 2, 3, 4))]
        try:
            for _ in range(ROUNDS):
                with receiver(tmp_path) as server:
                    traffic.url = server.url
                    for _ in range(2):
                        command = [sys.executable, "-c", COMPACTOR, tmp_path]
                        with subprocess.Popen(command, stdout=subprocess.PIPE) as compactor:
                            compactor.stdout.readline()
                            time.sleep(chance.uniform(0.05, 0.9))
                            crashed = compactor.poll()
                            compactor.kill()
                        assert crashed is None
                    server.kill()
                    traffic.url = None
        finally:
            traffic.url = None
            traffic.stopped.set()
        for finished in work:
            finished.result()
    traffic.check()
    assert len(set(traffic.acknowledged)) > 100
    assert traffic.reads > 2
    assert list(tmp_path.glob("data/*.parquet"))
