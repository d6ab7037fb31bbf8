"""Anthropic's and OpenAI's usage reports, as their APIs return them. Each result is a usage table's row."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import msgspec

from otel_cache.call import Call
from otel_cache.errors import OtelCacheError
from otel_cache.importers.protocol import Item, Note, Options, Problem
from otel_cache.importers.source import Source
from otel_cache.importers.usage_table import read_rows
from otel_cache.importers.usage_table.columns import match_columns
from otel_cache.importers.usage_table.rows import Row, Rows
from otel_cache.importers.values import time_us

_SIGNS = (
    rb'"results"\s*:\s*\[',
    rb'"(?:ending_at|end_time)"\s*:',
    rb'"(?:uncached_input_tokens|num_model_requests|has_more|bucket)"',
)
_NEXT_DOCUMENT = re.compile(r"\S").search
_BUCKET_WIDTHS_US = (60_000_000, 3_600_000_000, 86_400_000_000)
_MOST_BYTES = 128 << 20
_OPENAI_RESULT = "organization.usage.completions.result"
_Values = dict[str, Any]


class _Bucket(msgspec.Struct):
    results: list[_Values]
    # Anthropic's names, and OpenAI's.
    starting_at: str | None = None
    start_time: int | None = None
    end_time: int | None = None


class _Page(msgspec.Struct):
    data: list[_Bucket]
    has_more: bool | None = None


def claims(source: Source) -> bool:
    return source.head_text.startswith((b"{", b"[")) and all(re.search(it, source.head) for it in _SIGNS)


def read(source: Source, options: Options) -> Iterator[Item]:
    try:
        pages = [page for document in _documents(source) for page in _pages(document)]
        sums = _sums([bucket for page in pages for bucket in page.data])
    except (ValueError, msgspec.ValidationError, RecursionError) as error:
        raise OtelCacheError(f"{source.path} cannot be read as a usage report: {error}.") from None
    if pages and pages[-1].has_more:
        yield Note("A report ends with a page that has `next_page`. Import the pages that follow it too.")
    yield Note(
        "Keep to one bucket width and grouping in a service: reports that differ in them would add up."
    )
    stated = replace(options, rows_are_sums=True, input_includes_cache=True)
    for item in read_rows(_Results(source, sums), stated):
        if isinstance(item, Call):
            item.provider = item.provider or "openai"
        # A result has no line of its own.
        yield replace(item, line=None) if isinstance(item, Problem) else item


class _Results(Rows):
    def __init__(self, source: Source, sums: list[_Values]) -> None:
        super().__init__(source)
        self._sums = sums

    def __iter__(self) -> Iterator[Row]:
        columns = {names: match_columns(names) for names in set(map(tuple, self._sums))}
        for known in columns.values():
            self.columns |= known.names
        for number, values in enumerate(self._sums, 1):
            yield Row(number, columns[tuple(values)], values)


def _documents(source: Source) -> Iterator[Any]:
    """A script that fetches page after page leaves one document after another, indented or not."""
    content = b""
    with source.open() as stream:
        content = stream.read(_MOST_BYTES + 1)
    if source.problems:
        raise ValueError(source.problems[0].cause)
    if len(content) > _MOST_BYTES:
        raise ValueError(f"it is beyond the limit of {_MOST_BYTES >> 20} MB. Save its pages as several files")
    text, end = content.decode("utf-8-sig"), 0
    while start := _NEXT_DOCUMENT(text, end):
        document, end = json.JSONDecoder().raw_decode(text, start.start())
        yield document


def _pages(document: Any) -> Iterator[_Page]:
    """Of a page, a bare bucket, or a list of these."""
    if isinstance(document, list):
        for element in document:
            yield from _pages(element)
    elif isinstance(document, dict) and "results" in document:
        yield _Page([msgspec.convert(document, _Bucket)])
    else:
        yield msgspec.convert(document, _Page)


def _sums(buckets: list[_Bucket]) -> list[_Values]:
    """Where pages overlap, the larger sum of a period and group stands for both."""
    longest_us = max(
        (time_us(it.end_time) - time_us(it.start_time) for it in buckets if it.end_time), default=0
    )
    width_us = next((it for it in _BUCKET_WIDTHS_US if it >= longest_us), 1) if longest_us else 1
    largest: dict[str, _Values] = {}
    for bucket in buckets:
        # OpenAI's first bucket starts when the query does. Another report may have that bucket whole.
        start_us = time_us(bucket.starting_at or bucket.start_time) // width_us * width_us
        for result in bucket.results:
            counts = _anthropic_counts(result) if bucket.starting_at else _openai_counts(result)
            labels: _Values = {"start_us": start_us} | {
                name: value
                for name, value in result.items()
                if isinstance(value, str | bool) and name != "object" and not name.endswith("tokens")
            }
            if bucket.starting_at:
                labels["provider"] = "anthropic"
            if (window := result.get("completion_window")) in ("2h", "8h"):
                labels["speed"] = f"background_{window}"
            key, row = repr(sorted(labels.items())), labels | counts
            largest[key] = max(largest.get(key, row), row, key=_size)
    return list(largest.values())


def _size(row: _Values) -> int:
    return sum(count for count in row.values() if type(count) is int)


def _anthropic_counts(result: _Values) -> _Values:
    if "uncached_input_tokens" not in result:
        raise ValueError("a result has no uncached_input_tokens. Fetch usage_report/messages, not the costs")
    written = msgspec.convert(result.get("cache_creation") or {}, _Values)
    # The report covers every token that was billed, so a count that it leaves out is zero.
    return {
        "uncached_input_tokens": result["uncached_input_tokens"],
        "cache_read_tokens": result.get("cache_read_input_tokens") or 0,
        "cache_write_5m": written.get("ephemeral_5m_input_tokens") or 0,
        "cache_write_1h": written.get("ephemeral_1h_input_tokens") or 0,
        "output_tokens": result.get("output_tokens"),
        "requests": result.get("requests"),
    }


def _openai_counts(result: _Values) -> _Values:
    if result.get("object", _OPENAI_RESULT) != _OPENAI_RESULT or "input_tokens" not in result:
        raise ValueError("a result is not one of completions. Fetch organization/usage/completions")
    get = result.get
    return {
        "total_input_tokens": get("input_tokens"),
        "cache_read_tokens": get("input_cached_tokens"),
        "cache_write_tokens": get("input_cache_write_tokens"),
        "cache_write_12h": get("input_cache_write_12h_tokens"),
        "output_tokens": get("output_tokens"),
        "num_model_requests": get("num_model_requests"),
        "input_audio_tokens": get("input_audio_tokens"),
        "input_cached_audio_tokens": get("input_cached_audio_tokens"),
    }
