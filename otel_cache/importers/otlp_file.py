"""Files of OTLP requests with spans or logs, as the Collector's file exporter writes them.

That is JSON with one request a line, or requests that each follow their length in four bytes. Those may be
JSON or protobuf, each compressed on its own. The whole file may be compressed too.
"""

import re
from collections.abc import Iterable, Iterator
from functools import partial
from io import BytesIO

from otel_cache.call import Call
from otel_cache.errors import OtelCacheError
from otel_cache.hash_key import HashKey
from otel_cache.importers.lines import read_in_parts
from otel_cache.importers.protocol import Item, Options, Problem
from otel_cache.importers.source import MAX_LINE_BYTES, ZSTD_MAGIC, Line, Source
from otel_cache.spans.convert import spans_to_calls
from otel_cache.spans.otlp import decode_json, decode_protobuf, decode_protobuf_logs, holds_logs
from otel_cache.wire.compression import zstd_module

_TOO_LARGE = f"over the limit of {MAX_LINE_BYTES >> 20} MiB"
_LENGTH_BYTES = 4
_JSON = re.compile(rb'(?:\A(?:\xef\xbb\xbf)?\s*|\n)\{\s*"resource_?(?:spans|metrics|logs)"', re.IGNORECASE)
# A length within the limit, and then the first bytes of protobuf, JSON or zstd.
_FRAMED = re.compile(rb"[\x00-\x08]...(?:\n|\{|\x28\xb5\x2f\xfd)", re.DOTALL)
# One request on its own, as an object store or a saved HTTP body holds it.
_BARE = re.compile(rb"\n[\x80-\xff]{1,3}[\x00-\x7f][\n\x12]")


def claims(source: Source) -> bool:
    return bool(_FRAMED.match(source.head) or _BARE.match(source.head) or _JSON.search(source.head))


def read(source: Source, options: Options) -> Iterator[Item]:
    if _FRAMED.match(source.head):
        requests, read_one = _frames(source), _read_frame
    elif _BARE.match(source.head):
        with source.open() as stream:
            yield from _read_request(stream.read(MAX_LINE_BYTES + 1), options.key)
        return
    else:
        requests, read_one = _join_indented(source.lines()), _read_line
    yield from read_in_parts(requests, partial(read_one, options.key), lambda request: len(request.text))


def _read_line(key: HashKey, line: Line, /) -> Iterator[Call | Problem]:
    for item in _read_request(line.text, key):
        yield Problem(item.cause, line.number) if isinstance(item, Problem) else item


def _read_frame(key: HashKey, frame: Line, /) -> Iterator[Call | Problem]:
    for item in _read_request(frame.text, key):
        yield Problem(f"request {frame.number}: {item.cause}") if isinstance(item, Problem) else item


def _frames(source: Source) -> Iterator[Line]:
    with source.open() as stream:
        for number, length in enumerate(iter(lambda: stream.read(_LENGTH_BYTES), b""), 1):
            stopped = f"cannot read further: request {number} is"
            if (size := int.from_bytes(length)) > MAX_LINE_BYTES:
                source.problems.append(Problem(f"{stopped} damaged, or {_TOO_LARGE}"))
                return
            request = stream.read(size)
            if len(length) < _LENGTH_BYTES or len(request) < size:
                source.problems.append(Problem(f"{stopped} cut short"))
                return
            yield Line(number, request, is_indented=False)


def _join_indented(lines: Iterable[Line]) -> Iterator[Line]:
    """A request is one line or, once a tool has indented it, runs from a lone `{` to a lone `}`."""
    joined, first_number = bytearray(), 0
    for line in lines:
        if not joined and (line.is_indented or line.text != b"{"):
            yield line
            continue
        first_number = first_number if joined else line.number
        if len(joined) <= MAX_LINE_BYTES:
            joined += line.text
        if line.text == b"}" and not line.is_indented:
            yield Line(first_number, bytes(joined), is_indented=False)
            joined.clear()
    if joined:
        yield Line(first_number, bytes(joined), is_indented=False)


def _read_request(request: bytes, key: HashKey) -> Iterator[Call | Problem]:
    try:
        if request.startswith(ZSTD_MAGIC):
            request = zstd_module().open(BytesIO(request)).read(MAX_LINE_BYTES + 1)
        if len(request) > MAX_LINE_BYTES:
            raise OtelCacheError(f"the request is {_TOO_LARGE}")
        # In protobuf, the tag of a request's only field is the byte of a line feed.
        if request[:1] in (b"\n", b""):
            records = decode_protobuf_logs(request) if holds_logs(request) else decode_protobuf(request)
        else:
            records = decode_json(request)
        batch = spans_to_calls(records, key)
    except (OtelCacheError, zstd_module().ZstdError, EOFError) as error:
        yield Problem(str(error))
        return
    yield from batch.calls
    if batch.rejected:
        yield Problem(f"skipped unusable spans: {batch.rejections()}")
