"""Tells from a request which of a route's prompts it has, and so whether a change is meant for it."""

from collections.abc import Mapping
from typing import Any

import msgspec

from otel_cache.hash_key import load_hash_key
from otel_cache.prompt.memo import shared_memo
from otel_cache.prompt.request import read_request
from otel_cache.reports.workload import prompt_name
from otel_cache.wire.endpoints import recognize


def prompt_id(url: str, body: Mapping[str, Any] | str | bytes) -> str | None:
    """The name that a verdict gives to this request's tools and system prompt, or None if it has neither.

    It is a keyed hash, so it needs the hash key under which the calls were recorded.
    Raises ValueError if this is no request to a model.
    """
    call = recognize("POST", url)
    if call is None:
        raise ValueError("the URL is not that of a model's API")
    sent = body.encode() if isinstance(body, str) else body
    if not read_request(
        call, sent if isinstance(sent, bytes) else msgspec.json.encode(sent), shared_memo(load_hash_key())
    ):
        raise ValueError(f"the body is not a request to {call.api}")
    head_hash = call.fingerprint.head_hash if call.fingerprint else 0
    return prompt_name(head_hash) if head_hash else None
