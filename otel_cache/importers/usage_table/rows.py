"""The rows of a CSV, JSON Lines or Parquet file, each with its line number and its cells named by field."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import chain, islice
from typing import IO, Any, NamedTuple

import msgspec

from otel_cache.errors import OtelCacheError
from otel_cache.importers.protocol import Problem
from otel_cache.importers.source import MAX_LINE_BYTES, Source
from otel_cache.importers.usage_table.columns import has_native_cache_names, holds_counts, match_columns
from otel_cache.importers.values import listed
from otel_cache.wire.formats.base import decode

# Among the cells of a row whose own names say that its input leaves out cached tokens.
NATIVE = "native"

_PARQUET_MAGIC = b"PAR1"
_TITLE_LINES = 20
_PARQUET_ROWS_AT_ONCE = 10_000
_MAX_LINES_WITHOUT_COUNTS = 10_000
_MAX_CSV_LINE = 1 << 20
_OBJECT = msgspec.json.Decoder(dict[str, Any])
_TOTAL = re.compile(r"(?:grand |sub)?totals?:?|sum:?", re.IGNORECASE).fullmatch


class Row(msgspec.Struct, gc=False):
    line: int
    cells: dict[str, Any]


class _Header(NamedTuple):
    line: int
    delimiter: str
    names: list[str]


class _JsonColumns(NamedTuple):
    names: dict[str, str]
    hold_counts: bool
    extra_cells: dict[str, bool]


def is_table(source: Source) -> bool:
    if source.head.startswith(_PARQUET_MAGIC):
        return True
    if source.fields:
        return "usage" in source.fields or holds_counts(source.fields)
    return not source.is_array_or_indented and _find_header(_text_lines(io.BytesIO(source.head))) is not None


class Rows:
    """Iterating raises OtelCacheError, before any Row, if the file has no counts."""

    def __init__(self, source: Source) -> None:
        self.source = source
        # These two are known once rows have been read. The first gives the column's name for each field.
        self.columns: dict[str, str] = {}
        self.decimal_comma = False

    def __iter__(self) -> Iterator[Row | Problem]:
        if self.source.head.startswith(_PARQUET_MAGIC):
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
        self.columns, self.decimal_comma = match_columns(header), delimiter == ";"
        indexes = {name: header.index(column) for name, column in self.columns.items()}
        for column in self.columns.values():
            if header.count(column) > 1:
                raise OtelCacheError(
                    f"{self.source.path} has two columns named {column}. Remove or rename one."
                )
        needed, extra_cells = max(indexes.values()) + 1, _native_cell(self.columns)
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
                yield Row(number, {field: cells[index] for field, index in indexes.items()} | extra_cells)

    def _json_rows(self) -> Iterator[Row | Problem]:
        values: dict[str, Any] = {}
        for line in self.source.lines():
            try:
                values = _flat(decode(_OBJECT, line.text))
            except (ValueError, RecursionError):
                yield Problem("not a JSON object", line.number)
                continue
            columns = _json_columns(tuple(values))
            if columns.hold_counts:
                self.columns.update(columns.names)
                cells = {field: values[name] for field, name in columns.names.items()}
                yield Row(line.number, cells | columns.extra_cells)
            elif not self.columns and line.number >= _MAX_LINES_WITHOUT_COUNTS:
                break
            else:
                yield Problem("no field of input tokens", line.number)
        if not self.columns:
            raise self._no_counts(values)

    def _parquet_rows(self) -> Iterator[Row]:
        # Imported here, because it is slow to load and keeps a later import from forking.
        import duckdb

        from otel_cache.store import duck

        table = duck.read_parquet([self.source.path.resolve()])
        try:
            with duck.connect() as connection:
                described = connection.execute(f"DESCRIBE SELECT * FROM {table}").fetchall()
                types = {name: kind for name, kind, *_ in described}
                if not holds_counts(types):
                    raise self._no_counts(types)
                self.columns = match_columns(types)
                selected = ", ".join(
                    duck.identifier(name) + ("::VARCHAR" if types[name].startswith(("TIME", "DATE")) else "")
                    for name in self.columns.values()
                )
                result = connection.execute(f"SELECT {selected} FROM {table}")
                batches = iter(lambda: result.fetchmany(_PARQUET_ROWS_AT_ONCE), [])
                extra_cells = _native_cell(self.columns)
                for number, cells in enumerate(chain.from_iterable(batches), 1):
                    yield Row(number, dict(zip(self.columns, cells, strict=True)) | extra_cells)
        except duckdb.Error as error:
            raise OtelCacheError(f"Cannot read {self.source.path} as Parquet: {error}") from None

    def _no_counts(self, names: Iterable[str]) -> OtelCacheError:
        return OtelCacheError(
            f"{self.source.path} has no column of input tokens{listed(names)}. A usage table needs "
            "input_tokens, prompt_tokens or uncached_tokens, or else prefix_tokens and hit."
        )


def _text_lines(stream: IO[bytes]) -> Iterator[str]:
    text = io.TextIOWrapper(stream, encoding="utf-8-sig", errors="surrogateescape", newline="")
    return iter(lambda: text.readline(_MAX_CSV_LINE), "")


def _find_header(lines: Iterator[str]) -> _Header | None:
    """The line that names the most known columns under one delimiter. A title may come before it."""
    for number, line in enumerate(islice(lines, _TITLE_LINES), 1):
        splits = []
        for delimiter in ",;\t|":
            with suppress(csv.Error):
                names = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
                splits.append(_Header(number, delimiter, names))
        for header in sorted(splits, key=lambda split: -len(match_columns(split.names))):
            # A title such as "Input tokens" is no header.
            if holds_counts(header.names) and (sum(map(bool, header.names)) > 1 or "_" in line):
                return header
    return None


def _native_cell(columns: dict[str, str]) -> dict[str, bool]:
    return {NATIVE: True} if has_native_cache_names(columns) else {}


def _is_total(first: str, cells: list[str], indexes: dict[str, int]) -> bool:
    """A service may be named "total", but then its row has a time or a hit."""
    if not _TOTAL(first):
        return False
    telling = (
        cells[indexes[name]].strip() for name in ("time", "hit") if indexes.get(name, len(cells)) < len(cells)
    )
    return all(cell in ("", first) for cell in telling)


@lru_cache(maxsize=64)
def _json_columns(names: tuple[str, ...]) -> _JsonColumns:
    """Line by line, since one log may hold several providers' usage objects."""
    columns = match_columns(names)
    return _JsonColumns(columns, holds_counts(names), _native_cell(columns))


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
