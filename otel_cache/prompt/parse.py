"""Splits a request body into its prompt sections and the parameters that bear on the cache.

The sections stay as raw JSON, so that what an earlier request already held is never decoded again.
"""

from collections.abc import Callable
from typing import Any

import msgspec
from msgspec import Raw, Struct

from otel_cache.fingerprint import LONG_TTL, MARKED
from otel_cache.wire.formats.base import decode
from otel_cache.wire.formats.gemini import cache_name
from otel_cache.wire.formats.openai import background_speed
from otel_cache.wire.values import mapping, name, word

_EMPTY = Raw(b"null")


class _Body(Struct, gc=False):
    """Every top-level field that any format needs. Google's APIs accept two spellings."""

    model: Any = None
    stream: Any = None
    tools: Raw = _EMPTY
    functions: Raw = _EMPTY
    tool_config: Raw = _EMPTY
    tool_config_camel: Raw = msgspec.field(default=_EMPTY, name="toolConfig")
    system: Raw = _EMPTY
    instructions: Raw = _EMPTY
    system_instruction: Raw = _EMPTY
    system_instruction_camel: Raw = msgspec.field(default=_EMPTY, name="systemInstruction")
    messages: list[Raw] | None = None
    contents: list[Raw] | dict[str, Any] | str | None = None
    input: list[Raw] | dict[str, Any] | str | None = None
    prompt: Any = None

    cache_control: Any = None
    cache_control_camel: Any = msgspec.field(default=None, name="cacheControl")
    prompt_cache_options: Any = None
    prompt_cache_retention: Any = None
    prompt_cache_key: Any = None
    cache_salt: Any = None
    user_id: Any = None
    cached_content: Any = None
    cached_content_camel: Any = msgspec.field(default=None, name="cachedContent")
    previous_response_id: Any = None
    previous_interaction_id: Any = None
    thread: Any = None
    conversation: Any = None

    speed: Any = None
    inference_geo: Any = None
    service_tier: Any = None
    background_options: Any = None
    tool_choice: Any = None
    thinking: Any = None
    output_config: Any = None
    output_config_camel: Any = msgspec.field(default=None, name="outputConfig")
    model_fields: Any = msgspec.field(default=None, name="additionalModelRequestFields")
    context_management: Any = None
    parallel_tool_calls: Any = None
    response_format: Any = None
    reasoning: Any = None
    reasoning_effort: Any = None
    text: Any = None
    verbosity: Any = None


class _ToolConfig(Struct, gc=False):
    tools: Raw = _EMPTY
    tool_choice: Any = msgspec.field(default=None, name="toolChoice")


class Prompt(Struct, kw_only=True, gc=False):
    """One request's sections and settings, in the same terms for every format."""

    tools: Raw
    system: Raw
    messages: list[Raw]
    # OpenAI's formats look back by messages, and keep apart messages that Claude's would merge.
    by_message: bool
    # Values that are part of the cache key, by the first section that they invalidate.
    tools_settings: tuple[Any, ...] = ()
    system_settings: tuple[Any, ...] = ()
    message_settings: tuple[Any, ...] = ()
    partition: Any = None
    images_in_key: bool = False
    has_thinking_budget: bool = False
    # The flags of a breakpoint that the request as a whole asks for, on its last block.
    last_breakpoint: int = 0
    # The TTL flag of breakpoints that name none.
    default_ttl: int = 0
    cache_mode: str | None = None
    model: str | None = None
    streamed: bool | None = None
    speed: str | None = None
    inference_geo: str | None = None
    previous_response_id: str | None = None
    conversation: str | None = None
    cache_name: str | None = None


class _Role(Struct, gc=False):
    role: object = None


_DEFAULT_TOOL_CHOICES: tuple[object, ...] = {"type": "auto"}, {"auto": {}}, "auto"
_LONG_TTLS = "1h", "12h"
_BODY = msgspec.json.Decoder(_Body)
_decode_role = msgspec.json.Decoder(_Role | str).decode
_decode_tool_config = msgspec.json.Decoder(_ToolConfig | None).decode


def parse_prompt(api: str | None, body: bytes) -> Prompt | None:
    """None for a body that holds no prompt. Raises one of BAD_JSON."""
    fields = decode(_BODY, body)
    prompt = _READERS.get(api or "", _claude)(fields)
    if prompt is not None:
        prompt.model = name(fields.model)
        prompt.streamed = fields.stream is True
        if fields.speed or fields.background_options or fields.inference_geo:
            prompt.speed = word(fields.speed) or background_speed(fields.background_options)
            prompt.inference_geo = word(fields.inference_geo)
    return prompt


def is_claude(model: object) -> bool:
    return isinstance(model, str) and "claude" in model.lower()


def count_system_messages(prompt: Prompt) -> int:
    """OpenAI's formats open the list of messages with the system prompt."""
    if not prompt.by_message:
        return 0
    for index, message in enumerate(prompt.messages):
        if getattr(_decode_role(message), "role", None) not in ("system", "developer"):
            return index
    return len(prompt.messages)


def breakpoint_flags(options: Any, default_ttl: int = 0) -> int:
    if not isinstance(options, dict):
        return 0
    if ttl := options.get("ttl"):
        return MARKED | LONG_TTL if ttl in _LONG_TTLS else MARKED
    return MARKED | default_ttl


