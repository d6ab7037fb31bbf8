"""The token counts of another instrumentation's span, brought to one meaning: input includes the cache."""

from collections.abc import Mapping
from typing import Any

from otel_cache.call import Call
from otel_cache.spans.dialects import Dialect
from otel_cache.spans.embedded import read_embedded
from otel_cache.spans.values import tokens

_EMBEDDED = frozenset(("usage_json", "usage_repr", "metadata_json", "response_json"))


def read_usage(call: Call, facts: Mapping[str, Any], dialect: Dialect) -> None:
    # The provider's own usage object is the better witness, where the span has it.
    if not _EMBEDDED.isdisjoint(facts):
        read_embedded(call, facts)
    if call.cache_read_tokens is None:
        _read_attributes(call, facts, dialect)
    if call.input_tokens is None:
        return
    if call.cache_read_tokens is None and call.streamed and dialect.guesses_usage:
        call.input_tokens = call.output_tokens = None
        return
    if "output" in facts:
        call.output_tokens = tokens(facts["output"])
    if "extra_input" in facts and (extra := tokens(facts["extra_input"])):
        call.multi_pass, call.prompt_tokens = True, extra
        call.input_tokens += extra
        if call.output_tokens is not None:
            call.output_tokens += tokens(facts.get("extra_output")) or 0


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
        # Most likely the uncached count, passed off as the total.
        total, call.contradictory = total + cached, True
    # No real prompt is empty, so zero is a placeholder.
    if not total:
        return
    if write == 0 or (long is None and is_claude and dialect.omits_zero_long_write):
        long = long or 0
    if long is not None and long + (tokens(fact("write_short")) or 0) > (write or 0):
        long, call.contradictory = None, True
    call.input_tokens, call.cache_read_tokens = total, read
    call.cache_write_tokens, call.cache_write_long_tokens = write, long
