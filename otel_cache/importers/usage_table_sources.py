"""The rows of a CSV, JSON Lines or Parquet file, each with its line number and its cells named by field."""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import chain, islice
from pathlib import Path
from typing import Any

import msgspec

from otel_cache.errors import OtelCacheError
from otel_cache.importers.file_summary import OnProgress
from otel_cache.importers.files import BOM, MAX_LINE_BYTES, TOO_LONG, Content, Kind, open_content
from otel_cache.importers.usage_table_columns import (
    has_native_cache_names,
    holds_counts,
    match_columns,
    no_counts_message,
)
from otel_cache.wire.formats.base import decode

# A line number, and the cells or the reason why there are none.
Row = tuple[int, dict[str, Any] | str]
# Among the cells of a row whose own names say that its input leaves out cached tokens.
NATIVE = "native"

_TITLE_LINES = 20
_PROGRESS_ROWS = 10_000
_MAX_CSV_LINE = 1 << 20
_OBJECT = msgspec.json.Decoder(dict[str, Any])
_TOTAL = re.compile(r"(?:grand |sub)?totals?:?|sum:?", re.IGNORECASE).fullmatch


@dataclass
class Source:
    path: Path
    kind: Kind
    on_progress: OnProgress
    # These two are known once rows have been read.
    columns: dict[str, str] = field(default_factory=dict)
    decimal_comma: bool = False

    def rows(self) -> Iterator[Row]:
        if self.kind is Kind.parquet:
            yield from self._parquet_rows()
            return
        with open_content(self.path) as content:
            for row in self._csv_rows(content) if self.kind is Kind.csv else self._json_rows(content):
                if row[0] % _PROGRESS_ROWS == 0:
                    self.on_progress(content.position())
                yield row

    def _csv_rows(self, content: Content) -> Iterator[Row]:
        text = io.TextIOWrapper(content.stream, encoding="utf-8-sig", errors="surrogateescape", newline="")
        lines = iter(lambda: text.readline(_MAX_CSV_LINE), "")
        header_line, delimiter, header = self._find_header(lines)
        self.columns, self.decimal_comma = match_columns(header), delimiter == ";"
        places = {name: header.index(column) for name, column in self.columns.items()}
        for column in self.columns.values():
            if header.count(column) > 1:
                raise OtelCacheError(f"{self.path} has two columns named {column}. Remove or rename one.")
        needed, marks = max(places.values()) + 1, _marks(self.columns)
        csv.field_size_limit(MAX_LINE_BYTES)
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
        while True:
            number = header_line + reader.line_num + 1
            try:
                cells = next(reader)
            except StopIteration:
                return
            except csv.Error as error:
                yield number, f"the quotes do not match, up to line {header_line + reader.line_num} ({error})"
                continue
            first = next(filter(str.strip, cells), "").strip()
            if not first or first.startswith("# ") or cells == header or _is_total(first, cells, places):
                continue
            if len(cells) < needed or "".join(cells[len(header) :]).strip():
                yield number, f"the row has {len(cells)} cells, and the header has {len(header)}"
            else:
                yield number, {name: cells[place] for name, place in places.items()} | marks

    def _find_header(self, lines: Iterator[str]) -> tuple[int, str, list[str]]:
        """The line that names the most known columns under one delimiter. A title may come before it."""
        for number, line in enumerate(islice(filter(None, lines), _TITLE_LINES), 1):
            splits = []
            for mark in ",;\t|":
                with suppress(csv.Error):
                    splits.append((mark, next(csv.reader([line], delimiter=mark, skipinitialspace=True), [])))
            for mark, names in sorted(splits, key=lambda split: -len(match_columns(split[1]))):
                # A title such as "Input tokens" is no header.
                if holds_counts(names) and (sum(map(bool, names)) > 1 or "_" in line):
                    return number, mark, names
        raise OtelCacheError(f"{self.path} {no_counts_message([])}")

    def _json_rows(self, content: Content) -> Iterator[Row]:
        names: dict[str, Any] = {}
        for number, line in enumerate(content.lines(), 1):
            if line is None:
                yield number, TOO_LONG
            elif text := line.strip().removeprefix(BOM):
                try:
                    names = _flat(decode(_OBJECT, text))
                except (ValueError, RecursionError):
                    yield number, "not a JSON object"
                    continue
                columns, has_counts, marks = _json_columns(tuple(names))
                if has_counts:
                    self.columns.update(columns)
                    yield number, {name: names[column] for name, column in columns.items()} | marks
                elif not self.columns and number >= _PROGRESS_ROWS:
                    break
                else:
                    yield number, "no field of input tokens"
        if not self.columns:
            raise OtelCacheError(f"{self.path} {no_counts_message(names)}")

    def _parquet_rows(self) -> Iterator[Row]:
        import duckdb

        # A path is a pattern to DuckDB.
        literal = re.sub(r"[*?\[]", r"[\g<0>]", str(self.path.resolve()))
        try:
            with duckdb.connect() as connection:
                connection.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
                table = "read_parquet(?, hive_partitioning = false)"
                described = connection.execute(f"DESCRIBE SELECT * FROM {table}", [literal]).fetchall()
                types = {row[0]: row[1] for row in described}
                if not holds_counts(types):
                    raise OtelCacheError(f"{self.path} {no_counts_message(types)}")
                self.columns = match_columns(types)
                selected = ", ".join(_select(name, types[name]) for name in self.columns.values())
                picked = connection.execute(f"SELECT {selected} FROM {table}", [literal])
                batches = iter(lambda: picked.fetchmany(_PROGRESS_ROWS), [])
                marks = _marks(self.columns)
                for number, cells in enumerate(chain.from_iterable(batches), 1):
                    yield number, dict(zip(self.columns, cells, strict=True)) | marks
        except duckdb.Error as error:
            raise OtelCacheError(f"Cannot read {self.path} as Parquet: {error}") from None


def _marks(columns: dict[str, str]) -> dict[str, bool]:
    return {NATIVE: True} if has_native_cache_names(columns) else {}


def _select(column: str, kind: str) -> str:
    quoted = '"' + column.replace('"', '""') + '"'
    return f"CAST({quoted} AS VARCHAR)" if kind.startswith(("TIME", "DATE")) else quoted


def _is_total(first: str, cells: list[str], places: dict[str, int]) -> bool:
    """A service may be named "total", but then its row has a time or a hit."""
    if not _TOTAL(first):
        return False
    telling = (
        cells[places[name]].strip() for name in ("time", "hit") if places.get(name, len(cells)) < len(cells)
    )
    return all(cell in ("", first) for cell in telling)


@lru_cache(maxsize=64)
def _json_columns(names: tuple[str, ...]) -> tuple[dict[str, str], bool, dict[str, bool]]:
    """Line by line, since one log may hold several providers' usage objects."""
    columns = match_columns(names)
    return columns, holds_counts(names), _marks(columns)


def _flat(record: dict[str, Any]) -> dict[str, Any]:
    """A provider's `usage` object counts as columns, with the details nested in it."""
    usage = record.get("usage")
    if type(usage) is not dict:
        return record
    flat: dict[str, Any] = {}
    for name, value in usage.items():
        if type(value) is not dict:
            flat[name] = value
        elif not name.startswith(("output", "completion")):
            flat = value | flat
    return record | flat
