"""Usage tables: token counts, or prefix lengths and hits, with one call or one sum of calls a row."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from hashlib import blake2s
from itertools import chain, islice
from typing import Any

from xxhash import xxh3_128, xxh3_128_intdigest

from otel_cache.call import Call
from otel_cache.errors import OtelCacheError
from otel_cache.importers.ids import Repeats, assign_ids
from otel_cache.importers.protocol import Item, Note, Options, Problem
from otel_cache.importers.source import Source
from otel_cache.importers.usage_table import cells
from otel_cache.importers.usage_table.columns import ITEMIZED, NATIVE, may_hold_content, names_an_id
from otel_cache.importers.usage_table.counts import CACHE_COUNTS, COUNTS, Counts, complete, is_own_export
from otel_cache.importers.usage_table.meaning import (
    LONG_PROMPT_TOKENS,
    LONGEST_PROMPT_TOKENS,
    Record,
    holds_sums,
)
from otel_cache.importers.usage_table.rows import Row, Rows, is_table
from otel_cache.importers.values import duration_us, label, shown
from otel_cache.wire.formats.base import settle_audio
from otel_cache.wire.values import MAX_TOKENS, word

# The first rows settle how times are written, what the input column means, and whether rows are sums.
SAMPLE_ROWS = 10_000
_COPIED = ("route", "version", "provider", "response_id", "host", "region", "miss_reason", "call_site")
# Read only where their meaning is known.
_PRICED_COUNTS = ("audio", "audio_read", "uncached_audio", "priced_prompt")
# The column that marks OpenAI's usage reports, from its API or its console.
_OPENAI_REQUESTS = "num_model_requests"
# Other tables use these names for other things, so a value that is not understood is passed over.
_HINTS = ("speed", "batch", "usage_type", "context_window", "period", *_PRICED_COUNTS)
# A table is further from the wire than any span.
_DISTANCE, _EXPORT_DISTANCE = 100, 200
_MAX_SHOWN_LETTERS = 6
# How Anthropic's console and usage report name the prompts that cost more.
_LONG_WINDOW = re.compile(r"> ?200k|200k ?[-+\u2013].*", re.IGNORECASE).fullmatch
# What may differ between two exports of one sum.
_GROWING = {*COUNTS, *_PRICED_COUNTS, "requests", "duration_ms", "ttft_ms", "end_time", NATIVE, ITEMIZED}
# A number, an amount of money or a time.
_IS_FIGURE = re.compile(r"[\W\dTZe]*").fullmatch


def claims(source: Source) -> bool:
    return is_table(source)


def read(source: Source, options: Options) -> Iterator[Item]:
    return read_rows(Rows(source), options)


def read_rows(rows: Rows, options: Options) -> Iterator[Item]:
    rest = iter(rows)
    sample = list(islice(rest, SAMPLE_ROWS))
    if not sample:
        return
    try:
        table = _Table(rows, options, [row for row in sample if isinstance(row, Row)])
    except ValueError as error:
        raise OtelCacheError(f"{rows.source.path}: {error}.") from None
    yield from map(Note, table.notes)
    without_model = 0
    for row in chain(sample, rest):
        if isinstance(row, Problem):
            yield row
            continue
        try:
            record = table.parse(row.cells)
            if not _is_idle(row, record):
                call = table.to_call(row, record)
                if call.model is None and call.outcome != "rejected":
                    without_model += call.summed_calls or 1
                yield call
        except ValueError as error:
            yield Problem(str(error), row.line)
    if without_model:
        yield Note(
            f"No model is named for {without_model:,} of the calls. Import again with --model to price them."
        )


class _Table:
    def __init__(self, rows: Rows, options: Options, sample: list[Row]) -> None:
        """Raises ValueError, with the remedy, for what the sample leaves open."""
        source, sample_cells = rows.source, [row.cells for row in sample]
        self._columns = columns = rows.columns
        self._options = options
        self._repeats = Repeats()
        self._by_hits = "prefix" in columns and "read" not in columns
        if self._by_hits and "hit" not in columns:
            raise OtelCacheError(f"{source.path} has prefix_tokens, but no column `hit` of true or false.")
        if self._by_hits and "model" not in columns and not options.model:
            raise OtelCacheError(f"{source.path} names no model, so its hits have no price. Pass --model.")
        self._timed = "time" in columns or "date" in columns or _are_dated_periods(sample_cells, options)
        self._clock = cells.Clock(map(self._when, sample_cells), options.day_first)
        comma = rows.decimal_comma
        self._parsers: dict[str, Callable[[Any], Any]] = {
            # Bedrock names its tier inside an object.
            "tier": lambda cell: _text(cell.get("type") if isinstance(cell, dict) else cell),
            **dict.fromkeys((NATIVE, ITEMIZED), bool),
            **dict.fromkeys((*COUNTS, *_PRICED_COUNTS, "requests"), lambda cell: cells.tokens(cell, comma)),
            **dict.fromkeys(("duration_ms", "ttft_ms"), lambda cell: cells.milliseconds(cell, comma)),
            **dict.fromkeys(("time", "end_time"), self._clock),
            **dict.fromkeys(("hit", "contradictory", "is_sum"), cells.truth),
        }
        # Without times, equal rows in different files are different calls.
        self._salt = "" if self._timed else _digest_of_rows(source)
        if self._by_hits:
            self._salt += options.model or ""
        records = list(self._sound_records(sample))
        self._counts = Counts(columns, options, records, by_hits=self._by_hits)
        self._holds_sums = options.rows_are_sums
        if self._holds_sums is None:
            self._holds_sums = not self._by_hits and holds_sums(
                [record for record in records if not is_own_export(record)],
                [str(when) for when in map(self._when, sample_cells) if not cells.is_missing(when)],
                names_periods=any(row.columns.names_periods for row in sample),
            )
        # Where the labels do not tell a period's rows apart, no row can stand in for another.
        sums = [
            self._sum_key(row, record) for row, record in self._parsed(sample if self._holds_sums else [])
        ]
        self._sums_are_labelled = self._timed and 0 < len(sums) == len(set(sums))
        self._repeated_sums = Repeats()
        self.notes = list(self._notes(records))

    def _notes(self, sample: list[Record]) -> Iterator[str]:
        if not self._timed:
            yield (
                "The table has no times, so its calls are dated 1970-01-01 and show no gaps. "
                "A changed copy of it would count as new calls."
            )
        if self._clock.serial_days:
            yield "Times were read as a spreadsheet's day numbers, in UTC."
        if self._holds_sums and self._options.rows_are_sums is None:
            remedy = "" if "requests" in self._columns else " If each is one call, pass --rows-are-calls."
            yield f"The rows were read as sums of calls, which show cost and hit rate but no causes.{remedy}"
        if self._sums_are_labelled:
            yield (
                "Of two sums for one period, service, model and group, the larger counts. "
                "Give each account's file its own --service."
            )
        if not self._by_hits and set(self._columns).union(*sample).isdisjoint(CACHE_COUNTS):
            yield "The table has no cache counts, so it cannot show whether caching pays."
        yield from self._counts.notes

    def _parsed(self, sample: list[Row]) -> Iterator[tuple[Row, Record]]:
        for row in sample:
            with suppress(ValueError):
                yield row, self.parse(row.cells)

    def _sound_records(self, sample: list[Row]) -> Iterator[Record]:
        for row, record in self._parsed(sample):
            complete(row, record, Call(model=record.get("model")), self._options)
            if record.keys() - {NATIVE, ITEMIZED}:
                yield record | {"groups": repr([row.values.get(name) for name in row.columns.groups])}

    def parse(self, row: Record) -> Record:
        """The cells that hold a value."""
        if "date" in row or "period" in row:
            row = {**row, "time": self._when(row), "date": None}
        record: Record = {}
        for field, cell in row.items():
            if cells.is_missing(cell):
                continue
            try:
                parser: Callable[[Any], Any] = self._parsers.get(field, _text)
                record[field] = parser(cell)
            except (ValueError, ArithmeticError) as error:
                names = self._columns
                column = (names.get(field) or names.get("date") or names.get("period", field)).strip()
                if field not in _HINTS and (field != "output" or not may_hold_content(column)):
                    raise ValueError(f"{_described(column, cell)}: {error}") from None
        return record

    def to_call(self, row: Row, record: Record) -> Call:
        get = record.get
        if self._timed and "time" not in record:
            raise ValueError("the row has no time")
        identity = self._identity(row, record)
        sum_key = self._sum_key(row, record) if self._sums_are_labelled else None
        call = Call(source="usage_table", sample_rate=1.0, start_us=get("time", 0))
        call.service = get("service") or self._options.service
        call.model = call.request_model = get("model") or self._options.model
        for field in _COPIED:
            setattr(call, field, get(field))
        self._read_terms(call, record)
        if get("outcome") in ("incomplete", "rejected"):
            call.outcome = record["outcome"]
        call.duration_us = duration_us(get("duration_ms"), "the duration")
        if call.duration_us is None and self._timed and get("end_time", -1) >= call.start_us:
            call.duration_us = record["end_time"] - call.start_us
        call.ttft_us = duration_us(get("ttft_ms"), "the time to first token")
        complete(row, record, call, self._options)
        self._counts.settle(call, record)
        self._mark_sum(call, record)
        if row.columns.names.get("requests") == _OPENAI_REQUESTS:
            settle_audio(call, get("uncached_audio", 0) + get("audio_read", 0), get("audio_read"))
        # Our own export keeps its ids, so that it adds nothing to the store that it came from.
        if is_own_export(record):
            call.trace_id, call.span_id = record["trace_id"], record["span_id"]
            call.distance = _EXPORT_DISTANCE
            call.prompt_tokens = get("priced_prompt")
            settle_audio(call, get("audio"), get("audio_read"))
        else:
            # The nearer copy wins, so importing again with an option corrects what was missing or inferred.
            call.distance = _DISTANCE + (call.model is None) + (self._options.input_includes_cache is None)
            call.distance -= self._options.rows_are_sums is not None
            digest = xxh3_128_intdigest(ascii((self._salt, identity)).encode())
            assign_ids(call, digest, self._repeats.earlier(digest))
            if sum_key and not self._repeated_sums.earlier(hash(sum_key)):
                call.sum_key = sum_key
        return call

    def _when(self, row: Record) -> Any:
        """The time, which may be split over two columns, or be the start of a period."""
        day, time = row.get("date"), row.get("time")
        if self._timed and row.keys().isdisjoint(("time", "date")):
            with suppress(ValueError):
                return cells.period_start(row.get("period"))
        if cells.is_missing(time):
            return day
        is_clock = not cells.is_missing(day) and re.match(r"\s*\d\d?:", str(time))
        return f"{str(day).strip()} {str(time).strip()}" if is_clock else time

    def _sum_key(self, row: Row, record: Record) -> str:
        """A hash of the period and of all that the table may be split by, in known columns or not."""
        labels = {"service": self._options.service, "model": self._options.model}
        labels |= {field: value for field, value in record.items() if field not in _GROWING}
        others = {
            name: str(cell).strip()
            for name, cell in row.values.items()
            if name not in row.columns.names.values()
            and not (cells.is_missing(cell) or isinstance(cell, dict | list))
            and (name in row.columns.groups or names_an_id(name) or not _IS_FIGURE(str(cell)))
        }
        # A column of unknown meaning may hold a prompt, which an unkeyed hash would confirm.
        secret = self._options.key.secret if others.keys() - row.columns.groups else b""
        content = ascii((sorted(labels.items()), sorted(others.items()))).encode()
        return blake2s(content, key=secret).hexdigest()

    def _identity(self, row: Row, record: Record) -> list[tuple[str, Any]]:
        """The cells that the first release read, so that what it imported is not counted again."""
        first, names = row.columns.first_names, row.columns.names
        if not first or ("time" in names and not first.keys() & {"time", "date"}):
            return sorted(record.items())
        fields = {*first, *row.columns.first_marks, "time"}
        return sorted(item for item in record.items() if item[0] in fields)

    def _read_terms(self, call: Call, record: Record) -> None:
        """What else decides the price."""
        get = record.get
        call.service_tier = get("tier")
        if (kind := word(get("usage_type"))) in ("batch", "flex", "priority"):
            call.service_tier = kind
        # Elsewhere, 1 may be the number of a batch.
        if word(get("batch")) in ("true", "yes") or (get("batch") == "1" and "requests" in record):
            call.service_tier = "batch"
        if (speed := word(get("speed"))) in ("fast", "standard", "background_2h", "background_8h"):
            call.speed = speed
        if (geo := word(get("inference_geo"))) != "not_available":
            call.inference_geo = geo
        if "permaslug" in self._columns.get("model", "").lower():
            call.provider, call.upstream = "openrouter", get("upstream")

    def _mark_sum(self, call: Call, record: Record) -> None:
        get = record.get
        is_too_long = (call.input_tokens or 0) > LONGEST_PROMPT_TOKENS and not call.multi_pass
        if is_own_export(record):
            call.is_sum = get("is_sum", False)
        else:
            is_guessed = is_too_long and self._options.rows_are_sums is None and "response_id" not in record
            call.is_sum = bool(self._holds_sums or get("is_sum") or get("requests", 1) > 1 or is_guessed)
        if call.is_sum:
            call.summed_calls, call.duration_us = get("requests"), None
            if _LONG_WINDOW(get("context_window", "")):
                call.prompt_tokens = LONG_PROMPT_TOKENS + 1
        elif (call.input_tokens or 0) > MAX_TOKENS:
            raise ValueError(f"no call has {call.input_tokens:,} tokens. For a sum, pass --rows-are-sums")


def _is_idle(row: Row, record: Record) -> bool:
    """Usage reports keep a row for a period with no requests: of zeros, or with nothing but its times."""
    times = {"time", "end_time"} if row.columns.names_periods else set()
    return record.get("requests") == 0 or record.keys() <= {NATIVE, ITEMIZED, *times}


def _described(column: str, cell: Any) -> str:
    """Never quotes what may be part of a prompt."""
    letters = sum(map(str.isalpha, shown(cell)))
    if may_hold_content(column) or letters > _MAX_SHOWN_LETTERS:
        return f"{column} cannot be read"
    return f"{column} is {shown(cell)}"


def _are_dated_periods(sample: list[Record], options: Options) -> bool:
    """A column such as `week` may hold dates, or mere labels."""
    try:
        starts = [
            cells.period_start(row["period"]) for row in sample if not cells.is_missing(row.get("period"))
        ]
        return bool(list(map(cells.Clock(starts, options.day_first), starts)))
    except (ValueError, ArithmeticError):
        return False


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
        digest.update(ascii((row.first_cells or row.cells) if isinstance(row, Row) else row.cause).encode())
    return digest.hexdigest()
