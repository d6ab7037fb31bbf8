"""The `otel-cache` command: gathers the subcommands and turns expected failures into messages.

Every command's module is loaded at each start, so each imports what it needs only when it runs.
"""

import gc
import sys
from importlib import import_module
from io import TextIOWrapper
from pkgutil import iter_modules
from typing import Annotated

import typer

from otel_cache import __version__
from otel_cache.cli import commands
from otel_cache.errors import OtelCacheError
from otel_cache.render.text import printable

# Most objects are those of imported modules, which Python would search for garbage again and again.
_OBJECTS_BETWEEN_COLLECTIONS = 20_000


def _show_version(asked: bool) -> None:
    if asked:
        print(f"otel-cache {__version__}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Does prompt caching pay, why does it miss, and what would a fix save?

    Example: otel-cache run --service support -- python app.py, then otel-cache verdict --service support
    """


def build_app() -> typer.Typer:
    app = typer.Typer(
        callback=_root, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None
    )
    for found in iter_modules(commands.__path__):
        module = import_module(f"{commands.__name__}.{found.name}")
        name = found.name.rstrip("_").replace("_", "-")
        app.command(name, context_settings=getattr(module, "CONTEXT_SETTINGS", None))(module.command)
    return app


def main() -> None:
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    # A name that the terminal's encoding lacks is shown escaped.
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        build_app()(prog_name="otel-cache")
    except OtelCacheError as error:
        print(f"otel-cache: {printable(str(error), keep_lines=True)}", file=sys.stderr)
        sys.exit(1)
    finally:
        # It searches once more as it exits.
        gc.freeze()
