import sys
from contextlib import suppress
from typing import Annotated

import typer

from otel_cache.cli.options import Config, Db, Format, Output, Service, Since, Until
from otel_cache.errors import OtelCacheError


def command(
    statement: Annotated[
        str | None, typer.Argument(metavar="SQL", help="In DuckDB's dialect; - reads it from stdin.")
    ] = None,
    db: Db = None,
    output: Output = Format.table,
    service: Service = None,
    since: Since = None,
    until: Until = None,
    config: Config = None,
    script: Annotated[
        bool, typer.Option("--script", help="Print statements that open the store in the DuckDB shell.")
    ] = False,
) -> None:
    """Run SQL on everything stored.

    `calls` has one row for each call, and any query pack can be named as a table. --service, --since and
    --until narrow `selected_calls` and the packs built on it, never `calls`.

    Example: otel-cache sql "SELECT model, sum(input_cost_usd) FROM calls GROUP BY model"
    """
    from otel_cache.query.notebook import shell_script
    from otel_cache.query.session import open_session
    from otel_cache.render.progress import progress
    from otel_cache.render.rows import print_rows

    text = (sys.stdin.read() if statement == "-" else statement or "").strip()
    if not text and not script:
        raise typer.BadParameter('give a statement, such as "SELECT count(*) FROM calls"', param_hint="SQL")
    with open_session(
        db, service=service, since=since, until=until, config=config, everything=True
    ) as session:
        if script:
            print(shell_script(session, text), end="")
            return
        with progress("Running the query"):
            rows = session.sql(text)
        columns = []
        if not rows and output is Format.csv and ";" not in text.removesuffix(";"):
            # Only a query has columns.
            with suppress(OtelCacheError):
                columns = [row["column_name"] for row in session.sql(f"DESCRIBE {text}")]
    print_rows(rows, output, columns)
