"""Every attribute name: the only contract between capture and ingest."""

from collections.abc import Mapping
from typing import Any, get_args

from otel_cache.call import Call
from otel_cache.fingerprint import Fingerprint

PREFIX = "otel_cache."
SCOPE = "otel_cache"

# Marks a span as ours. It is written first, so an attribute count limit evicts it before any other of ours.
API = "otel_cache.api"
ROUTE = "otel_cache.route"
FINGERPRINT = "otel_cache.fingerprint"

INPUT_TOKENS_METRIC = "otel_cache.usage.input_tokens"
TOKEN_TYPE = "otel_cache.token.type"

# The GenAI conventions. The semantic-conventions package lacks some of these names.
OPERATION_NAME = "gen_ai.operation.name"
PROVIDER_NAME = "gen_ai.provider.name"
AGENT_NAME = "gen_ai.agent.name"
REQUEST_MODEL = "gen_ai.request.model"
RESPONSE_MODEL = "gen_ai.response.model"
RESPONSE_ID = "gen_ai.response.id"
TIME_TO_FIRST_CHUNK = "gen_ai.response.time_to_first_chunk"
INPUT_TOKENS = "gen_ai.usage.input_tokens"
OUTPUT_TOKENS = "gen_ai.usage.output_tokens"
CACHE_READ_TOKENS = "gen_ai.usage.cache_read.input_tokens"
CACHE_WRITE_TOKENS = "gen_ai.usage.cache_write.input_tokens"
SERVER_ADDRESS = "server.address"
HTTP_ROUTE = "http.route"
ERROR_TYPE = "error.type"

Value = str | int | float | bool

# These come from the span and its resource, or are worked out on arrival.
_NOT_SENT = {"trace_id", "span_id", "parent_span_id", "source", "distance", "service", "version", "truncated"}
_BLANK = Call()
_INT64_END = 1 << 63


def _kind(field: str) -> type:
    annotation = Call.__annotations__[field]
    kind: type = (get_args(annotation) or (annotation,))[0]
    return kind


# Each other field of a call is the attribute `otel_cache.<field>`, left out when it has its default.
_TABLE: list[tuple[str, str, type, object]] = [
    (field, PREFIX + field, _kind(field), getattr(_BLANK, field))
    for field in sorted(Call.__struct_fields__, key=lambda field: field != "api")
    if field not in _NOT_SENT and field != "fingerprint"
]
NAMES = [*(name for _, name, _, _ in _TABLE), FINGERPRINT]


def to_attributes(call: Call) -> dict[str, Value]:
    """Our own attributes for a call."""
    found = {name: value for field, name, _, default in _TABLE if (value := getattr(call, field)) != default}
    if call.fingerprint is not None:
        found[FINGERPRINT] = call.fingerprint.to_text()
    return found


def from_attributes(attributes: Mapping[str, Any]) -> Call | None:
    """The call that our attributes describe, or None for a span without them.

    The caller adds the ids, the service and the version, and the span's times where `start_us` is 0 or
    `duration_us` is None. A value that was damaged on the way is unknown, and sets `truncated`.
    """
    if API not in attributes:
        return None
    call = Call()
    for field, name, kind, _ in _TABLE:
        value: Any = attributes.get(name)
        if value is None:
            continue
        if kind is float:
            sound = isinstance(value, int | float) and 0 < value <= 1
        else:
            sound = type(value) is kind and (kind is not int or 0 <= value < _INT64_END)
        if sound:
            setattr(call, field, kind(value))
        else:
            call.truncated = True
    text = attributes.get(FINGERPRINT)
    if text is not None:
        try:
            call.fingerprint = Fingerprint.from_text(text)
        except (ValueError, TypeError):
            call.truncated = True
    return call
