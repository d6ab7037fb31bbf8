"""The figures of `calc`, in words."""

from otel_cache.calc import Figures
from otel_cache.render.numbers import number, percent
from otel_cache.render.output import console, facts


def print_figures(figures: Figures, hit_rate: float | None, requests: int | None) -> None:
    at_rate = "if every later one hits" if hit_rate is None else f"at a hit rate of {percent(hit_rate)}"
    first = figures["requests_to_profit"]
    lines = [
        ("Prices", f"write {figures['write']:g}x, read {figures['read']:g}x the input price"),
        ("Break-even", f"{number(figures['break_even_reads'], 3)} reads per write"),
        ("", f"{number(figures['break_even_requests'], 3)} requests, the write included"),
        ("", f"{percent(figures['break_even_hit_rate'])} hit rate on the prefix"),
        ("In profit", f"from request {first:,}, {at_rate}" if first else f"never, {at_rate}"),
    ]
    if "effective_price" in figures:
        lines.append(("Effective price", f"{figures['effective_price']:.4g}x the input price"))
    if "saving" in figures:
        lines.append(("Saving", f"{percent(figures['saving'])} of the input cost of {requests:,} requests"))
    if "max_saving" in figures:
        lines.append(("Saving at most", f"{percent(figures['max_saving'])}, however many requests"))
    console().print(facts(lines))
