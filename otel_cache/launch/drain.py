"""Moves spooled calls to the store while the application runs, and counts them."""

import os
import shutil
import tempfile
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from hashlib import blake2s
from pathlib import Path
from threading import Event, Thread

from filelock import FileLock

from otel_cache.call import Call
from otel_cache.launch import spool
from otel_cache.launch.child import SPOOL_BYPASSED
from otel_cache.store import open_store
from otel_cache.store.upkeep import Upkeep

_DRAIN_EVERY_S = 1
_RETRY_EVERY_S = 10
_BATCH_CALLS = 20_000
# The temporary directory may be memory, or a disk that the application needs.
MAX_WAITING_BYTES = 256 << 20
# What a file takes on the disk, however short.
_SMALLEST_FILE_BYTES = 4096


@dataclass
class Tally:
    calls: Counter[str] = field(default_factory=Counter)
    rejected: int = 0
    without_usage: int = 0
    # Of the calls that report both.
    input_tokens: int = 0
    read_tokens: int = 0
    # The names of the marks that the application's processes left.
    marks: set[str] = field(default_factory=set)
    # Why calls are still in the spool.
    problem: str | None = None
    waiting: int = 0
    dropped: int = 0

    def add(self, call: Call) -> None:
        if call.outcome == "rejected":
            self.rejected += 1
        elif call.operation == "inference":
            self.calls[call.service or ""] += 1
            if call.input_tokens is None:
                self.without_usage += 1
            elif call.cache_read_tokens is not None:
                self.input_tokens += call.input_tokens
                self.read_tokens += call.cache_read_tokens


class Drain:
    def __init__(
        self, db: str, warn: Callable[[str], None], forward: Callable[[spool.Record], None] | None
    ) -> None:
        self._db = db
        self._warn = warn
        self._forward = forward
        self._prefix = f"otel-cache-{blake2s(os.fsencode(db), digest_size=6).hexdigest()}-"
        self.directory = Path(tempfile.mkdtemp(prefix=self._prefix))
        self._lock = FileLock(self.directory / "lock", thread_local=False)
        self._lock.acquire()
        self._waiting_bytes = 0
        self._upkeep = Upkeep(db)
        self._tally = Tally()
        # A record may be written twice, into files that are taken one after the other.
        self._just_seen: set[str] = set()
        self._stopping = Event()
        self._thread = Thread(target=self._drain_regularly, daemon=True)
        self._thread.start()

    def close(self) -> Tally:
        self._stopping.set()
        self._thread.join()
        with suppress(OSError):
            # From here on, a process that outlives us finds no spool and writes to the store itself.
            self.directory = self.directory.rename(f"{self.directory}-ended")
        self._tally.marks = {path.name for path in self.directory.glob("*")}
        if not self.directory.is_dir():
            self._tally.marks.add(SPOOL_BYPASSED)
        self._drain()
        # Any sooner, and a run that starts now would take our last calls as abandoned.
        self._lock.release()
        self._upkeep.stop()
        if self._tally.problem is None:
            shutil.rmtree(self.directory, ignore_errors=True)
            # Only a matter of speed, and every report tries again.
            with suppress(Exception):
                open_store(self._db).compact()
        return self._tally

    def _drain_regularly(self) -> None:
        self._adopt_abandoned()
        while not self._stopping.wait(_RETRY_EVERY_S if self._tally.problem else _DRAIN_EVERY_S):
            had_problem = self._tally.problem
            self._drain()
            if self._tally.problem and not had_problem:
                self._warn(f"{self._tally.problem} Calls wait in {self.directory}.")

    def _drain(self) -> None:
        seen: set[str] = set()
        try:
            for path in spool.take(self.directory):
                self._admit(path, seen)
            self._just_seen = seen or self._just_seen
            self._store(self.directory)
            self._tally.problem, self._tally.waiting, self._waiting_bytes = None, 0, 0
        # Whatever went wrong, `run` still owes its caller the application's exit code.
        except Exception as error:
            self._tally.problem = str(error) or type(error).__name__

    def _admit(self, path: Path, seen: set[str]) -> None:
        is_kept = self._tally.problem is None or self._waiting_bytes < MAX_WAITING_BYTES
        for record in spool.read(path):
            call = record.call
            if call.span_id in seen or call.span_id in self._just_seen:
                continue
            seen.add(call.span_id)
            if is_kept:
                self._tally.add(call)
                self._tally.waiting += 1
            else:
                self._tally.dropped += 1
            if record.forward and self._forward:
                self._forward(record)
        if is_kept:
            self._waiting_bytes += max(path.stat().st_size, _SMALLEST_FILE_BYTES)
        else:
            path.unlink()

    def _store(self, directory: Path) -> None:
        waiting = list(directory.glob("*.taken"))
        while waiting:
            files: list[Path] = []
            calls: list[Call] = []
            while waiting and len(calls) < _BATCH_CALLS:
                files.append(waiting.pop())
                calls += (record.call for record in spool.read(files[-1]))
            open_store(self._db).write(calls)
            # A program that makes no calls pays for no compaction.
            if not self._upkeep.writes:
                self._upkeep.start()
            self._upkeep.count_write()
            for path in files:
                path.unlink(missing_ok=True)

    def _adopt_abandoned(self) -> None:
        """Stores what an earlier run on this store left behind, because it was killed or could not write."""
        for directory in self.directory.parent.glob(f"{self._prefix}*"):
            # Its run is alive and holds the lock, or it cannot be stored yet. Either way it stays.
            with suppress(Exception):
                if directory != self.directory and self._is_ours(directory) and _was_used(directory):
                    with FileLock(directory / "lock", timeout=0):
                        spool.take(directory)
                        self._store(directory)
                    _remove_if_drained(directory)

    def _is_ours(self, directory: Path) -> bool:
        return not directory.is_symlink() and directory.stat().st_uid == self.directory.stat().st_uid


def _was_used(directory: Path) -> bool:
    """Otherwise its run may be about to take the lock."""
    return any(path.name != "lock" for path in directory.iterdir())


def _remove_if_drained(directory: Path) -> None:
    for path in directory.iterdir():
        if not path.suffix:
            path.unlink()
    directory.rmdir()
