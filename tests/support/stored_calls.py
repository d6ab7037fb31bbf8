"""Stores filled straight from token counts, for tests of prices and reports."""

from datetime import datetime
from itertools import count

from otel_cache.call import Call
from otel_cache.store import open_store

SECOND = 1_000_000
DAY = 86_400 * SECOND
_numbers = count(1)


def at(text):
    return int(datetime.fromisoformat(f"{text}+00:00").timestamp()) * SECOND


START = at("2026-12-15T12:00:00")


def call(service, total=None, read=None, write=None, seconds=0, **fields):
    """By default on Sonnet 5 at $2 a million, where a read costs 0.1 of that and a write 1.25 or 2."""
    number = next(_numbers)
    defaults = {
        "trace_id": f"{number:032x}",
        "span_id": f"{number:016x}",
        "start_us": START + round(seconds * SECOND),
        "model": "claude-sonnet-5",
        "sample_rate": 1.0,
        "cache_write_long_tokens": None if write is None else 0,
    }
    counts = {"input_tokens": total, "cache_read_tokens": read, "cache_write_tokens": write}
    return Call(service=service, **counts, **(defaults | fields))


def store_of(directory, calls):
    open_store(directory).write(list(calls))
    return directory
