import shlex
from typing import Annotated

import typer

from otel_cache.cli.commands import verdict
from otel_cache.cli.options import Format, Output
from otel_cache.errors import OtelCacheError


def command(
    db: Annotated[
        str | None,
        typer.Option(
            "--db", metavar="DIR", help="A new directory for the demo's store. Yours is never used."
        ),
    ] = None,
    output: Output = Format.table,
) -> None:
    """Sample services and their verdicts, with no key and no network.

    Example: otel-cache demo
    """
    from otel_cache.demo.services import DAYS, REGRESSED_SERVICE
    from otel_cache.demo.store import default_directory, fill
    from otel_cache.render.output import note
    from otel_cache.render.progress import progress
    from otel_cache.store import open_store

    directory = open_store(db or default_directory()).path
    if directory is None:
        raise OtelCacheError("the demo keeps its store in a directory. Name a new one with --db.")
    with progress("Simulating traffic"):
        calls = fill(directory)
    note(f"This traffic is simulated: {calls:,} calls over {DAYS} days, to a model of the providers' caches.")
    verdict.command(db=str(directory), output=output)

    store = f"--db {shlex.quote(str(directory))}"
    suggestions = [
        *(f"{name} --service {REGRESSED_SERVICE}" for name in ("verdict", "explain", "compare")),
        "gaps --service alert-summary",
        "report --output demo.html",
    ]
    note("\nTry next:\n" + "\n".join(f"  otel-cache {words} {store}" for words in suggestions))
    note("\nOn your own app:\n  otel-cache run --service NAME -- python app.py")
