"""How caching is doing for each service, worked out in a child process when a scrape asks."""

import threading
import time
from pathlib import Path

import msgspec
from msgspec import Struct

from otel_cache.store.upkeep import Upkeep

# Without a write here, the figures are still redone at this age: calls may have reached the store otherwise.
_FRESH_S = 60
# Prometheus gives up after 10 s. A slower job serves the next scrape.
_SCRAPE_WAIT_S = 8
# Figures that take longer than this are kept for a multiple of the excess, to bound their share of the CPU.
_CHEAP_S = 3
_KEEP_FACTOR = 20
_RECENT_US = 3600 * 10**6

# The verdict's figures that are published, by their names there.
FIGURES = {
    "calls": "Calls that the provider accepted",
    "calls_without_usage": "Calls whose token counts are unknown",
    "unpriced_calls": "Calls to models with no known price",
    "hit_rate": "Input tokens read from the cache, as a share of all input tokens",
    "input_cost_usd": "What the input tokens cost",
    "uncached_cost_usd": "What the input tokens would have cost without caching",
    "net_saving_usd": "What caching saved, negative for a loss",
}


class ServiceFigures(Struct):
    """Each maps a service to its figures. An unknown figure is None."""

    period: dict[str, dict[str, float | None]] = {}
    recent: dict[str, dict[str, float | None]] = {}


class LatestFigures:
    def __init__(self, upkeep: Upkeep, config: Path | None) -> None:
        self._upkeep, self._config = upkeep, config
        self._figures = ServiceFigures()
        self._lock = threading.Lock()
        self._refresher: threading.Thread | None = None
        self._writes_seen = -1
        self._keep_until = self._stale_after = 0.0

    def get(self) -> ServiceFigures:
        with self._lock:
            now = time.monotonic()
            stale = now > self._stale_after or self._upkeep.writes != self._writes_seen
            if stale and now > self._keep_until and not (self._refresher and self._refresher.is_alive()):
                self._refresher = threading.Thread(target=self._refresh, daemon=True)
                self._refresher.start()
        if self._refresher:
            self._refresher.join(_SCRAPE_WAIT_S)
        return self._figures

    def _refresh(self) -> None:
        began, writes = time.monotonic(), self._upkeep.writes
        output = self._upkeep.run("figures", _encoded_figures, self._config)
        # No figure is better than an old one that looks current.
        self._figures = msgspec.json.decode(output or b"{}", type=ServiceFigures)
        ended = time.monotonic()
        self._writes_seen, self._stale_after = writes, ended + _FRESH_S
        self._keep_until = ended + _KEEP_FACTOR * (ended - began - _CHEAP_S)


def _encoded_figures(db: str, config: Path | None) -> bytes:
    # Imported here, so that only the child process loads DuckDB.
    from otel_cache.query.session import Session, open_session
    from otel_cache.reports.totals import service_totals

    def figures(session: Session) -> dict[str, dict[str, float | None]]:
        return {
            row.service: {name: getattr(row, name) for name in FIGURES} for row in service_totals(session)
        }

    now_us = time.time_ns() // 1000
    with open_session(db, config=config) as session:
        recent = session.narrowed(since_us=now_us - _RECENT_US, until_us=now_us)
        return msgspec.json.encode(ServiceFigures(period=figures(session), recent=figures(recent)))
