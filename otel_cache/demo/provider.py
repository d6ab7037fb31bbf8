"""A simulated provider: takes real request bodies, keeps a cache, and answers with usage and a bill."""

import random
from dataclasses import dataclass
from typing import Literal, NamedTuple
from urllib.parse import unquote, urlsplit

from otel_cache.demo import rendering
from otel_cache.demo.caches import Caches, Request, Traffic
from otel_cache.demo.rendering import MESSAGE_TOKENS, TTL_SECONDS, Block, Json


class Terms(NamedTuple):
    """A model's cache, its dollars per million input tokens, and the multiples of that price."""

    cache: Literal["claude", "openai", "automatic"]
    min_tokens: int
    input_usd: float
    read: float
    short_write: float = 1
    long_write: float = 1


TERMS = {
    "claude-haiku-4-5": Terms("claude", 4096, 1, 0.1, 1.25, 2),
    "claude-opus-4-8": Terms("claude", 1024, 5, 0.1, 1.25, 2),
    "claude-sonnet-4-5": Terms("claude", 1024, 3, 0.1, 1.25, 2),
    "claude-sonnet-4-6": Terms("claude", 1024, 3, 0.1, 1.25, 2),
    "claude-sonnet-5": Terms("claude", 1024, 2, 0.1, 1.25, 2),
    "claude-sonnet-5-5": Terms("claude", 512, 2, 0.05, 1.25, 2),
    "global.anthropic.claude-sonnet-4-6": Terms("claude", 1024, 3, 0.1, 1.25, 2),
    "us.anthropic.claude-sonnet-4-6": Terms("claude", 1024, 3.3, 0.1, 1.25, 2),
    "gpt-5.6-terra": Terms("openai", 1024, 2, 0.1, 1.25, 2.5),
    "gpt-6-sol": Terms("openai", 1024, 2, 0.1, 1.25, 2.5),
    "gpt-4.1": Terms("automatic", 1024, 2, 0.25),
    "gpt-4o": Terms("automatic", 1024, 2.5, 0.5),
    "gpt-5": Terms("automatic", 1024, 1.25, 0.1),
}


@dataclass(frozen=True, slots=True)
class Usage:
    """`input_tokens` includes reads and writes, and `write_tokens` includes the long-lived ones."""

    input_tokens: int
    read_tokens: int
    write_tokens: int
    long_write_tokens: int
    output_tokens: int
    cost_usd: float
    uncached_cost_usd: float

    @property
    def uncached_tokens(self) -> int:
        return self.input_tokens - self.read_tokens - self.write_tokens


@dataclass(frozen=True, slots=True)
class Answer:
    id: str
    usage: Usage
    body: Json


class Provider:
    """Serves Messages, Converse, Chat Completions and Responses. Calls must come in the order of their start.

    `miss_rate` is the share of calls that an automatic cache misses at random. `merge_tool_runs` says whether
    a run of tool blocks is one step of Claude's look-back; by default it is, except on Bedrock.
    """

    def __init__(
        self, seed: int | str = 0, *, miss_rate: float = 0, merge_tool_runs: bool | None = None
    ) -> None:
        self._random = random.Random(seed)
        self._miss_rate = miss_rate
        self._merge_tool_runs = merge_tool_runs
        self._caches = Caches()
        self._histories: dict[str, list[Block]] = {}

    def call(
        self,
        url: str,
        body: Json,
        start_s: float,
        *,
        ttft_s: float = 0,
        workspace: str = "",
        reply: str = "Done.",
        honored: bool = True,
    ) -> Answer:
        """A call that is not `honored` passes a gateway that strips its breakpoints."""
        address = urlsplit(url)
        path = address.path.split("/")
        api = path[-1].removesuffix("-stream")
        model = body.get("model") or unquote(path[-2])
        terms = TERMS[model]
        response_id = f"{self._random.getrandbits(96):024x}"
        response_id = {"messages": "msg_", "responses": "resp_"}.get(api, "chatcmpl-") + response_id
        scope: tuple[str, ...] = (address.netloc, workspace, model)
        if api in ("completions", "responses"):
            blocks = self._openai_blocks(body, response_id, reply)
            scope += (rendering.openai_settings(body),)
        else:
            blocks = rendering.claude_blocks(body)
        request = Request(scope, blocks, start_s, start_s + ttft_s, terms.min_tokens)
        traffic = self._use_cache(request, terms, body, "bedrock" in url) if honored else Traffic()
        usage = _bill(sum(block.tokens for block in blocks) + MESSAGE_TOKENS, traffic, reply, terms)
        return Answer(response_id, usage, _RESPONSES[api](response_id, model, reply, usage))

    def _openai_blocks(self, body: Json, response_id: str, reply: str) -> list[Block]:
        held = self._histories[body["previous_response_id"]] if body.get("previous_response_id") else []
        history = [*held, *rendering.openai_history(body)]
        if "input" in body:
            answer = Block("assistant", "text", reply, MESSAGE_TOKENS, ends_message=True)
            self._histories[response_id] = [*history, answer]
        return [*rendering.openai_head(body), *history]

    def _use_cache(self, request: Request, terms: Terms, body: Json, on_bedrock: bool) -> Traffic:
        if terms.cache == "claude":
            merge = not on_bedrock if self._merge_tool_runs is None else self._merge_tool_runs
            return self._caches.claude(request, merge_tool_runs=merge)
        if terms.cache == "openai":
            explicit = body.get("prompt_cache_options", {}).get("mode") == "explicit"
            ttl_s = None if explicit else TTL_SECONDS[rendering.openai_ttl(body)]
            return self._caches.openai(request, implicit_ttl_s=ttl_s)
        ttl_s = TTL_SECONDS["5m" if body.get("prompt_cache_retention") == "in_memory" else "30m"]
        return self._caches.automatic(request, ttl_s=ttl_s, lost=self._random.random() < self._miss_rate)


