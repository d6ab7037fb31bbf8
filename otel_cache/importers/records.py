"""Another tool's records, however they were saved: JSON Lines, an array, an API's page, CSV or Parquet."""

import csv
import io
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import starmap
from typing import Any, NamedTuple

import msgspec
from msgspec import Raw
from xxhash import xxh3_128_intdigest

from otel_cache.call import Call
from otel_cache.importers import parquet
from otel_cache.importers.ids import assign_ids
from otel_cache.importers.lines import read_in_parts, read_lines
from otel_cache.importers.protocol import Item, Problem
from otel_cache.importers.source import MAX_LINE_BYTES, Source
from otel_cache.importers.values import time_us
from otel_cache.wire.formats.base import BAD_JSON, decode

Record = dict[str, Any]
# Raises ValueError for a bad record, with a cause that quotes none of it. It is pickled, like any Part.
RecordReader = Callable[[Record], Iterator[Item]]

_ANY = msgspec.json.Decoder()
_RAW = msgspec.json.Decoder(Raw)
_ITEMS = msgspec.json.Decoder(list[Raw])
_FIELDS = msgspec.json.Decoder(dict[str, Raw])
DELIMITERS = ",;\t|"
_CSV_HEADER = re.compile(rb'(?:[\w@ ."-]*[%b]){2,}[\w@ ."-]*[\r\n]' % DELIMITERS.encode()).match
# As a data frame writes the counts of a column with gaps.
_WHOLE_NUMBER = re.compile(r"(\d+)\.0").fullmatch
# Log exports put the time before each line, and `aws logs tail` also the stream's name.
_LEADING_TIME = re.compile(rb"\d{4}-\d\d-\d\dT[\d:.+Z-]+\s+(?:[^\s{]+ )?(?=\{)")
_MAX_HEADER_BYTES = 1 << 16
_SECOND_US = 1_000_000
_YEAR_2001_US = 978_307_200 * _SECOND_US


class Numbered(NamedTuple):
    number: int
    text: Raw | bytes


class _CsvRow(NamedTuple):
    line: int
    cells: list[str]


def has_fields(source: Source, names: Collection[str], wrappers: Collection[str] = ()) -> bool:
    """Whether the records at the file's start have all of these. `wrappers` are as in `read_records`."""
    if source.parquet_columns:
        return set(names) <= source.parquet_columns.keys()
    if not _is_json(source):
        return set(names) <= set(_csv_header(source)[1])
    if source.fields and source.fields.isdisjoint(wrappers):
        return set(names) <= source.fields
    return all(re.search(rb'"%s"\s*:' % name.encode(), source.head) for name in names)


def read_records(source: Source, read: RecordReader, wrappers: Collection[str] = ()) -> Iterator[Item]:
    """An object with one of the fields in `wrappers` is no record itself: that field holds the records."""
    if source.parquet_columns:
        texts = source.track(parquet.json_rows(source.path), partial(parquet.count_rows, source.path))
        records = _numbered(texts)
    elif not _is_json(source):
        delimiter, names = _csv_header(source)
        rows = _csv_rows(source, delimiter)
        return read_in_parts(rows, partial(_read_csv_row, read, names), lambda row: sum(map(len, row.cells)))
    elif source.is_array_or_indented:
        records = document_records(source, wrappers)
    else:
        return read_lines(source, partial(_read_line, read, wrappers))
    return read_in_parts(records, partial(read_numbered, read), lambda record: len(record.text))


def document_records(source: Source, wrappers: Collection[str]) -> Iterator[Numbered]:
    """Of a file that is one JSON document, or several in a row. They are not yet decoded."""
    try:
        documents = _RAW.decode_lines(source.read_whole())
    except BAD_JSON:
        # This reads what Python writes beyond JSON, such as NaN, and else names the cause.
        documents = [source.read_json(Raw)]
    texts = [text for document in documents for text in _unwrap(document, wrappers)]
    return _numbered(source.track(texts, lambda: len(texts)))


def _numbered(texts: Iterable[Raw | bytes]) -> Iterator[Numbered]:
    return starmap(Numbered, enumerate(texts, 1))


def read_numbered(read: RecordReader, record: Numbered) -> Iterator[Item]:
    try:
        yield from read(_decoded(record.text))
    except ValueError as error:
        yield Problem(f"record {record.number}: {error}")


def nested(value: Any) -> Any:
    """What a field holds, though it be JSON in a string, once or twice over. Other text stays as it is."""
    while isinstance(value, str) and value.startswith(("{", "[", '"')):
        try:
            value = decode(_ANY, value.encode(errors="replace"))
        except BAD_JSON:
            break
    return value


