"""The names under which usage tables give each figure."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

# Among the cells of a row whose own names say that its input leaves out cached tokens, or includes them.
NATIVE, ITEMIZED = "native", "itemized"

# Names are compared without case, spaces or punctuation. Of several for one field, the first listed wins.
# Stored ids rest on the cells under these names, so a new one goes into _LATER_NAMES.
_FIRST_NAMES = {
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
_PERIOD_NAMES = "usage_date_utc usage_date bucket_start starting_at period_start hour"
_LATER_NAMES = {
    "time": f"start_time_iso {_PERIOD_NAMES}",
    "period": "week week_start week_of month month_start period",
    "model": "model_version model_permaslug",
    "response_id": "generation_id",
    "upstream": "provider_name",
    "speed": "speed",
    "inference_geo": "inference_geo",
    "batch": "batch is_batch",
    "usage_type": "usage_type",
    "context_window": "context_window",
    "inclusive": "tokens_prompt native_tokens_prompt",
    "uncached": "cache_miss_tokens input_cache_miss_tokens",
    "read": "input_cache_hit_tokens",
    "output": "tokens_completion native_tokens_completion",
    "requests": "summed_calls total_requests n_requests num_calls n_calls number_of_requests request_total "
    "api_calls total_calls invocations",
    "is_sum": "is_sum",
    "audio": "audio_tokens",
    "audio_read": "audio_read_tokens input_cached_audio_tokens",
    "uncached_audio": "input_audio_tokens",
    "priced_prompt": "priced_prompt_tokens",
}
# Cache counts have too many names to list. Less the filler, each of these says only one thing.
_FILLER = re.compile(r"tokens?|input|prompt|usage|count|total|details?|genai|llm|native|priority|flex|^num")
_WRITE = r"(?:writes?|written|creat(?:ion|ed?))"
_CACHE_NAMES = {
    "uncached": r"(?:no[nt]?|un)cached?",
    "read": r"cached|cached?reads?|read(?:from)?cache",
    "write": rf"cached?{_WRITE}|{_WRITE}(?:to)?cache",
    "short_write": rf"(?:cache{_WRITE})?(?:ephemeral)?5m(?:in)?(?:cache{_WRITE})?",
    "long_write": rf"(?:cache{_WRITE})?(?:ephemeral)?12?h(?:r|our)?(?:cache{_WRITE})?",
}
_ABOUT_CACHE = re.compile(
    r"cach|ephemeral|^(?:read|writ(?:e|ten))s?$|(?=.*tok).*(?:read|writ|creat|reus|hit)"
)
# Money, shares and limits; the parts of a count by kind of content; and settings and times, unless of tokens.
_NO_CACHE_COUNT = re.compile(
    r"cost|usd|price|spend|saving|discount|rat(?:e|io)|percent|pct|share|^min|minimum"
    r"|audio|image|(?<!con)text|video"
    r"|^(?!.*tok).*(?:key|status|enabled|control|ttl|time|seconds|bytes|version|point|marker|(?:id|ages?|ms|at)$)"
)
# What a usage report is split by, besides the fields.
_GROUP = re.compile(
    r"(?:apikey|key|user|project|workspace|team|customer|org|organi[sz]ation)(?:id|name)?|hour"
)
# These may hold a response id, or as well a row's number or an app's own id.
_MAY_BE_RESPONSE_ID = re.compile(r"(?:request|completion|msg|call)?id")
_NOISE = re.compile(r"[\W_]+")
# As a flattened JSON document names what was nested.
_USAGE_PREFIX = re.compile(r"^(?:response|message)?usage(?:metadata)?")
# Beside Anthropic's and Bedrock's own names for cache counts, "input tokens" means what it does there.
_NATIVE = re.compile(r"cache(?:read|write|creation)inputtoken")


def _plain(name: str) -> str:
    return _NOISE.sub("", name).lower()


def _ranked(table: dict[str, str]) -> dict[str, tuple[int, str]]:
    return {
        _plain(it): (rank, field) for field, names in table.items() for rank, it in enumerate(names.split())
    }


_FIRST_FIELDS = _ranked(_FIRST_NAMES)
_FIELDS = _ranked(_LATER_NAMES) | _FIRST_FIELDS
_PERIODS = {*map(_plain, _PERIOD_NAMES.split()), "nummodelrequests"}


@dataclass(frozen=True)
class Columns:
    # The column that gives each field.
    names: dict[str, str]
    # The same as the first release saw it. Empty if it would have refused the table.
    first_names: dict[str, str]
    # Those that may count cached tokens, and give no field.
    unread: list[str]
    # Those that a usage report may be split by, and whether the names are those of such a report.
    groups: list[str]
    names_periods: bool
    # Those that give the response id, if their value looks like a provider's.
    ids: list[str]
    # What the names say of every row.
    marks: dict[str, bool]
    first_marks: dict[str, bool]

    @property
    def hold_counts(self) -> bool:
        return _has_input(self.names)


def match_columns(names: Iterable[str], first_seen: Iterable[str] | None = None) -> Columns:
    """`first_seen` are the names that the first release looked at, where those were fewer."""
    names = list(names)
    first = _choose(
        {it: _FIRST_FIELDS.get(_plain(it)) for it in (names if first_seen is None else first_seen)}
    )
    found = _choose({name: _field(name) for name in names}) | first
    if "inclusive" in found and "input" in first and may_hold_content(first["input"]):
        del found["input"]
    # Beside a date, an hour is no time by itself.
    if "date" in first and "time" not in first:
        found.pop("time", None)
    unread = [
        name
        for name in names
        if name not in found.values()
        and _ABOUT_CACHE.search(_plain(name))
        and not _NO_CACHE_COUNT.search(_plain(name))
    ]
    return Columns(
        names=found,
        first_names=first if _has_input(first) else {},
        unread=unread,
        groups=[name for name in names if _GROUP.fullmatch(_plain(name))],
        names_periods=_names_periods(found),
        ids=[name for name in names if _MAY_BE_RESPONSE_ID.fullmatch(_plain(name))],
        marks=_marks(found),
        first_marks={NATIVE: True} if NATIVE in _marks(first) else {},
    )


def may_hold_content(name: str) -> bool:
    """Some tables count tokens under these names, and others keep the prompt and the answer there."""
    return _plain(name) in ("input", "output")


def names_an_id(name: str) -> bool:
    """That of an account, say, and not the row's own."""
    return _plain(name).endswith("id") and not _MAY_BE_RESPONSE_ID.fullmatch(_plain(name))


