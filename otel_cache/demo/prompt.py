"""A prompt in the shape of a Messages request, and the same prompt in each other wire format."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from otel_cache.demo.rendering import Json

MESSAGES = "https://api.anthropic.com/v1/messages"
RESPONSES = "https://api.openai.com/v1/responses"


def text_block(text: str) -> Json:
    return {"type": "text", "text": text}


def message(role: str, *texts: str) -> Json:
    return {"role": role, "content": [text_block(text) for text in texts]}


@dataclass
class Prompt:
    url: str
    model: str
    tools: list[Json]
    system: list[Json]
    messages: list[Json]
    settings: Json = field(default_factory=dict)

    def mark(self, place: str, ttl: str) -> None:
        """`place` is "tools", "system", "document" (the user's first block), "previous" or "last"."""
        blocks = {
            "tools": self.tools,
            "system": self.system,
            "document": self.messages[0]["content"][:1],
            "previous": self.messages[-3]["content"] if len(self.messages) > 2 else [],
            "last": self.messages[-1]["content"],
        }[place]
        if blocks:
            blocks[-1]["cache_control"] = {"type": "ephemeral", "ttl": ttl}

    def body(self) -> Json:
        render = {"messages": _messages, "converse": _converse, "completions": _chat, "responses": _responses}
        sections = render[self.url.rsplit("/", 1)[1]](self) | self.settings
        return {name: value for name, value in sections.items() if value}


def _messages(prompt: Prompt) -> Json:
    return {
        "model": prompt.model,
        "max_tokens": 1024,
        "tools": prompt.tools,
        "system": prompt.system,
        "messages": prompt.messages,
    }


def _converse_parts(blocks: list[Json]) -> Iterator[Json]:
    for block in blocks:
        if "text" in block:
            yield {"text": block["text"]}
        else:
            schema = {"json": block["input_schema"]}
            yield {
                "toolSpec": {
                    "name": block["name"],
                    "description": block["description"],
                    "inputSchema": schema,
                }
            }
        if "cache_control" in block:
            yield {"cachePoint": {"type": "default", "ttl": block["cache_control"]["ttl"]}}


def _converse(prompt: Prompt) -> Json:
    return {
        "toolConfig": {"tools": [*_converse_parts(prompt.tools)]} if prompt.tools else None,
        "system": [*_converse_parts(prompt.system)],
        "messages": [{**turn, "content": [*_converse_parts(turn["content"])]} for turn in prompt.messages],
    }


def _openai_part(block: Json, text_type: str) -> Json:
    part = {"type": text_type, "text": block["text"]}
    if "cache_control" in block:
        part["prompt_cache_breakpoint"] = {"mode": "explicit", "ttl": block["cache_control"]["ttl"]}
    return part


def _openai_messages(prompt: Prompt, input_type: str, output_type: str) -> list[Json]:
    opening: list[Json] = [{"role": "developer", "content": prompt.system}] if prompt.system else []
    return [
        {
            "role": turn["role"],
            "content": [
                _openai_part(block, output_type if turn["role"] == "assistant" else input_type)
                for block in turn["content"]
            ],
        }
        for turn in opening + prompt.messages
    ]


def _function(tool: Json) -> Json:
    return {"name": tool["name"], "description": tool["description"], "parameters": tool["input_schema"]}


def _chat(prompt: Prompt) -> Json:
    return {
        "model": prompt.model,
        "tools": [{"type": "function", "function": _function(tool)} for tool in prompt.tools],
        "messages": _openai_messages(prompt, "text", "text"),
    }


def _responses(prompt: Prompt) -> Json:
    return {
        "model": prompt.model,
        "tools": [{"type": "function", **_function(tool)} for tool in prompt.tools],
        "input": _openai_messages(prompt, "input_text", "output_text"),
    }
