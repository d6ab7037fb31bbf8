"""Langfuse's observations, from its interface, its API or blob storage. Each is read as the span it was."""

import re
from collections.abc import Iterator
from functools import lru_cache, partial
from typing import Any

import msgspec
from msgspec.structs import replace
from xxhash import xxh3_128_hexdigest

from otel_cache.attributes import ROUTE
from otel_cache.call import Call
from otel_cache.hash_key import HashKey
from otel_cache.importers.protocol import Item, NotInference, Options
from otel_cache.importers.records import Record, elapsed_us, has_fields, moment, nested, read_records
from otel_cache.importers.source import Source
from otel_cache.spans.convert import span_to_call
from otel_cache.spans.record import SpanRecord
from otel_cache.spans.usage import settle_writes
from otel_cache.wire.values import count, mapping, mappings, name

_WRAPPERS = ("observations", "data", "trace")
_SIGNS = (
    ("traceId", "startTime", "type", "usageDetails"),
    ("traceId", "startTime", "type", "parentObservationId"),
    ("trace_id", "start_time", "type", "usage_details"),
)
_TRACE_ID_DIGITS, _SPAN_ID_DIGITS = 32, 16
_SNAKE_CASE = re.compile(r"_([a-z])")
# Each integration has its own names for these. The span's reader knows the ones on the left.
_CACHE_BUCKETS = {
    "input_cache_read": re.compile(
        r"(?!.*(?:audio|modality)).*(?:cache.?(?:read|hit)|cached).*", re.IGNORECASE
    ),
    "input_cache_creation": re.compile(r"(?!.*(?:5m|1h)).*cache.?(?:creation|write).*", re.IGNORECASE),
}
_KNOWN_BUCKET = re.compile(
    r"input_(?:priority|flex).*|input_cache_(?:read|creation)|cache_\w+_input_tokens|cached_content_token_count"
).fullmatch


def claims(source: Source) -> bool:
    return any(has_fields(source, names, _WRAPPERS) for names in _SIGNS)


def read(source: Source, options: Options) -> Iterator[Item]:
    return read_records(source, partial(_read_observation, options), _WRAPPERS)


def _read_observation(options: Options, record: Record) -> Iterator[Item]:
    record = dict(zip(map(_camel_case, record), record.values(), strict=True))
    get = record.get
    if not (get("id") and get("type")):
        raise ValueError("no `id` and `type`")
    model = get("model") or get("providedModelName")
    # Other observations may repeat the usage of the generations within them.
    if str(get("type")).upper() != "GENERATION" or "embed" in str(model):
        yield NotInference()
        return
    start_us, metadata = moment(record, "startTime"), mapping(nested(get("metadata")))
    duration_us = elapsed_us(start_us, get("endTime"))
    parameters = mapping(nested(get("modelParameters")))
    documents = {
        "usage_details": _usage(record),
        "model.parameters": parameters,
        "input": _prompt(nested(get("input")), parameters),
    }
    attributes = {
        **{
            f"langfuse.observation.{it}": msgspec.json.encode(value).decode()
            for it, value in documents.items()
            if value
        },
        "langfuse.observation.type": "generation",
        "langfuse.observation.model.name": name(model),
        "gen_ai.provider.name": name(metadata.get("ls_provider")),
        ROUTE: name(metadata.get("langgraph_node") or get("promptName") or get("name")),
    }
    span = SpanRecord(
        trace_id=_hex_id(get("traceId") or get("id"), _TRACE_ID_DIGITS),
        span_id=_hex_id(get("id"), _SPAN_ID_DIGITS),
        parent_span_id=_hex_id(get("parentObservationId"), _SPAN_ID_DIGITS),
        name="",
        scope="langfuse-sdk",
        start_ns=start_us * 1000,
        end_ns=0 if duration_us is None else (start_us + duration_us) * 1000,
        attributes={attribute: value for attribute, value in attributes.items() if value},
        resource=_group(metadata, "resourceAttributes"),
        failed=get("level") == "ERROR",
    )
    if call := _fuller_call(span, metadata, options.key):
        settle_writes(call)
        call.version = call.version or name(get("version") or get("release"))
        call.ttft_us = elapsed_us(start_us, get("completionStartTime"))
    yield call or NotInference()


