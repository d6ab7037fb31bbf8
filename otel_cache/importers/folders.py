"""A folder as one source: each file in it is read by the importer of its kind."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from otel_cache.errors import OtelCacheError
from otel_cache.importers.kinds import NoCallsInFileError, guess_kind, importer_of
from otel_cache.importers.lines import PART_BYTES
from otel_cache.importers.protocol import Item, Options, Part, Problem
from otel_cache.importers.source import Source
from otel_cache.store import store_name

_PART_FILES = 1_000


@dataclass(frozen=True)
class FileDone:
    """Follows the items of a file in a folder. Without a kind, the file was passed over."""

    kind: str | None


class Hidden:
    """Stands for a hidden folder or file, which is skipped."""


FolderItem = Item | FileDone | Hidden


def read_folder(folder: Source, kind: str | None, options: Options) -> Iterator[FolderItem]:
    """Small files share a Part, and so a segment of the store. A large one is split as it would be alone."""
    sizes: dict[str, int] = {}
    for found in _files_in(folder.path, options):
        if isinstance(found, Path):
            sizes[str(found)] = Source(str(found)).size
        else:
            yield found
    small: list[str] = []
    small_bytes = passed_bytes = 0
    large: Source | None = None
    total = sum(sizes.values()) or 1
    folder.measure_share = lambda: (passed_bytes + (large.share_read * large.size if large else 0)) / total
    for name, size in sizes.items():
        if size > PART_BYTES:
            large = Source(name)
            yield from _read_file(large, kind, options)
            large = None
        else:
            small.append(name)
            small_bytes += size
        passed_bytes += size
        if small_bytes >= PART_BYTES or len(small) >= _PART_FILES:
            yield Part(partial(_read_small_files, small, kind, options))
            small, small_bytes = [], 0
    if small:
        yield Part(partial(_read_small_files, small, kind, options))


def _files_in(folder: Path, options: Options) -> Iterator[Path | Problem | Hidden]:
    """Without hidden files and folders, and without the store that is being filled."""
    store = os.path.realpath(store_name(options.db))
    errors: list[OSError] = []
    for parent, folders, files in os.walk(folder, onerror=errors.append):
        yield from (Hidden() for name in folders + files if name[0] == ".")
        folders[:] = sorted(
            name for name in folders if name[0] != "." and os.path.realpath(Path(parent, name)) != store
        )
        yield from (Path(parent, name) for name in sorted(files) if name[0] != ".")
    yield from (Problem(f"cannot be read: {error.strerror}", file=error.filename) for error in errors)


def _read_small_files(names: list[str], kind: str | None, options: Options) -> Iterator[Any]:
    for name in names:
        for item in _read_file(Source(name), kind, options):
            if isinstance(item, Part):
                yield from item.read()
            else:
                yield item


def _read_file(source: Source, only_kind: str | None, options: Options) -> Iterator[Item | FileDone]:
    path, kind = source.path, None
    try:
        # A file that is refused or cannot be read may hold calls, so it is reported and not passed over.
        if source.size and (source.parquet_columns or source.start):
            with suppress(NoCallsInFileError):
                kind = guess_kind(source)
        if only_kind and kind != only_kind:
            kind = None
        if kind:
            yield from _naming(path, partial(importer_of(kind).read, source, options))
            yield from _naming(path, lambda: source.problems)
    except OtelCacheError as error:
        yield Problem(str(error).removeprefix(str(path)).lstrip(": "), file=str(path))
    yield FileDone(kind)


def _naming(path: Path, read: Callable[[], Iterable[Item]]) -> Iterator[Item]:
    """The items, with the file's name on each Problem."""
    for item in read():
        if isinstance(item, Part):
            yield replace(item, read=partial(_naming, path, item.read))
        else:
            yield replace(item, file=str(path)) if isinstance(item, Problem) else item
