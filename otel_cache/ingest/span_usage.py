"""The token counts of another instrumentation's span, brought to one meaning: input includes the cache."""

from collections.abc import Mapping
from typing import Any

from otel_cache.call import Call
from otel_cache.ingest.dialects import Dialect
from otel_cache.ingest.span_values import tokens


def read_usage(call: Call, facts: Mapping[str, Any], dialect: Dialect) -> None:
    total, read, write = tokens(facts.get("input")), tokens(facts.get("read")), tokens(facts.get("write"))
    if total is None or (dialect.guesses_usage and read is None and write is None):
        return
    call.input_tokens = total + ((read or 0) + (write or 0) if call.provider in dialect.input_excludes_cache else 0)
    call.cache_read_tokens, call.cache_write_tokens = read, write
    call.cache_write_long_tokens = tokens(facts.get("write_long"))
    call.output_tokens = tokens(facts.get("output"))
