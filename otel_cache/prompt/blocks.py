"""Turns tools, system prompts and messages into blocks: what the provider caches, without the spelling.

Markers, nulls and the order of envelope keys are dropped. Key order inside schemas and tool inputs is
kept, because the provider renders it.
"""

from typing import Any

import msgspec
from msgspec import Raw, Struct
from xxhash import xxh3_64_hexdigest

from otel_cache.prompt.envelope import marker_flags

SYSTEM_ROLE, USER_ROLE, ASSISTANT_ROLE, TOOL_ROLE = "suat"
TEXT, THINKING, TOOL_USE, TOOL_RESULT, OTHER = range(5)

_ROLES = {"system": "s", "developer": "s", "assistant": "a", "model": "a", "tool": "t", "function": "t"}
_KINDS = {
    **dict.fromkeys(("thinking", "redacted_thinking", "reasoning", "reasoningContent", "thought"), THINKING),
    **dict.fromkeys(("tool_use", "toolUse"), TOOL_USE),
    **dict.fromkeys(("tool_result", "toolResult"), TOOL_RESULT),
}
_TEXT_TYPES = (None, "text", "input_text", "output_text")
_MARKERS = ("cache_control", "prompt_cache_breakpoint", "cachePoint")
_NOT_RENDERED = frozenset((*_MARKERS, "type", "text", "annotations", "logprobs"))
_ORDERED = frozenset(
    ("input", "args", "arguments", "json", "response", "schema", "parameters", "input_schema", "inputSchema")
) | {"parametersJsonSchema", "parameters_json_schema", "output_schema", "input_examples"}
_ENCODED = frozenset(("data", "bytes", "url", "image_url", "file_data", "signature", "encrypted_content"))
# An image costs about as many tokens as this much text, however large its file.
_ENCODED_WEIGHT = 6000

_decode = msgspec.json.Decoder().decode
_encode = msgspec.json.Encoder().encode
encode_sorted = msgspec.json.Encoder(order="sorted").encode


class Block(Struct, gc=False):
    kind: int
    # UTF-8 text, or canonical JSON.
    data: bytes
    # What else the provider renders with it: the role, a speaker's name, citations.
    label: bytes
    # Its share of the prompt, in bytes of text. Never zero, so that a byte count names one position.
    size: int
    part: int
    marker: int = 0
    has_image: bool = False


class _Cleaner:
    """Canonical form of one JSON block, noting what it meets on the way."""

    __slots__ = ("default_lifetime", "extra_size", "has_image", "marker")

    def __init__(self, default_lifetime: int) -> None:
        self.default_lifetime = default_lifetime
        self.marker = self.extra_size = 0
        self.has_image = False

    def clean(self, value: Any) -> Any:
        if type(value) is list:
            return [self.clean(item) for item in value]
        if type(value) is not dict:
            return value
        if value.get("type") == "image" or "image" in value:
            self.has_image = True
        cleaned = {}
        for key in sorted(value):
            item = value[key]
            if item is None:
                continue
            if key in _MARKERS:
                self.marker |= marker_flags(item, self.default_lifetime)
            elif key in _ORDERED:
                cleaned[key] = item
            elif type(item) is not str:
                cleaned[key] = self.clean(item)
            elif key in ("content", "output"):
                cleaned[key] = [{"text": item, "type": "text" if key == "content" else "input_text"}]
            elif key in _ENCODED and len(item) > _ENCODED_WEIGHT:
                self.extra_size += _ENCODED_WEIGHT
                cleaned[key] = xxh3_64_hexdigest(item.encode())
            else:
                cleaned[key] = item
        return cleaned


def message_blocks(raw: Raw, by_message: bool, default_lifetime: int) -> tuple[str, list[Block]]:
    """A message's role, and at least one block."""
    message = _parse(raw)
    if type(message) is not dict:
        message = {"content": message}
    kind = message.get("type")
    if "role" not in message and kind not in (None, "message", "user_input", "model_output"):
        return _item(message, str(kind), default_lifetime)
    role = _ROLES.get(str(message.get("role")), ASSISTANT_ROLE if kind == "model_output" else USER_ROLE)
    label = role.encode()
    content = message.get("content") or message.get("parts")
    blocks: list[Block] = []
    if len(message) > 2:
        if speaker := message.get("name") or message.get("tool_call_id"):
            label += _encode(speaker)
        if thought := message.get("reasoning_content") or message.get("reasoning_details"):
            blocks.append(_json_block(thought, THINKING, label, 0, 0))
    _add_parts(blocks, content, label, default_lifetime)
    if calls := message.get("tool_calls") or message.get("function_call"):
        for part, call in enumerate(_as_list(calls)):
            blocks.append(_json_block(call, TOOL_USE, label, part, default_lifetime))
    if not blocks:
        blocks.append(_json_block(message, OTHER, label, 0, default_lifetime))
    if "cache_control" in message:
        blocks[-1].marker |= marker_flags(message["cache_control"])
    if by_message:
        blocks[0].label += b"^"
    return role, blocks


