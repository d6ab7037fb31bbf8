"""Checks the store, the prices and the stored calls."""

import os
from collections.abc import Iterator
from datetime import datetime, timedelta
from pathlib import Path

from otel_cache.catalog.lookup import Catalog
from otel_cache.doctor.diagnosis import Diagnosis, Level
from otel_cache.errors import OtelCacheError
from otel_cache.hash_key import KEY_VARIABLE
from otel_cache.query.period import format_time, to_datetime
from otel_cache.query.session import Session, open_session
from otel_cache.reports.totals import Totals, service_totals
from otel_cache.store.engine import Row
from otel_cache.store.location import resolve

_STALE_PRICES = timedelta(days=90)
_QUIET = timedelta(days=7)
_CLOCK_SKEW = timedelta(hours=1)

# By column of the pack `data_health`: the level, the check's name, what those calls are, and the remedy.
_SYMPTOMS: dict[str, tuple[Level, str, str, str]] = {
    "chat_streams": (
        "warning",
        "missing_usage",
        "are Chat Completions streams with no usage",
        'Pass stream_options={"include_usage": True}.',
    ),
    "cut_off_calls": (
        "warning",
        "missing_usage",
        "ended before their usage arrived",
        "Read each stream to its end: most providers send usage last.",
    ),
    "silent_calls": (
        "warning",
        "missing_usage",
        "have no token counts",
        "Check that no gateway or collector drops usage, or record with `otel-cache run`.",
    ),
    "calls_without_cache_counts": (
        "warning",
        "missing_cache_counts",
        "report input tokens but no cache reads",
        "Record with `otel-cache run`, which reads the provider's reply. "
        "vLLM needs --enable-prompt-tokens-details.",
    ),
    "contradictory_calls": (
        "warning",
        "contradictory_counts",
        "report more cached tokens than input tokens, and are left out",
        "Their source counts input in an unknown way. Upgrade it, or record with `otel-cache run`.",
    ),
    "truncated_calls": (
        "warning",
        "truncated",
        "arrived with attributes dropped or truncated",
        "Raise or unset OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT and OTEL_ATTRIBUTE_COUNT_LIMIT, "
        "and any like limit in the collector.",
    ),
    "unhashed_calls": (
        "note",
        "no_hashes",
        "have no prefix hashes, so their causes are only inferred",
        "Record with `otel-cache run` or CacheInstrumentor.",
    ),
}


def check_data(
    db: str | None,
    service: str | None,
    since: str | None,
    until: str | None,
    config: Path | None,
    now: datetime,
) -> list[Diagnosis]:
    """What stops a report is a finding here, not an error."""
    found: list[Diagnosis] = []
    try:
        found += _prices(Catalog(config), now)
    except OtelCacheError as error:
        remedy = "Mend or remove the file: no report runs until then, and the data was not checked."
        return [Diagnosis("problem", "config", str(error), remedy)]
    try:
        location = resolve(db)
        if isinstance(location, Path) and not location.is_file():
            found += _directory(location)
        with open_session(db, service=service, since=since, until=until, config=config) as session:
            found += _calls(session, str(location), now)
    except OtelCacheError as error:
        message = str(error).replace(
            "`otel-cache doctor` looks for the reason.", "Check the API key and model."
        )
        remedy = "Reports read the store that --db or OTEL_CACHE_DB names: use the one that you recorded to."
        found.append(Diagnosis("problem", "store", message, remedy))
    return found


def _prices(catalog: Catalog, now: datetime) -> Iterator[Diagnosis]:
    dated = f"Prices are as of {catalog.price_date}, from {catalog.price_source}"
    if catalog.price_date and (age := now.date() - catalog.price_date) > _STALE_PRICES:
        remedy = "Upgrade otel-cache and genai-prices, or state today's prices in a --config file."
        yield Diagnosis("warning", "stale_prices", f"{dated}: {age.days} days old.", remedy)
    else:
        yield Diagnosis("ok", "prices", f"{dated}.")


