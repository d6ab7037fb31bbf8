"""Options that mean the same in every command."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from otel_cache.errors import OtelCacheError


class Format(StrEnum):
    table = "table"
    json = "json"
    csv = "csv"


def checked_time(text: str | None) -> str | None:
    """A time that cannot be read is bad usage."""
    if text is not None:
        from otel_cache.query.period import parse_time

        try:
            parse_time(text)
        except OtelCacheError as error:
            raise typer.BadParameter(str(error)) from None
    return text


Db = Annotated[
    str | None,
    typer.Option(
        "--db",
        envvar="OTEL_CACHE_DB",
        metavar="DIR",
        help="The store: a directory, an exported .duckdb file or a clickhouse:// address.",
    ),
]
Service = Annotated[str | None, typer.Option("--service", "-s", metavar="NAME", help="Only this service.")]
Since = Annotated[
    str | None,
    typer.Option(
        "--since", metavar="WHEN", callback=checked_time, help="Start of the period: 7d, 24h or a date."
    ),
]
Until = Annotated[
    str | None,
    typer.Option(
        "--until", metavar="WHEN", callback=checked_time, help="End of the period: 7d, 24h or a date."
    ),
]
Output = Annotated[Format, typer.Option("--format", help="How to print the result.")]
Config = Annotated[
    Path | None,
    typer.Option(
        "--config", envvar="OTEL_CACHE_CONFIG", metavar="FILE", help="Your own prices, rules and aliases."
    ),
]
SampleRate = Annotated[
    float | None,
    typer.Option(
        "--sample-rate", min=1e-9, max=1, metavar="RATE", help="The share of calls that were recorded."
    ),
]
Exact = Annotated[
    bool, typer.Option("--exact", help="Replay every call. Above 150,000 a sample is replayed otherwise.")
]