def _bill(total: int, traffic: Traffic, reply: str, terms: Terms) -> Usage:
    written = traffic.short_write + traffic.long_write
    units = (
        (total - traffic.read - written)
        + traffic.read * terms.read
        + traffic.short_write * terms.short_write
        + traffic.long_write * terms.long_write
    )
    price = terms.input_usd / 1e6
    return Usage(
        input_tokens=total,
        read_tokens=traffic.read,
        write_tokens=written,
        long_write_tokens=traffic.long_write,
        output_tokens=rendering.count_tokens(reply),
        cost_usd=units * price,
        uncached_cost_usd=total * price,
    )


def _messages(response_id: str, model: str, reply: str, usage: Usage) -> Json:
    return {
        "id": response_id,
        "type": "message",
        "role": "assistant",
        "model": model,
        "content": [{"type": "text", "text": reply}],
        "stop_reason": "end_turn",
        "stop_sequence": None,
        "usage": {
            "input_tokens": usage.uncached_tokens,
            "cache_read_input_tokens": usage.read_tokens,
            "cache_creation_input_tokens": usage.write_tokens,
            "cache_creation": {
                "ephemeral_5m_input_tokens": usage.write_tokens - usage.long_write_tokens,
                "ephemeral_1h_input_tokens": usage.long_write_tokens,
            },
            "output_tokens": usage.output_tokens,
        },
    }


def _converse(response_id: str, model: str, reply: str, usage: Usage) -> Json:
    writes = {"1h": usage.long_write_tokens, "5m": usage.write_tokens - usage.long_write_tokens}
    return {
        "output": {"message": {"role": "assistant", "content": [{"text": reply}]}},
        "stopReason": "end_turn",
        "metrics": {"latencyMs": 900},
        "usage": {
            "inputTokens": usage.uncached_tokens,
            "cacheReadInputTokens": usage.read_tokens,
            "cacheWriteInputTokens": usage.write_tokens,
            "cacheDetails": [{"ttl": ttl, "inputTokens": count} for ttl, count in writes.items() if count],
            "outputTokens": usage.output_tokens,
            "totalTokens": usage.input_tokens + usage.output_tokens,
        },
    }


def _openai_details(model: str, usage: Usage) -> Json:
    writes = {} if TERMS[model].cache == "automatic" else {"cache_write_tokens": usage.write_tokens}
    return {"cached_tokens": usage.read_tokens, **writes}


def _chat(response_id: str, model: str, reply: str, usage: Usage) -> Json:
    return {
        "id": response_id,
        "object": "chat.completion",
        "created": 0,
        "model": model,
        "choices": [
            {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": reply}}
        ],
        "usage": {
            "prompt_tokens": usage.input_tokens,
            "prompt_tokens_details": _openai_details(model, usage),
            "completion_tokens": usage.output_tokens,
            "total_tokens": usage.input_tokens + usage.output_tokens,
        },
    }


def _responses(response_id: str, model: str, reply: str, usage: Usage) -> Json:
    details = _openai_details(model, usage)
    if usage.write_tokens:
        details["cache_write_tokens_details"] = {
            "ttl_30m_tokens": usage.write_tokens - usage.long_write_tokens,
            "ttl_12h_tokens": usage.long_write_tokens,
        }
    text = {"type": "output_text", "text": reply, "annotations": []}
    return {
        "id": response_id,
        "object": "response",
        "created_at": 0,
        "status": "completed",
        "model": model,
        "output": [
            {"id": "msg_1", "type": "message", "role": "assistant", "status": "completed", "content": [text]}
        ],
        "usage": {
            "input_tokens": usage.input_tokens,
            "input_tokens_details": details,
            "output_tokens": usage.output_tokens,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": usage.input_tokens + usage.output_tokens,
        },
    }


_RESPONSES = {"messages": _messages, "converse": _converse, "completions": _chat, "responses": _responses}
