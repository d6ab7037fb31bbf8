"""One span or log event, from any instrumentation, to one Call."""

import re
from base64 import b64decode
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any
from urllib.parse import urlsplit

from msgspec import Struct
from xxhash import xxh3_128_hexdigest

from otel_cache.attributes import from_attributes
from otel_cache.call import Call
from otel_cache.hash_key import HashKey
from otel_cache.spans.content import read_content
from otel_cache.spans.counted import session_fingerprint, session_hash
from otel_cache.spans.dialects import (
    CALL_OPERATIONS,
    FRONT_ENDS,
    PROVIDERS,
    Dialect,
    client_of,
    dialect_of,
    event_dialect_of,
    facts_of,
)
from otel_cache.spans.record import SpanRecord, UnusableSpanError, flag, microseconds, structure, text
from otel_cache.spans.usage import read_usage, settle_writes
from otel_cache.store.schema import FIRST_COLUMNS
from otel_cache.wire.formats.openai import background_speed
from otel_cache.wire.hosts import provider_at
from otel_cache.wire.values import mapping, word

_YEAR_2200_US = 7_258_118_400 * 10**6
_IDS = re.compile(r"[0-9a-f]{32} [0-9a-f]{16} (?:[0-9a-f]{16})?")
# What follows "resp_" is "litellm:" in base64.
_WRAPPED_ID = "resp_bGl0ZWxsbT"
_THRESHOLD = re.compile(r"(?:^|,)\s*ot=(?:[^,]*;)?th:([0-9a-f]{1,14})\s*(?:[;,]|$)")


class Batch(Struct):
    calls: list[Call] = []
    # Spans that describe no call to a model.
    ignored: int = 0
    # For each reason, how many LLM spans could not be used.
    rejected: dict[str, int] = {}

    def rejections(self) -> str:
        return "; ".join(f"{reason} ({count})" for reason, count in self.rejected.items())


def spans_to_calls(spans: Iterable[SpanRecord], key: HashKey) -> Batch:
    batch = Batch()
    for span in spans:
        try:
            call = span_to_call(span, key)
        except UnusableSpanError as error:
            batch.rejected[str(error)] = batch.rejected.get(str(error), 0) + 1
            continue
        if call is None:
            batch.ignored += 1
        else:
            batch.calls.append(call)
    return batch


