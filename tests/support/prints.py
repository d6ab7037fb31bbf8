"""Fingerprints of request bodies, for tests."""

import json

from otel_cache.call import Call
from otel_cache.fingerprint import unpack_place
from otel_cache.hash_key import HashKey
from otel_cache.prompt.memo import shared_memo
from otel_cache.prompt.request import read_request


def fingerprint(body, api="anthropic.messages", key="a key", host=None, betas=None, memo=None):
    call = Call(api=api, host=host)
    text = body if isinstance(body, str) else json.dumps(body)
    assert read_request(call, text.encode(), memo or shared_memo(HashKey.from_text(key)), betas)
    return call.fingerprint


def exact_hashes(prints):
    """By block number and the byte inside the block, which is 0 at its end."""
    keys = zip(prints.point_block, (unpack_place(place).byte for place in prints.point_place), strict=True)
    hashes = zip(prints.point_stable, prints.point_values, prints.point_order, strict=True)
    return dict(zip(keys, hashes, strict=True))
