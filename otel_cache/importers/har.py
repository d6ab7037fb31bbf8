"""HTTP archives, as browsers, proxies and test recorders save them.

An archive holds cookies and keys. Only the headers that live capture reads go further than this module.
"""

import base64
import re
from collections.abc import Iterator
from functools import partial
from typing import Any

import msgspec
from xxhash import xxh3_128_intdigest

from otel_cache.call import Call
from otel_cache.importers.exchange_log import ExchangeReader
from otel_cache.importers.ids import Repeats, assign_ids
from otel_cache.importers.lines import read_in_parts
from otel_cache.importers.protocol import Item, Note, NotInference, Options
from otel_cache.importers.records import Numbered, Record, document_records, moment, nested, read_numbered
from otel_cache.importers.source import Source
from otel_cache.importers.values import time_us
from otel_cache.wire.endpoints import recognize
from otel_cache.wire.formats.base import BAD_JSON, decode
from otel_cache.wire.sender import REQUEST_HEADERS
from otel_cache.wire.values import mapping, mappings

_OPENING = re.compile(rb'(?:\xef\xbb\xbf)?\s*\{\s*"log"\s*:\s*\{').match


class _Start(msgspec.Struct, rename="camel"):
    started_date_time: Any


_START = msgspec.json.Decoder(_Start)


def claims(source: Source) -> bool:
    return bool(_OPENING(source.start)) and (b'"entries"' in source.head or b'"creator"' in source.head)


def read(source: Source, options: Options) -> Iterator[Item]:
    # An entry's ids depend on the identical ones before it. Those share its time, and so stay with it.
    by_time: dict[int | None, list[Numbered]] = {}
    for entry in document_records(source, ("log", "entries")):
        by_time.setdefault(_start_us(entry), []).append(entry)
    groups = source.track(by_time.values(), lambda: len(by_time))
    read_group = partial(_read_entries, options)
    return read_in_parts(groups, read_group, lambda group: sum(len(entry.text) for entry in group))


def _start_us(entry: Numbered) -> int | None:
    try:
        return time_us(decode(_START, bytes(entry.text)).started_date_time)
    except BAD_JSON:
        return None


def _read_entries(options: Options, entries: list[Numbered]) -> Iterator[Item]:
    read_entry = partial(_read_entry, options, ExchangeReader(options), Repeats())
    for entry in entries:
        yield from read_numbered(read_entry, entry)


def _read_entry(options: Options, reader: ExchangeReader, repeats: Repeats, entry: Record) -> Iterator[Item]:
    request, response = mapping(entry.get("request")), mapping(entry.get("response"))
    method, url = request.get("method"), request.get("url")
    if not (isinstance(method, str) and isinstance(url, str)):
        raise ValueError("no `request` with a `method` and a `url`")
    if recognize(method, url) is None:
        if entry.get("_webSocketMessages") and recognize("POST", re.sub("^ws", "http", url)):
            yield Note("The archive holds a websocket to a model, whose calls are not read.")
        yield NotInference()
        return
    sent, received = _body(request.get("postData")), _body(response.get("content")) or _event_stream(entry)
    duration = entry.get("time")
    item = reader.read(
        {
            "time": moment(entry, "startedDateTime") / 1e6,
            "duration_ms": duration if isinstance(duration, int | float) and duration >= 0 else None,
            "method": method,
            "url": url,
            "request_headers": {
                name: it for name, it in _headers(request).items() if name in REQUEST_HEADERS
            },
            "request": sent.decode(errors="replace"),
            "status": response.get("status") or 0,
            "response_headers": {name: it for name, it in _headers(response).items() if "cookie" not in name},
            "response": None,
            "response_base64": base64.b64encode(received).decode(),
        }
    )
    if isinstance(item, Call):
        # Without the response, so that an archive saved again with its content adds no calls.
        digest = xxh3_128_intdigest(msgspec.json.encode([item.start_us, item.duration_us, url, sent]))
        assign_ids(item, digest, repeats.earlier(digest), options.key)
    yield item


def _headers(message: Record) -> dict[str, Any]:
    return {
        str(header.get("name")).lower(): header.get("value") for header in mappings(message.get("headers"))
    }


def _event_stream(entry: Record) -> bytes:
    """Chrome may keep a stream's events in place of its body. A sanitized archive has them without data."""
    events = [event for event in mappings(entry.get("_eventSourceMessages")) if event.get("data")]
    return "".join(f"event: {it.get('eventName')}\ndata: {it['data']}\n\n" for it in events).encode(
        errors="replace"
    )


def _body(content: Any) -> bytes:
    get = mapping(content).get
    if not isinstance(text := get("text"), str):
        return b""
    is_hex = get("_isBinary")
    if not is_hex and get("encoding") != "base64":
        return text.encode(errors="replace")
    # Polly.js keeps a list of chunks, which its older versions wrote in hex.
    chunks = nested(text) if text.startswith("[") else [text]
    try:
        return b"".join(bytes.fromhex(chunk) if is_hex else base64.b64decode(chunk) for chunk in chunks)
    except (ValueError, TypeError):
        raise ValueError("a body is not in the encoding that it names") from None
