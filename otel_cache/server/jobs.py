"""One background job of the receiver, in a process of its own: the job on stdin, its result on stdout."""

import sys
import time
from pathlib import Path

import msgspec

from otel_cache.errors import OtelCacheError
from otel_cache.server.figures import FIGURES, Job, ServiceFigures
from otel_cache.store.location import resolve
from otel_cache.store.maintenance import compact_if_due, prune

_HOUR_US = 3600 * 10**6


def service_figures(job: Job, now_us: int) -> ServiceFigures:
    from otel_cache.query.session import Session, open_session
    from otel_cache.reports.totals import service_totals

    def figures(session: Session) -> dict[str, dict[str, float | None]]:
        return {
            row.service: {name: getattr(row, name) for name in FIGURES} for row in service_totals(session)
        }

    with open_session(job.db, config=job.config) as session:
        recent = session.narrowed(since_us=now_us - _HOUR_US, until_us=now_us)
        return ServiceFigures(figures(session), figures(recent))


def main() -> None:
    job = msgspec.json.decode(sys.stdin.buffer.read(), type=Job)
    location, now_us = resolve(job.db), time.time_ns() // 1000
    if isinstance(location, Path) and not any(location.glob("*/*.parquet")):
        return
    try:
        if job.name == "figures":
            sys.stdout.buffer.write(msgspec.json.encode(service_figures(job, now_us)))
        elif job.name == "prune" and job.retention_us:
            prune(job.db, now_us - job.retention_us)
        else:
            compact_if_due(job.db)
    except OtelCacheError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
