"""The rows of a CSV, JSON Lines or Parquet file, each with its line number and its cells named by field."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache, partial
from itertools import islice
from typing import IO, Any, NamedTuple

import msgspec

from otel_cache.errors import OtelCacheError
from otel_cache.importers import parquet
from otel_cache.importers.protocol import Problem
from otel_cache.importers.records import DELIMITERS
from otel_cache.importers.source import MAX_LINE_BYTES, Source
from otel_cache.importers.usage_table.columns import ITEMIZED, Columns, match_columns, names_an_id
from otel_cache.importers.usage_table.usage_object import (
    USAGE_NAMES,
    flattened,
    usage_name,
    usage_of,
    with_usage_decoded,
)
from otel_cache.importers.values import MAX_LABEL, listed
from otel_cache.wire.formats.base import decode

_TITLE_LINES = 20
_MAX_LINES_WITHOUT_COUNTS = 10_000
_MAX_CSV_LINE = 1 << 20
_OBJECT = msgspec.json.Decoder(dict[str, Any])
_PROVIDER_ID = re.compile(r"(?:msg_|resp_|chatcmpl-|cmpl-|gen-)[\w-]{16,}").fullmatch
_TOTAL = re.compile(r"(?:grand |sub)?totals?:?|sum:?", re.IGNORECASE).fullmatch


class Row(msgspec.Struct, gc=False):
    line: int
    columns: Columns
    # By the name of the column.
    values: dict[str, Any]
    # The object that holds the counts.
    usage: dict[str, Any] | None = None

    @property
    def cells(self) -> dict[str, Any]:
        """By field."""
        cells = {field: self.values[name] for field, name in self.columns.names.items()} | self.columns.marks
        if self.usage and not self.usage.keys().isdisjoint(("input_token_details", "inputTokenDetails")):
            cells[ITEMIZED] = True
        for name in self.columns.ids:
            if not cells.get("response_id") and _PROVIDER_ID(str(self.values.get(name)).strip()):
                cells["response_id"] = self.values[name]
        return cells

    @property
    def first_cells(self) -> dict[str, Any]:
        """Those that the first release read."""
        columns = self.columns
        return {field: self.values[name] for field, name in columns.first_names.items()} | columns.first_marks


class _Header(NamedTuple):
    line: int
    delimiter: str
    names: list[str]


def is_table(source: Source) -> bool:
    if names := source.parquet_columns or source.fields:
        return _has_usage(names) or match_columns(names).hold_counts
    return not source.is_array_or_indented and _find_header(_text_lines(io.BytesIO(source.head))) is not None


class Rows:
    """Iterating raises OtelCacheError, before any Row, if the file has no counts."""

    def __init__(self, source: Source) -> None:
        self.source = source
        # These two are known once rows have been read. The first gives the column's name for each field.
        self.columns: dict[str, str] = {}
        self.decimal_comma = False

    def __iter__(self) -> Iterator[Row | Problem]:
        if self.source.parquet_columns:
            yield from self._parquet_rows()
        elif self.source.fields:
            yield from self._json_rows()
        else:
            with self.source.open() as stream:
                yield from self._csv_rows(_text_lines(stream))

    def _csv_rows(self, lines: Iterator[str]) -> Iterator[Row | Problem]:
        if (found := _find_header(lines)) is None:
            raise self._no_counts([])
        header_line, delimiter, header = found
        columns = match_columns(header)
        self.columns, self.decimal_comma = dict(columns.names), delimiter == ";"
        has_usage = _has_usage(header)
        indexes = {name: header.index(column) for name, column in self.columns.items()}
        for column in self.columns.values():
            if header.count(column) > 1:
                raise OtelCacheError(
                    f"{self.source.path} has two columns named {column}. Remove or rename one."
                )
        needed = max(indexes.values()) + 1
        csv.field_size_limit(MAX_LINE_BYTES)
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
        while True:
            number = header_line + reader.line_num + 1
            try:
                cells = next(reader)
            except StopIteration:
                return
            except csv.Error as error:
                last = header_line + reader.line_num
                yield Problem(f"the quotes do not match, up to line {last} ({error})", number)
                continue
            first = next(filter(str.strip, cells), "").strip()
            if not first or first.startswith("# ") or cells == header or _is_total(first, cells, indexes):
                continue
            if len(cells) < needed or "".join(cells[len(header) :]).strip():
                yield Problem(f"the row has {len(cells)} cells, and the header has {len(header)}", number)
            else:
                values = dict(zip(header, cells, strict=False))
                yield self._with_usage(number, values) if has_usage else Row(number, columns, values)

    def _with_usage(self, number: int, record: dict[str, Any], *, is_json: bool = False) -> Row | Problem:
        """The fields of the record's usage object, if it has one, count as columns."""
        # The first release looked into no other object.
        was_read = is_json and usage_name(record) == "usage"
        try:
            record = with_usage_decoded(record)
        except ValueError as error:
            return Problem(str(error), number)
        nested = usage_name(record)
        values = record | flattened(record[nested]) if nested else record
        columns = _columns_of_row(tuple(values), tuple(values if was_read else record))
        if not columns.hold_counts:
            return Problem("no field of input tokens", number)
        self.columns.update(columns.names)
        return Row(number, columns, values, usage=usage_of(record))

    def _json_rows(self) -> Iterator[Row | Problem]:
        record: dict[str, Any] = {}
        for line in self.source.lines():
            try:
                record = decode(_OBJECT, line.text)
            except (ValueError, RecursionError):
                yield Problem("not a JSON object", line.number)
                continue
            row = self._with_usage(line.number, record, is_json=True)
            if not self.columns and line.number >= _MAX_LINES_WITHOUT_COUNTS:
                break
            yield row
        if not self.columns:
            raise self._no_counts(record | flattened(usage_of(record) or {}))

    def _parquet_rows(self) -> Iterator[Row | Problem]:
        # Imported here, because it loads DuckDB.
        from otel_cache.store.duck import identifier

        types = self.source.parquet_columns
        columns = match_columns(types)
        if not (has_usage := _has_usage(types)) and not columns.hold_counts:
            raise self._no_counts(types)
        self.columns = dict(columns.names)
        whole = {*columns.names.values(), *columns.unread, *columns.groups, *USAGE_NAMES}
        selected = {}
        for name, kind in types.items():
            if name in whole:
                selected[name] = identifier(name) + ("::VARCHAR" if kind.startswith(("TIME", "DATE")) else "")
            elif kind == "VARCHAR" or names_an_id(name):
                # It may be an id or label a sum, and as well hold a whole prompt.
                selected[name] = f"left({identifier(name)}::VARCHAR, {MAX_LABEL})"
        path = self.source.path
        rows = self.source.track(parquet.rows(path, selected.values()), partial(parquet.count_rows, path))
        for number, cells in enumerate(rows, 1):
            values = dict(zip(selected, cells, strict=True))
            yield self._with_usage(number, values) if has_usage else Row(number, columns, values)

    def _no_counts(self, names: Iterable[str]) -> OtelCacheError:
        return OtelCacheError(
            f"{self.source.path} has no column of input tokens under a known name{listed(names)}. A usage "
            "table needs input_tokens, prompt_tokens or uncached_tokens, or else prefix_tokens and hit."
        )


