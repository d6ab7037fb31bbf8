"""Calls as Parquet. A value that cannot be stored becomes unknown, and never costs the batch."""

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache, reduce
from io import BytesIO
from itertools import accumulate
from math import isfinite
from operator import iadd
from typing import Any

from arro3.core import Array, DataType, Table, list_array
from arro3.io import write_parquet
from msgspec.structs import astuple
from xxhash import xxh3_64_intdigest

from otel_cache.call import Call
from otel_cache.fingerprint import Fingerprint
from otel_cache.store.schema import COLUMNS, FINGERPRINT_COLUMNS, Column

# Compaction takes whole segments, so their size bounds its memory.
SEGMENT_ROWS = 50_000
# Past the year 9999 in microseconds, yet small enough for SQL to add several.
LARGEST_NUMBER = 1 << 58
_LARGEST_BIGINT = (1 << 63) - 1
_VALUES_AT_ONCE = 1 << 16

_ARROW_TYPES = {
    str: DataType.string(),
    int: DataType.int64(),
    float: DataType.float64(),
    bool: DataType.bool(),
}
_NO_FINGERPRINT = (None,) * len(FINGERPRINT_COLUMNS)


def to_segments(calls: Sequence[Call]) -> Iterator[tuple[bytes, int]]:
    """The content and the row count of each file."""
    for start in range(0, len(calls), SEGMENT_ROWS):
        table = _to_table(calls[start : start + SEGMENT_ROWS])
        content = BytesIO()
        # A quarter of the time that zstd takes. Compaction is what makes the store small.
        write_parquet(
            table,
            content,
            compression="lz4_raw",
            dictionary_enabled=False,
            skip_arrow_metadata=True,
            write_batch_size=_VALUES_AT_ONCE,
        )
        yield content.getvalue(), table.num_rows


def _to_table(calls: Sequence[Call]) -> Table:
    fingerprints = (astuple(call.fingerprint) if call.fingerprint else _NO_FINGERPRINT for call in calls)
    values = _by_field(Call.__struct_fields__, map(astuple, calls))
    values |= _by_field(Fingerprint.__struct_fields__, fingerprints)
    arrays = [
        Array(list(map(call_key, calls)), DataType.int64()),
        *(_to_array(column, values[column.name]) for column in COLUMNS[1:]),
    ]
    return Table.from_arrays(arrays, names=[column.name for column in COLUMNS])


def _by_field(names: Sequence[str], rows: Iterable[Sequence[Any]]) -> dict[str, list[Any]]:
    cells = _joined(rows)
    return {name: cells[index :: len(names)] for index, name in enumerate(names)}


def _joined(sequences: Iterable[Sequence[Any]]) -> list[Any]:
    return reduce(iadd, sequences, [])


def call_key(call: Call) -> int:
    """The same for every sending of one span. A call without ids is known by its content."""
    identity = f"{call.trace_id}/{call.span_id}" if call.span_id else repr(call)
    return xxh3_64_intdigest(identity.encode(errors="backslashreplace")) >> 1


def _to_array(column: Column, values: Sequence[Any]) -> Array:
    # Most of a source's columns hold one value throughout, which is then converted once.
    if len(values) > 1 and values[0] == values[-1] and values.count(values[0]) == len(values):
        return _to_array(column, values[:1]).take(_zeros(len(values)))
    try:
        return _convert(column.kind, values)
    except (TypeError, ValueError, OverflowError):
        storable = [_storable(column.kind, value) for value in values]
        if column.required:
            storable = [value or column.kind() for value in storable]
        return _convert(column.kind, storable)


@lru_cache(maxsize=1)
def _zeros(rows: int) -> Array:
    return Array([0] * rows, DataType.int32())


def _convert(kind: type, values: Sequence[Any]) -> Array:
    if kind is list:
        lists = [value or () for value in values] if None in values else values
        offsets = Array(list(accumulate(map(len, lists), initial=0)), DataType.int32())
        missing = None if lists is values else Array([value is None for value in values], DataType.bool())
        return list_array(offsets, Array(_joined(lists), DataType.int64()), mask=missing)
    if kind is int and max(map(abs, filter(None, values)), default=0) > LARGEST_NUMBER:
        raise OverflowError
    if kind is float and not all(map(isfinite, filter(None, values))):
        raise OverflowError
    return Array(values, _ARROW_TYPES[kind])


def _storable(kind: type, value: Any) -> Any:
    if kind is str and isinstance(value, str):
        return value.encode(errors="backslashreplace").decode()
    if kind is list and isinstance(value, list):
        # The lists run in parallel, so an element keeps its index.
        return [
            element if isinstance(element, int) and abs(element) <= _LARGEST_BIGINT else 0
            for element in value
        ]
    if kind in (int, float, bool) and isinstance(value, int | float) and abs(value) <= LARGEST_NUMBER:
        return kind(value)
    return None