def _directory(root: Path) -> Iterator[Diagnosis]:
    nearest = next(path for path in (root, *root.parents) if os.path.exists(path))
    if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
        message = f"{nearest} is no directory that this user can write to, so no call can be recorded."
        yield Diagnosis("problem", "store_writable", message, "Mend its permissions, or set OTEL_CACHE_DB.")
    elif damaged := list(root.glob("*/*.damaged")):
        message = f"Damaged segments were set aside, and their calls are missing: {len(damaged):,} in {root}."
        remedy = "Check the disk, import those calls again if you can, and delete the .damaged files."
        yield Diagnosis("warning", "damaged_segments", message, remedy)


def _calls(session: Session, location: str, now: datetime) -> Iterator[Diagnosis]:
    services = session.rows("services")
    calls, last_us = sum(row["calls"] for row in services), max(row["last_us"] for row in services)
    newest = f"the newest from {format_time(last_us)} UTC" if last_us else "with no times"
    yield Diagnosis("ok", "store", f"The store at {location} has {calls:,} calls, {newest}.")
    if to_datetime(last_us) > now + _CLOCK_SKEW:
        message = "The newest call lies in the future."
        yield Diagnosis(
            "warning",
            "clock",
            message,
            "Mend the sender's clock. If the period ends with it, pass --until 0h.",
        )
    elif last_us and to_datetime(last_us) < now - _QUIET:
        remedy = "If the application is running, check that it records to this store."
        yield Diagnosis("note", "quiet", "No call has arrived for over a week.", remedy)
    if left_out := session.period.left_out:
        message = f"Reports leave out services with no calls in the period: {', '.join(left_out)}."
        yield Diagnosis("note", "left_out", message, "Name one with --service, or pass an earlier --since.")

    totals = {it.service: it for it in service_totals(session)}
    for row in session.rows("data_health"):
        found = [*_symptoms(row), *_gaps_in_money(totals[row["service"]])]
        healthy: _Found = (
            "ok",
            "data",
            f"All {row['calls']:,} calls have usage, prices and prefix hashes."
            if row["calls"] > 1
            else "Its one call has usage, a price and prefix hashes.",
            None,
        )
        for symptom in found or [healthy]:
            yield Diagnosis(*symptom, row["service"])


_Found = tuple[Level, str, str, str | None]


def _symptoms(row: Row) -> Iterator[_Found]:
    for column, (level, check, what, remedy) in _SYMPTOMS.items():
        if row[column]:
            yield level, check, f"{row[column]:,} of {row['calls']:,} calls {what}.", remedy
    if row["hash_keys"] > 1:
        message = f"{row['hash_keys']:,} hash keys are in use, and prompts under different keys never match."
        yield "warning", "hash_keys", message, f"Give every process the same {KEY_VARIABLE}."
    if row["rejected_calls"] * 10 > row["calls"]:
        message = f"The provider rejected {row['rejected_calls']:,} more requests, which no report counts."
        yield "note", "rejected", message, "Look for errors and rate limits in the application's log."
    if row["service"].startswith("unknown_service"):
        yield (
            "note",
            "service_name",
            "These calls name no service.",
            "Set OTEL_SERVICE_NAME, or pass --service.",
        )


def _gaps_in_money(totals: Totals) -> Iterator[_Found]:
    if totals.unpriced_models:
        message = f"No price is known for {', '.join(totals.unpriced_models)}: left unpriced."
        yield (
            "warning",
            "unpriced_models",
            message,
            "Add a price, or an alias to a known model, with --config.",
        )
    elif totals.unpriced_calls:
        message = f"{totals.unpriced_calls:,} calls report no cache writes on a model that bills them."
        yield (
            "warning",
            "missing_write_counts",
            message,
            "Upgrade their source, or record with `otel-cache run`.",
        )
    if totals.coverage == "sampled":
        message = "The calls are sampled, so totals shrink and gaps stretch."
        yield "warning", "sampled", message, "Keep every LLM span, or record with `otel-cache run`."
    elif totals.coverage == "unknown":
        message = "The spans do not say whether they are sampled."
        yield "note", "coverage", message, "If every call is recorded, pass --sample-rate 1 to reports."