def _field(name: str) -> tuple[int, str] | None:
    """The name's rank among those for its field, and the field."""
    plain = _plain(name)
    if listed := _FIELDS.get(plain) or _FIELDS.get(_USAGE_PREFIX.sub("", plain)):
        return listed
    # A count of "cache reads" may be one of requests.
    if "tok" in plain or not re.search("count|num", plain):
        for field, pattern in _CACHE_NAMES.items():
            if re.fullmatch(pattern, _FILLER.sub("", plain)) and re.search("cach|ephemeral", plain):
                return len(_FIELDS) + ("tok" not in plain), field
    return None


def _choose(candidates: dict[str, tuple[int, str] | None]) -> dict[str, str]:
    found = sorted((ranked, name) for name, ranked in candidates.items() if ranked)
    columns = {field: name for (_, field), name in reversed(found)}
    if "inclusive" in columns and may_hold_content(columns.get("input", "")):
        del columns["input"]
    return columns


def _names_periods(columns: dict[str, str]) -> bool:
    if columns.keys().isdisjoint(("time", "date")):
        return "period" in columns
    return any(_plain(columns.get(field, "")) in _PERIODS for field in ("time", "requests"))


def _has_input(columns: dict[str, str]) -> bool:
    return not columns.keys().isdisjoint(("inclusive", "uncached", "input", "prefix"))


def _marks(columns: dict[str, str]) -> dict[str, bool]:
    names = [_USAGE_PREFIX.sub("", _plain(columns.get(field, ""))) for field in ("read", "write")]
    if any(map(_NATIVE.match, names)):
        return {NATIVE: True}
    # These are OpenAI's ways to name a part of the input.
    is_part = "cached" in names[0] and columns.keys().isdisjoint(("write", "short_write", "long_write"))
    return {ITEMIZED: True} if is_part or "detail" in names[0] else {}
