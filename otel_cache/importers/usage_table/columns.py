"""The names under which usage tables give each figure."""

import re
from collections.abc import Iterable

# Names are compared without case, spaces or punctuation. Of several for one field, the first listed wins.
# A row's id rests on the cells that are read, so a new name changes the ids of tables that have that column.
_NAMES = {
    "time": "start_time time timestamp start_timestamp started_at start sent_at created_at created datetime "
    "date_time ts time_utc timestamp_utc request_time start_us",
    "date": "date day",
    "end_time": "end_time ended_at",
    "duration_ms": "duration_ms latency_ms",
    "ttft_ms": "ttft_ms time_to_first_token_ms",
    "service": "service service_name",
    "route": "route",
    "version": "version service_version",
    "provider": "provider gen_ai.provider.name gen_ai.system",
    "model": "model gen_ai.response.model response_model model_name model_id gen_ai.request.model",
    "response_id": "response_id gen_ai.response.id message_id",
    "host": "host",
    "region": "region",
    "tier": "service_tier tier",
    "outcome": "outcome",
    "miss_reason": "miss_reason",
    "call_site": "call_site",
    "contradictory": "contradictory",
    "source": "source",
    "trace_id": "trace_id",
    "span_id": "span_id",
    # Input that includes reads and writes, that leaves them out, and that could do either.
    "inclusive": "input_total total_input total_input_tokens prompt_tokens prompt_token_count context_tokens "
    "gen_ai.usage.input_tokens gen_ai.usage.prompt_tokens",
    "uncached": "uncached uncached_tokens uncached_input_tokens unique_tokens fresh_tokens "
    "prompt_cache_miss_tokens",
    "input": "input_tokens input input_token_count tokens_in in_tokens",
    "read": "cache_read_tokens cache_read cache_read_input_tokens cache_read_input_token_count cached_tokens "
    "cached cached_input_tokens input_cached_tokens cached_prompt_tokens cached_content_token_count "
    "prompt_cache_hit_tokens cache_hit_tokens read_tokens gen_ai.usage.cache_read.input_tokens",
    "write": "cache_write_tokens cache_write cache_creation_input_tokens cache_creation_tokens "
    "cache_creation cache_write_input_tokens cache_write_input_token_count write_tokens "
    "gen_ai.usage.cache_write.input_tokens gen_ai.usage.cache_creation.input_tokens",
    "short_write": "cache_write_5m cache_write_5m_tokens ephemeral_5m_input_tokens",
    "long_write": "cache_write_long_tokens cache_write_1h cache_write_1h_tokens ephemeral_1h_input_tokens "
    "cache_write_12h cache_write_12h_tokens ttl_12h_tokens",
    "output": "output_tokens output completion_tokens generated_tokens output_token_count "
    "candidates_token_count tokens_out out_tokens gen_ai.usage.output_tokens gen_ai.usage.completion_tokens",
    "requests": "num_model_requests num_requests request_count api_requests requests call_count calls",
    "prefix": "prefix_tokens",
    "hit": "hit cache_hit is_hit",
}
_NOISE = re.compile(r"[\W_]+")


def _plain(name: str) -> str:
    return _NOISE.sub("", name).lower()


_FIELDS = {
    _plain(name): (rank, field) for field, names in _NAMES.items() for rank, name in enumerate(names.split())
}
# Beside Anthropic's and Bedrock's own names for cache counts, "input tokens" means what it does there.
_NATIVE = re.compile(r"cache(?:read|write|creation)inputtoken")


def match_columns(names: Iterable[str]) -> dict[str, str]:
    """The name that gives each field."""
    found = sorted((_FIELDS[plain], name) for name in names if (plain := _plain(name)) in _FIELDS)
    columns = {field: name for (_, field), name in reversed(found)}
    if "inclusive" in columns and may_hold_content(columns.get("input", "")):
        del columns["input"]
    return columns


def may_hold_content(name: str) -> bool:
    """Some tables count tokens under these names, and others keep the prompt and the answer there."""
    return _plain(name) in ("input", "output")


def holds_counts(names: Iterable[str]) -> bool:
    return not match_columns(names).keys().isdisjoint(("inclusive", "uncached", "input", "prefix"))


def has_native_cache_names(columns: dict[str, str]) -> bool:
    return any(_NATIVE.match(_plain(columns.get(field, ""))) for field in ("read", "write"))