def _text_lines(stream: IO[bytes]) -> Iterator[str]:
    text = io.TextIOWrapper(stream, encoding="utf-8-sig", errors="surrogateescape", newline="")
    return iter(lambda: text.readline(_MAX_CSV_LINE), "")


def _find_header(lines: Iterator[str]) -> _Header | None:
    """The line that names the most known columns under one delimiter. A title may come before it."""
    for number, line in enumerate(islice(lines, _TITLE_LINES), 1):
        splits = []
        for delimiter in DELIMITERS:
            with suppress(csv.Error):
                names = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
                splits.append(_Header(number, delimiter, names))
        for header in sorted(splits, key=lambda split: -len(match_columns(split.names).names)):
            # A title such as "Input tokens" is no header.
            columns = match_columns(header.names)
            has_counts = columns.hold_counts or (columns.names and _has_usage(header.names))
            if has_counts and (sum(map(bool, header.names)) > 1 or "_" in line):
                return header
    return None


def _has_usage(names: Iterable[str]) -> bool:
    return not set(names).isdisjoint(USAGE_NAMES)


def _is_total(first: str, cells: list[str], indexes: dict[str, int]) -> bool:
    """A service may be named "total", but then its row has a time or a hit."""
    if not _TOTAL(first):
        return False
    telling = (
        cells[indexes[name]].strip() for name in ("time", "hit") if indexes.get(name, len(cells)) < len(cells)
    )
    return all(cell in ("", first) for cell in telling)


# Line by line, since one log may hold several providers' usage objects.
_columns_of_row = lru_cache(maxsize=64)(match_columns)