def system_blocks(raw: Raw, default_lifetime: int) -> list[Block]:
    system = _parse(raw)
    if type(system) is dict:
        system = system.get("parts", system)
    blocks: list[Block] = []
    _add_parts(blocks, system, b"s", default_lifetime)
    return blocks


def tool_blocks(raw: Raw) -> list[Block]:
    blocks: list[Block] = []
    for entry in _as_list(_parse(raw)):
        fields = entry if type(entry) is dict else {}
        declared = fields.get("functionDeclarations") or fields.get("function_declarations")
        if blocks and fields.keys() == {"cachePoint"}:
            blocks[-1].marker |= marker_flags(fields["cachePoint"])
        elif not fields.get("defer_loading"):
            for tool in _as_list(declared or entry):
                blocks.append(_json_block(tool, OTHER, b"tool", len(blocks), 0))
    return blocks


def with_sorted_keys(block: Block) -> bytes:
    return block.data if block.kind == TEXT else encode_sorted(_decode(block.data))


def _item(item: dict[str, Any], kind: str, default_lifetime: int) -> tuple[str, list[Block]]:
    """An entry with no role: a call, a result or reasoning, or a bare part of the user's input."""
    blocks: list[Block] = []
    if kind.endswith(("_output", "_result", "_response")):
        role = TOOL_ROLE
    else:
        role = ASSISTANT_ROLE if kind.endswith("_call") or kind in _KINDS else USER_ROLE
    _add_parts(blocks, [item], role.encode(), default_lifetime)
    return role, blocks or [_json_block(item, OTHER, b"", 0, default_lifetime)]


def _add_parts(blocks: list[Block], content: Any, label: bytes, default_lifetime: int) -> None:
    for index, part in enumerate(_as_list(content)):
        if type(part) is str:
            text = part.encode()
            blocks.append(Block(TEXT, text, label, len(text) + 1, index))
        elif type(part) is not dict:
            blocks.append(_json_block(part, OTHER, label, index, default_lifetime))
        elif type(part.get("text")) is str and part.get("type") in _TEXT_TYPES:
            blocks.append(_text_block(part, label, index, default_lifetime))
        elif part.keys() == {"cachePoint"}:
            if blocks:
                blocks[-1].marker |= marker_flags(part["cachePoint"])
        else:
            kind = _KINDS.get(str(part.get("type") or min(part, default="")), OTHER)
            blocks.append(_json_block(part, kind, label, index, default_lifetime))


def _text_block(part: dict[str, Any], label: bytes, index: int, default_lifetime: int) -> Block:
    text = part["text"].encode()
    marker = 0
    if len(part) > 2 or "type" not in part:
        extras = {}
        for key, value in part.items():
            if key in _MARKERS:
                marker |= marker_flags(value, default_lifetime)
            elif value and key not in _NOT_RENDERED:
                extras[key] = value
        if extras:
            label += encode_sorted(extras)
    return Block(THINKING if part.get("thought") is True else TEXT, text, label, len(text) + 1, index, marker)


def _json_block(value: Any, kind: int, label: bytes, part: int, default_lifetime: int) -> Block:
    cleaner = _Cleaner(default_lifetime)
    data = _encode(cleaner.clean(value))
    size = len(data) + cleaner.extra_size
    return Block(kind, data, label + b"{", size, part, cleaner.marker, cleaner.has_image)


def _parse(raw: Raw) -> Any:
    try:
        return _decode(raw)
    except (ValueError, RecursionError):
        # Text that is not UTF-8, say. Its bytes still hash.
        return bytes(raw).decode(errors="replace")


def _as_list(value: Any) -> list[Any]:
    return value if type(value) is list else [value] if value else []
