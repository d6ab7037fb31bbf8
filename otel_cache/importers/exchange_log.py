"""Exchange logs: one HTTP exchange a line, which becomes a Call by the same steps as in live capture."""

import binascii
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Any

import msgspec
from msgspec import Raw
from xxhash import xxh3_128_intdigest

from otel_cache.call import Call
from otel_cache.errors import OtelCacheError
from otel_cache.exchange import Exchange
from otel_cache.hash_key import HashKey
from otel_cache.importers.ids import Repeats, assign_ids
from otel_cache.importers.lines import read_in_parts, read_lines
from otel_cache.importers.protocol import Item, NotInference, Options, Problem
from otel_cache.importers.records import Numbered, document_records
from otel_cache.importers.source import Source
from otel_cache.importers.values import duration_us, label, shown, time_us
from otel_cache.prompt.memo import shared_memo
from otel_cache.wire.endpoints import recognize
from otel_cache.wire.formats.base import BAD_JSON, decode


class _Record(msgspec.Struct, gc=False):
    """The bodies stay raw bytes: only the wire code looks inside them."""

    time: int | float | str
    url: str
    request: Raw = Raw()
    response: Raw = Raw()
    response_base64: str | None = None
    service: str | int | None = None
    route: str | int | None = None
    version: str | int | float | None = None
    method: str | None = None
    status: int | None = None
    duration_ms: float | None = None
    ttft_ms: float | None = None
    request_headers: dict[str, Any] | None = None
    response_headers: dict[str, Any] | None = None


# Not strict, so that a status of "200" is read.
_RECORD = msgspec.json.Decoder(_Record, strict=False)
_text = msgspec.json.Decoder(str).decode
_FIELDS = msgspec.json.Decoder(dict[str, Raw])
_MAY_HOLD_EXCHANGES = re.compile(rb'"(?:url|request)"\s*:').search
_OPENING_RECORDS = 20
_STATUS_OK = 200
_GZIP_MAGIC = b"\x1f\x8b"


def claims(source: Source) -> bool:
    fields = set(source.fields)
    # Other tools' documents have these names further in, so only decoding tells.
    if source.is_array_or_indented and _MAY_HOLD_EXCHANGES(source.head):
        with suppress(OtelCacheError, *BAD_JSON):
            for record in islice(document_records(source.copy(), ()), _OPENING_RECORDS):
                with suppress(*BAD_JSON):
                    fields.update(decode(_FIELDS, bytes(record.text)))
    return "url" in fields and not fields.isdisjoint(("request", "response", "response_base64"))


def read(source: Source, options: Options) -> Iterator[Item]:
    if not source.is_array_or_indented:
        return read_lines(source, partial(_read_item, options))
    repeats = Repeats()
    records = ((it, repeats.earlier(xxh3_128_intdigest(it.text))) for it in document_records(source, ()))
    return read_in_parts(records, partial(_read_element, options), lambda pair: len(pair[0].text))


def _read_element(options: Options, pair: tuple[Numbered, int]) -> Iterator[Item]:
    record, earlier = pair
    try:
        yield _read_item(options, bytes(record.text), earlier)
    except ValueError as error:
        yield Problem(f"record {record.number}: {error}")


def _read_item(options: Options, line: bytes, earlier: int) -> Item:
    call = read_line(line, options.key, options.service, earlier)
    is_empty_poll = call is not None and call.operation == "poll" and call.input_tokens is None
    return NotInference() if call is None or is_empty_poll else call


class ExchangeReader:
    """For other importers, one a file: reads each record as if it were the next line of an exchange log."""

    def __init__(self, options: Options) -> None:
        self._options, self._repeats = options, Repeats()

    def read(self, record: dict[str, Any]) -> Item:
        """A Call or NotInference. Raises ValueError for a bad record."""
        line = msgspec.json.encode(record)
        return _read_item(self._options, line, self._repeats.earlier(xxh3_128_intdigest(line)))


def read_exchange(record: dict[str, Any], key: HashKey) -> Call | None:
    """One record outside an import, so equal ones get equal ids. None if it is not inference."""
    return read_line(msgspec.json.encode(record), key)