@lru_cache(maxsize=256)
def _camel_case(field: str) -> str:
    return _SNAKE_CASE.sub(lambda it: it[1].upper(), field)


def _fuller_call(span: SpanRecord, metadata: Record, key: HashKey) -> Call | None:
    """Langfuse keeps the attributes of another instrumentation's span, with cache counts that it missed."""
    call = span_to_call(span, key)
    if call is None or call.cache_read_tokens is not None:
        return call
    scope = name(_group(metadata, "scope").get("name")) or ""
    original = span_to_call(replace(span, scope=scope, attributes=_group(metadata, "attributes")), key)
    if original is None or original.cache_read_tokens is None:
        return call
    original.model, original.route = original.model or call.model, call.route
    original.fingerprint = call.fingerprint or original.fingerprint
    return original


def _group(metadata: Record, group: str) -> Record:
    """Newer versions flatten the metadata, to names such as `scope.name`."""
    prefix = f"{group}."
    flattened = {it.removeprefix(prefix): value for it, value in metadata.items() if it.startswith(prefix)}
    return mapping(nested(metadata.get(group))) | flattened


def _hex_id(value: Any, digits: int) -> str:
    """An id from OpenTelemetry stays, so that the span itself is known as the same call."""
    if not value or re.fullmatch(f"[0-9a-f]{{{digits}}}", str(value)):
        return str(value or "")
    return xxh3_128_hexdigest(ascii(value).encode())[:digits]


def _usage(record: Record) -> Record:
    """The buckets, such that none is a part of `input`."""
    usage = nested(record.get("usageDetails")) or nested(record.get("usage")) or {}
    if not isinstance(usage, dict):
        raise ValueError("the usage is not a JSON object")
    if usage.get("unit") not in (None, "TOKENS"):
        return {}
    if not usage and record.get("promptTokens"):
        return {"input": record["promptTokens"], "output": record.get("completionTokens")}
    if (stated := count(usage.get("input"))) is None:
        return usage
    cached = 0
    for bucket, pattern in _CACHE_BUCKETS.items():
        names = [it for it in usage if pattern.fullmatch(it)]
        largest = max((count(usage[it]) or 0 for it in names), default=0)
        cached += largest
        if names and not any(map(_KNOWN_BUCKET, names)):
            usage = {it: value for it, value in usage.items() if it not in names} | {bucket: largest}
    # Some integrations leave the cached tokens in the input, which only the total shows.
    outputs = [count(value) or 0 for it, value in usage.items() if it.startswith("output")]
    inclusive_totals = (stated + (count(usage.get("output")) or 0), stated + sum(outputs))
    has_claudes_counts = "cache_read_input_tokens" in usage or "cache_creation_input_tokens" in usage
    if cached <= stated and count(usage.get("total")) in inclusive_totals and not has_claudes_counts:
        usage["input"] = stated - cached
    return usage


def _prompt(given: Any, parameters: Record) -> Record | None:
    request = mapping(given)
    items = mappings(request.get("messages") if request else given)
    if not items:
        return None
    # LangChain's handler appends each tool's definition to the messages.
    tools = [item["content"] for item in items if _defines_tool(item)] or nested(request.get("tools"))
    # In OpenAI's Responses, a tool's call and its result have no role, and no `content` to hash.
    messages = [
        item if "role" in item else {"role": item.get("type"), "content": [item]}
        for item in items
        if not _defines_tool(item)
    ]
    if system := request.get("system") or parameters.get("instructions"):
        messages.insert(0, {"role": "system", "content": system})
    return {"tools": tools, "messages": messages}


def _defines_tool(message: Record) -> bool:
    content = mapping(message.get("content"))
    return message.get("role") == "tool" and not content.keys().isdisjoint(("function", "input_schema"))
