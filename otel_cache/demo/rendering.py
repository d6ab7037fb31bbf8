"""A request body as a simulated provider sees it: blocks in cache order, each with its tokens."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

Json = dict[str, Any]

# The last is a list element of its own, after the block that it marks.
BREAKPOINT_FIELDS = ("cache_control", "prompt_cache_breakpoint", "cachePoint")
TTL_SECONDS = {"5m": 300, "30m": 1800, "1h": 3600, "12h": 43200}
# Providers wrap a prompt in tokens that no byte of the request accounts for.
MESSAGE_TOKENS = 3
TOOL_PREAMBLE_TOKENS = 120

# Like a real tokenizer, it makes prose cheap (about 0.2 tokens a byte) and code or digits dear (about 0.5).
_TOKEN = re.compile(r"[A-Za-z]{1,7}|\d{1,3}|[^\sA-Za-z\d]")
_TEXT_TYPES = (None, "text", "input_text", "output_text")


def tokenize(text: str) -> list[str]:
    return _TOKEN.findall(text)


@lru_cache(maxsize=16_384)
def count_tokens(text: str) -> int:
    """Line by line, since most lines of a prompt were seen before."""
    lines = text.split("\n")
    return sum(map(count_tokens, lines)) if len(lines) > 1 else len(tokenize(text))


@dataclass(slots=True)
class Block:
    role: str
    kind: str
    text: str
    hidden_tokens: int = 0
    # Parameters that enter the cache key at this block.
    settings: str = ""
    breakpoint_ttl_s: int | None = None
    ends_message: bool = False

    @property
    def tokens(self) -> int:
        return self.hidden_tokens + count_tokens(self.text)


def _block(role: str, part: Json | str, default_ttl: str) -> Block:
    if isinstance(part, str):
        return Block(role, "text", part)
    content = {key: value for key, value in part.items() if key not in BREAKPOINT_FIELDS}
    if "text" in content and content.get("type") in _TEXT_TYPES:
        block = Block(role, "text", content["text"])
    else:
        block = Block(role, content.get("type") or next(iter(content)), json.dumps(content))
    for key in BREAKPOINT_FIELDS:
        if part.get(key):
            block.breakpoint_ttl_s = TTL_SECONDS[part[key].get("ttl", default_ttl)]
    return block


def _section(role: str, content: str | list[Any] | None, hidden_tokens: int, default_ttl: str) -> list[Block]:
    blocks: list[Block] = []
    for part in [content] if isinstance(content, str) else content or []:
        if isinstance(part, dict) and "cachePoint" in part:
            blocks[-1].breakpoint_ttl_s = TTL_SECONDS[part["cachePoint"].get("ttl", default_ttl)]
        elif not (isinstance(part, dict) and part.get("defer_loading")):
            blocks.append(_block(role, part, default_ttl))
    if blocks:
        blocks[0].hidden_tokens = hidden_tokens
        blocks[-1].ends_message = True
    return blocks


def _settings(body: Json, *names: str) -> str:
    return json.dumps([body.get(name) for name in names], sort_keys=True)


def claude_blocks(body: Json) -> list[Block]:
    """A Messages or a Converse request."""
    tool_config = body.get("toolConfig", {})
    tools = _section("tools", body.get("tools") or tool_config.get("tools"), TOOL_PREAMBLE_TOKENS, "5m")
    system = _section("system", body.get("system"), 0, "5m")
    history = [
        block
        for message in body["messages"]
        for block in _section(message["role"], message["content"], MESSAGE_TOKENS, "5m")
    ]
    (system + history)[0].settings += _settings(body, "speed")
    history[0].settings += _settings(
        {**body, **tool_config}, "tool_choice", "toolChoice", "thinking", "output_config", "outputConfig"
    )
    if body.get("cache_control"):
        history[-1].breakpoint_ttl_s = TTL_SECONDS[body["cache_control"].get("ttl", "5m")]
    return tools + system + history


def openai_ttl(body: Json) -> str:
    return str(body.get("prompt_cache_options", {}).get("ttl", "30m"))


def openai_head(body: Json) -> list[Block]:
    """What a request must send again even when the server holds its history."""
    tools = _section("tools", body.get("tools"), TOOL_PREAMBLE_TOKENS, openai_ttl(body))
    return tools + _section("developer", body.get("instructions"), MESSAGE_TOKENS, openai_ttl(body))


def openai_history(body: Json) -> Iterator[Block]:
    """The messages of a Chat request, or the input items of a Responses request."""
    items = body.get("messages") or body.get("input") or []
    for item in [{"role": "user", "content": items}] if isinstance(items, str) else items:
        if item.get("type") == "function_call_output":
            role, content = "tool", item["output"]
        elif item.get("content") and not item.get("tool_calls"):
            role, content = item["role"].replace("system", "developer"), item["content"]
        else:
            role, content = "assistant", [item]
        yield from _section(role, content, MESSAGE_TOKENS, openai_ttl(body))


def openai_settings(body: Json) -> str:
    """Parameters in the key of the whole cache."""
    return _settings(
        body,
        *("prompt_cache_key", "parallel_tool_calls", "text", "response_format"),
        *("reasoning", "reasoning_effort", "service_tier"),
    )
