"""Usage tables: token counts, or prefix lengths and hits, with one call a row."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import chain, islice
from typing import Any

from xxhash import xxh3_128, xxh3_128_intdigest

from otel_cache.call import Call
from otel_cache.errors import OtelCacheError
from otel_cache.importers.ids import Repeats, assign_ids
from otel_cache.importers.protocol import Item, Note, Options, Problem
from otel_cache.importers.source import Source
from otel_cache.importers.usage_table import cells
from otel_cache.importers.usage_table.columns import may_hold_content
from otel_cache.importers.usage_table.rows import NATIVE, Row, Rows, is_table
from otel_cache.importers.values import duration_us, label, shown
from otel_cache.wire.formats.base import settle_counts

# The first rows settle how times are written, and what the input column means.
SAMPLE_ROWS = 10_000
_COUNTS = ("inclusive", "uncached", "input", "read", "write", "short_write", "long_write", "output", "prefix")
_COPIED = ("route", "version", "provider", "response_id", "host", "region", "miss_reason", "call_site")
# A table is further from the wire than any span.
_DISTANCE, _EXPORT_DISTANCE = 100, 200
_MAX_SHOWN_LETTERS = 6
_IDS = re.compile(r"[0-9a-f]{32} [0-9a-f]{16}").fullmatch

Record = dict[str, Any]


def claims(source: Source) -> bool:
    return is_table(source)


def read(source: Source, options: Options) -> Iterator[Item]:
    rows = Rows(source)
    rest = iter(rows)
    sample = list(islice(rest, SAMPLE_ROWS))
    if not sample:
        return
    table = _Table(rows, options, [row.cells for row in sample if isinstance(row, Row)])
    yield from map(Note, table.notes())
    without_model = 0
    for row in chain(sample, rest):
        if isinstance(row, Problem):
            yield row
            continue
        try:
            record = table.parse(row.cells)
            # Usage reports keep a row for a period with no requests.
            if record.keys() - {NATIVE} and record.get("requests") != 0:
                call = table.to_call(record)
                without_model += call.model is None and call.outcome != "rejected"
                yield call
        except ValueError as error:
            yield Problem(str(error), row.line)
    if without_model:
        yield Note(
            f"No model is named for {without_model:,} of the calls. Import again with --model to price them."
        )


class _Table:
    def __init__(self, rows: Rows, options: Options, sample: list[Record]) -> None:
        source = rows.source
        self._columns = columns = rows.columns
        self._options = options
        self._repeats = Repeats()
        self._by_hits = "prefix" in columns and "read" not in columns
        if self._by_hits and "hit" not in columns:
            raise OtelCacheError(f"{source.path} has prefix_tokens, but no column `hit` of true or false.")
        if self._by_hits and "model" not in columns and not options.model:
            raise OtelCacheError(f"{source.path} names no model, so its hits have no price. Pass --model.")
        self._clock = cells.Clock(map(_when, sample), options.day_first)
        comma = rows.decimal_comma
        self._parsers: dict[str, Callable[[Any], Any]] = {
            NATIVE: bool,
            **dict.fromkeys((*_COUNTS, "requests"), lambda cell: cells.tokens(cell, comma)),
            **dict.fromkeys(("duration_ms", "ttft_ms"), lambda cell: cells.milliseconds(cell, comma)),
            **dict.fromkeys(("time", "end_time"), self._clock),
            **dict.fromkeys(("hit", "contradictory"), cells.truth),
        }
        self._timed = "time" in columns or "date" in columns
        # Without times, equal rows in different files are different calls.
        self._salt = "" if self._timed else _digest_of_rows(source)
        if self._by_hits:
            self._salt += options.model or ""
        self._telling_rows = list(self._telling(sample))
        self._exclusive_models = _find_exclusive(self._telling_rows)

    def notes(self) -> Iterator[str]:
        columns = self._columns
        if not self._timed:
            yield (
                "The table has no times, so its calls are dated 1970-01-01 and show no gaps. "
                "A changed copy of it would count as new calls."
            )
        if self._clock.serial_days:
            yield "Times were read as a spreadsheet's day numbers, in UTC."
        if not self._by_hits and not columns.keys() & {"read", "write", "short_write", "long_write"}:
            yield "The table has no cache counts, so it cannot show whether caching pays."
        elif self._telling_rows and "source" not in columns and self._options.input_includes_cache is None:
            yield self._describe_input(self._telling_rows)

    def parse(self, row: Record) -> Record:
        """The cells that hold a value."""
        if "date" in row:
            row = {**row, "time": _when(row), "date": None}
        record: Record = {}
        for field, cell in row.items():
            if cells.is_missing(cell):
                continue
            try:
                parser: Callable[[Any], Any] = self._parsers.get(field, _text)
                record[field] = parser(cell)
            except (ValueError, ArithmeticError) as error:
                column = (self._columns.get(field) or self._columns["date"]).strip()
                if field != "output" or not may_hold_content(column):
                    raise ValueError(f"{_described(column, cell)}: {error}") from None
        return record

    def to_call(self, record: Record) -> Call:
        get = record.get
        if self._timed and "time" not in record:
            raise ValueError("the row has no time")
        if get("requests", 1) > 1:
            # As one call, a sum would be priced as a very long prompt, and pass every minimum.
            raise ValueError(f"the row adds up {record['requests']:,} requests, and import needs one a row")
        call = Call(source="usage_table", sample_rate=1.0, start_us=get("time", 0))
        call.service = get("service") or self._options.service
        call.model = call.request_model = get("model") or self._options.model
        for field in _COPIED:
            setattr(call, field, get(field))
        call.service_tier = get("tier")
        if get("outcome") in ("incomplete", "rejected"):
            call.outcome = record["outcome"]
        call.duration_us = duration_us(get("duration_ms"), "the duration")
        if call.duration_us is None and self._timed and get("end_time", -1) >= call.start_us:
            call.duration_us = record["end_time"] - call.start_us
        call.ttft_us = duration_us(get("ttft_ms"), "the time to first token")
        if self._by_hits:
            self._count_hit(call, record)
        else:
            self._count_tokens(call, record)
        # Our own export keeps its ids, so that it adds nothing to the store that it came from.
        if "source" in record and _IDS(f"{get('trace_id')} {get('span_id')}"):
            call.trace_id, call.span_id = record["trace_id"], record["span_id"]
            call.distance = _EXPORT_DISTANCE
        else:
            # The nearer copy wins, so importing again with an option corrects what was missing or inferred.
            call.distance = _DISTANCE + (call.model is None) + (self._options.input_includes_cache is None)
            digest = xxh3_128_intdigest(ascii((self._salt, sorted(record.items()))).encode())
            assign_ids(call, digest, self._repeats.earlier(digest))
        return call

    def _count_hit(self, call: Call, record: Record) -> None:
        """A hit reads the prefix, and a miss writes it."""
        for field in ("prefix", "hit"):
            if field not in record:
                raise ValueError(f"{self._columns[field].strip()} is empty")
        prefix = record["prefix"]
        total = record.get("inclusive", record.get("input", prefix + record.get("uncached", 0)))
        if "input" in record and self._options.input_includes_cache is False:
            total += prefix
        if total < prefix:
            raise ValueError(_exceeds(prefix, total))
        read = prefix if record["hit"] else 0
        settle_counts(call, total, read, prefix - read, None, record.get("output"))

    def _count_tokens(self, call: Call, record: Record) -> None:
        get = record.get
        read, write, cached = get("read"), _written(record), _cached(record)
        total = get("inclusive", get("input"))
        if total is None or ("uncached" in record and "inclusive" not in record):
            total = record["uncached"] + cached if "uncached" in record else None
        elif self._is_exclusive(record):
            total += cached
        call.contradictory = get("contradictory", False)
        if total is not None and cached > total and not call.contradictory:
            raise ValueError(_exceeds(cached, total))
        if (get("long_write") or 0) > (write or 0):
            raise ValueError("the long-lived part of the write exceeds the write")
        long = get("long_write", 0 if "short_write" in record else None)
        settle_counts(call, total, read, write, long, get("output"))

    def _is_exclusive(self, record: Record) -> bool:
        if self._options.input_includes_cache is not None:
            return not self._options.input_includes_cache
        models = self._exclusive_models
        return "inclusive" not in record and (
            NATIVE in record or models.get(record.get("model"), models[None])
        )

    def _telling(self, sample: list[Record]) -> Iterator[Record]:
        """The rows whose total depends on what their input column means."""
        for row in sample if "input" in self._columns else ():
            with suppress(ValueError):
                record = self.parse(row)
                if (
                    _cached(record)
                    and "input" in record
                    and record.keys().isdisjoint(("inclusive", "uncached"))
                ):
                    yield record

    def _describe_input(self, telling: list[Record]) -> str:
        name = self._columns["input"].strip()
        exclusive = list(filter(self._is_exclusive, telling))
        if not exclusive:
            return f"{name} was read as including cached tokens. If wrong, pass --input-excludes-cache."
        if len(exclusive) == len(telling):
            return f"{name} was read as leaving out cached tokens. If wrong, pass --input-includes-cache."
        models = ", ".join(sorted({record.get("model") or "some rows with no model" for record in exclusive}))
        return f"{name} was read as leaving out cached tokens for {models}, and as including them elsewhere."


def _find_exclusive(telling: list[Record]) -> dict[str | None, bool]:
    """By model, as a log may mix providers; under None, for the table as a whole.

    An inclusive count is never below its cached part, and an exclusive one usually is.
    """
    cached: Counter[str | None] = Counter()
    below: Counter[str | None] = Counter()
    for record in telling:
        for model in () if NATIVE in record else {record.get("model"), None}:
            cached[model] += 1
            below[model] += _cached(record) > record["input"] and not record.get("contradictory")
    return {None: False} | {model: 2 * below[model] > count for model, count in cached.items()}


def _cached(record: Record) -> int:
    return int(record.get("read", 0) + (_written(record) or 0))


def _described(column: str, cell: Any) -> str:
    """Never quotes what may be part of a prompt."""
    letters = sum(map(str.isalpha, shown(cell)))
    if may_hold_content(column) or letters > _MAX_SHOWN_LETTERS:
        return f"{column} cannot be read"
    return f"{column} is {shown(cell)}"


def _exceeds(cached: int, total: int) -> str:
    return (
        f"{cached:,} cached tokens exceed the input of {total:,}. "
        "If the input leaves them out, pass --input-excludes-cache"
    )


def _written(record: Record) -> int | None:
    if "write" not in record and ("short_write" in record or "long_write" in record):
        return int(record.get("short_write", 0) + record.get("long_write", 0))
    return record.get("write")


def _when(row: Record) -> Any:
    """The time, which may be split over two columns."""
    day, time = row.get("date"), row.get("time")
    if cells.is_missing(time):
        return day
    is_clock = not cells.is_missing(day) and re.match(r"\s*\d\d?:", str(time))
    return f"{str(day).strip()} {str(time).strip()}" if is_clock else time


def _text(cell: Any) -> str | None:
    if isinstance(cell, dict | list):
        raise ValueError("use text")
    text = label(cell, "it") or ""
    if not text.isascii() and re.search("[\udc80-\udcff]", text):
        raise ValueError("save the file as UTF-8")
    # The quote that keeps a spreadsheet from running a name as a formula.
    return text[1:] if text.startswith(("'=", "'+", "'-", "'@")) else text


def _digest_of_rows(source: Source) -> str:
    """Ids rest on this, so the fields' names and the causes that `Rows` gives for bad lines cannot change."""
    digest = xxh3_128()
    for row in Rows(source.copy()):
        digest.update(ascii(row.cells if isinstance(row, Row) else row.cause).encode())
    return digest.hexdigest()
