from contextlib import closing
from typing import Annotated

import typer

from otel_cache.cli.options import Db, checked_time


def command(
    before: Annotated[
        str,
        typer.Option(
            "--before",
            "--older-than",
            metavar="WHEN",
            callback=checked_time,
            help="Delete calls that began before this: 90d or a date.",
        ),
    ],
    db: Db = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only count them.")] = False,
) -> None:
    """Delete old calls for good, and compact the rest.

    Example: otel-cache prune --before 90d
    """
    from otel_cache.query.period import format_time, parse_time
    from otel_cache.store import open_store

    if before.strip().lower().endswith("m"):
        message = f"{before!r} means minutes, not months. To delete, write days (90d), hours or a date."
        raise typer.BadParameter(message, param_hint="--before")
    store, before_us = open_store(db), parse_time(before)
    if dry_run:
        with closing(store.open_engine()) as engine:
            [old] = engine.fetch(f"SELECT count(*) AS calls FROM stored_calls WHERE start_us < {before_us}")
        count = old["calls"]
    else:
        count = store.prune(before_us)
    verb = "Would delete" if dry_run else "Deleted"
    print(f"{verb} {count:,} call{'' if count == 1 else 's'} from before {format_time(before_us)} UTC.")
