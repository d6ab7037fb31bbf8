"""Stores what a source's importer yields, in batches and on all cores."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain, islice

from otel_cache.call import Call, default_service
from otel_cache.importers.folders import FileDone, FolderItem, Hidden, read_folder
from otel_cache.importers.ids import mark_varying_response_ids
from otel_cache.importers.kinds import importer_of
from otel_cache.importers.protocol import Checkpoint, Note, NotInference, Options, Part, Problem, Refusal
from otel_cache.importers.source import Source
from otel_cache.importers.summary import Summary
from otel_cache.importers.workers import run_jobs
from otel_cache.store import open_store

BATCH_CALLS = 20_000
# One process that reads the records, and sends them on, cannot keep more workers than this busy.
_MOST_FED_WORKERS = 4


def import_source(
    source: Source, kind: str | None, options: Options, on_progress: Callable[[], None] = lambda: None
) -> Summary:
    """Bad lines are in the summary. A source that cannot be used at all raises OtelCacheError.

    `on_progress` may be called for every record.
    """
    summary = Summary()
    items: Iterable[FolderItem] = ()
    if os.path.isdir(source.path):
        items = read_folder(source, kind, options)
    elif kind:
        items = importer_of(kind).read(source, options)
    parts = _store(items, options, summary, on_progress)
    first = list(islice(parts, 2))
    workers = _useful_workers(source, first)
    # Once the iterator has passed them, nothing holds the first parts in memory.
    parts = chain(iter(first), parts)
    del first
    for done in run_jobs((partial(_import_part, part, options) for part in parts), workers):
        summary.add(done)
        on_progress()
    summary.add(Summary(bad=len(source.problems), problems=source.problems))
    return summary


def _useful_workers(source: Source, first: list[Part]) -> int:
    """With the first two parts read, about as many as there will be parts."""
    if len(first) <= 1:
        return 1
    if first[0].holds_records:
        return _MOST_FED_WORKERS
    return 1 + int(len(first) / share) if (share := source.share_read) else sys.maxsize


def _import_part(part: Part, options: Options) -> Summary:
    summary = Summary()
    if any(_store(part.read(), options, summary, on_progress=lambda: None)):
        raise TypeError("a Part yielded a Part")
    return summary


def _store(
    items: Iterable[FolderItem], options: Options, summary: Summary, on_progress: Callable[[], None]
) -> Iterator[Part]:
    """Stores and counts the items as it is iterated, and passes on the Parts among them."""
    store = open_store(options.db)
    batch: list[Call] = []
    # Those of the batch that come from the current file.
    of_file: list[Call] = []

    def end_file() -> None:
        summary.repeated_ids += mark_varying_response_ids(of_file)
        of_file.clear()

    def flush() -> None:
        end_file()
        store.write(batch)
        batch.clear()

    for item in items:
        on_progress()
        match item:
            case Call():
                if options.service and item.service in (None, "", default_service(item)):
                    item.service = options.service
                summary.count(item)
                batch.append(item)
                of_file.append(item)
                if len(batch) >= BATCH_CALLS:
                    flush()
            case Refusal():
                end_file()
                summary.report(item)
            case Problem():
                summary.report(item)
            case Note() if item.text not in summary.notes:
                summary.notes.append(item.text)
            case NotInference():
                summary.not_inference += 1
            case Checkpoint():
                flush()
                store.write_note(item.name, item.text)
            case FileDone():
                end_file()
                summary.files[item.kind] += 1
            case Hidden():
                summary.hidden += 1
            case Part():
                yield item
    flush()
