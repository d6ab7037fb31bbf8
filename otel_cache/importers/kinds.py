"""Tells which importer reads a source, or why none does."""

import os
from importlib import import_module
from typing import cast

from otel_cache.errors import OtelCacheError
from otel_cache.importers import KINDS
from otel_cache.importers.protocol import Importer
from otel_cache.importers.source import Source
from otel_cache.importers.values import listed

# By the bytes that such a file starts with.
_UNREADABLE = {
    (b"\xff\xfe", b"\xfe\xff"): "is UTF-16 text. Save it as UTF-8",
    (b"PK\x03\x04", b"\xd0\xcf\x11"): "is a workbook or a zip archive. Save the sheet as CSV, or unpack it",
    (b"PGDMP", b"--\n-- PostgreSQL"): "is a PostgreSQL dump. Save the table with `\\copy ... csv header`",
    (b"BZh", b"\xfd7zXZ", b"x\xda"): "is compressed with bzip2, xz or zlib. Unpack it, or use gzip or zstd",
}


class NoCallsInFileError(OtelCacheError):
    """Nothing suggests that the file holds calls of its own, so a folder's import passes over it."""


def importer_of(kind: str) -> Importer:
    return cast(Importer, import_module(f"otel_cache.importers.{kind.replace('-', '_')}"))


def guess_kind(source: Source) -> str | None:
    """None for an empty file or a folder. Raises OtelCacheError, with the remedy, for an unknown kind."""
    if os.path.isdir(source.path):
        return None
    for starts, reason in _UNREADABLE.items():
        if source.start.startswith(starts):
            raise OtelCacheError(f"{source.path} {reason}.")
    if _has_only_carriage_returns(source):
        raise OtelCacheError(
            f"{source.path} ends its lines with a carriage return alone. Save it with LF or CRLF."
        )
    kind = next((it for it in KINDS if importer_of(it).claims(source)), None)
    if kind is None and source.early_damage:
        raise OtelCacheError(f"{source.path}: {source.early_damage.cause}.")
    if kind is None and source.path.is_file() and not source.head_text:
        return None
    if kind in (None, "usage-table"):
        _refuse_unless_table(source, is_table=kind is not None)
    return kind


def _has_only_carriage_returns(source: Source) -> bool:
    if b"\n" in source.start.strip():
        return False
    return source.head_text.startswith(b"{") and b"\n" not in source.head_text and b"}\r{" in source.head


def _refuse_unless_table(source: Source, *, is_table: bool) -> None:
    # Imported here, as the importers are, so that no other kind waits for the table reader to load.
    from otel_cache.importers.lookalikes import LANGFUSE_TRACES, shows_calls, why_no_table, why_not_read

    if reason := why_not_read(source) or (is_table and why_no_table(source)):
        # Langfuse's exports have its traces beside the observations.
        error = NoCallsInFileError if reason == LANGFUSE_TRACES else OtelCacheError
        remedy = " To read it as it is, name it and pass --kind usage-table." if is_table else ""
        raise error(f"{source.path} {reason}.{remedy}")
    if not is_table:
        error = OtelCacheError if shows_calls(source) else NoCallsInFileError
        raise error(f"{source.path} {_why_unclaimed(source)}")


def _why_unclaimed(source: Source) -> str:
    if source.is_array_or_indented:
        return (
            "is one JSON document of no kind that import knows. A table needs one object a line. "
            "Convert it with `jq -c '.[]'` for an array, or `jq -c .` for indented objects."
        )
    return (
        "is of no kind that import knows: it has no `url` and `request`, no spans, and no column of input "
        f"tokens under a known name{listed(sorted(source.parquet_columns or source.fields))}. "
        "Name its kind with --kind to learn what it lacks."
    )
