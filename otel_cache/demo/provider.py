"""A simulated provider: takes real request bodies, keeps a cache, and answers with usage and a bill."""

import random
from dataclasses import dataclass
from typing import ClassVar, NamedTuple
from urllib.parse import unquote, urlsplit

from otel_cache.demo import rendering
from otel_cache.demo.caches import Caches, Request, Traffic
from otel_cache.demo.rendering import MESSAGE_TOKENS, TTL_SECONDS, Block, Json


class Terms(NamedTuple):
    """A model's shortest cached prefix, its dollars per million input tokens, and multiples of that price."""

    min_tokens: int
    input_usd: float
    read: float = 0.1
    short_write: float = 1.25
    long_write: float = 2


_ID_PREFIXES = {"messages": "msg_", "responses": "resp_"}
TERMS = {
    "claude-opus-4-8": Terms(1024, input_usd=5),
    "claude-sonnet-4-6": Terms(1024, input_usd=3),
    "claude-sonnet-5": Terms(1024, input_usd=2),
    "gpt-6-sol": Terms(1024, input_usd=2, long_write=2.5),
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
    """Serves Anthropic's Messages and OpenAI's Responses. Calls must come in the order of their start."""

    terms: ClassVar = TERMS

    def __init__(self, seed: int | str = 0) -> None:
        self.random = random.Random(seed)
        self.caches = Caches()

    def call(
        self, url: str, body: Json, start_s: float, *, ttft_s: float = 0, reply: str = "Done."
    ) -> Answer:
        address = urlsplit(url)
        *_, parent, api = address.path.split("/")
        model = body.get("model") or unquote(parent)
        response_id = _ID_PREFIXES.get(api, "chatcmpl-") + f"{self.random.getrandbits(96):024x}"
        scope = (address.netloc, model, None if "claude" in model else rendering.openai_settings(body))
        request = Request(
            scope, self.blocks(api, body), start_s, start_s + ttft_s, self.terms[model].min_tokens
        )
        usage = _bill(request, self.use_cache(request, model, body), reply, self.terms[model])
        return Answer(response_id, usage, self.response(api, response_id, model, reply, usage))

    def blocks(self, api: str, body: Json) -> list[Block]:
        if api == "responses":
            return [*rendering.openai_head(body), *rendering.openai_history(body)]
        return rendering.claude_blocks(body)

    def use_cache(self, request: Request, model: str, body: Json) -> Traffic:
        if "claude" in model:
            return self.caches.claude(request, merge_tool_runs=True)
        explicit = body.get("prompt_cache_options", {}).get("mode") == "explicit"
        ttl_s = None if explicit else TTL_SECONDS[rendering.openai_ttl(body)]
        return self.caches.openai(request, implicit_ttl_s=ttl_s)

    def response(self, api: str, response_id: str, model: str, reply: str, usage: Usage) -> Json:
        return (_responses if api == "responses" else _messages)(response_id, model, reply, usage)


def _bill(request: Request, traffic: Traffic, reply: str, terms: Terms) -> Usage:
    total = sum(block.tokens for block in request.blocks) + MESSAGE_TOKENS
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


def _responses(response_id: str, model: str, reply: str, usage: Usage) -> Json:
    details: Json = {"cached_tokens": usage.read_tokens, "cache_write_tokens": usage.write_tokens}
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
