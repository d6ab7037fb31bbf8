"""A folder as one source: each file in it is read by the importer of its kind."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from otel_cache.errors import OtelCacheError
from otel_cache.importers.kinds import NoCallsInFileError, guess_kind, importer_of
from otel_cache.importers.lines import PART_BYTES
from otel_cache.importers.protocol import Item, Options, Part, Problem, Refusal
from otel_cache.importers.source import Source
from otel_cache.store import store_name

_PART_FILES = 1_000
# Each Part becomes a segment, at a fixed cost. So a large folder gets larger ones, but enough for all cores.
_USUAL_PARTS, _MOST_PART_BYTES = 16, 8 * PART_BYTES
# Beside its sessions an agent keeps notes and whatever its tools returned, which can look like any kind.
_TOOL_OUTPUT_FOLDERS = {"tool-results", "tool-outputs", "tool_output"}
_IN_AGENTS_FOLDER = re.compile(r"/\.(?:claude/projects|codex/sessions|gemini/tmp)/").search
_MAY_BE_SESSION = re.compile(r"\.jsonl(?:\.\w+)?$|/chats/").search


@dataclass(frozen=True)
class FileDone:
    """Follows the items of a folder's file, unless it is refused. Without a kind, it was passed over."""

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
    part_bytes = min(max(total // _USUAL_PARTS, PART_BYTES), _MOST_PART_BYTES)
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
        if small_bytes >= part_bytes or len(small) >= _PART_FILES:
            yield Part(partial(_read_small_files, small, kind, options))
            small, small_bytes = [], 0
    if small:
        yield Part(partial(_read_small_files, small, kind, options))


def _files_in(folder: Path, options: Options) -> Iterator[Path | FolderItem]:
    """Without hidden files and folders, and without the store that is being filled."""
    store = os.path.realpath(store_name(options.db))
    errors: list[OSError] = []
    for parent, folders, files in os.walk(folder, onerror=errors.append):
        yield from (Hidden() for name in folders + files if name[0] == ".")
        folders[:] = sorted(
            name for name in folders if name[0] != "." and os.path.realpath(Path(parent, name)) != store
        )
        for path in (Path(parent, name) for name in sorted(files) if name[0] != "."):
            yield FileDone(None) if _is_agents_other_file(path, folder) else path
    yield from (Refusal(f"cannot be read: {error.strerror}", file=error.filename) for error in errors)


def _is_agents_other_file(path: Path, folder: Path) -> bool:
    if not _TOOL_OUTPUT_FOLDERS.isdisjoint(path.parts[len(folder.parts) :]):
        return True
    whole = os.path.abspath(path).replace(os.sep, "/")
    return bool(_IN_AGENTS_FOLDER(whole)) and not _MAY_BE_SESSION(whole)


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
        yield Refusal(str(error).removeprefix(str(path)).lstrip(": "), file=str(path))
    else:
        yield FileDone(kind)


def _naming(path: Path, read: Callable[[], Iterable[Item]]) -> Iterator[Item]:
    """The items, with the file's name on each Problem."""
    for item in read():
        if isinstance(item, Part):
            yield replace(item, read=partial(_naming, path, item.read))
        else:
            yield replace(item, file=str(path)) if isinstance(item, Problem) else item
