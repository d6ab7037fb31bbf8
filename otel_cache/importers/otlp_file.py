"""Files of OTLP export requests, as the Collector's file exporter writes them.

That is JSON with one request a line, or requests that each follow their length in four bytes. Those may be
JSON or protobuf, each compressed on its own. The whole file may be compressed too.
"""

import re
from collections.abc import Iterator
from io import BytesIO
from pathlib import Path
from typing import Any

from otel_cache.call import Call
from otel_cache.errors import OtelCacheError
from otel_cache.hash_key import HashKey
from otel_cache.importers.files import BOM, MAX_LINE_BYTES, Content, DamagedError, open_content
from otel_cache.spans.convert import spans_to_calls
from otel_cache.spans.otlp_json import decode_json
from otel_cache.spans.otlp_proto import decode_protobuf
from otel_cache.wire.compression import zstd_module

# Each with its place in the file. None stands for one that is too large.
_Requests = Iterator[tuple[str, bytes | None]]

_TOO_LARGE = f"over the limit of {MAX_LINE_BYTES >> 20} MiB"
_ZSTD = b"\x28\xb5\x2f\xfd"
_JSON = re.compile(rb'(?:\A(?:\xef\xbb\xbf)?\s*|\n)\{\s*"resource_?(?:spans|metrics|logs)"', re.IGNORECASE)
_FRAMED = re.compile(rb"[\x00-\x08]...(?:\n|\{|\x28\xb5\x2f\xfd)", re.DOTALL)
# One request on its own, as an object store or a saved HTTP body holds it.
_BARE = re.compile(rb"\n[\x80-\xff]{1,3}[\x00-\x7f][\n\x12]")


def looks_like_otlp(head: bytes) -> bool:
    """`head` is the start of the file, uncompressed."""
    return bool(_FRAMED.match(head) or _BARE.match(head) or _JSON.search(head))


def read_otlp_file(path: Path, key: HashKey) -> Iterator[Call | OtelCacheError]:
    """The calls, in bounded memory, and an error that says where and why for each part that was skipped."""
    try:
        with open_content(path) as content:
            file: Any = content.stream
            head = file.peek(16)
            split = _frames if _FRAMED.match(head) else _whole if _BARE.match(head) else _documents
            for place, request in split(content):
                try:
                    yield from _read_request(request, key)
                except (OtelCacheError, zstd_module().ZstdError, EOFError) as error:
                    yield OtelCacheError(f"{path}, {place}: {error}")
    except DamagedError as error:
        yield OtelCacheError(f"{path}: cannot read further: {error}")


def _read_request(request: bytes | None, key: HashKey) -> Iterator[Call]:
    if request and request.startswith(_ZSTD):
        request = zstd_module().open(BytesIO(request)).read(MAX_LINE_BYTES + 1)
    if request is None or len(request) > MAX_LINE_BYTES:
        raise OtelCacheError(f"the request is {_TOO_LARGE}")
    # In protobuf, the tag of a request's only field is the byte of a line feed.
    decode = decode_protobuf if request[:1] in (b"\n", b"") else decode_json
    batch = spans_to_calls(decode(request), key)
    yield from batch.calls
    if batch.rejected:
        raise OtelCacheError(f"skipped unusable spans: {batch.rejections()}")


def _whole(content: Content) -> _Requests:
    yield "request 1", content.stream.read(MAX_LINE_BYTES + 1)


def _frames(content: Content) -> _Requests:
    number = 0
    while prefix := content.stream.read(4):
        number += 1
        size = int.from_bytes(prefix)
        if size > MAX_LINE_BYTES:
            raise DamagedError(f"request {number} is damaged, or {_TOO_LARGE}")
        request = content.stream.read(size)
        if len(prefix) < 4 or len(request) < size:
            raise DamagedError(f"request {number} is cut short")
        yield f"request {number}", request


def _documents(content: Content) -> _Requests:
    """A request is one line or, once a tool has indented it, runs from a lone `{` to a lone `}`."""
    indented, first = bytearray(), 0
    for number, whole_line in enumerate(content.lines(), 1):
        line = whole_line and whole_line.removeprefix(BOM).rstrip()
        if line and (indented or line == b"{"):
            first = first if indented else number
            if len(indented) <= MAX_LINE_BYTES:
                indented += line
            if line == b"}":
                yield f"line {first}", bytes(indented)
                indented.clear()
        elif line != b"":
            yield f"line {number}", line
    if indented:
        yield f"line {first}", bytes(indented)