def _claude(body: _Body) -> Prompt | None:
    """Messages, Converse, and the bodies of Claude and Nova on InvokeModel."""
    if body.messages is None:
        return None
    prompt = Prompt(
        tools=body.tools,
        system=body.system,
        messages=body.messages,
        by_message=False,
        system_settings=(None if body.speed == "standard" else body.speed,),
        images_in_key=True,
    )
    choice, thinking, model_fields = body.tool_choice or None, body.thinking, body.model_fields
    if body.tool_config_camel is not _EMPTY and (config := _decode_tool_config(body.tool_config_camel)):
        prompt.tools, choice = _first(body.tools, config.tools), choice or config.tool_choice
    if thinking or model_fields:
        asked = thinking, _get(model_fields, "thinking"), _get(model_fields, "reasoning_config")
        prompt.has_thinking_budget = "enabled" in [_get(each, "type") for each in asked]
    prompt.message_settings = (
        None if choice in _DEFAULT_TOOL_CHOICES else choice,
        None if thinking and _get(thinking, "type") == "disabled" else thinking,
        body.output_config or body.output_config_camel,
        body.context_management,
        model_fields,
    )
    if body.cache_control is not None:
        prompt.last_breakpoint = breakpoint_flags(body.cache_control)
    if body.thread:
        prompt.previous_response_id = name(_get(body.thread, "previous_message_id"))
    return prompt


def _invoke(body: _Body) -> Prompt | None:
    """InvokeModel also serves models that take one prompt string, and models that take no prompt."""
    if body.messages is None and isinstance(body.prompt, str):
        body.messages = _items(body.prompt)
    return _claude(body)


def _openai(body: _Body) -> Prompt | None:
    messages = _items(body.input) if body.messages is None else body.messages
    prompt = Prompt(
        tools=_first(body.tools, body.functions), system=body.instructions, messages=messages, by_message=True
    )
    if body.previous_response_id or body.conversation:
        prompt.previous_response_id = name(body.previous_response_id)
        prompt.conversation = name(_get(body.conversation, "id") or body.conversation)
    if not (messages or prompt.previous_response_id or body.conversation or body.prompt):
        return None
    if not messages and isinstance(body.prompt, str):
        prompt.messages = _items(body.prompt)
    text, options = mapping(body.text), mapping(body.prompt_cache_options)
    prompt.tools_settings = (
        None if body.parallel_tool_calls is True else body.parallel_tool_calls,
        body.response_format or text.get("format"),
        body.reasoning_effort or _get(body.reasoning, "effort"),
        body.verbosity or text.get("verbosity"),
        None if body.service_tier in ("auto", "default") else body.service_tier,
        body.prompt if isinstance(body.prompt, dict) else None,
    )
    prompt.partition = body.prompt_cache_key or body.cache_salt or body.user_id
    prompt.last_breakpoint = breakpoint_flags(body.cache_control)
    prompt.default_ttl = LONG_TTL if options.get("ttl") in _LONG_TTLS else 0
    mode = options.get("mode") or body.prompt_cache_retention
    prompt.cache_mode = mode if mode in ("implicit", "explicit", "in_memory", "24h") else None
    if is_claude(body.model):
        _use_claudes_key(prompt, body)
    return prompt


def _use_claudes_key(prompt: Prompt, body: _Body) -> None:
    """A gateway turns these settings into Claude's, which leave the tools and the system prompt cached."""
    thinking = None if _get(body.thinking, "type") == "disabled" else body.thinking
    effort = body.reasoning_effort or _get(body.reasoning, "effort")
    reasoning = (
        _get(body.reasoning, "max_tokens")
        or (None if effort == "none" else effort)
        or _get(body.reasoning, "enabled")
        or None
    )
    prompt.tools_settings = ()
    prompt.system_settings = (None if body.speed == "standard" else body.speed,)
    prompt.message_settings = (
        None if body.tool_choice in _DEFAULT_TOOL_CHOICES else body.tool_choice,
        None if body.parallel_tool_calls is True else body.parallel_tool_calls,
        thinking,
        reasoning,
        body.output_config,
        body.response_format or _get(body.text, "format"),
        body.verbosity or _get(body.text, "verbosity"),
        body.context_management,
    )
    prompt.images_in_key = True
    # Gateways turn an effort into a budget for all but the newest models.
    prompt.has_thinking_budget = _get(thinking, "type") == "enabled" if thinking else bool(reasoning)


def _gemini(body: _Body) -> Prompt | None:
    messages = _items(body.contents or body.input)
    if not messages:
        return None
    control = body.cache_control or body.cache_control_camel
    return Prompt(
        tools=body.tools,
        system=_first(body.system_instruction_camel, body.system_instruction),
        messages=messages,
        by_message=True,
        cache_mode="off" if (_get(control, "mode") or control) in ("off", "OFF") else None,
        previous_response_id=name(body.previous_interaction_id),
        cache_name=cache_name(body.cached_content_camel or body.cached_content),
    )


_READERS: dict[str, Callable[[_Body], Prompt | None]] = {
    "bedrock.invoke": _invoke,
    "openai.chat": _openai,
    "openai.responses": _openai,
    "gemini.generate": _gemini,
    "gemini.interactions": _gemini,
}


def _items(value: list[Raw] | dict[str, Any] | str | None) -> list[Raw]:
    if isinstance(value, list):
        return value
    return [] if value is None else [Raw(msgspec.json.encode(value))]


def _first(usual: Raw, other: Raw) -> Raw:
    return other if usual == _EMPTY else usual


def _get(value: Any, key: str) -> Any:
    return value.get(key) if isinstance(value, dict) else None
