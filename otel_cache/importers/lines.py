"""For an importer whose lines or records can each be read alone: the file as Parts, which all cores share."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import TypeVar

from xxhash import xxh3_64_intdigest

from otel_cache.importers.ids import Repeats
from otel_cache.importers.protocol import Item, Part, Problem
from otel_cache.importers.source import Line, Source

T = TypeVar("T")

# Each part becomes one segment of the store.
PART_BYTES = 16 << 20
PART_LINES = 10_000

# Takes a line, and how many identical lines came before it. Raises ValueError with the cause for a bad one.
LineReader = Callable[[bytes, int], Item | list[Item]]


@dataclass
class _Range:
    path: Path
    first_number: int = 1
    offset: int = 0
    count: int = 0
    size: int = 0
    # Only from a compressed file. A worker reads a plain one for itself, which is cheaper than a pipe.
    lines: list[Line] = field(default_factory=list)
    # By line number, how many identical lines came before.
    repeats: dict[int, int] = field(default_factory=dict)


def read_lines(source: Source, read_line: LineReader) -> Iterator[Part]:
    """`read_line` is pickled, like any Part."""
    repeats, current = Repeats(), _Range(source.path)
    for line in source.lines():
        current.count += 1
        current.size += len(line.text)
        if source.is_compressed:
            current.lines.append(line)
        if earlier := repeats.earlier(xxh3_64_intdigest(line.text)):
            current.repeats[line.number] = earlier
        if current.size >= PART_BYTES or current.count >= PART_LINES:
            yield Part(partial(_read_range, current, read_line), holds_records=source.is_compressed)
            current = _Range(source.path, first_number=line.number + 1, offset=source.bytes_read)
    if current.count:
        yield Part(partial(_read_range, current, read_line), holds_records=source.is_compressed)


def read_in_parts(
    records: Iterable[T], read: Callable[[T], Iterable[Item]], size_of: Callable[[T], int]
) -> Iterator[Part]:
    """For records that only a reading from the start tells apart. They and `read` are pickled."""
    held: list[T] = []
    size = 0
    for record in records:
        held.append(record)
        size += size_of(record)
        if size >= PART_BYTES or len(held) >= PART_LINES:
            yield Part(partial(_read_each, held, read), holds_records=True)
            held, size = [], 0
    if held:
        yield Part(partial(_read_each, held, read), holds_records=True)


def _read_each(records: list[T], read: Callable[[T], Iterable[Item]]) -> Iterator[Item]:
    return chain.from_iterable(map(read, records))


def _read_range(wanted: _Range, read_line: LineReader) -> Iterator[Item]:
    from_disk = Source(str(wanted.path)).lines(offset=wanted.offset, first_number=wanted.first_number)
    for line in wanted.lines or islice(from_disk, wanted.count):
        try:
            read = read_line(line.text, wanted.repeats.get(line.number, 0))
        except ValueError as error:
            read = Problem(str(error))
        for item in read if isinstance(read, list) else [read]:
            yield replace(item, line=line.number) if isinstance(item, Problem) else item
