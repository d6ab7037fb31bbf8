"""Usage that a dialect keeps inside a string attribute. The wire formats read the providers' own shapes."""

import ast
from collections.abc import Mapping
from typing import Any

from otel_cache.call import Call
from otel_cache.spans.values import structure, tokens
from otel_cache.wire.formats.anthropic import Messages
from otel_cache.wire.formats.gemini import GenerateContent
from otel_cache.wire.formats.openai import Chat
from otel_cache.wire.values import mapping, name, word

_MAX_REPR_LENGTH = 16_384
_FROM_USAGE = (
    *("input_tokens", "prompt_tokens", "output_tokens", "multi_pass", "contradictory"),
    *("cache_read_tokens", "cache_write_tokens", "cache_write_long_tokens", "speed", "inference_geo"),
)


def read_embedded(call: Call, facts: Mapping[str, Any]) -> None:
    response = mapping(structure(facts.get("response_json")))
    # OpenInference's frameworks put their own objects here, whose ids are not the provider's.
    if "model" in response:
        call.response_id = call.response_id or name(response.get("id"))
        call.service_tier = call.service_tier or word(response.get("service_tier"))
    usage = mapping(
        structure(facts.get("usage_json"))
        or _python_literal(facts.get("usage_repr"))
        or response.get("usage")
        or mapping(mapping(structure(facts.get("metadata_json"))).get("anthropic")).get("usage")
    )
    if "input" in usage:
        _read_buckets(call, usage)
    elif usage:
        _read_provider_usage(call, usage)


def _read_provider_usage(call: Call, usage: dict[str, Any]) -> None:
    # With no provider named, a count that is absent stays unknown.
    found = Call(model=call.model)
    if "promptTokenCount" in usage:
        GenerateContent(found, {}).on_usage(usage)
    elif "prompt_tokens" not in usage and usage.keys() & {
        "cache_read_input_tokens",
        "cache_creation_input_tokens",
    }:
        Messages(found, {}).on_usage(usage)
    else:
        Chat(found, {}).on_usage(usage)
    if found.input_tokens is not None:
        for field in _FROM_USAGE:
            setattr(call, field, getattr(found, field))
        call.service_tier = call.service_tier or found.service_tier


def _read_buckets(call: Call, usage: dict[str, Any]) -> None:
    """Langfuse's own shape, in which no token is counted twice."""

    def first(*names: str) -> int | None:
        return next((tokens(usage[each]) for each in names if each in usage), None)

    read = first("input_cache_read", "cache_read_input_tokens", "input_cached_tokens")
    write = first("input_cache_creation", "cache_creation_input_tokens", "input_cache_write_tokens")
    short, long = first("input_cache_creation_5m"), first("input_cache_creation_1h")
    if short or long:
        write, long = max(write or 0, (short or 0) + (long or 0)), long or 0
    if total := (first("input") or 0) + (read or 0) + (write or 0):
        call.input_tokens, call.output_tokens = total, first("output")
        call.cache_read_tokens = read if write is None else read or 0
        call.cache_write_tokens, call.cache_write_long_tokens = write, 0 if write == 0 else long


def _python_literal(value: object) -> Any:
    if not isinstance(value, str) or len(value) > _MAX_REPR_LENGTH:
        return value
    # Respelt as JSON, the usual one is read twenty times faster.
    respelt = value.replace("'", '"').replace(": None", ": null")
    try:
        return structure(respelt) or ast.literal_eval(value)
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return None
