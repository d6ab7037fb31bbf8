"""What a request body says about a call: its model, its history and its fingerprint."""

from collections.abc import Mapping
from typing import Any

import msgspec

from otel_cache.call import Call
from otel_cache.fingerprint import HEAD_END, LONG_LIFETIME, MARKED, Fingerprint, unpack_place
from otel_cache.hash_key import HashKey
from otel_cache.prompt.bookmarks import LONG_BODY, LongBody
from otel_cache.prompt.build import build_fingerprint
from otel_cache.prompt.envelope import read_envelope


def read_request(call: Call, body: bytes, key: HashKey, headers: Mapping[str, str] | None = None) -> bool:
    """Fills in the call. False if the body is no inference request."""
    try:
        long_body = LongBody(call.api, body) if len(body) >= LONG_BODY else None
        envelope = long_body.envelope if long_body else read_envelope(call.api, body)
    except (ValueError, RecursionError):
        return False
    if envelope is None:
        return False
    call.request_model = call.request_model or envelope.model
    call.model = call.model or call.request_model
    if call.streamed is None:
        call.streamed = envelope.streamed
    call.speed, call.inference_geo = envelope.speed, envelope.inference_geo
    call.previous_response_id = envelope.previous_response_id
    call.cache_name = call.cache_name or envelope.cache_name
    # A named cache is read as a whole, and nothing after it is cached: there is no prefix to follow.
    if call.operation == "inference" and not envelope.cache_name:
        betas = headers.get("anthropic-beta", "") if headers else ""
        try:
            call.fingerprint = build_fingerprint(
                envelope, key, call.host == "api.anthropic.com", betas, long_body
            )
        except (ValueError, RecursionError):
            call.fingerprint = None
    return True


def approximate_fingerprint(call: Call, body: dict[str, Any], key: HashKey) -> None:
    """Fingerprints another instrumentation's copy of a prompt, which has usually lost its markers."""
    request = {"tools": body.get("tools"), "instructions": body.get("system"), "input": body.get("messages")}
    try:
        if envelope := read_envelope("openai.responses", msgspec.json.encode(request)):
            envelope.previous_response_id = call.previous_response_id
            call.fingerprint = build_fingerprint(envelope, key)
    except (ValueError, TypeError, RecursionError):
        return
    if call.fingerprint is not None:
        call.fingerprint.approximate = True
        if not any(flags & MARKED for flags in call.fingerprint.point_flags):
            _infer_markers(call, call.fingerprint)


def _infer_markers(call: Call, prints: Fingerprint) -> None:
    """What was cached ends at a marker. So does a read that stops at the end of the head."""
    read, written = call.cache_read_tokens or 0, call.cache_write_tokens or 0
    if not call.input_tokens or not read + written:
        return
    bytes_per_token = prints.point_bytes[-1] / call.input_tokens
    block_ends = [number for number, place in enumerate(prints.point_place) if not unpack_place(place)[3]]

    def nearest(tokens: int) -> int:
        return min(block_ends, key=lambda number: abs(prints.point_bytes[number] - tokens * bytes_per_token))

    marker = MARKED | (LONG_LIFETIME if call.cache_write_long_tokens else 0)
    prints.point_flags[nearest(read + written)] |= marker
    if read and prints.point_flags[nearest(read)] & HEAD_END:
        prints.point_flags[nearest(read)] |= marker
