"""`otel-cache run`."""

import os
import sys
from contextlib import suppress
from typing import Annotated

import typer

from otel_cache.cli.options import Db

# Everything from the command's name on belongs to the application, with or without `--`.
CONTEXT_SETTINGS = {"allow_interspersed_args": False}


def command(
    application: Annotated[list[str], typer.Argument(metavar="COMMAND...", help="The program to run.")],
    service: Annotated[
        str | None,
        typer.Option(
            "--service",
            "-s",
            metavar="NAME",
            help="The service's name. Default: the program's OpenTelemetry name, else its script's.",
        ),
    ] = None,
    service_version: Annotated[
        str | None, typer.Option(metavar="VERSION", help="The service's version, for `compare`.")
    ] = None,
    show_diffs: Annotated[
        bool,
        typer.Option(
            "--show-diffs",
            help="Show the text at which a route's prompts part. On a terminal only; never stored.",
        ),
    ] = False,
    db: Db = None,
) -> None:
    """Run an unmodified Python program and record its LLM calls.

    Example: otel-cache run --service support -- python app.py
    """
    from otel_cache.launch.process import exit_like
    from otel_cache.launch.runner import run
    from otel_cache.render.text import printable

    def say(message: str) -> None:
        # Standard error may be closed, full or gone. `print` would then use standard output, or keep the
        # line in a buffer and change the exit code when it cannot flush it.
        if sys.stderr is not None:
            with suppress(OSError):
                os.write(2, f"otel-cache: {printable(message)}\n".encode(sys.stderr.encoding, "replace"))

    exit_like(
        run(application, db=db, service=service, version=service_version, say=say, show_diffs=show_diffs)
    )
