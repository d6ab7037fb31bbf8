"""LiteLLM's logging payloads and spend logs: one record a call, in LiteLLM's form whatever the provider."""

import re
from collections.abc import Iterator
from functools import partial
from typing import Any
from urllib.parse import urlsplit

import msgspec

from otel_cache.call import Call
from otel_cache.exchange import Exchange
from otel_cache.fingerprint import MARKED
from otel_cache.importers.protocol import Item, Note, NotInference, Options
from otel_cache.importers.records import (
    Record,
    elapsed_us,
    has_fields,
    identify,
    moment,
    nested,
    read_records,
)
from otel_cache.importers.source import Source
from otel_cache.prompt.memo import shared_memo
from otel_cache.prompt.parse import is_claude
from otel_cache.prompt.request import approximate_fingerprint
from otel_cache.spans.dialects import PROVIDERS
from otel_cache.spans.record import tokens
from otel_cache.wire.formats.openai import Chat
from otel_cache.wire.hosts import provider_at
from otel_cache.wire.sender import client_of
from otel_cache.wire.values import count, mapping, mappings, name, word

_WRAPPERS = ("data",)
_SIGNS = (("call_type", "startTime", "response_cost"), ("call_type", "startTime", "spend", "metadata"))
# A failure may be logged with no type.
_INFERENCE = re.compile(
    r"|a?(?:(?:text_)?completion|responses|generate_content(?:_stream)?)|a?anthropic_messages"
).fullmatch
# Any other type that has output is inference too, as a pass-through is, unless it is one of these.
_OTHER_WORK = re.compile(r"embed|rerank|image|video|speech|transcri|ocr|realtime|batch|get_|retrieve").search
# What LiteLLM leaves in place of text that it does not log.
_LEFT_OUT = (b"redacted-by-litellm", b"litellm_truncated", b"truncated by litellm")
# Nearer the wire than a table, and further than a capture.
_DISTANCE = 40
_NO_PROMPT = Note(
    "Some records hold no whole prompt, so they show cost but no exact causes. "
    "LiteLLM's logging payloads hold it, unless message logging is off."
)


def claims(source: Source) -> bool:
    return any(has_fields(source, names, _WRAPPERS) for names in _SIGNS)


def read(source: Source, options: Options) -> Iterator[Item]:
    return read_records(source, partial(_read_record, options), _WRAPPERS)


def _read_record(options: Options, record: Record) -> Iterator[Item]:
    get = record.get
    start_us, call_type = moment(record, "startTime"), str(get("call_type") or "")
    is_inference = _INFERENCE(call_type) or (count(get("completion_tokens")) and not _OTHER_WORK(call_type))
    # A hit in LiteLLM's own cache of responses calls no provider.
    if not is_inference or str(get("cache_hit")).lower() == "true":
        yield NotInference()
        return
    if not (record_id := get("request_id") or get("id")):
        raise ValueError("no `id` or `request_id`")
    metadata, response = nested(get("metadata")) or {}, mapping(nested(get("response")))
    if not isinstance(metadata, dict):
        raise ValueError("`metadata`, which holds the cache counts, is not a JSON object")
    call = Call(source="exchange_log", sample_rate=1.0, distance=_DISTANCE, start_us=start_us)
    call.service = options.service or name(metadata.get("user_api_key_team_alias"))
    call.client = client_of(str(get("user_agent"))) or "litellm"
    call.duration_us, call.response_id = elapsed_us(start_us, get("endTime")), name(record_id)
    _read_deployment(call, record, response)
    _read_usage(call, record, metadata, response)
    if "failure" in (get("status"), metadata.get("status")):
        call.outcome = "incomplete" if call.output_tokens else "rejected"
    if call.outcome == "rejected":
        # LiteLLM may have counted the prompt itself, but nothing was billed.
        call.input_tokens = call.output_tokens = call.response_id = None
        call.cache_read_tokens = call.cache_write_tokens = call.cache_write_long_tokens = None
    _read_prompt(call, _request(call, record, call_type), options)
    # Without a stream, LiteLLM gives the end as the first token's time.
    first_token_us = elapsed_us(start_us, get("completionStartTime"))
    if first_token_us and first_token_us < (call.duration_us or 0):
        call.streamed, call.ttft_us = True, first_token_us
    if call.fingerprint is None and call.outcome != "rejected":
        yield _NO_PROMPT
    identify(call, str(record_id))
    yield call


def _read_deployment(call: Call, record: Record, response: Record) -> None:
    named = word(record.get("custom_llm_provider")) or ""
    try:
        call.host = name(urlsplit(str(record.get("api_base"))).hostname)
    except ValueError:
        call.host = None
    provider, call.region = provider_at(call.host or "")
    call.provider = provider or PROVIDERS.get(named, named) or None
    call.upstream = name(record.get("model_id"))
    call.request_model = name(str(record.get("model") or "").removeprefix(f"{named}/"))
    # The proxy answers under the caller's alias.
    answered = name(response.get("model"))
    call.model = answered if answered and answered != record.get("model_group") else call.request_model


def _read_usage(call: Call, record: Record, metadata: Record, response: Record) -> None:
    """LiteLLM's input count includes reads and writes, even beside counts with Anthropic's names."""
    totals = {field: tokens(record.get(field)) for field in ("prompt_tokens", "completion_tokens")}
    usage: Record = {}
    for stated in (
        response.get("usage"),
        metadata.get("additional_usage_values"),
        metadata.get("usage_object"),
    ):
        usage |= {field: value for field, value in mapping(stated).items() if value is not None}
    usage |= {field: value for field, value in totals.items() if value}
    # Without details, the count may be LiteLLM's own estimate, and a missing cache count is not a zero.
    provider = call.provider
    if usage.keys().isdisjoint(("prompt_tokens_details", "input_tokens_details")):
        call.provider = None
    reader = Chat(call, {})
    reader.on_usage(usage)
    reader.set_tier(response.get("service_tier") or usage.get("service_tier"))
    call.provider = provider


def _request(call: Call, record: Record, call_type: str) -> Record:
    """The body that LiteLLM was given. Sets the call's format, which is that body's."""
    body = mapping(nested(record.get("proxy_server_request")))
    messages = nested(record.get("messages"))
    is_split = not body and bool(messages)
    if is_split:
        body = mapping(nested(record.get("model_parameters"))) | {"messages": messages}
    call.api = "openai.chat"
    if call_type.endswith("responses"):
        call.api = "openai.responses"
        if is_split:
            body["input"] = body.pop("messages")
    elif call_type.endswith("anthropic_messages"):
        call.api = "anthropic.messages"
        if is_split and (turns := mappings(messages)) and turns[0].get("role") == "system":
            body |= {"system": turns[0].get("content"), "messages": turns[1:]}
    return body


def _read_prompt(call: Call, request: dict[str, Any], options: Options) -> None:
    body, memo = msgspec.json.encode(request | {"model": call.request_model}), shared_memo(options.key)
    # Half a prompt would look like an edit that never happened.
    if any(mark in body for mark in _LEFT_OUT):
        return
    Exchange(call).read_request(body, memo)
    prints = call.fingerprint
    was_cached = call.cache_read_tokens or call.cache_write_tokens
    if prints and was_cached and is_claude(call.model) and not any(it & MARKED for it in prints.point_flags):
        # LiteLLM added the breakpoints itself, after it took this copy.
        approximate_fingerprint(
            call, request | {"messages": request.get("messages", request.get("input"))}, memo
        )
