"""Schedules the work that needs DuckDB: compaction, retention and the figures for each service.

Each job is a short-lived process, so that it neither holds on to memory nor takes the receiver down with it.
"""

import logging
import subprocess
import sys
import threading
import time
from collections.abc import Callable

import msgspec

from otel_cache.server.figures import Job, ServiceFigures
from otel_cache.server.metrics import Health
from otel_cache.server.settings import Settings

COMPACT_EVERY_S = 60
COMPACT_AFTER_WRITES = 200
PRUNE_EVERY_S = 3600
# Figures are worked out for a scrape, and again if spans have arrived here or may have by another road.
FIGURES_LAST_S = 60
# Prometheus gives up after 10 s. A slower job serves the next scrape.
SCRAPE_WAIT_S = 8
# Beyond this, each second that the figures take earns them twenty in which they are not redone.
_CHEAP_S = 3

_log = logging.getLogger("otel_cache")


class Upkeep:
    def __init__(self, settings: Settings, health: Health, writes: Callable[[], int]) -> None:
        self._settings, self._health, self._writes = settings, health, writes
        self._stopped = threading.Event()
        self._lock = threading.Lock()
        self._children: set[subprocess.Popen[bytes]] = set()
        self._last_failure: dict[str, str] = {}
        self._refresher: threading.Thread | None = None
        self._figures_writes = -1
        self._keep_until = self._stale_after = 0.0

    def start(self) -> None:
        threading.Thread(target=self._compact_for_ever, name="otel-cache-upkeep", daemon=True).start()

    def stop(self) -> None:
        """A compaction may be cut off at any point: it commits with one rename."""
        with self._lock:
            self._stopped.set()
            for child in self._children:
                child.kill()
                child.wait()

    def scrape(self) -> bytes:
        with self._lock:
            now = time.monotonic()
            stale = now > self._stale_after or self._writes() != self._figures_writes
            if stale and now > self._keep_until and not (self._refresher and self._refresher.is_alive()):
                self._refresher = threading.Thread(target=self._refresh_figures, daemon=True)
                self._refresher.start()
        if self._refresher:
            self._refresher.join(SCRAPE_WAIT_S)
        return self._health.page()

    def _refresh_figures(self) -> None:
        began, writes = time.monotonic(), self._writes()
        output = self._run("figures")
        # No figure is better than an old one that looks current.
        self._health.figures = msgspec.json.decode(output or b"{}", type=ServiceFigures)
        ended = time.monotonic()
        self._figures_writes, self._stale_after = writes, ended + FIGURES_LAST_S
        self._keep_until = ended + 20 * (ended - began - _CHEAP_S)

    def _compact_for_ever(self) -> None:
        due, prune_due, seen = time.monotonic() + COMPACT_EVERY_S, 0.0, 0
        while not self._stopped.wait(0.5):
            if self._settings.retention_us and time.monotonic() >= prune_due:
                self._run("prune")
                prune_due = time.monotonic() + PRUNE_EVERY_S
            if time.monotonic() >= due or self._writes() - seen >= COMPACT_AFTER_WRITES:
                seen = self._writes()
                self._run("compact")
                due = time.monotonic() + COMPACT_EVERY_S

    def _run(self, name: str) -> bytes | None:
        settings = self._settings
        job = Job(name, settings.db, str(settings.config) if settings.config else None, settings.retention_us)
        try:
            with self._lock:
                if self._stopped.is_set():
                    return None
                child = subprocess.Popen(
                    [sys.executable, "-P", "-m", "otel_cache.server.jobs"],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.PIPE,
                )
                self._children.add(child)
        except OSError as error:
            self._failed(name, str(error))
            return None
        output, errors = child.communicate(msgspec.json.encode(job))
        with self._lock:
            self._children.remove(child)
        if child.returncode:
            self._failed(name, errors.decode(errors="replace").strip() or f"exit code {child.returncode}")
            return None
        self._last_failure.pop(name, None)
        self._health.upkeep_time.labels(name).set_to_current_time()
        if errors:
            _log.warning("%s", errors.decode(errors="replace").strip())
        return output

    def _failed(self, name: str, reason: str) -> None:
        # Ctrl-C reaches the job a moment before the receiver stops.
        if self._stopped.wait(1):
            return
        self._health.upkeep_failures.labels(name).inc()
        if self._last_failure.get(name) != reason:
            self._last_failure[name] = reason
            _log.error("the background job '%s' failed, and will be tried again: %s", name, reason)