def span_to_call(span: SpanRecord, key: HashKey) -> Call | None:
    """None for a span that is no request to a model. Raises UnusableSpanError for a damaged one that is."""
    if span.is_event:
        return _event_to_call(span, key)
    call = from_attributes(span.attributes) or _foreign_call(span, key)
    if call is None:
        return None
    _set_start_and_service(call, call.start_us or span.start_ns // 1000, span)
    if call.duration_us is None and 0 <= span.end_ns - span.start_ns < _YEAR_2200_US * 1000:
        call.duration_us = (span.end_ns - span.start_ns) // 1000
    if span.trace_state and (rate := _sample_rate(span.trace_state)):
        call.sample_rate = rate
    _identify(call, span)
    return call


def _event_to_call(event: SpanRecord, key: HashKey) -> Call | None:
    dialect = event_dialect_of(event.scope, event.attributes)
    if event.name not in dialect.span_names:
        return None
    facts = facts_of(event.attributes, dialect)
    operation = text(facts.get("operation"))
    # The same name may also announce a request, or a piece of a stream.
    has_result = "input" in facts or "response_id" in facts
    if not has_result or (operation and operation.lower() not in CALL_OPERATIONS):
        return None
    call = _read_facts(event, facts, dialect, key)
    settle_writes(call)
    # An event is sent when its call ends.
    call.duration_us = microseconds(facts.get("duration_ms"), 1000)
    _set_start_and_service(call, event.end_ns // 1000 - (call.duration_us or 0), event)
    call.request_id = text(facts.get("request_id"))
    # Several events may share a span, so each gets an id of its own. A Collector may strip the content
    # from one sending and not from another, so the id leaves that out.
    identity = (call.service, call.model, call.input_tokens, call.output_tokens, call.duration_us)
    ids = (event.span_id, call.response_id, call.request_id)
    digest = xxh3_128_hexdigest(repr((event.end_ns, *identity, *ids)).encode())
    call.span_id = digest[:16]
    is_traced = event.trace_id.strip("0") and _IDS.fullmatch(f"{event.trace_id} {call.span_id} ")
    call.trace_id = event.trace_id if is_traced else digest
    is_turn = call.input_tokens and (call.route or "").startswith(dialect.turn_routes)
    if is_turn and (session := text(facts.get("session"))):
        call.fingerprint = session_fingerprint(call, session, key)
        call.session_hash = session_hash(session)
    return call


def _set_start_and_service(call: Call, start_us: int, span: SpanRecord) -> None:
    if not 0 < start_us < _YEAR_2200_US:
        raise UnusableSpanError("the start time is missing or impossible")
    call.start_us = start_us
    service = text(span.resource.get("service.name"))
    # The SDKs' stand-in is no name, so `import --service` may replace it.
    call.service = None if service and service.startswith("unknown_service") else service
    if service and service.startswith(FRONT_ENDS.get(call.source, ())):
        call.service = call.client
    call.version = text(span.resource.get("service.version"))


def _identify(call: Call, span: SpanRecord) -> None:
    if span.trace_id.strip("0") and span.span_id.strip("0"):
        if not _IDS.fullmatch(f"{span.trace_id} {span.span_id} {span.parent_span_id}"):
            raise UnusableSpanError("trace and span ids must be 16 and 8 bytes, and in JSON hex, not base64")
        call.trace_id, call.span_id = span.trace_id, span.span_id
        call.parent_span_id = span.parent_span_id if span.parent_span_id.strip("0") else None
    else:
        # Derived from the span alone, so that a resent one is still stored once.
        identity = f"({_lasting_repr(call)}, {span.start_ns}, {span.end_ns})"
        call.trace_id = xxh3_128_hexdigest(identity.encode())
        call.span_id = call.trace_id[:16]


def _lasting_repr(value: object) -> str:
    """`repr` with only the fields that every store has, so that a new field changes no stored id."""
    if not isinstance(value, Struct):
        return repr(value)
    names = (name for name in value.__struct_fields__ if name in FIRST_COLUMNS or name == "fingerprint")
    fields = (f"{name}={_lasting_repr(getattr(value, name))}" for name in names)
    return f"{type(value).__name__}({', '.join(fields)})"


@lru_cache(maxsize=256)
def _sample_rate(trace_state: str) -> float | None:
    """A consistent sampler records the share that it rejects, as the hex digits of a fraction."""
    found = _THRESHOLD.search(trace_state)
    return (16 ** len(found[1]) - int(found[1], 16)) / (1 << 4 * len(found[1])) if found else None


def _foreign_call(span: SpanRecord, key: HashKey) -> Call | None:
    attributes = span.attributes
    if not attributes:
        return None
    dialect = dialect_of(span.scope, attributes)
    facts = facts_of(attributes, dialect)
    return _read_facts(span, facts, dialect, key) if _is_call(span, facts, dialect) else None


def _read_facts(span: SpanRecord, facts: Mapping[str, Any], dialect: Dialect, key: HashKey) -> Call:
    fact = facts.get
    request_model = text(fact("request_model"))
    call = Call(
        source=dialect.name,
        distance=dialect.distance,
        client=client_of(span.scope, dialect),
        route=text(fact("route")) or text(fact("subsystem")),
        call_site=text(f"{facts['file']}:{facts['line']}") if "file" in facts and "line" in facts else None,
        ttft_us=microseconds(fact("ttft_s"), 10**6) or microseconds(fact("ttft_ms"), 1000),
        streamed=flag(fact("streamed")),
        provider=_provider(text(fact("provider"))),
        host=text(fact("host")) or _host(text(fact("base_url"))),
        region=text(fact("region")),
        workspace=text(fact("workspace")),
        request_model=request_model,
        model=text(fact("model")) or request_model,
        response_id=_response_id(fact("response_id"), dialect),
        previous_response_id=text(fact("previous_response_id")),
        service_tier=text(fact("service_tier")),
        speed=word(fact("speed")),
        truncated=span.dropped_attributes > 0,
    )
    if seconds_us := microseconds(fact("seconds"), 10**6):
        call.start_us, call.duration_us, call.streamed = span.end_ns // 1000 - seconds_us, seconds_us, True
    if call.streamed is False:
        call.ttft_us = None
    read_usage(call, facts, dialect)
    _read_parameters(call, facts)
    read_content(call, span, facts, key)
    # An SDK names its maker as the provider, even when it is pointed at another's servers.
    if call.host:
        provider, region = provider_at(call.host.lower())
        call.provider, call.region = provider or call.provider, region or call.region
    if span.failed or "error" in facts:
        call.outcome = "incomplete" if call.input_tokens or call.response_id else "rejected"
    return call


def _read_parameters(call: Call, facts: Mapping[str, Any]) -> None:
    """The settings of the request that decide its price, where the response has not."""
    asked = mapping(structure(facts.get("parameters_json"))).get
    tier = word(facts.get("requested_tier") or asked("service_tier"))
    call.service_tier = call.service_tier or (None if tier == "auto" else tier)
    call.speed = call.speed or word(asked("speed")) or background_speed(asked("background_options"))
    call.inference_geo = call.inference_geo or word(asked("inference_geo"))


def _is_call(span: SpanRecord, facts: Mapping[str, Any], dialect: Dialect) -> bool:
    if "replayed" in facts and flag(facts["replayed"]):
        return False
    if dialect.span_names:
        return span.name in dialect.span_names
    if dialect.splits_streams and not (span.failed or facts.keys() & {"response_id", "input", "seconds"}):
        return False
    if operation := text(facts.get("operation")):
        return operation.lower() in CALL_OPERATIONS
    # Older emitters name no operation. An embedding has no output, and an agent's sum says so in its name.
    has_counts = "input" in facts and not facts.keys().isdisjoint(("output", "read", "write"))
    return has_counts and not span.name.startswith(("invoke_agent", "invoke_workflow", "embed"))


@lru_cache(maxsize=256)
def _provider(name: str | None) -> str | None:
    if name is None:
        return None
    parts = name.lower().split(".")
    # The Vercel AI SDK adds the API: "anthropic.messages", "google.vertex.chat".
    for length in range(len(parts), 0, -1):
        known = ".".join(parts[:length])
        if known in PROVIDERS or known in PROVIDERS.values():
            return PROVIDERS.get(known, known)
    return parts[0] if parts[-1] in ("chat", "messages", "responses", "completion") else name.lower()


@lru_cache(maxsize=256)
def _host(url: str | None) -> str | None:
    try:
        return urlsplit(url).hostname if url else None
    except ValueError:
        return None


def _response_id(value: object, dialect: Dialect) -> str | None:
    if dialect.response_id == "request":
        return None
    if dialect.response_id == "wrapped" and isinstance(value, str) and value.startswith(_WRAPPED_ID):
        try:
            return text(b64decode(value.removeprefix("resp_")).decode().rpartition("response_id:")[2])
        except ValueError:
            pass
    return text(value)
