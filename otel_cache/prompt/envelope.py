"""Splits a request body into its prompt sections and the parameters that bear on the cache.

The sections stay as raw JSON, so that what an earlier request already held is never decoded again.
"""

from collections.abc import Callable
from typing import Any

import msgspec
from msgspec import Raw, Struct

from otel_cache.fingerprint import LONG_LIFETIME, MARKED
from otel_cache.wire.formats.base import decode
from otel_cache.wire.formats.gemini import cache_name
from otel_cache.wire.values import name, word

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


class Envelope(Struct, gc=False):
    """One request, in the same terms for every format."""

    tools: Raw
    system: Raw
    messages: list[Raw]
    # OpenAI's formats look back by messages, and keep apart messages that Claude's would merge.
    by_message: bool
    # Values that are part of the cache key, by the first level that they invalidate.
    tools_settings: tuple[Any, ...] = ()
    system_settings: tuple[Any, ...] = ()
    message_settings: tuple[Any, ...] = ()
    partition: Any = None
    images_in_key: bool = False
    # Flags for the last block that can take a marker, and the lifetime flag of markers that name none.
    tail_marker: int = 0
    default_lifetime: int = 0
    cache_mode: str | None = None
    model: str | None = None
    streamed: bool | None = None
    speed: str | None = None
    inference_geo: str | None = None
    previous_response_id: str | None = None
    conversation: str | None = None
    cache_name: str | None = None


_BODY = msgspec.json.Decoder(_Body)
_decode_tool_config = msgspec.json.Decoder(_ToolConfig | None).decode


def read_envelope(api: str | None, body: bytes) -> Envelope | None:
    """None for a body that holds no prompt. Raises ValueError or RecursionError for bad JSON."""
    fields = decode(_BODY, body)
    envelope = _READERS.get(api or "", _claude)(fields)
    if envelope is not None:
        envelope.model = name(fields.model)
        envelope.streamed = fields.stream is True
        envelope.speed = word(fields.speed)
        envelope.inference_geo = word(fields.inference_geo)
    return envelope


def marker_flags(marker: Any, default_lifetime: int = 0) -> int:
    if not isinstance(marker, dict):
        return 0
    return MARKED | (_lifetime(marker) if marker.get("ttl") else default_lifetime)


def _lifetime(options: Any) -> int:
    return LONG_LIFETIME if _get(options, "ttl") in ("1h", "12h") else 0


def _claude(body: _Body) -> Envelope | None:
    """Messages, Converse, and the bodies of Claude and Nova on InvokeModel."""
    if body.messages is None:
        return None
    config = _decode_tool_config(body.tool_config_camel) or _ToolConfig()
    choice = body.tool_choice or config.tool_choice
    return Envelope(
        _first(body.tools, config.tools),
        body.system,
        body.messages,
        by_message=False,
        system_settings=(None if body.speed == "standard" else body.speed,),
        message_settings=(
            None if choice in ({"type": "auto"}, {"auto": {}}) else choice,
            None if _get(body.thinking, "type") == "disabled" else body.thinking,
            body.output_config or body.output_config_camel,
            body.context_management,
            body.model_fields,
        ),
        images_in_key=True,
        tail_marker=marker_flags(body.cache_control),
        previous_response_id=name(_get(body.thread, "previous_message_id")),
    )


def _invoke(body: _Body) -> Envelope | None:
    """InvokeModel also serves models that take one prompt string, and models that take no prompt."""
    if body.messages is None and isinstance(body.prompt, str):
        body.messages = _items(body.prompt)
    return _claude(body)


def _openai(body: _Body) -> Envelope | None:
    messages = _items(body.input) if body.messages is None else body.messages
    previous, conversation = name(body.previous_response_id), body.conversation
    if not (messages or previous or conversation or body.prompt):
        return None
    options = body.prompt_cache_options
    mode = _get(options, "mode")
    return Envelope(
        _first(body.tools, body.functions),
        body.instructions,
        messages or _items(body.prompt if isinstance(body.prompt, str) else None),
        by_message=True,
        tools_settings=(
            None if body.parallel_tool_calls is True else body.parallel_tool_calls,
            body.response_format or _get(body.text, "format"),
            body.reasoning_effort or _get(body.reasoning, "effort"),
            body.verbosity or _get(body.text, "verbosity"),
            None if body.service_tier in ("auto", "default") else body.service_tier,
            body.prompt if isinstance(body.prompt, dict) else None,
        ),
        partition=body.prompt_cache_key or body.cache_salt or body.user_id,
        tail_marker=marker_flags(body.cache_control),
        default_lifetime=_lifetime(options),
        cache_mode=mode if mode in ("implicit", "explicit") else None,
        previous_response_id=previous,
        conversation=name(_get(conversation, "id") or conversation),
    )


def _gemini(body: _Body) -> Envelope | None:
    messages = _items(body.contents or body.input)
    if not messages:
        return None
    control = body.cache_control or body.cache_control_camel
    return Envelope(
        body.tools,
        _first(body.system_instruction_camel, body.system_instruction),
        messages,
        by_message=True,
        cache_mode="off" if (_get(control, "mode") or control) in ("off", "OFF") else None,
        previous_response_id=name(body.previous_interaction_id),
        cache_name=cache_name(body.cached_content_camel or body.cached_content),
    )


_READERS: dict[str, Callable[[_Body], Envelope | None]] = {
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
