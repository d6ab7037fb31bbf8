"""The result of any query, in the format that was asked for."""

from collections.abc import Sequence
from decimal import Decimal

from otel_cache.render.output import COLUMN_GAP, console, emit_csv, emit_json, facts, note, table
from otel_cache.store.engine import Row

# A terminal table is for reading; JSON and CSV carry every row.
TABLE_ROWS = 1000
_NARROWEST_COLUMN = 9


def print_rows(rows: Sequence[Row], output: str, columns: Sequence[str] = ()) -> None:
    if output == "json":
        emit_json(rows)
    elif output == "csv":
        emit_csv(rows, columns)
    elif rows:
        _print_table(rows[:TABLE_ROWS])
        if len(rows) > TABLE_ROWS:
            note(f"The first {TABLE_ROWS:,} of {len(rows):,} rows. --format csv or json prints them all.")
    else:
        note("No rows.")


def _print_table(rows: Sequence[Row]) -> None:
    out = console()
    cells = [[_cell(value) for value in row.values()] for row in rows]
    names = list(rows[0])
    numeric = [any(_is_number(row[name]) for row in rows) for name in names]
    widths = [max(len(name), *(len(row[at] or "") for row in cells)) for at, name in enumerate(names)]
    needed = (w if fixed else min(w, _NARROWEST_COLUMN) for w, fixed in zip(widths, numeric, strict=True))
    if sum(needed) + COLUMN_GAP * len(names) <= out.width:
        headings = [f">{name}" if right else name for name, right in zip(names, numeric, strict=True)]
        out.print(table(headings, cells))
        return
    # Too many columns to read side by side.
    for number, row in enumerate(cells):
        if number:
            out.print()
        out.print(facts(zip(names, row, strict=True)))


def _is_number(value: object) -> bool:
    return isinstance(value, int | float | Decimal) and not isinstance(value, bool)


def _cell(value: object) -> str | None:
    if value is None:
        return None
    return f"{value:.10g}" if isinstance(value, float) else str(value)
