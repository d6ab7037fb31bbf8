"""`otel-cache import`."""

import shlex
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from otel_cache.cli.options import Db
from otel_cache.errors import OtelCacheError
from otel_cache.render.text import printable

if TYPE_CHECKING:
    from otel_cache.importers.file_summary import Summary


def command(
    files: Annotated[
        list[str],
        typer.Argument(metavar="FILE...", help="Plain, gzip or zstd; or a clickhouse:// table of traces."),
    ],
    db: Db = None,
    service: Annotated[
        str | None,
        typer.Option("--service", "-s", metavar="NAME", help="The service of rows that name none."),
    ] = None,
    model: Annotated[
        str | None, typer.Option("--model", metavar="NAME", help="The model of table rows that name none.")
    ] = None,
    input_includes_cache: Annotated[
        bool | None,
        typer.Option(
            "--input-includes-cache/--input-excludes-cache",
            help="Whether a table's input count includes reads and writes. Default: told from the table.",
            show_default=False,
        ),
    ] = None,
    day_first: Annotated[
        bool | None,
        typer.Option(
            "--day-first/--month-first",
            help="How to read a table's date such as 01/02/2027.",
            show_default=False,
        ),
    ] = None,
) -> None:
    """Load exchange logs, OTLP files and usage tables.

    The kind of each file is told from its content. Importing a file again changes nothing.
    Bad lines are reported and skipped, and make the exit code 1.

    Example: otel-cache import calls.jsonl.gz --service support
    """
    from otel_cache.hash_key import load_hash_key
    from otel_cache.importers.file_import import import_file
    from otel_cache.importers.file_summary import Summary
    from otel_cache.importers.usage_table import TableOptions
    from otel_cache.store.maintenance import compact_if_due

    key, options = load_hash_key(), TableOptions(service, model, input_includes_cache, day_first)
    total, failed = Summary(), False
    for path in files:
        try:
            if "://" in path:
                from otel_cache.importers.traces_table import import_traces_table

                kind, summary = "traces table", import_traces_table(path, db, key, service)
            else:
                with _progress(Path(path)) as on_progress:
                    kind, summary = import_file(Path(path), db, key, options, on_progress)
        except OtelCacheError as error:
            _note(f"otel-cache: {error}")
            failed = True
            continue
        _print_problems(path, summary)
        if summary.without_model and kind.endswith("usage table"):
            summary.notes.append(
                f"No model is named for {_some(summary.without_model, 'call')}. "
                "Import again with --model to price them."
            )
        print(printable(f"{path} ({kind}): {_describe(summary)}"), flush=True)
        for note in summary.notes:
            _note(note)
        total.add(summary)
    if total.calls + total.supporting + total.rejected:
        compact_if_due(db)
    _print_next_step(total, db)
    if failed or total.bad or total.damage:
        raise typer.Exit(1)


def _note(text: str) -> None:
    print(printable(text), file=sys.stderr)


def _some(count: int, one: str, many: str | None = None) -> str:
    return f"{count:,} {one if count == 1 else many or one + 's'}"


def _describe(summary: "Summary") -> str:
    parts = [
        (summary.without_usage, f"{summary.without_usage:,} without usage"),
        (summary.rejected, _some(summary.rejected, "rejected request")),
        (
            summary.supporting,
            _some(summary.supporting, "cache operation or poll", "cache operations or polls"),
        ),
        (summary.not_inference, f"{summary.not_inference:,} skipped as not inference"),
        (summary.bad, _some(summary.bad, "bad line")),
    ]
    return ", ".join([_some(summary.calls, "call"), *(text for count, text in parts if count)])


def _print_problems(path: str, summary: "Summary") -> None:
    for line, cause in summary.problems:
        _note(f"{path}: {cause}" if line is None else f"{path}:{line}: {cause}")
    if more := summary.bad - len(summary.problems):
        _note(f"{path}: and {_some(more, 'more bad line')}")
    if summary.damage:
        _note(f"{path}: {summary.damage}")


def _print_next_step(total: "Summary", db: str | None) -> None:
    if total.calls:
        names = list(total.services)
        words = ["--service", names[0]] if len(names) == 1 and names[0] else []
        # An address can hold a password.
        words += ["--db", db] if db and "://" not in db else []
        _note(f"Next: {shlex.join(['otel-cache', 'verdict', *words])}")


@contextmanager
def _progress(path: Path) -> Iterator[Callable[[int], None]]:
    if not (sys.stderr.isatty() and path.is_file()):
        yield lambda _: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, DownloadColumn, Progress, TextColumn, TimeRemainingColumn

    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        DownloadColumn(),
        TimeRemainingColumn(),
    )
    # With no thread to refresh the bar, the import is free to fork.
    with Progress(*columns, console=Console(stderr=True), transient=True, auto_refresh=False) as bar:
        task = bar.add_task(printable(path.name), total=path.stat().st_size)
        yield lambda position: bar.update(task, completed=position, refresh=True)
