"""What the readers of coding agents' session files share. Each finds turns, and `links` joins them."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

import msgspec
from xxhash import xxh3_128_intdigest

from otel_cache.call import Call, default_service
from otel_cache.importers.ids import assign_ids
from otel_cache.importers.protocol import Item, Note, Options, Problem
from otel_cache.importers.sessions.links import Turn, add_fingerprints
from otel_cache.importers.source import Source
from otel_cache.importers.values import time_us
from otel_cache.wire.formats.base import BAD_JSON, decode

# A time as a file gives it.
Timestamp = str | float | None

_NOT_A_BILL = Note("Dollars are at the API's list prices. On a subscription they are not a bill.")
# A file's kind shows within so many lines, even if the first are damaged.
_OPENING_LINES = 20
_FIELDS = msgspec.json.Decoder(dict[str, msgspec.Raw])


def opening_records(source: Source) -> Iterator[dict[str, msgspec.Raw]]:
    """The top-level fields of the first lines."""
    if b"{" in source.start and not source.is_array_or_indented:
        for line in islice(source.copy().lines(), _OPENING_LINES):
            with suppress(*BAD_JSON):
                yield decode(_FIELDS, line.text)


def read_records(
    source: Source, decoder: msgspec.json.Decoder[Any], take: Callable[[Any], None]
) -> Iterator[Problem]:
    """`take` raises ValueError with the cause for a bad record. No cause quotes the line."""
    for line in source.lines():
        try:
            take(decode(decoder, line.text))
        except RecursionError:
            yield Problem("the JSON is nested too deeply", line.number)
        except UnicodeError:
            yield Problem("the text is not UTF-8", line.number)
        except ValueError as error:
            cause = str(error).replace("Input data was truncated", "not valid JSON: the line is cut short")
            yield Problem(cause.replace("JSON is malformed", "not valid JSON"), line.number)


def new_call(*, client: str, provider: str, api: str, timestamp: Timestamp) -> Call:
    return Call(
        source="session_file",
        distance=1,
        sample_rate=1.0,
        client=client,
        provider=provider,
        api=api,
        start_us=_time_us(timestamp),
    )


def end_call(call: Call, timestamp: Timestamp) -> None:
    """The replay needs to know that an answer had come before the next request left."""
    elapsed_us = _time_us(timestamp) - call.start_us
    call.duration_us = elapsed_us if elapsed_us > 0 else None


def _time_us(timestamp: Timestamp) -> int:
    try:
        return time_us(timestamp)
    except ValueError:
        raise ValueError("`timestamp` is missing, or is not a time") from None


def calls_of(turns: Iterable[Turn], options: Options) -> Iterator[Item]:
    """A turn's name alone gives its ids, so the copy in a forked or a grown file is the same call."""
    turns = list(turns)
    add_fingerprints(turns, options.key)
    for turn in turns:
        call = turn.call
        call.service = options.service or default_service(call)
        call.model = call.model or options.model
        assign_ids(call, xxh3_128_intdigest(turn.name.encode()))
        yield call
    if turns:
        yield _NOT_A_BILL
