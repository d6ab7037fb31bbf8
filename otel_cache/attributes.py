"""Every attribute name: the only contract between the process that makes a span and the one that reads it."""

from collections.abc import Mapping
from contextlib import suppress
from operator import itemgetter
from typing import Annotated, Any, get_args

from msgspec import Meta, ValidationError, convert, defstruct, to_builtins
from msgspec.structs import asdict, astuple, fields

from otel_cache.call import Call
from otel_cache.fingerprint.text import from_text, to_text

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

# The HTTP conventions.
SERVER_ADDRESS = "server.address"
URL = "url.full"
HTTP_METHOD = "http.request.method"
HTTP_STATUS = "http.response.status_code"
HTTP_ROUTE = "http.route"
ERROR_TYPE = "error.type"

Value = str | int | float | bool

# These come from the span and its resource, are worked out on arrival, or describe rows of files.
_NOT_SENT = {
    *("trace_id", "span_id", "parent_span_id", "source", "distance", "service", "version", "truncated"),
    *("is_sum", "summed_calls", "sum_key", "id_key", "response_ids_vary"),
    *("request_id", "session_hash", "other_service"),
}
_MAX_TEXT = 256
_CHECKED: dict[type, Any] = {
    bool: bool,
    int: Annotated[int, Meta(ge=0, le=(1 << 63) - 1)],
    float: Annotated[float, Meta(gt=0, le=1)],
    str: Annotated[str, Meta(max_length=_MAX_TEXT)],
}

# Each other field of a call is the attribute `otel_cache.<field>`, left out when it has its default.
_FIELDS = sorted(
    (field for field in fields(Call) if field.name not in (*_NOT_SENT, "fingerprint")),
    key=lambda field: field.name != "api",
)
_TYPES = {PREFIX + field.name: _CHECKED[(get_args(field.type) or (field.type,))[0]] for field in _FIELDS}
_values = itemgetter(*(Call.__struct_fields__.index(field.name) for field in _FIELDS))
_Sent = defstruct(
    "_Sent",
    [(field.name, _TYPES[PREFIX + field.name], field.default) for field in _FIELDS],
    rename=lambda name: PREFIX + name,
    omit_defaults=True,
    gc=False,
)
NAMES = [*_TYPES, FINGERPRINT]


def to_attributes(call: Call) -> dict[str, Value]:
    """Our own attributes for a call."""
    found: dict[str, Value] = to_builtins(_Sent(*_values(astuple(call))))
    if call.fingerprint is not None:
        found[FINGERPRINT] = to_text(call.fingerprint)
    return found


def from_attributes(attributes: Mapping[str, Any]) -> Call | None:
    """The call that our attributes describe, or None for a span without them.

    The caller adds the ids, the service and the version, and the span's times where `start_us` is 0 or
    `duration_us` is None. Values may arrive as text. One that was damaged is unknown, and sets `truncated`.
    """
    if API not in attributes:
        return None
    try:
        call = Call(**asdict(convert(attributes, _Sent, strict=False)))
    except ValidationError:
        call = _salvage(attributes)
    text = attributes.get(FINGERPRINT)
    if text is not None:
        try:
            call.fingerprint = from_text(text)
        except (ValueError, TypeError):
            call.truncated = True
    return call


def _salvage(attributes: Mapping[str, Any]) -> Call:
    call = Call(truncated=True)
    for name in _TYPES.keys() & attributes.keys():
        value = attributes[name]
        with suppress(ValidationError):
            sound = convert(
                value[:_MAX_TEXT] if isinstance(value, str) else value, _TYPES[name], strict=False
            )
            setattr(call, name.removeprefix(PREFIX), sound)
    return call
