"""Compacts and prunes a store in the background, for `run` and `serve`.

Each job is a short-lived process, so that it gives its memory back, and its death ends nothing else.
"""

import pickle
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from otel_cache.errors import OtelCacheError
from otel_cache.store import open_store
from otel_cache.store.engine import NoCallsError

COMPACT_EVERY_S = 60
COMPACT_AFTER_WRITES = 200
PRUNE_EVERY_S = 3600
_LOOK_EVERY_S = 0.5
# Ctrl-C kills a job up to this long before its parent stops, which is no failure to report.
_STOP_FOLLOWS_S = 1
_JOB_COMMAND = [sys.executable, "-P", "-c", f"from {__name__} import do_job; do_job()"]


class JobEnd(NamedTuple):
    job: str
    succeeded: bool
    # Why it failed, or what it warned of.
    message: str


class Upkeep:
    def __init__(
        self, db: str, retention_us: int | None = None, report: Callable[[JobEnd], None] = lambda _: None
    ) -> None:
        self._db, self._retention_us, self._report = db, retention_us, report
        self._stopped = threading.Event()
        self._lock = threading.Lock()
        self._children: set[subprocess.Popen[bytes]] = set()
        self.writes = 0

    def count_write(self) -> None:
        with self._lock:
            self.writes += 1

    def start(self) -> None:
        threading.Thread(target=self._keep_up, name="otel-cache-upkeep", daemon=True).start()

    def stop(self) -> None:
        """A compaction may be cut off at any time: it commits with one rename."""
        with self._lock:
            self._stopped.set()
            for child in self._children:
                child.kill()
                child.wait()

    def run(self, job: str, function: Callable[..., bytes | None], *arguments: object) -> bytes:
        """What `function(db, *arguments)` returns in a child process. Empty if it failed."""
        try:
            with self._lock:
                if self._stopped.is_set():
                    return b""
                pipe = subprocess.PIPE
                child = subprocess.Popen(_JOB_COMMAND, stdin=pipe, stdout=pipe, stderr=pipe)
                self._children.add(child)
        except OSError as error:
            self._report(JobEnd(job, succeeded=False, message=str(error)))
            return b""
        output, errors = child.communicate(pickle.dumps((function, (self._db, *arguments))))
        with self._lock:
            self._children.remove(child)
        message = errors.decode(errors="replace").strip()
        if not child.returncode:
            self._report(JobEnd(job, succeeded=True, message=message))
            return output
        if not self._stopped.wait(_STOP_FOLLOWS_S):
            self._report(JobEnd(job, succeeded=False, message=message or f"exit code {child.returncode}"))
        return b""

    def _keep_up(self) -> None:
        compact_at, prune_at, compacted_writes = time.monotonic() + COMPACT_EVERY_S, 0.0, 0
        while not self._stopped.wait(_LOOK_EVERY_S):
            if self._retention_us and time.monotonic() >= prune_at:
                self.run("prune", _prune, self._retention_us)
                prune_at = time.monotonic() + PRUNE_EVERY_S
            if time.monotonic() >= compact_at or self.writes - compacted_writes >= COMPACT_AFTER_WRITES:
                compacted_writes = self.writes
                self.run("compact", _compact)
                compact_at = time.monotonic() + COMPACT_EVERY_S


def _compact(db: str) -> None:
    open_store(db).compact()


def _prune(db: str, retention_us: int) -> None:
    open_store(db).prune(time.time_ns() // 1000 - retention_us)


def do_job() -> None:
    """The child's side of `Upkeep.run`. A store without calls leaves nothing to do."""
    function, arguments = pickle.load(sys.stdin.buffer)
    try:
        with suppress(NoCallsError):
            sys.stdout.buffer.write(function(*arguments) or b"")
    except OtelCacheError as error:
        sys.exit(str(error))