def read_line(line: bytes, key: HashKey, service: str | None = None, earlier: int = 0) -> Call | None:
    """`service` is for a line that names none, and `earlier` counts the identical lines before this one."""
    logged = _parse(line)
    method = (logged.method or "POST").upper()
    call = recognize(method, logged.url)
    if call is None:
        if "://" not in logged.url and not logged.url.startswith("/"):
            raise ValueError("`url` is not a URL")
        return None
    try:
        call.start_us = time_us(logged.time)
    except ValueError:
        raise ValueError(f"`time` is {shown(logged.time)}: use RFC 3339 or seconds since the epoch") from None
    exchange, headers = Exchange(call), _headers(logged.request_headers)
    exchange.read_sender(logged.url, headers, key)
    if method == "POST":
        if not logged.request:
            raise ValueError("no field `request`")
        exchange.read_request(_body(logged.request), shared_memo(key), headers.get("anthropic-beta"))
    _read_response(exchange, logged)
    exchange.finish()
    # With a clipped or redacted request, the usage is still good.
    if not exchange.confirmed and call.output_tokens is None:
        if call.api != "bedrock.invoke" and call.provider and call.outcome != "rejected":
            raise ValueError("`request` is no request to a model, and `response` holds no usage")
        return None
    call.source, call.sample_rate = "exchange_log", 1.0
    call.service = label(logged.service, "`service`") or service
    call.route, call.version = label(logged.route, "`route`"), label(logged.version, "`version`")
    call.duration_us = duration_us(logged.duration_ms, "`duration_ms`")
    call.ttft_us = duration_us(logged.ttft_ms, "`ttft_ms`")
    assign_ids(call, xxh3_128_intdigest(line), earlier, key)
    return call


def _parse(line: bytes) -> _Record:
    """No message quotes the line, which holds a prompt."""
    try:
        logged: _Record = decode(_RECORD, line)
    except RecursionError:
        raise ValueError("the JSON is nested too deeply") from None
    except UnicodeError:
        raise ValueError("the text is not UTF-8") from None
    except ValueError as error:
        cause = str(error).replace("`$.", "`").replace("Object missing required field", "no field")
        if "truncated" in cause:
            cause = "not valid JSON: the line is cut short"
        raise ValueError(cause.replace("JSON is malformed", "not valid JSON")) from None
    return logged


def _body(raw: Raw) -> bytes:
    body = bytes(raw)
    if body[:1] == b'"':
        try:
            return _text(body).encode()
        except (msgspec.DecodeError, UnicodeError):
            raise ValueError("the text is not UTF-8") from None
    return b"" if body == b"null" else body


def _headers(logged: dict[str, Any] | None) -> dict[str, str]:
    return {name.lower(): str(value) for name, value in logged.items()} if logged else {}


def _is_decoded(body: bytes) -> bool:
    """Text, or one of AWS's streams, which start with a small length. Brotli has no sign of its own."""
    try:
        body.decode()
    except UnicodeError:
        return body.startswith(b"\0")
    return True


def _read_response(exchange: Exchange, logged: _Record) -> None:
    status = _STATUS_OK if logged.status is None else logged.status
    headers = _headers(logged.response_headers)
    # A log usually holds the decoded body, even beside the header that says otherwise.
    encoding = headers.pop("content-encoding", None)
    if logged.response_base64:
        try:
            body = binascii.a2b_base64("".join(logged.response_base64.split()), strict_mode=True)
        except ValueError:
            raise ValueError("`response_base64` is not base64") from None
        if body.startswith(_GZIP_MAGIC):
            headers["content-encoding"] = "gzip"
        elif encoding and not _is_decoded(body):
            headers["content-encoding"] = encoding
    elif logged.response or status != _STATUS_OK or exchange.call.operation == "cache_delete":
        body = _body(logged.response)
    else:
        raise ValueError("no field `response` or `response_base64`")
    exchange.respond(status, headers)
    exchange.feed(body)