def moment(record: Record, field: str) -> int:
    with suppress(ValueError):
        # A spreadsheet's day number would pass for a time in 1970.
        if (found := time_us(record.get(field))) >= _YEAR_2001_US:
            return found
    raise ValueError(f"`{field}` is missing, or is neither RFC 3339 nor seconds since the epoch")


def elapsed_us(start_us: int, end: Any) -> int | None:
    try:
        elapsed = time_us(end) - start_us
    except ValueError:
        return None
    return elapsed if elapsed >= 0 else None


def identify(call: Call, record_id: str) -> None:
    """By the tool's own id, so that a call is the same in every form of export, with its prompt or not."""
    identity = (record_id, call.start_us // _SECOND_US, call.input_tokens, call.output_tokens)
    assign_ids(call, xxh3_128_intdigest(ascii(identity).encode()))


def _is_json(source: Source) -> bool:
    start = source.head_text
    if start.startswith((b"{", b"[")) or _LEADING_TIME.match(start):
        return True
    # JSON Lines may start with a bad line, and a line within a CSV cell may be JSON.
    return bool(source.fields) and not _CSV_HEADER(start)


def _read_line(read: RecordReader, wrappers: Collection[str], line: bytes, earlier: int) -> list[Item]:
    if prefix := _LEADING_TIME.match(line):
        line = line[prefix.end() :]
    try:
        # Firehose joins its documents with nothing between them.
        documents = _RAW.decode_lines(line)
    except BAD_JSON:
        documents = [Raw(msgspec.json.encode(_decoded(line)))]
    items: list[Item] = []
    for document in documents:
        for record in _unwrap(document, wrappers):
            try:
                items += read(_decoded(record))
            except ValueError as error:
                items.append(Problem(str(error)))
    return items


def _unwrap(value: Raw, wrappers: Collection[str]) -> Iterator[Raw]:
    pending = [value]
    while pending:
        value = pending.pop()
        if _opens_with(value, b"["):
            pending += reversed(_ITEMS.decode(value))
            continue
        try:
            fields = _FIELDS.decode(value)
        except BAD_JSON:
            fields = {}
        if inner := [fields[name] for name in wrappers if _opens_with(fields.get(name, Raw()), b"[{")]:
            pending.append(inner[0])
        else:
            yield value


def _opens_with(value: Raw, brackets: bytes) -> bool:
    return bool(value) and memoryview(value)[0] in brackets


def _decoded(text: Raw | bytes) -> Record:
    try:
        record = decode(_ANY, bytes(text))
    except BAD_JSON:
        raise ValueError("not valid JSON, or not UTF-8") from None
    if not isinstance(record, dict):
        raise ValueError("not a JSON object")
    return record


def _csv_header(source: Source) -> tuple[str, list[str]]:
    """The delimiter, and the names."""
    first = b"".join(source.head_text[:_MAX_HEADER_BYTES].splitlines()[:1]).decode(errors="replace")
    delimiter = max(DELIMITERS, key=first.count)
    return delimiter, [name.strip(' "') for name in first.split(delimiter)]


def _csv_rows(source: Source, delimiter: str) -> Iterator[_CsvRow]:
    csv.field_size_limit(MAX_LINE_BYTES)
    with source.open() as stream:
        text = io.TextIOWrapper(stream, "utf-8-sig", errors="replace", newline="")
        rows = csv.reader(text, delimiter=delimiter, skipinitialspace=True)
        try:
            yield from (_CsvRow(rows.line_num, cells) for cells in rows)
        except csv.Error as error:
            source.problems.append(Problem(f"cannot read further: {error}", rows.line_num))


def _read_csv_row(read: RecordReader, names: list[str], row: _CsvRow) -> Iterator[Item]:
    cells = row.cells
    if not any(map(str.strip, cells)) or [cell.strip() for cell in cells[: len(names)]] == names:
        return
    try:
        if len(cells) < len(names) or any(cells[len(names) :]):
            raise ValueError(f"the row has {len(cells)} cells, and the header has {len(names)}")
        yield from read(dict(zip(names, map(_cell_value, cells), strict=False)))
    except ValueError as error:
        yield Problem(str(error), row.line)


def _cell_value(cell: str) -> Any:
    """Langfuse writes times, and in older versions all text, as JSON strings."""
    text = cell.strip()
    if text in ("", '""'):
        return None
    if whole := _WHOLE_NUMBER(text):
        return whole[1]
    return nested(text) if text.startswith('"') else text
