"""The demo's prompt in every API's terms, with tool calls, thinking and images."""

import json
from dataclasses import dataclass
from itertools import groupby

from otel_cache.demo import prompt as demo
from otel_cache.demo.prompt import openai_function, openai_part


@dataclass
class Prompt(demo.Prompt):
    headers: dict | None = None
    # The host that a router picks, unless the request names one.
    upstream: str | None = None

    @property
    def api(self):
        return self.url.replace(":", "/").rpartition("/")[2]

    def body(self):
        body = super().body()
        if self.api == "converse" and "tool_choice" in body:
            body["toolConfig"]["toolChoice"] = {body.pop("tool_choice")["type"]: {}}
        return body

    def sections(self):
        if self.api == "invoke":
            sections = super().sections() | {"anthropic_version": "bedrock-2023-05-31"}
            return sections | {"model": None}
        own = {
            "converse": _converse,
            "completions": _chat,
            "responses": _responses,
            "generateContent": _gemini,
        }
        return own[self.api](self) if self.api in own else super().sections()


def _converse_part(block):
    match block:
        case {"type": "text", "text": text}:
            return {"text": text}
        case {"type": "thinking", "thinking": text, "signature": signature}:
            return {"reasoningContent": {"reasoningText": {"text": text, "signature": signature}}}
        case {"type": "image", "source": source}:
            return {"image": {"format": "png", "source": {"bytes": source["data"]}}}
        case {"type": "tool_use"}:
            return {"toolUse": {"toolUseId": block["id"], "name": block["name"], "input": block["input"]}}
        case {"type": "tool_result"}:
            return {
                "toolResult": {"toolUseId": block["tool_use_id"], "content": [{"text": block["content"]}]}
            }
    schema = {"json": block["input_schema"]}
    return {"toolSpec": {"name": block["name"], "description": block["description"], "inputSchema": schema}}


def _converse_parts(blocks):
    for block in blocks:
        yield _converse_part(block)
        if "cache_control" in block:
            yield {"cachePoint": {"type": "default", "ttl": block["cache_control"]["ttl"]}}


def _converse(prompt):
    return {
        "toolConfig": {"tools": [*_converse_parts(prompt.tools)]} if prompt.tools else None,
        "system": [*_converse_parts(prompt.system)],
        "messages": [{**turn, "content": [*_converse_parts(turn["content"])]} for turn in prompt.messages],
    }


def _openai_runs(prompt):
    """Each role with a run of its blocks: their type, or "said" for text and images."""
    opening = [{"role": "developer", "content": prompt.system}] if prompt.system else []
    for turn in opening + prompt.messages:
        kinds = groupby(turn["content"], lambda it: "said" if it["type"] in ("text", "image") else it["type"])
        yield from ((turn["role"], kind, list(blocks)) for kind, blocks in kinds)


def _openai_part(block, text_type):
    if block["type"] != "image":
        return openai_part(block, text_type)
    url = f"data:image/png;base64,{block['source']['data']}"
    if text_type == "text":
        return {"type": "image_url", "image_url": {"url": url}}
    return {"type": "input_image", "image_url": url}


def _openai_output(result, text_type):
    return [openai_part(result | {"text": result["content"]}, text_type)]


def _openai_call(use):
    return {"name": use["name"], "arguments": json.dumps(use["input"])}


def _chat_messages(prompt):
    thought = {}
    for role, kind, blocks in _openai_runs(prompt):
        if kind == "said":
            yield {"role": role, "content": [_openai_part(it, "text") for it in blocks]}
        elif kind == "tool_use":
            calls = [{"id": it["id"], "type": "function", "function": _openai_call(it)} for it in blocks]
            yield {"role": role, "content": None, **thought, "tool_calls": calls}
        elif kind == "tool_result":
            for it in blocks:
                yield {
                    "role": "tool",
                    "tool_call_id": it["tool_use_id"],
                    "content": _openai_output(it, "text"),
                }
        thought = {"reasoning_content": blocks[0]["thinking"]} if kind == "thinking" else {}


def _chat(prompt):
    return {
        "model": prompt.model,
        "tools": [{"type": "function", "function": openai_function(tool)} for tool in prompt.tools],
        "messages": list(_chat_messages(prompt)),
    }


def _responses_item(block):
    if block["type"] == "thinking":
        return {"type": "reasoning", "summary": [], "encrypted_content": block["thinking"]}
    if block["type"] == "tool_use":
        return {"type": "function_call", "call_id": block["id"], **_openai_call(block)}
    output = _openai_output(block, "input_text")
    return {"type": "function_call_output", "call_id": block["tool_use_id"], "output": output}


def _responses(prompt):
    items = []
    for role, kind, blocks in _openai_runs(prompt):
        text_type = "output_text" if role == "assistant" else "input_text"
        if kind == "said":
            items.append({"role": role, "content": [_openai_part(it, text_type) for it in blocks]})
        else:
            items += map(_responses_item, blocks)
    tools = [{"type": "function", **openai_function(tool)} for tool in prompt.tools]
    return {"model": prompt.model, "tools": tools, "input": items}


def _gemini_part(block):
    match block["type"]:
        case "thinking":
            return {"text": block["thinking"], "thought": True}
        case "image":
            return {"inlineData": {"mimeType": "image/png", "data": block["source"]["data"]}}
        case "tool_use":
            return {"functionCall": {"id": block["id"], "name": block["name"], "args": block["input"]}}
        case "tool_result":
            response = {"output": block["content"]}
            return {"functionResponse": {"id": block["tool_use_id"], "name": "look", "response": response}}
    return {"text": block["text"]}


def _gemini(prompt):
    roles = {"user": "user", "assistant": "model"}
    return {
        "tools": prompt.tools and [{"functionDeclarations": [*map(openai_function, prompt.tools)]}],
        "systemInstruction": prompt.system and {"parts": [*map(_gemini_part, prompt.system)]},
        "contents": [
            {"role": roles[it["role"]], "parts": [*map(_gemini_part, it["content"])]}
            for it in prompt.messages
        ],
    }
