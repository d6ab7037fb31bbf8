from enum import StrEnum
from typing import Annotated

import typer

from otel_cache.cli.options import Config, Db, Service, Since, Until
from otel_cache.errors import OtelCacheError


class Kind(StrEnum):
    duckdb = "duckdb"
    parquet = "parquet"
    csv = "csv"


def command(
    target: Annotated[
        str | None, typer.Argument(help="A .duckdb, .parquet or .csv file, or a clickhouse:// address.")
    ] = None,
    output: Annotated[str | None, typer.Option("--output", "-o", metavar="FILE", help="The same.")] = None,
    db: Db = None,
    kind: Annotated[Kind | None, typer.Option("--format", help="Else the file's suffix decides.")] = None,
    service: Service = None,
    since: Since = None,
    until: Until = None,
    config: Config = None,
    force: Annotated[bool, typer.Option("--force", help="Replace the file if it exists.")] = False,
) -> None:
    """Write the stored calls to a file, or copy them to ClickHouse.

    Parquet and CSV hold the priced `calls` view. A .duckdb file also holds the fingerprints, so every report
    accepts it as --db.

    Example: otel-cache export calls.duckdb --since 30d
    """
    from otel_cache.query.session import open_session
    from otel_cache.render.output import note
    from otel_cache.render.progress import progress
    from otel_cache.store import open_store
    from otel_cache.store.export import export_file

    if bool(target) == bool(output):
        raise typer.BadParameter("name one file to write, such as calls.parquet", param_hint="TARGET")
    source, target_store = open_store(db).path, open_store(target or output)
    if source is None:
        raise OtelCacheError(
            "`export` reads a local store. On ClickHouse, use `otel-cache sql --format csv`."
        )
    if (destination := target_store.path) is None:
        from otel_cache.store.clickhouse.copy import copy_store

        if service or since or until:
            raise typer.BadParameter("a copy to ClickHouse takes the whole store", param_hint="TARGET")
        with progress("Copying") as show:
            count = copy_store(source, target_store.name, show)
        note(f"Copied {count:,} spans to {target_store.name}.")
        return
    chosen = kind or destination.suffix.lower().removeprefix(".")
    if chosen not in list(Kind):
        raise typer.BadParameter("end it in .duckdb, .parquet or .csv, or give --format", param_hint="TARGET")
    if destination.exists() and not force:
        raise OtelCacheError(f"{destination} exists. --force replaces it.")
    with (
        progress("Exporting") as show,
        open_session(
            db, service=service, since=since, until=until, config=config, everything=True
        ) as session,
    ):
        session.build("calls")
        count = export_file(session.engine, destination, chosen, show)
    note(f"Wrote {count:,} calls to {destination}.")
