"""The demo's prompt, which can be a Converse or a Chat Completions request too."""

from otel_cache.demo import prompt as demo
from otel_cache.demo.prompt import openai_function, openai_messages


class Prompt(demo.Prompt):
    def sections(self):
        own = {"converse": _converse, "completions": _chat}.get(self.url.rpartition("/")[2])
        return own(self) if own else super().sections()


def _converse_parts(blocks):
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


def _converse(prompt):
    return {
        "toolConfig": {"tools": [*_converse_parts(prompt.tools)]} if prompt.tools else None,
        "system": [*_converse_parts(prompt.system)],
        "messages": [{**turn, "content": [*_converse_parts(turn["content"])]} for turn in prompt.messages],
    }


def _chat(prompt):
    return {
        "model": prompt.model,
        "tools": [{"type": "function", "function": openai_function(tool)} for tool in prompt.tools],
        "messages": openai_messages(prompt, "text", "text"),
    }
