"""Where results go: tables, JSON and CSV to stdout, and everything else to stderr."""

import csv
import json
import re
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TextIO, cast

import msgspec

from otel_cache.query.period import Period, format_time, to_datetime
from otel_cache.render.text import printable

# rich takes longer to import than a report in JSON takes to run.
if TYPE_CHECKING:
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

COLUMN_GAP = 2
_encode = msgspec.json.Encoder(decimal_format="number", enc_hook=str).encode


class _Trimmed:
    """A stream that drops the spaces with which rich pads its lines."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        *lines, unfinished = text.split("\n")
        return self._stream.write("".join(f"{line.rstrip(' ')}\n" for line in lines) + unfinished)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def console(*, stderr: bool = False) -> "Console":
    """Markup is off, so a name such as `system[0]` stays as it is. Style with `styled`."""
    from rich.console import Console

    stream = sys.stderr if stderr else sys.stdout
    file = stream if stream.isatty() else cast(TextIO, _Trimmed(stream))
    return Console(file=file, markup=False, emoji=False, highlight=False)


def styled(text: object, style: str = "") -> "Text":
    from rich.text import Text

    return Text(printable(str(text)), style=style)


def table(columns: Sequence[str], rows: Iterable[Sequence[object]] = ()) -> "Table":
    """A column whose heading starts with `>` is aligned right and never wraps. The others fold to fit."""
    from rich import box
    from rich.table import Table
    from rich.text import Text

    grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    for heading in columns:
        if heading.startswith(">"):
            grid.add_column(styled(heading[1:]), justify="right", no_wrap=True)
        else:
            grid.add_column(styled(heading), overflow="fold")
    for row in rows:
        grid.add_row(*(it if isinstance(it, Text) else styled("-" if it is None else it) for it in row))
    return grid


def facts(pairs: Iterable[tuple[str, object]] = ()) -> "Table":
    """Labels on the left and their values on the right."""
    grid = table(["", ""], [(styled(label, "dim"), value) for label, value in pairs])
    grid.show_header, grid.box, grid.padding = False, None, (0, COLUMN_GAP, 0, 0)
    grid.columns[0].no_wrap = True
    return grid


def note(text: str) -> None:
    print(printable(text, keep_lines=True), file=sys.stderr)


def emit(output: str, *, as_json: object, as_csv: Iterable[Any], print_table: Callable[[], None]) -> None:
    """A result, in the format that `--format` names."""
    if output == "json":
        emit_json(as_json)
    elif output == "csv":
        emit_csv(as_csv)
    else:
        print_table()


def emit_json(value: object) -> None:
    sys.stdout.flush()
    content = msgspec.json.format(_encode(value), indent=2)
    if sys.stdout.isatty():
        # A terminal acts on some characters that JSON need not escape. Escaping them keeps the value.
        content = re.sub(r"[^\n -~]", lambda found: json.dumps(found[0])[1:-1], content.decode()).encode()
    sys.stdout.buffer.write(content + b"\n")
    sys.stdout.buffer.flush()


def emit_csv(rows: Iterable[Any], columns: Sequence[str] | None = None) -> None:
    """Rows are mappings or Structs. A nested value becomes JSON text."""
    records = [row if isinstance(row, Mapping) else msgspec.structs.asdict(row) for row in rows]
    names = list(columns or (records[0] if records else ()))
    writer = csv.writer(sys.stdout, lineterminator="\n")
    if names:
        writer.writerow(map(_csv_cell, names))
    writer.writerows([_csv_cell(record[name]) for name in names] for record in records)


def _csv_cell(value: object) -> object:
    if isinstance(value, list | tuple | dict | msgspec.Struct):
        value = _encode(value).decode()
    if not isinstance(value, str):
        return value
    text = printable(value, keep_lines=True) if sys.stdout.isatty() else value
    # A spreadsheet would run it as a formula.
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) or text[:1] in ("\t", "\r") else text


def period_json(period: Period) -> dict[str, object]:
    return {
        "since": to_datetime(period.since_us),
        "until": to_datetime(period.until_us),
        "first_call": to_datetime(period.first_us) if period.has_times and period.first_us else None,
        "last_call": to_datetime(period.last_us) if period.has_times and period.last_us else None,
        "left_out": period.left_out,
    }


def covered_span(period: Period) -> str | None:
    """From the first call to the last, which may be far less than the window that was searched."""
    if not period.has_times:
        return None
    ends = (format_time(period.first_us or period.since_us), format_time(period.last_us or period.until_us))
    return " to ".join(dict.fromkeys(ends)) + " UTC"


def print_period(period: Period) -> None:
    note(f"Period: {covered_span(period) or 'unknown, since these calls have no times'}")
    if period.misdated_calls:
        note(f"Left out, as dated in the future (see --until): {period.misdated_calls:,} of the calls")
    if period.left_out:
        note(f"Left out, with no calls in this period (see --since): {', '.join(period.left_out)}")
