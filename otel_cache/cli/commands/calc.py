from math import isfinite
from typing import Annotated

import typer

from otel_cache.cli.options import Config, Format, Output

_LARGEST_COUNT = 10**15
_DEAREST_WRITE = 1000


def command(
    write: Annotated[
        float | None,
        typer.Option(min=0, max=_DEAREST_WRITE, help="Price of a write, as a multiple of the input price."),
    ] = None,
    read: Annotated[
        float | None, typer.Option(min=0, max=1, help="Price of a read, as a multiple of the input price.")
    ] = None,
    model: Annotated[str | None, typer.Option(help="Take both prices from this model.")] = None,
    ttl: Annotated[str | None, typer.Option(help="The model's TTL: 5m, 30m, 1h or 12h.")] = None,
    hit_rate: Annotated[
        float | None, typer.Option(min=0, max=1, help="The chance that a request after the first hits.")
    ] = None,
    requests: Annotated[
        int | None, typer.Option(min=1, max=_LARGEST_COUNT, help="Requests with one prefix.")
    ] = None,
    prefix: Annotated[
        int | None, typer.Option(min=1, max=_LARGEST_COUNT, help="Tokens that they share.")
    ] = None,
    unique: Annotated[
        int | None, typer.Option(min=0, max=_LARGEST_COUNT, help="Tokens after the prefix.")
    ] = None,
    config: Config = None,
    output: Output = Format.table,
) -> None:
    """Work out when caching breaks even, with no data.

    Example: otel-cache calc --model claude-sonnet-5-5 --ttl 1h --hit-rate 0.7 --requests 100
    """
    from otel_cache.calc import calculate, model_ratios
    from otel_cache.catalog.lookup import Catalog
    from otel_cache.query.period import parse_duration_us
    from otel_cache.render.calc import print_figures
    from otel_cache.render.output import emit, note

    if not all(isfinite(value or 0) for value in (write, read, hit_rate)):
        raise typer.BadParameter("--write, --read and --hit-rate must be numbers")
    if unique is not None and prefix is None:
        raise typer.BadParameter("--unique needs --prefix")
    ttl_us = None if ttl is None else parse_duration_us(ttl)
    if ttl is not None and (model is None or not ttl_us):
        raise typer.BadParameter("--ttl needs --model, and a TTL such as 5m or 1h")
    if model is not None:
        size = (prefix or 0) + (unique or 0)
        listed_write, listed_read, minimum = model_ratios(
            Catalog(config), model, ttl_us and ttl_us / 1e6, size
        )
        write, read = listed_write if write is None else write, listed_read if read is None else read
        if prefix and minimum and prefix < minimum:
            note(f"{model} caches no prefix under {minimum:,} tokens, so this one would save nothing.")
    if write is None or read is None:
        raise typer.BadParameter("give --write and --read, or --model")

    figures = calculate(write, read, hit_rate, requests, prefix, unique or 0)
    emit(
        output,
        as_json=figures,
        as_csv=[figures],
        print_table=lambda: print_figures(figures, hit_rate, requests),
    )
