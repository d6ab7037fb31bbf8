"""A prompt in the shape of a Messages request, and the same prompt as a Responses request."""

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
        sections = self.sections() | self.settings
        return {name: value for name, value in sections.items() if value}

    def sections(self) -> Json:
        if self.url.endswith("/responses"):
            return {
                "model": self.model,
                "tools": [{"type": "function", **openai_function(tool)} for tool in self.tools],
                "input": _input_items(self),
            }
        return {
            "model": self.model,
            "max_tokens": 1024,
            "tools": self.tools,
            "system": self.system,
            "messages": self.messages,
        }


def openai_part(block: Json, text_type: str) -> Json:
    part = {"type": text_type, "text": block["text"]}
    if "cache_control" in block:
        part["prompt_cache_breakpoint"] = {"mode": "explicit", "ttl": block["cache_control"]["ttl"]}
    return part


def _input_items(prompt: Prompt) -> list[Json]:
    opening: list[Json] = [{"role": "developer", "content": prompt.system}] if prompt.system else []
    return [
        {
            "role": turn["role"],
            "content": [
                openai_part(block, "output_text" if turn["role"] == "assistant" else "input_text")
                for block in turn["content"]
            ],
        }
        for turn in opening + prompt.messages
    ]


def openai_function(tool: Json) -> Json:
    return {"name": tool["name"], "description": tool["description"], "parameters": tool["input_schema"]}
