"""The token counts of another instrumentation's span, brought to one meaning: input includes the cache."""

import ast
from collections.abc import Mapping
from typing import Any

from otel_cache.call import Call
from otel_cache.spans.dialects import Dialect
from otel_cache.spans.langfuse import read_buckets
from otel_cache.spans.record import structure, tokens
from otel_cache.wire.formats.base import settle_audio, settle_counts
from otel_cache.wire.formats.by_usage import format_of_usage
from otel_cache.wire.formats.openai import Chat, reconcile
from otel_cache.wire.values import mapping, name, word

_MAX_REPR_LENGTH = 16_384
_FROM_USAGE = (
    *("input_tokens", "prompt_tokens", "output_tokens", "multi_pass", "contradictory"),
    *("cache_read_tokens", "cache_write_tokens", "cache_write_long_tokens", "speed", "inference_geo"),
    *("audio_tokens", "audio_read_tokens"),
)
_EMBEDDED = frozenset(("usage_json", "usage_repr", "metadata_json", "response_json"))


def read_usage(call: Call, facts: Mapping[str, Any], dialect: Dialect) -> None:
    # The provider's own usage object is more reliable than the attributes, where the span has it.
    if not _EMBEDDED.isdisjoint(facts):
        _read_embedded(call, facts)
    if call.cache_read_tokens is None:
        _read_attributes(call, facts, dialect)
    if call.input_tokens is None:
        return
    if call.cache_read_tokens is None and call.streamed and dialect.guesses_usage:
        call.input_tokens = call.output_tokens = None
        return
    if "audio" in facts and call.audio_tokens is None:
        settle_audio(call, tokens(facts["audio"]), tokens(facts.get("audio_read")))
    if "output" in facts:
        call.output_tokens = tokens(facts["output"])
    # Gemini counts these two apart from the output and the input, and bills them too.
    if "thought_output" in facts and call.output_tokens is not None:
        call.output_tokens += tokens(facts["thought_output"]) or 0
    if "tool_input" in facts and (by_tools := tokens(facts["tool_input"])):
        call.multi_pass, call.prompt_tokens = True, call.input_tokens
        call.input_tokens += by_tools
    if "extra_input" in facts and (extra := tokens(facts["extra_input"])):
        call.multi_pass, call.prompt_tokens = True, extra
        call.input_tokens += extra
        if call.output_tokens is not None:
            call.output_tokens += tokens(facts.get("extra_output")) or 0


def settle_writes(call: Call) -> None:
    """As in a response, reads alone mean no writes, unless the model bills them."""
    if call.model and call.cache_write_tokens is None:
        settle_counts(
            call, call.input_tokens, call.cache_read_tokens, write=None, long=None, output=call.output_tokens
        )


def _read_attributes(call: Call, facts: Mapping[str, Any], dialect: Dialect) -> None:
    fact = facts.get
    total, read, write, long = map(tokens, (fact("input"), fact("read"), fact("write"), fact("write_long")))
    if total is None:
        return
    is_claude = "claude" in (call.model or "").lower() or call.provider == "anthropic"
    # Whatever reports one of Claude's two counts knows the other. Elsewhere, writes are a recent addition.
    if dialect.omits_zeros or write is not None or (read is not None and is_claude):
        read, write = read or 0, write or 0
    cached = (read or 0) + (write or 0)
    excluded = dialect.input_excludes_cache
    if excluded and (call.provider in excluded or "*" in excluded):
        total += cached
    elif cached > total:
        call.contradictory = True
        total, read = reconcile(total, read, write or 0, call.provider)
    # No real prompt is empty, so zero is a placeholder.
    if not total:
        return
    if write == 0 or (long is None and is_claude and dialect.omits_zero_long_write):
        long = long or 0
    short = tokens(fact("write_short"))
    if long is not None and long + (short or 0) > (write or 0):
        long, call.contradictory = None, True
    # A write has one TTL or the other, so two zeros stand for a split that was not given.
    if write and long == short == 0:
        long = None
    call.input_tokens, call.cache_read_tokens = total, read
    call.cache_write_tokens, call.cache_write_long_tokens = write, long


def _read_embedded(call: Call, facts: Mapping[str, Any]) -> None:
    """Usage that a dialect keeps inside a string attribute. The wire formats read the providers' shapes."""
    response = mapping(structure(facts.get("response_json")))
    # OpenInference's frameworks put their own objects here, whose ids are not the provider's.
    if "model" in response:
        call.response_id = call.response_id or name(response.get("id"))
        call.service_tier = call.service_tier or word(response.get("service_tier"))
    by_provider = mapping(structure(facts.get("metadata_json"))).get
    usage = mapping(
        structure(facts.get("usage_json"))
        or _python_literal(facts.get("usage_repr"))
        or response.get("usage")
        or mapping(by_provider("anthropic")).get("usage")
        or mapping(by_provider("google") or by_provider("vertex")).get("usageMetadata")
    )
    if "input" in usage:
        read_buckets(call, usage)
    elif usage:
        _read_provider_usage(call, usage)


def _read_provider_usage(call: Call, usage: dict[str, Any]) -> None:
    # With no provider named, a count that is absent stays unknown.
    found = Call(model=call.model)
    (format_of_usage(usage) or Chat)(found, {}).on_usage(usage)
    if found.input_tokens is not None:
        for field in _FROM_USAGE:
            if (value := getattr(found, field)) is not None:
                setattr(call, field, value)
        call.service_tier = call.service_tier or found.service_tier


def _python_literal(value: object) -> Any:
    if not isinstance(value, str) or len(value) > _MAX_REPR_LENGTH:
        return value
    # Respelt as JSON, the usual one is read twenty times faster.
    respelt = value.replace("'", '"').replace(": None", ": null")
    try:
        return structure(respelt) or ast.literal_eval(value)
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return None
