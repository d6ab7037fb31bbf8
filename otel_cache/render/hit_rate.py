"""The hit-rate table."""

from otel_cache.render.numbers import percent, plural, tokens, usd
from otel_cache.render.output import COLUMN_GAP, console, note, styled, table
from otel_cache.store.engine import Row

_BAR, _BAR_WIDTH = "", 10
# Left out in this order, while the table is wider than the screen.
_OPTIONAL = (_BAR, ">Calls hit", ">Written", ">Input", ">Net")


def print_hit_rates(rows: list[Row]) -> None:
    screen = console()
    names = [name for name in ("service", "route", "model", "version", "time") if name in rows[0]]
    if len(names) > 1 and len({row["service"] for row in rows}) == 1:
        screen.print(styled(rows[0]["service"], "bold"))
        names.remove("service")
    lines = [{name.title(): _label(row, name) for name in names} | _figures(row) for row in rows]
    widths = {
        heading: max(len(heading.lstrip(">")), *(len(str(line[heading])) for line in lines)) + COLUMN_GAP
        for heading in lines[0]
    }
    if not screen.encoding.startswith("utf"):
        del widths[_BAR]
    for heading in _OPTIONAL:
        if sum(widths.values()) - COLUMN_GAP > screen.width:
            widths.pop(heading, None)
    screen.print(table(list(widths), ([line[heading] for heading in widths] for line in lines)))
    screen.print(styled("Cost is of input tokens. Net is what caching saves. Bill includes output.", "dim"))
    if any(map(_is_lower_bound, rows)):
        note("A bill with >= is a lower bound: some calls have no final count or no price.")
    if any(row["uncounted_sums"] for row in rows):
        note("Calls with >= are a lower bound: some sums do not say of how many calls.")
    if unpriced := sum(row["unpriced_calls"] for row in rows):
        note(f"The dollars leave out {plural(unpriced, 'call')} that cannot be priced.")
    if missing := sum(row["calls_without_usage"] for row in rows):
        note(f"The rates leave out {plural(missing, 'call')} without usage. `otel-cache doctor` says why.")


def _figures(row: Row) -> dict[str, object]:
    return {
        ">Calls": f"{'>=' if row['uncounted_sums'] else ''}{row['calls']:,}",
        ">Input": tokens(row["input_tokens"]),
        ">Written": tokens(row["cache_write_tokens"]),
        ">Hit rate": percent(row["hit_rate"]),
        _BAR: styled("█" * round((row["hit_rate"] or 0) * _BAR_WIDTH), "green"),
        ">Calls hit": percent(row["call_hit_rate"], 0),
        ">Cost": usd(row["input_cost_usd"]),
        ">Net": usd(row["net_saving_usd"], signed=True),
        ">Bill": f"{'>=' if _is_lower_bound(row) else ''}{usd(row['known_cost_usd'])}",
    }


def _is_lower_bound(row: Row) -> bool:
    return row["total_cost_usd"] is None and row["known_cost_usd"] is not None


def _label(row: Row, name: str) -> object:
    return f"{row[name]:%Y-%m-%d %H:%M:%S}".removesuffix(":00") if name == "time" else row[name]
