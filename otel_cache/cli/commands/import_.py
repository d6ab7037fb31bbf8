"""`otel-cache import`."""

import os
import shlex
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from otel_cache.cli.options import Db
from otel_cache.errors import OtelCacheError
from otel_cache.importers import KINDS
from otel_cache.render.numbers import plural
from otel_cache.render.text import printable

if TYPE_CHECKING:
    from otel_cache.importers.growth import Overlap, Size
    from otel_cache.importers.source import Source
    from otel_cache.importers.summary import Summary

    Kind = str
else:
    # typer takes its choices from an enumeration.
    Kind = StrEnum("Kind", {kind: kind for kind in KINDS})

_REDRAW_S = 0.1


def command(
    files: Annotated[
        list[str],
        typer.Argument(
            metavar="PATH...",
            help="Files (plain, gzip or zstd), folders, or a clickhouse:// table of traces.",
        ),
    ],
    db: Db = None,
    kind: Annotated[
        Kind | None, typer.Option("--kind", help="What the files are. Default: told from their content.")
    ] = None,
    service: Annotated[
        str | None,
        typer.Option(
            "--service", "-s", metavar="NAME", help="The service of rows that name none, or only their agent."
        ),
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
    rows_are_sums: Annotated[
        bool | None,
        typer.Option(
            "--rows-are-sums/--rows-are-calls",
            help="Whether a table's rows add up calls, as daily totals do. Default: told from the table.",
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
    """Load logs, exports, session files and usage tables.

    The kind of each file is told from its content. Importing again adds only what is new.
    Bad lines are reported and skipped, and make the exit code 1.

    Example: otel-cache import calls.jsonl.gz --service support
    """
    from otel_cache.hash_key import load_hash_key
    from otel_cache.importers.driver import import_source
    from otel_cache.importers.growth import size_before_import
    from otel_cache.importers.kinds import guess_kind
    from otel_cache.importers.protocol import Options
    from otel_cache.importers.source import Source
    from otel_cache.importers.summary import Summary
    from otel_cache.importers.workers import collect_seldom
    from otel_cache.render.progress import progress
    from otel_cache.store import open_store

    collect_seldom()
    options = Options(
        db=db,
        key=load_hash_key(),
        service=service,
        model=model,
        input_includes_cache=input_includes_cache,
        rows_are_sums=rows_are_sums,
        day_first=day_first,
    )
    before = size_before_import(db)
    total, failed, kinds = Summary(), False, set()
    for path in files:
        source = Source(path)
        try:
            read_as = kind or guess_kind(source)
            with _progress(source) as on_progress:
                summary = import_source(source, read_as, options, on_progress)
        except OtelCacheError as error:
            _note(f"otel-cache: {error}")
            failed = True
            continue
        _print_summary(path, read_as, summary)
        if os.path.isdir(path) and not any(summary.files) and not summary.refused:
            remedy = (
                "Name a hidden folder or file to read it" if summary.hidden else "Name a file to learn why"
            )
            _note(f"otel-cache: {path} holds no file of a kind that import reads. {remedy}.")
            failed = True
        total.add(summary)
        kinds |= {read_as, *summary.files} - {None}
    services = list(total.services)
    if total.calls + total.uncounted_sums + total.supporting + total.rejected:
        with progress("Compacting"):
            open_store(db).compact()
        # All that an empty store gets is new, so it is worth a merge only if the files may overlap.
        may_overlap = total.may_hold_copies or len(kinds) > 1
        if before and (before.calls or before.uncounted_sums or may_overlap):
            services = _print_growth(total, before, db)
    if total.services:
        _print_next_step(services, db)
    if failed or total.bad or total.refused:
        raise typer.Exit(1)


def _note(text: str) -> None:
    print(printable(text), file=sys.stderr)


def _describe_files(summary: "Summary") -> str:
    kinds = [plural(count, f"{kind} file") for kind, count in summary.files.most_common() if kind]
    others = [plural(summary.refused, "refused file")] if summary.refused else []
    if summary.files[None]:
        others.append(f"{plural(summary.files[None], 'other file')} passed over")
    if summary.hidden:
        others.append(f"{plural(summary.hidden, 'hidden folder or file', 'hidden folders or files')} skipped")
    return ", ".join(kinds + others) or "empty folder"


def _describe(summary: "Summary") -> str:
    parts = [
        (summary.without_usage, f"{summary.without_usage:,} without usage"),
        (summary.rejected, plural(summary.rejected, "rejected request")),
        (
            summary.supporting,
            plural(summary.supporting, "cache operation or poll", "cache operations or polls"),
        ),
        (summary.not_inference, f"{summary.not_inference:,} skipped as not inference"),
        (summary.bad, plural(summary.bad, "bad line")),
    ]
    return ", ".join([_describe_calls(summary), *(text for count, text in parts if count)])


def _describe_calls(size: "Summary | Size") -> str:
    calls = [plural(size.calls, "call")] if size.calls or not size.uncounted_sums else []
    sums = [plural(size.uncounted_sums, "sum of calls", "sums of calls")] if size.uncounted_sums else []
    return ", ".join(calls + sums)


def _print_summary(path: str, kind: str | None, summary: "Summary") -> None:
    for problem in summary.problems:
        _note(f"{problem.file or path}{f':{problem.line}' if problem.line else ''}: {problem.cause}")
    if more := summary.bad + summary.refused - len(summary.problems):
        _note(f"{path}: and {plural(more, 'more problem' if summary.refused else 'more bad line')}")
    title = _describe_files(summary) if os.path.isdir(path) else (kind or "empty file")
    print(printable(f"{path} ({title.replace('-', ' ')}): {_describe(summary)}"), flush=True)
    for note in summary.notes:
        _note(note)
    if summary.repeated_ids:
        _note(f"Rows that repeat a response id: {summary.repeated_ids:,}. Copies of a call count once.")


def _print_growth(total: "Summary", before: "Size", db: str | None) -> list[str | None]:
    """Returns the services that now hold the imported calls."""
    from otel_cache.importers.growth import overlaps_with, services_in, size_in
    from otel_cache.store import open_store

    # The calls are stored by now, so a store that cannot be read is no failure.
    with suppress(OtelCacheError), closing(open_store(db).open_engine()) as engine:
        after = size_in(engine)
        _note(
            f"New in the store: {_describe_calls(after.beyond(before))}. It holds {_describe_calls(after)}."
        )
        overlaps = overlaps_with(engine, total.services)
        for overlap in overlaps:
            _note(_describe_overlap(overlap))
        held = services_in(engine)
        moves = {it.given: it.holder for it in overlaps if it.is_merged}
        for service in sorted(filter(None, total.services.keys() - held - moves.keys())):
            _note(f"No call counts under {service}: the store has them all under another service.")
        return list({it if it in held else moves.get(it or "unknown_service") for it in total.services})
    return list(total.services)


def _describe_overlap(overlap: "Overlap") -> str:
    given, holder, calls = overlap.given, overlap.holder, f"{overlap.calls:,}"
    if overlap.is_merged:
        return f"Calls that both {given} and {holder} describe: {calls}. They count once, under {holder}."
    return f"Calls of {given} that are also stored under {holder}: {calls}. Give each report a --service."


def _print_next_step(services: list[str | None], db: str | None) -> None:
    words = ["--service", services[0]] if len(services) == 1 and services[0] else []
    # An address can hold a password.
    words += ["--db", db] if db and "://" not in db else []
    _note(f"Next: {shlex.join(['otel-cache', 'verdict', *words])}")


@contextmanager
def _progress(source: "Source") -> Iterator[Callable[[], None]]:
    from otel_cache.render.progress import progress

    next_draw_s = 0.0

    def draw() -> None:
        nonlocal next_draw_s
        if (now_s := time.monotonic()) >= next_draw_s:
            next_draw_s = now_s + _REDRAW_S
            show(source.share_read)

    # An address can hold a password.
    with progress("Importing" if source.address else source.path.name, forks=True) as show:
        yield draw
