"""A comparison in the terminal, and flat for a spreadsheet."""

from collections.abc import Callable

from otel_cache.regressions.compare import Comparison, Difference, SideSummary
from otel_cache.render.numbers import UNKNOWN, percent, usd
from otel_cache.render.output import console, facts, styled, table
from otel_cache.reports.totals import ratio

_HEADLINES = {
    "better": "caching got better.",
    "worse": "caching got worse.",
    "unchanged": "caching did not change beyond noise.",
    "too_few_calls": "too few calls to tell a change from noise.",
}
_STYLES = {"better": "bold green", "worse": "bold red", "unchanged": "bold", "too_few_calls": "bold yellow"}


def print_comparison(found: Comparison) -> None:
    screen = console()
    screen.print(styled(f"{found.service}: {_HEADLINES[found.outcome]}", _STYLES[found.outcome]))
    screen.print(facts([("Before", _described(found.before)), ("After", _described(found.after))]), "")
    per_call = found.cost_per_call_usd
    growth = percent(ratio(per_call.change, per_call.before), signed=True)
    rows = [
        ("Calls", f"{found.before.calls:,}", f"{found.after.calls:,}", "", ""),
        ("Status", found.before.status, found.after.status, "", ""),
        ("Hit rate", *_cells(found.hit_rate, percent, _percentage_points(found.hit_rate))),
        ("Cost per call", *_cells(per_call, usd, growth)),
        ("Cost against uncached", *_cells(found.cost_ratio, percent, _percentage_points(found.cost_ratio))),
    ]
    screen.print(table(["", ">Before", ">After", ">Change", ""], rows), "")
    if found.causes:
        causes = [
            (it.cause, it.where, percent(it.before_share), percent(it.after_share), it.change)
            for it in found.causes
        ]
        screen.print(table(["Share of input missed", "Where", ">Before", ">After", ""], causes), "")
    if promise := found.promise:
        lines = {
            "Fix": " + ".join(promise.actions),
            "Promised": f"{percent(promise.promised_saving)}, ~{usd(promise.promised_saving_usd)}",
            "Real": f"{percent(promise.real_saving)}, ~{usd(promise.real_saving_usd)} so far",
        }
        screen.print(facts(lines.items()), "")
    if found.after.action != "keep":
        screen.print(styled(f"Next: {found.after.action}. `otel-cache verdict` has the details.", "dim"))


def comparison_row(found: Comparison) -> dict[str, object]:
    row: dict[str, object] = {"service": found.service, "outcome": found.outcome}
    for name, side in (("before", found.before), ("after", found.after)):
        row |= {name: side.label, f"{name}_calls": side.calls, f"{name}_status": side.status}
    for name in ("hit_rate", "cost_per_call_usd", "cost_ratio"):
        row |= {f"{name}_{it}": getattr(getattr(found, name), it) for it in Difference.__struct_fields__}
    for change in ("appeared", "went"):
        row[f"causes_{change}"] = " ".join(it.cause for it in found.causes if it.change == change)
    for name in ("promised_saving", "real_saving"):
        row[name] = found.promise and getattr(found.promise, name)
    return row


def _described(side: SideSummary) -> str:
    if not (side.first_call and side.last_call):
        return side.label
    times = f"{side.first_call:%Y-%m-%d %H:%M} to {side.last_call:%Y-%m-%d %H:%M} UTC"
    return times if side.version is None else f"{side.label}, {times}"


def _percentage_points(difference: Difference) -> str:
    return UNKNOWN if difference.change is None else f"{difference.change * 100:+z.1f} points"


def _cells(difference: Difference, show: Callable[[float | None], str], change: str) -> tuple[str, ...]:
    certainty = "beyond noise" if difference.beyond_noise else "within noise"
    return show(difference.before), show(difference.after), change, certainty if difference.noise else ""
