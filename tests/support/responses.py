"""Builds response bodies, and reads them as capture and import do."""

import base64
import json
import struct
import zlib

from otel_cache.exchange import Exchange
from otel_cache.wire.endpoints import recognize


def read(url, *chunks, method="POST", status=200, headers=None, reached_end=True):
    call = recognize(method, url)
    if call is not None:
        exchange = Exchange(call)
        exchange.respond(status, headers or {})
        for chunk in chunks:
            exchange.feed(json.dumps(chunk).encode() if isinstance(chunk, dict | list) else chunk)
        exchange.finish(reached_end=reached_end)
    return call


def counts(call):
    return call.input_tokens, call.cache_read_tokens, call.cache_write_tokens, call.output_tokens


def sse(*events, newline="\n"):
    texts = (event if isinstance(event, str) else json.dumps(event) for event in events)
    return "".join(f"data: {text}{newline}{newline}" for text in texts).encode()


def aws_frame(kind, payload, header=":event-type"):
    headers = bytes([len(header)]) + header.encode() + b"\x07" + struct.pack(">H", len(kind)) + kind.encode()
    body = json.dumps(payload).encode()
    frame = struct.pack(">II", len(headers) + len(body) + 16, len(headers))
    frame += struct.pack(">I", zlib.crc32(frame)) + headers + body
    return frame + struct.pack(">I", zlib.crc32(frame))


def aws_chunks(*events):
    encoded = (base64.b64encode(json.dumps(event).encode()).decode() for event in events)
    return b"".join(aws_frame("chunk", {"bytes": text}) for text in encoded)
