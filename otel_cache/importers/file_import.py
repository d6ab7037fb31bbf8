"""Loads a file of any supported kind into a store."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from otel_cache.call import Call
from otel_cache.hash_key import HashKey
from otel_cache.importers.exchange_log_blocks import Job, import_exchange_log
from otel_cache.importers.file_summary import OnProgress, Summary
from otel_cache.importers.files import Kind, detect
from otel_cache.importers.usage_table import TableOptions, read_usage_table
from otel_cache.importers.usage_table_sources import Source
from otel_cache.store.location import Db
from otel_cache.store.writer import open_writer

_BATCH_CALLS = 20_000


def import_file(
    path: Path, db: Db, key: HashKey, options: TableOptions, on_progress: OnProgress = lambda _: None
) -> tuple[Kind, Summary]:
    """Bad lines are in the summary. A file that cannot be used at all raises OtelCacheError."""
    kind, summary = detect(path), Summary()
    if kind is Kind.empty:
        return kind, summary
    if kind is Kind.exchange_log:
        return kind, import_exchange_log(Job(path, db, key, options.service), on_progress)
    if kind is Kind.otlp:
        calls = _otlp_calls(path, key, options.service, summary)
    else:
        calls = read_usage_table(Source(path, kind, on_progress), options, summary)
    writer = open_writer(db)
    while batch := list(islice(calls, _BATCH_CALLS)):
        for call in batch:
            summary.count(call)
        writer.write(batch)
    return kind, summary


def _otlp_calls(path: Path, key: HashKey, service: str | None, summary: Summary) -> Iterator[Call]:
    from otel_cache.importers.otlp_file import read_otlp_file

    for found in read_otlp_file(path, key):
        if isinstance(found, Call):
            found.service = found.service or service
            yield found
        else:
            summary.report(None, str(found).removeprefix(str(path)).lstrip(",: "))
