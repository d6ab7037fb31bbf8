"""The hit-rate table."""

from otel_cache.render.numbers import percent, plural, tokens
from otel_cache.render.output import console, note, styled, table
from otel_cache.store.engine import Row

_BAR_WIDTH = 10


def print_hit_rates(rows: list[Row]) -> None:
    names = [name for name in ("service", "route", "model", "version", "time") if name in rows[0]]
    if len(names) > 1 and len({row["service"] for row in rows}) == 1:
        console().print(styled(rows[0]["service"], "bold"))
        names.remove("service")
    # With several name columns there is no room for a bar.
    bar = [""] if len(names) == 1 and console().encoding.startswith("utf") else []
    grid = table(
        [*map(str.title, names), ">Calls", ">Input", ">Written", ">Hit rate", *bar, ">Calls hit"],
        (
            [
                *(_label(row, name) for name in names),
                f"{row['calls']:,}",
                tokens(row["input_tokens"]),
                tokens(row["cache_write_tokens"]),
                percent(row["hit_rate"]),
                *(styled("█" * round((row["hit_rate"] or 0) * _BAR_WIDTH), "green") for _ in bar),
                percent(row["call_hit_rate"], 0),
            ]
            for row in rows
        ),
    )
    console().print(grid)
    if missing := sum(row["calls_without_usage"] for row in rows):
        note(f"The rates leave out {plural(missing, 'call')} without usage. `otel-cache doctor` says why.")


def _label(row: Row, name: str) -> object:
    return f"{row[name]:%Y-%m-%d %H:%M:%S}".removesuffix(":00") if name == "time" else row[name]
