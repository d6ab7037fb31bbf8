"""What every report command does before and after its own work."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from otel_cache.query.session import Session


@contextmanager
def report_session(
    db: str | None,
    service: str | None,
    since: str | None,
    until: str | None,
    config: Path | None = None,
    sample_rate: float | None = None,
    *,
    exact: bool = False,
    from_start: bool = False,
    as_running: bool = False,
) -> Iterator["Session"]:
    """Shows a progress bar while the block runs, and the period after it. Print results after the block."""
    from otel_cache.query.session import open_session
    from otel_cache.render.output import print_period
    from otel_cache.render.progress import progress

    with (
        progress("Reading calls"),
        open_session(
            db,
            service=service,
            since=since,
            until=until,
            config=config,
            sample_rate=sample_rate,
            from_start=from_start,
        ) as session,
    ):
        view = session.exact() if exact else session
        if as_running:
            from otel_cache.regressions import running

            view = running.as_running(view)
        yield view
    print_period(session.period)
