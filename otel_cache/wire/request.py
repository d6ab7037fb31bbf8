"""`prompt.request`, for callers that hold a key and no memo."""

from typing import Any

from otel_cache.call import Call
from otel_cache.hash_key import HashKey
from otel_cache.prompt import request
from otel_cache.prompt.memo import shared_memo


def read_request(call: Call, body: bytes, key: HashKey) -> bool:
    return request.read_request(call, body, shared_memo(key))


def approximate_fingerprint(call: Call, body: dict[str, Any], key: HashKey) -> None:
    request.approximate_fingerprint(call, body, shared_memo(key))
